"""Handing a running book over to a simulation whose sleeves or policies have other parameters."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.loop.ledger import revalue_group, transfer
from fxsim.engine.loop.running_stats import rescale
from fxsim.engine.loop.starting import go_to_targets, rebase
from fxsim.engine.loop.state import Resampled, SleeveState, State
from fxsim.engine.native.layout import Kind
from fxsim.engine.native.structs import Shared, address_of
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.kinds import Cost, Policy, Sleeve
from fxsim.engine.plugins.state import carry_attributes
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.running.state_map import copy_struct, locations
from fxsim.engine.setup.linking import link_orders
from fxsim.engine.setup.wiring import Wiring

_SETTINGS = "base", "band", "watches_bars", "selects"  # of the allocator, which follow the blueprint


def standing_by(simulation: Simulation, levels: Iterable[float] = ()) -> Simulation:
    """The same new simulation, set to warm up without ever trading. `levels` are from `record_levels`."""
    simulation.state.clock.start = NEVER
    for sleeve, level in zip(simulation.state.sleeves, levels, strict=False):
        sleeve.level = level
    return simulation


def work_done(simulation: Simulation) -> int:
    """Steps times positions: a measure of what warming a successor up to here would take."""
    return simulation.steps * sum(len(sleeve.target) for sleeve in simulation.state.sleeves)


def record_levels(old: Simulation, new: Simulation) -> list[float]:
    """For each of `new`'s sleeves, the `level` at which policies would see its record go on from `old`'s."""
    return [
        before.level * before.record_account.equity / after.record_account.equity
        if min(before.record_account.equity, after.record_account.equity) > 0.0
        else 1.0
        for before, after in zip(old.state.sleeves, new.state.sleeves, strict=True)
    ]


def hand_over(old: Simulation, new: Simulation, sleeves: Collection[int], policies: Collection[int]) -> None:
    """Make `new` go on with `old`'s book. Both are paused at one step, before its decisions.

    `new` has been warmed on the history without trading, and `sleeves` and `policies` are the positions of
    those that differ in it. They keep what they learnt there, and decide at once. Changed policies must have
    been warmed at the `record_levels`. Everything else takes `old`'s state. `old` may not step again.
    """
    _check_same_book(old, new)
    before, after = old.state, new.state
    waiting, resting, rule = after.market.waiting.copy(), after.resting, after.allocator.rule
    copy_struct(before, after, _own_places(after, sleeves, policies))
    after.market.waiting[:] |= waiting
    after.resting |= resting
    if after.resting:
        link_orders(after)
    for kind, changed in ((Sleeve, sleeves), (Policy, policies), (Cost, ())):
        pairs = zip(_stages(old, kind), _stages(new, kind), strict=True)
        for source, target in (pair for k, pair in enumerate(pairs) if k not in changed):
            _carry_plugin(old.assembly.wiring, source, new.assembly.wiring, target)
    for k in sleeves:
        _replace_record(after, before.sleeves[k], after.sleeves[k])
    if any(new.blueprint.policies[k].selects for k in policies):
        after.allocator.switches += after.allocator.rule != rule
        after.allocator.rule = rule
    if policies:
        after.allocator.paused[:] = False
    reallocated = not np.array_equal(before.allocator.base, after.allocator.base)
    for k in range(len(after.allocator.policies)) if reallocated else policies:
        after.allocator.policies[k].period = LONG_AGO
    if reallocated:
        _reallocate(before.allocator.base, after, new.blueprint.cash)
    if reallocated and not _has_allocator(after):
        for sleeve in after.sleeves:
            go_to_targets(after, sleeve)
    elif sleeves:
        revalue_group(after.book, after.market)
        for k in sleeves:
            go_to_targets(after, after.sleeves[k])


def _check_same_book(old: Simulation, new: Simulation) -> None:
    def outline(simulation: Simulation) -> tuple[Any, ...]:
        state = simulation.state
        held = [sleeve.record_account.instrument.tolist() for sleeve in state.sleeves]
        return held, len(state.allocator.policies), simulation.assembly.cost_names

    if outline(old) != outline(new):
        raise ConfigError(
            "A book can be handed over only between the same instruments, costs and number of policies."
        )
    moments = {(each.state.clock.closed, each.state.clock.deciding) for each in (old, new)}
    assert moments == {(old.state.clock.closed, True)}, "both must be paused at the same step"


def _own_places(state: State, sleeves: Collection[int], policies: Collection[int]) -> set[object]:
    """What the new simulation keeps. Its bars are the same, and may have fields that the old one skipped."""
    whole: list[Shared] = [state.market.bars, *state.views, *(state.allocator.policies[k] for k in policies)]
    named: list[tuple[Shared, tuple[str, ...]]] = [(state.allocator, _SETTINGS)]
    for sleeve in (state.sleeves[k] for k in sleeves):
        whole += [sleeve.record_account, sleeve.orders]
        named.append((sleeve, ("schedule", "period", "target", "sizes_from_equity")))
    places = {each.key for struct in whole for each in locations(struct)}
    for struct, names in named:
        places |= {
            each.key for each in locations(struct) if each.owner is struct and each.field.name in names
        }
    return places


def _stages(simulation: Simulation, kind: type) -> list[Binding]:
    return [each for each in simulation.assembly.wiring.bindings if isinstance(each.plugin, kind)]


def _carry_plugin(old: Wiring, source: Binding, new: Wiring, target: Binding) -> None:
    """Carry over a plugin's state, and that of the features that it reads."""
    with source.in_python() as plugin, target.in_python() as successor:
        carry_attributes(plugin, successor)
    if isinstance(source.context, Input):
        target.context.out = source.context.out
        for before, after in zip(_resampled(old, source), _resampled(new, target), strict=True):
            for name in ("forming", "bars"):
                copy_struct(getattr(before, name), getattr(after, name))
            after.period = before.period
    for given, taken in zip(_features(old, source), _features(new, target), strict=True):
        _carry_plugin(old, given, new, taken)


def _features(wiring: Wiring, reader: Binding) -> Iterator[Binding]:
    """Those whose values are among the arrays that `reader` is handed."""
    for field in reader.context._layout.fields:
        maker = field.kind is Kind.ARRAY and wiring.maker_of(getattr(reader.context, field.name))
        if maker and maker is not reader:
            yield maker


def _resampled(wiring: Wiring, feature: Binding) -> list[Resampled]:
    fresh = address_of(feature.context.fresh)
    return [each for each in wiring.resampled if address_of(each.bars.fresh) == fresh]


def _replace_record(state: State, old: SleeveState, new: SleeveState) -> None:
    """The new record has the sleeve's orders and stops. Its equity and statistics go on from the old one's."""
    if not old.book_account.frozen:
        rebase(state, new, old.record_account.equity)
        new.level = old.level
    new.switched |= not np.array_equal(old.accepted, new.accepted)


def _has_allocator(state: State) -> bool:
    """A policy that will move the book's capital itself."""
    return any(policy.allocates for policy in state.allocator.policies)


def _reallocate(earlier: F64, state: State, cash: float) -> None:
    """Orders are sized in the records, so these get the capital that the new allocations would have given them."""
    equity, allocator = revalue_group(state.book, state.market), state.allocator
    for sleeve, was, allocation in zip(state.sleeves, earlier.tolist(), allocator.base.tolist(), strict=True):
        if _has_allocator(state):
            capital = sleeve.record_account.equity if allocation == was else (allocation or 1.0) * cash
        else:
            capital, sleeve.scale = (allocation or 1.0) * equity, 1.0 if allocation else 0.0
            allocator.allocation[sleeve.book_account.sleeve] = allocation
            transfer(state.book, sleeve.book_account, allocation * equity - sleeve.book_account.equity)
        if not sleeve.book_account.frozen and min(capital, sleeve.record_account.equity) > 0.0:
            rescale(sleeve.record_group.stats, capital / sleeve.record_account.equity)
            rebase(state, sleeve, capital)
