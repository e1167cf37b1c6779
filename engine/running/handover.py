"""Handing a running book over to a simulation whose sleeves or policies have other parameters."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.loop.ledger import revalue_group, transfer
from fxsim.engine.loop.run import end_step, run_sleeves
from fxsim.engine.loop.running_stats import rescale
from fxsim.engine.loop.starting import go_to_goals, note_goals
from fxsim.engine.loop.state import Resampled, State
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
# What a changed sleeve keeps from its own warm-up. Its money is the old one's.
_DECISIONS = (
    *("schedule", "period", "rebalancing", "rebalances", "needs_care", "has_longer_bars", "buffer"),
    *("target", "released", "held_targets", "held_rebalancing", "accepted", "goal", "ordered_gross"),
    *("sizes_from_equity", "kept_quantities"),
)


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
    """Make `new` go on with `old`'s book. Both are paused before one step's decisions, and `new` ends that step.

    `new` has been warmed on the history without trading, and `sleeves` and `policies` are the positions of
    those that differ in it. They keep what they learnt there, and decide at once. Changed policies must have
    been warmed at the `record_levels`. Everything else takes `old`'s state. `old` may not step again.
    """
    _check_same_book(old, new)
    before, after = old.state, new.state
    _let_sleeves_decide(old, new, sleeves)
    rule = after.allocator.rule
    for k in sleeves:
        after.sleeves[k].kept_quantities = before.sleeves[k].kept_quantities
        note_goals(after, after.sleeves[k], before.sleeves[k].record_account.equity)
    copy_struct(before, after, _own_places(after, sleeves, policies))
    if after.resting or any(sleeve.orders.placed.any() for sleeve in after.sleeves):
        link_orders(after, new.blueprint)
        after.resting = after.orders_changed = True
    for kind, changed in ((Sleeve, sleeves), (Policy, policies), (Cost, ())):
        pairs = zip(_stages(old, kind), _stages(new, kind), strict=True)
        for source, target in (pair for k, pair in enumerate(pairs) if k not in changed):
            _carry_plugin(old.assembly.wiring, source, new.assembly.wiring, target, set())
    for k in sleeves:
        sleeve = after.sleeves[k]
        if not np.array_equal(before.sleeves[k].accepted, sleeve.accepted):
            sleeve.record_account.switched = sleeve.book_account.switched = True
    if any(new.blueprint.policies[k].selects for k in policies):
        after.allocator.rule = rule
    if policies:
        after.allocator.paused[:] = False
    reallocated = not np.array_equal(before.allocator.base, after.allocator.base)
    for k in range(len(after.allocator.policies)) if reallocated else policies:
        after.allocator.policies[k].period = LONG_AGO
    revalue_group(after.book, after.market)
    for k in sleeves:
        go_to_goals(after, after.sleeves[k])
    if reallocated:
        _reallocate(before.allocator.base, after, new.blueprint.cash)
    new.run_part(end_step)


def _let_sleeves_decide(old: Simulation, new: Simulation, changed: Collection[int]) -> None:
    """Each sleeve decides on the record that it knows, as it does when trading starts.

    Afterwards its position is on its way to a goal, and it would order the difference a second time.
    """
    for k in changed:
        old.state.sleeves[k].bars.active = False
    old.run_part(run_sleeves)
    new.run_part(run_sleeves)
    old.bus.flush()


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
        whole += [sleeve.bars, sleeve.orders]
        named += [(sleeve, _DECISIONS), (sleeve.record_account, ("order_controlled",))]
    places = {each.key for struct in whole for each in locations(struct)}
    for struct, names in named:
        places |= {
            each.key for each in locations(struct) if each.owner is struct and each.field.name in names
        }
    return places


def _stages(simulation: Simulation, kind: type) -> list[Binding]:
    return [each for each in simulation.assembly.wiring.bindings if isinstance(each.plugin, kind)]


def _carry_plugin(old: Wiring, source: Binding, new: Wiring, target: Binding, done: set[Binding]) -> None:
    """Carry over a plugin's state, and that of the features that it reads."""
    if source in done:
        return
    done.add(source)
    with source.in_python() as plugin, target.in_python() as successor:
        carry_attributes(plugin, successor)
    if isinstance(source.context, Input):
        target.context.out = source.context.out
        for before, after in zip(_resampled(old, source), _resampled(new, target), strict=True):
            for name in ("forming", "bars"):
                copy_struct(getattr(before, name), getattr(after, name))
            after.period = before.period
    for given, taken in zip(_features(old, source), _features(new, target), strict=True):
        _carry_plugin(old, given, new, taken, done)


def _features(wiring: Wiring, reader: Binding) -> Iterator[Binding]:
    """Those whose values are among the arrays that `reader` is handed."""
    for field in reader.context._layout.fields:
        maker = field.kind is Kind.ARRAY and wiring.maker_of(getattr(reader.context, field.name))
        if maker and maker is not reader:
            yield maker


def _resampled(wiring: Wiring, feature: Binding) -> list[Resampled]:
    fresh = address_of(feature.context.fresh)
    return [each for each in wiring.resampled if address_of(each.bars.fresh) == fresh]


def _has_allocator(state: State) -> bool:
    """A policy that will move the book's capital itself."""
    return any(policy.allocates for policy in state.allocator.policies)


def _reallocate(earlier: F64, state: State, cash: float) -> None:
    """Orders are sized in the records, so these get the capital that the new allocations would have given them."""
    equity, allocator, has_allocator = state.book.equity, state.allocator, _has_allocator(state)
    for sleeve, was, allocation in zip(state.sleeves, earlier.tolist(), allocator.base.tolist(), strict=True):
        record, account = sleeve.record_account, sleeve.book_account
        if has_allocator and allocation == was:
            continue
        capital = (allocation or 1.0) * (cash if has_allocator else equity)
        if not account.frozen and record.equity > 0.0:
            rescale(sleeve.stats, capital / record.equity)
            sleeve.level *= record.equity / capital
        note_goals(state, sleeve, allocation * equity if state.lone else capital)
        if not (state.lone or account.frozen):
            record.cash += capital - record.equity
            record.equity = capital
        if not has_allocator:
            sleeve.scale = 1.0 if allocation else 0.0
            allocator.allocation[account.sleeve] = allocation
            transfer(state.book, account, allocation * equity - account.equity)
        go_to_goals(state, sleeve)
