"""Running one built simulation again with other parameters, which is far quicker than building another."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from fxsim.engine.base.ownership import is_the_engines
from fxsim.engine.loop import codes
from fxsim.engine.plugins.base import engine_value, reserved
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.plugins.kinds import Feature, Sleeve, Stage
from fxsim.engine.running.simulation import History, Simulation
from fxsim.engine.setup.assembly import name_of
from fxsim.engine.setup.blueprint import Blueprint

_STAGES = ("sleeves", "costs", "policies")  # in the order that they are bound
_SETTINGS = tuple(field.name for field in fields(Blueprint) if field.name not in _STAGES)


class _Slot(NamedTuple):
    """A stage's binding, with the outline and the binding of each feature that it reads."""

    binding: Binding
    outline: list[Any]
    features: list[Binding]


class Reuse:
    """Starts a simulation again with fresh copies of all its plugins. Make it before the first step."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        wiring = simulation.assembly.wiring
        self._start = [(block, block.copy()) for block in simulation.state_map.blocks()]
        bindings = [each for each in wiring.bindings if isinstance(each.plugin, Stage)]
        self._stages = _stages(simulation.blueprint)
        # Data with quotes brings a cost of its own, which is bound after the sleeves.
        at = len(simulation.blueprint.sleeves)
        self._implied = [each.plugin for each in bindings[at : at + len(bindings) - len(self._stages)]]
        self._slots = []
        for binding, plugin in zip(bindings, self._copies(simulation.blueprint, bindings), strict=True):
            asked = plugin.features()
            made = []
            for name in asked:
                values = getattr(binding.context, name)
                while maker := wiring.maker_of(values):
                    made.append(maker)
                    values = maker.context.value
            self._slots.append(_Slot(binding, _outline(asked)[0], made))

    def to(self, blueprint: Blueprint, history: History) -> bool:
        """Put the simulation at the start of this blueprint's run. If false, it is of no further use.

        It fails where the parameters would change the state's shape, the wiring or the compiled code.
        """
        simulation = self.simulation
        if simulation.state.clock.fault > codes.RUINED or not self._has_same_shape(blueprint):
            return False
        for block, saved in self._start:
            block[...] = saved
        simulation.bus.discard()
        simulation.blueprint = simulation.assembly.blueprint = blueprint
        done: dict[int, Feature] = {}
        copies = self._copies(blueprint, [slot.binding for slot in self._slots])
        for slot, plugin in zip(self._slots, copies, strict=True):
            outline, features = _outline(plugin.features())
            if outline != slot.outline or len(features) != len(slot.features):
                return False
            pairs = list(zip(slot.features, features, strict=True))[::-1]  # inputs first, as they were built
            if not (all(_reuse_feature(*pair, done) for pair in pairs) and slot.binding.reuse(plugin)):
                return False
        simulation.use_history(history)
        return True

    def _has_same_shape(self, blueprint: Blueprint) -> bool:
        built = self.simulation.blueprint
        stages = _stages(blueprint)
        return (
            all(getattr(built, name) == getattr(blueprint, name) for name in _SETTINGS)
            and len(stages) == len(self._stages)
            and all(map(_is_bound_alike, stages, self._stages))
        )

    def _copies(self, blueprint: Blueprint, bindings: Sequence[Binding]) -> Iterator[Any]:
        originals: list[Any] = [*blueprint.sleeves, *self._implied, *blueprint.costs, *blueprint.policies]
        for original, binding in zip(originals, bindings, strict=True):
            plugin = original._for_run(binding.plugin.scope)
            if isinstance(plugin, Sleeve):
                plugin.symbols = list(plugin.scope.names)
            yield plugin


def _stages(blueprint: Blueprint) -> list[Stage]:
    return [plugin for kind in _STAGES for plugin in getattr(blueprint, kind)]


def _is_bound_alike(one: Stage, other: Stage) -> bool:
    read_by_engine = (*reserved(type(one)), "selects", "allocates", "multiplies", "outright", "max_orders")
    return one is other or (
        type(one) is type(other)
        and name_of(one) == name_of(other)
        and all(engine_value(one, name) == engine_value(other, name) for name in read_by_engine)
    )


def _outline(asked: dict[str, Feature]) -> tuple[list[Any], list[Feature]]:
    """All that decides how features are wired, and the features themselves, each followed by its inputs."""
    outline: list[Any] = []
    features = []
    for name, feature in asked.items():
        while isinstance(feature, Feature):
            outline.append((type(feature), feature._period))
            features.append(feature)
            feature = feature.of
        outline.append((name, feature))
    return outline, features


def _reuse_feature(binding: Binding, feature: Feature, done: dict[int, Feature]) -> bool:
    if id(binding) in done:  # two features that were equal share it, so they must still be
        return repr(done[id(binding)]) == repr(feature)
    done[id(binding)] = feature
    context = binding.context
    feature = feature._for_run(binding.plugin.scope)
    # Another's `_output` may share its array with the plugin that reads it.
    if not is_the_engines(type(feature)._output):
        return False
    return feature._output(context.n).shape == context.out.shape and binding.reuse(feature)
