from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pytest
from rigs.research import Hold, stocks, walk

import fxsim
from fxsim.data_samples import example_path
from fxsim.engine.base.durations import to_instant
from fxsim.engine.running.handover import hand_over, standing_by
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import run_through
from fxsim.research.stitching import Leg, last_closes, run_whole, stitch


def legs(run_cache, dates, changes):
    instants = [to_instant(datetime.fromisoformat(f"{date}T23:00").replace(tzinfo=UTC)) for date in dates]
    return list(map(Leg, last_closes(run_cache.setup({}), instants), changes))


def prices(*rows):
    days = pd.bdate_range("2024-01-08", periods=len(rows), name="date")
    return pd.DataFrame(rows, days, ["open", "close"], dtype=float)


class Stops(fxsim.Sleeve):
    """Orders, a bracket and state that is not annotated."""

    def on_bar(self, bar):
        self.count = getattr(self, "count", 0) + 1
        if self.count % 9 == 0 and bar.position[0] == 0:
            bar.order(0, 1000)
            bar.protect(0, trail=0.03)


class Weekly(fxsim.Policy):
    def features(self):
        return {"trend": fxsim.returns(2).on("1w")}

    def decide(self, book):
        for k in range(book.n):
            book.allocation[k] *= 1.0 if book.trend[k] > 0 else 0.5


class OnlyPauses(fxsim.Policy):
    allocates = False

    def decide(self, book):
        pass


def mixed_book(**settings):
    sleeves = [fxsim.SmaCross(3, "20d", symbols=["A"]), Stops(symbols=["B"]), fxsim.Tsmom(20, 10)]
    policies = [fxsim.Selector(window=10, hold_period=3), Weekly(), fxsim.TargetVol(0.05, 10)]
    costs = [fxsim.Fee(bps=2), fxsim.PerSwitch(), fxsim.SoftTurnover()]
    data = {"A": walk(1, 260), "B": walk(2, 260)}
    return stocks(
        data, sleeves, policies=policies, costs=costs, start="2015-02-02", cash_rate=0.03, **settings
    )


@pytest.mark.parametrize(
    ("config", "dates"),
    [
        (mixed_book, ["2015-03-11", "2015-07-03", "2015-10-30"]),
        (lambda: mixed_book(fill="same_close"), ["2015-04-15"]),
        (lambda: fxsim.Config.load(example_path("book")), ["2005-03-05", "2008-10-07"]),
    ],
)
def test_handing_over_to_the_same_parameters_changes_nothing(config, dates):
    run_cache = RunCache(config())
    setup = run_cache.setup({})
    running = setup.simulation()
    for leg in legs(run_cache, dates, dates):
        successor = setup.simulation()
        standing_by(successor)
        for simulation in (running, successor):
            simulation.run_until(setup.history, leg.close)
        hand_over(running, successor, (), ())
        running = successor
    run_through(running, setup.history)
    running.finish()
    assert running.summary() == {**run_whole(setup).summary, "assumptions": running.summary()["assumptions"]}
    assert running.summary()["fills"] > 20


@fxsim.compiled
class Timed(fxsim.Sleeve):
    """Its size depends on how long it has been told to trade."""

    step: float = 0.001
    size: float = 0.0

    def arrays(self, n):
        return {"start": np.array([self.scope.start])}

    def on_bar(self, bar):
        self.size += self.step * (bar.time >= self.start[0])
        bar.target[0] = self.size


@fxsim.compiled
class Sized(fxsim.Sleeve):
    """Its parameters cannot all be saved."""

    scale: float = 1.0
    sizes: Any = None

    def arrays(self, n):
        return {"size": self.sizes["A"].to_numpy()}

    def on_bar(self, bar):
        bar.target[0] = self.scale * self.size[0]


@pytest.mark.parametrize(
    ("sleeve", "key", "values"),
    [
        (fxsim.SmaCross(3, "20d"), "sleeves.0.fast", (3, 8)),
        (fxsim.SmaCross(3, "20d"), "policies.0.window", (10, 30)),
        (Timed(), "sleeves.0.step", (0.001, 0.002)),
        (Sized(sizes=pd.DataFrame({"A": [0.5]})), "sleeves.0.scale", (1.0, 0.5)),
    ],
)
def test_a_choice_that_comes_back_is_as_if_warmed_from_the_first_bar(monkeypatch, sleeve, key, values):
    data, costs = {"A": walk(1, 260), "B": walk(2, 260)}, fxsim.Fee(bps=2)
    run_cache = RunCache(
        stocks(data, [sleeve, fxsim.Tsmom(20, 10)], policies=fxsim.TargetVol(0.05, 10), costs=costs)
    )
    turns = legs(
        run_cache, [f"2015-{month:02}-11" for month in range(3, 11)], [{key: each} for each in values * 4]
    )
    afresh = stitch(run_cache, turns)
    monkeypatch.setattr("fxsim.research.stitching.WORK_WORTH_SNAPSHOTS", 0)
    resumed = stitch(run_cache, turns)
    assert resumed.summary == afresh.summary
    assert np.array_equal(resumed.returns, afresh.returns)


def test_a_changed_sleeve_trades_from_what_is_held_and_pays_for_it():
    data = prices((100, 100), (100, 110), (120, 125), (125, 100))
    run_cache = RunCache(stocks(data, Hold(weight=0.5), costs=fxsim.Fee(bps=10), cash=10_000))
    run = stitch(
        run_cache, legs(run_cache, ["2024-01-08", "2024-01-09"], [{}, {"sleeves.hold.weight": 0.25}])
    )
    # 50 at 100 for a fee of 5. At 120 equity is 4,995 + 6,000, a quarter of which is 22.90625 shares.
    fee = (50 - 22.90625) * 120 * 0.001
    cash = 4_995 + (50 - 22.90625) * 120 - fee
    assert 10_000 * np.cumprod(1 + run.returns) == pytest.approx(
        [4_995 + 50 * 110, cash + 22.90625 * 125, cash + 22.90625 * 100]
    )
    assert run.summary["costs"] == {"fee": pytest.approx(5 + fee)}
    assert run.summary["fills"] == 2
    assert run.gross_returns[0] == pytest.approx(0.05)


def test_a_changed_sleeve_of_orders_trades_the_difference_in_quantity():
    class Buys(fxsim.Sleeve):
        quantity: float = 10

        def on_bar(self, bar):
            if bar.position[0] == 0:
                bar.order(0, self.quantity)

    run_cache = RunCache(stocks(prices((100, 100), (100, 110), (120, 125), (125, 100)), Buys(), cash=10_000))
    run = stitch(run_cache, legs(run_cache, ["2024-01-08", "2024-01-09"], [{}, {"sleeves.buys.quantity": 4}]))
    assert run.summary["positions"] == {"A": 4}
    assert run.summary["final_equity"] == pytest.approx(10_000 + 6 * 20)


class Enters(fxsim.Sleeve):
    """Orders what it lacks, with a stop-loss 10% away."""

    quantity: float = 0

    def on_bar(self, bar):
        if bar.position[0] == 0 and bar.close[0] == 100:
            bar.order(0, self.quantity, stop_loss=100 - 10 * np.sign(self.quantity))


@pytest.mark.parametrize("policies", [[], [fxsim.EqualWeight()]])
@pytest.mark.parametrize("before", [0, -20, 4, 30])
def test_a_changed_sleeve_buys_its_position_once_and_keeps_its_exits(before, policies):
    data = prices(*[(100, 100)] * 5, (85, 80), (70, 70))
    run_cache = RunCache(stocks(data, Enters(before), cash=10_000, policies=policies, adjusted=True))
    run = stitch(run_cache, legs(run_cache, ["2024-01-08", "2024-01-10"], [{}, {"sleeves.0.quantity": 10}]))
    assert run.summary["positions"] == {}
    assert run.summary["final_equity"] == pytest.approx(10_000 - 10 * 15)


def test_the_orders_of_a_changed_sleeve_end_with_it():
    class Waits(fxsim.Sleeve):
        limit: float = 90

        def on_bar(self, bar):
            if self.limit and not len(bar.open_orders(0)):
                bar.order(0, 10, limit=self.limit)

    run_cache = RunCache(stocks(prices(*[(100, 100)] * 4, (85, 80)), Waits(), adjusted=True))
    run = stitch(run_cache, legs(run_cache, ["2024-01-08", "2024-01-10"], [{}, {"sleeves.0.limit": 0}]))
    assert run.summary["fills"] == 0


def test_a_changed_allocation_moves_capital():
    run_cache = RunCache(
        stocks(prices((100, 100), (100, 100), (100, 110)), Hold(allocation=1.0), cash=10_000)
    )
    run = stitch(
        run_cache, legs(run_cache, ["2024-01-08", "2024-01-09"], [{}, {"sleeves.hold.allocation": 0.3}])
    )
    assert run.summary["final_equity"] == pytest.approx(10_300)


def test_a_changed_policy_decides_at_once_whatever_its_schedule():
    class Part(fxsim.Policy):
        share: float = 1.0

        def decide(self, book):
            book.allocation[0] = self.share

    data = prices((100, 100), (100, 100), (100, 110))
    run_cache = RunCache(stocks(data, Hold(), policies=Part(every="month"), cash=10_000))
    run = stitch(run_cache, legs(run_cache, ["2024-01-08", "2024-01-09"], [{}, {"policies.part.share": 0.2}]))
    assert run.summary["final_equity"] == pytest.approx(10_200)


def test_an_unchanged_sleeve_goes_on_exactly_as_before():
    data = {"A": walk(1, 200), "B": walk(2, 200)}
    sleeves = [fxsim.SmaCross(3, 10, symbols=["A"]), Stops(symbols=["B"])]
    run_cache = RunCache(stocks(data, sleeves, costs=fxsim.Fee(bps=5)))
    dates = ["2015-02-02", "2015-04-14", "2015-07-07"]
    changed = stitch(
        run_cache, legs(run_cache, dates, [{"sleeves.sma_cross.slow": slow} for slow in (10, 30, 5)])
    )
    same = stitch(run_cache, legs(run_cache, dates, [{}] * 3))
    assert changed.summary["sleeves"]["stops"] == same.summary["sleeves"]["stops"]
    assert changed.summary["sleeves"]["sma_cross"] != same.summary["sleeves"]["sma_cross"]


def test_policies_see_no_jump_in_the_record_of_a_changed_sleeve():
    seen = []

    class Watch(fxsim.Policy):
        tag: int = 0

        def features(self):
            return {"move": fxsim.returns(self.tag + 1)}

        def decide(self, book):
            seen.append((self.name, self.tag, book.move[0]))

    data = prices(*[(100 * 1.01**k,) * 2 for k in range(12)])
    config = stocks(data, Hold(rebalance="bar"), policies=[Watch(name="kept"), Watch(name="changed")])
    run_cache, change = RunCache(config), {"sleeves.hold.weight": 0.5, "policies.changed.tag": 1}
    stitch(run_cache, legs(run_cache, ["2024-01-08", "2024-01-19"], [{}, change]))
    kept, changed = (
        [move for name, _, move in seen[-4:] if name == wanted] for wanted in ("kept", "changed")
    )
    # The old weight of 1 is held until the next price, which is 1% up. The changed policy has warmed up on 0.5.
    assert kept == pytest.approx([0.01, 0.005])
    assert changed == pytest.approx([1.005 * 1.01 - 1] * 2)


@pytest.mark.parametrize("policies", [[], [fxsim.TargetVol(2.0)], [OnlyPauses()]])
@pytest.mark.parametrize(("by_equity", "held"), [(True, 90), (False, 5)])
def test_orders_are_sized_for_a_changed_allocation(policies, by_equity, held):
    class Fixed(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.order(0, 5 - bar.position[0])

    class AllIn(fxsim.Sleeve):
        sizes_from_equity = True

        def on_bar(self, bar):
            bar.order(0, bar.equity / bar.close[0] - bar.position[0])

    sleeve = (AllIn if by_equity else Fixed)(allocation=0.1)
    run_cache = RunCache(stocks(prices(*[(100, 100)] * 5), sleeve, cash=10_000, policies=policies))
    run = stitch(
        run_cache, legs(run_cache, ["2024-01-08", "2024-01-10"], [{}, {"sleeves.0.allocation": 0.9}])
    )
    (record,) = run.summary["sleeves"].values()
    assert run.summary["positions"] == {"A": pytest.approx(held)}
    assert (record["total_return"], record["volatility"]) == pytest.approx((0, 0))


def test_a_window_without_bars_gives_way_to_the_next():
    run_cache = RunCache(stocks(prices(*[(100, 100)] * 7), Hold(), cash=10_000))
    changes = [{"sleeves.0.weight": weight} for weight in (0.1, 0.2, 0.3)]
    run = stitch(run_cache, legs(run_cache, ["2024-01-08", "2024-01-13", "2024-01-14"], changes))
    assert (run.summary["positions"], run.summary["fills"]) == ({"A": 30}, 2)


def test_a_policy_that_does_nothing_changes_no_handover():
    def returns(*idle):
        policies = [fxsim.TargetVol(0.05, 20), *idle]
        run_cache = RunCache(stocks(walk(1, 200), fxsim.SmaCross(2, 9), policies=policies))
        changes = [{}, {"sleeves.0.slow": 30, "policies.0.target": 0.04}]
        return stitch(run_cache, legs(run_cache, ["2015-03-02", "2015-06-01"], changes)).returns.tolist()

    assert returns(fxsim.TargetVol(2.0, 20, name="idle")) == returns()
