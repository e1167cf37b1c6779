"""Plain and compiled plugins: parameters, state and failures."""

import numpy as np
import pyarrow as pa
import pytest
from support import bars, closes, random_bars, script, stocks, trades

import fxsim
from fxsim.planning.plan import Plan
from fxsim.planning.remaking import with_changes

both_ways = pytest.mark.parametrize("mark", [lambda cls: cls, fxsim.compiled], ids=["plain", "compiled"])
PAIR = closes(A=[10, 10, 10, 10], B=[20, 20, 20, 20])
SCALE = 0.5


def scaled(weight):
    return weight * SCALE


@both_ways
def test_methods_helpers_text_lists_and_state_work_alike(mark):
    @mark
    class Rich(fxsim.Sleeve):
        mode: str = "long"
        sizes: tuple[float, ...] = (0.2, 0.4)
        seen: int = 0
        floor = 1

        def side(self, flip=False):
            return (1.0 if self.mode == "long" else -1.0) * (-1.0 if flip else 1.0)

        def on_bar(self, bar):
            self.seen += 1
            if self.seen > self.floor:
                best = int(np.argmin(fxsim.rank(bar.close, descending=True)))
                bar.target[best] = scaled(self.sizes[best]) * self.side(flip=True)

    sleeve = Rich(mode="short")
    for _ in range(2):
        assert trades(stocks(PAIR, sleeve, cash=1_000)) == [(10, 20)]
    assert sleeve.seen == 0


@both_ways
def test_a_users_policy_and_cost(mark):
    @mark
    class Timid(fxsim.Policy):
        def decide(self, book):
            book.allocation[:] = 0.25

    @mark
    class Stamp(fxsim.Cost):
        bps: float = 50

        def charge(self, trade, i):
            return trade.notional[i] * self.bps * 1e-4 if trade.quantity[i] > 0 else 0.0

    result = stocks(bars(10, 10), script(1.0), policies=Timid(), costs=Stamp(), cash=1_000)
    assert result.summary["costs"] == {"stamp": 1.25}


@both_ways
def test_an_exception_names_the_plugin_the_time_and_the_line(mark):
    @mark
    class Fragile(fxsim.Sleeve):
        seen: int = 0

        def on_bar(self, bar):
            self.seen += 1
            if self.seen == 3:
                raise ValueError("third bar")

    with pytest.raises(fxsim.PluginError) as caught:
        stocks(PAIR, Fragile(name="mine"))
    assert "Sleeve 'mine' failed at 2024-01-10 21:00:00 UTC: ValueError: third bar" in str(caught.value)
    assert str(caught.value).endswith('raise ValueError("third bar")')
    assert __file__ in str(caught.value)


@both_ways
def test_an_index_out_of_range_is_an_error(mark):
    @mark
    class Overreach(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target[bar.n] = 1.0

    for data in (PAIR, bars(1, 1)):
        with pytest.raises(fxsim.PluginError, match=r"(?s)IndexError.*bar.target\[bar.n\]"):
            stocks(data, Overreach())


@both_ways
def test_a_nan_target_is_an_error(mark):
    @mark
    class Eager(fxsim.Sleeve):
        def features(self):
            return {"mean": fxsim.sma(3)}

        def on_bar(self, bar):
            bar.target[1] = 1 / bar.mean[1]

    with pytest.raises(fxsim.PluginError, match="target of B to nan at 2024-01-08 21:00"):
        stocks(PAIR, Eager())


@both_ways
def test_prices_and_features_are_read_only(mark):
    @mark
    class Forger(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.close[0] = 1.0

    with pytest.raises(fxsim.PluginError, match=r"bar.close\[0\] = 1.0"):
        stocks(PAIR, Forger())


@both_ways
def test_returning_weights_is_an_error_rather_than_a_flat_book(mark):
    @mark
    class Returns(fxsim.Sleeve):
        def on_bar(self, bar):
            return 1.0

    with pytest.raises(fxsim.PluginError, match="would ignore"):
        stocks(PAIR, Returns())


@both_ways
def test_assigning_to_the_target_array_copies_into_it(mark):
    @mark
    class Whole(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target = bar.close / 100

    assert trades(stocks(PAIR, Whole(), cash=1_000)) == [(10, 10), (10, 20)]


def test_compiled_code_may_not_truncate_a_fraction():
    @fxsim.compiled
    class Truncates(fxsim.Sleeve):
        level: int = 0

        def on_bar(self, bar):
            self.level = bar.close[0]

    with pytest.raises(fxsim.PluginError, match="'level' cannot hold a fraction"):
        stocks(PAIR, Truncates())


def test_a_compile_error_quotes_the_users_line():
    @fxsim.compiled
    class Misspelt(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target[0] = bar.clse[0]

    with pytest.raises(
        fxsim.PluginError, match=r"(?s)does not compile.*'clse'.*bar.target\[0\] = bar.clse\[0\]"
    ):
        stocks(PAIR, Misspelt())


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (
            {
                "policies": type(
                    "Short", (fxsim.Policy,), {"decide": lambda _, book: book.allocation.fill(-1)}
                )
            },
            "allocated -1.0",
        ),
        ({"costs": type("Odd", (fxsim.Cost,), {"charge": lambda *_: np.nan})}, "not a finite number"),
        ({"costs": type("Empty", (fxsim.Cost,), {})}, "no `charge` method"),
    ],
)
def test_impossible_allocations_and_charges_are_errors(plugin, message):
    with pytest.raises(fxsim.PluginError, match=message):
        stocks(PAIR, script(0.5), **plugin)


def test_changing_a_global_that_a_helper_reads_recompiles(monkeypatch):
    @fxsim.compiled
    class Scaled(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target[0] = scaled(1.0)

    assert trades(stocks(PAIR, Scaled(), cash=1_000)) == [(50, 10)]
    monkeypatch.setitem(globals(), "SCALE", 0.25)
    assert trades(stocks(PAIR, Scaled(), cash=1_000)) == [(25, 10)]


def test_a_closures_array_is_part_of_the_key():
    weights = np.array([0.5])

    @fxsim.compiled
    class Closed(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target[0] = weights[0]

    assert trades(stocks(PAIR, Closed(), cash=1_000)) == [(50, 10)]
    weights[0] = 0.1
    assert trades(stocks(PAIR, Closed(), cash=1_000)) == [(10, 10)]


def test_a_plugin_without_a_source_file_compiles_as_in_a_notebook():
    cell = "class Cell(fxsim.Sleeve):\n    def on_bar(self, bar):\n        bar.target[0] = 0.5\n"
    scope = {"fxsim": fxsim, "__name__": "__main__"}
    exec(compile(cell, "<ipython-input-1>", "exec"), scope)
    assert trades(stocks(PAIR, fxsim.compiled(scope["Cell"])(), cash=1_000)) == [(50, 10)]


def test_a_feature_hides_a_bar_field_but_not_the_target():
    def sleeve(name):
        methods = {
            "features": lambda _: {name: fxsim.returns()},
            "on_bar": lambda _, bar: seen.append(bar.volume[0]),
        }
        return type("Hides", (fxsim.Sleeve,), methods)

    seen = []
    stocks(bars(10, 11, volume=5), sleeve("volume"))
    assert seen[1] == pytest.approx(0.1)
    with pytest.raises(fxsim.ConfigError, match="'target' cannot be the name"):
        stocks(PAIR, sleeve("target"))


@pytest.mark.parametrize(
    ("values", "message"),
    [({"fsat": 3}, "Did you mean 'fast'"), ({"fast": 2.5}, "fast = 2.5"), ({"rebalance": "daily"}, "'day'")],
)
def test_parameters_are_checked(values, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.SmaCross(**values)


def test_a_snapshot_keeps_annotated_lists_generators_and_what_save_gives():
    class Keeper(fxsim.Sleeve):
        history: list[float] = []  # noqa: RUF012
        random: np.random.Generator = np.random.default_rng(0)
        hidden = 0.0

        def save(self):
            return self.hidden

        def load(self, saved):
            self.hidden = saved

        def on_bar(self, bar):
            self.history.append(bar.close[0])
            self.hidden += 0.01
            bar.target[0] = self.random.random() * self.hidden * self.history[0] / self.history[-1]

    plan = Plan(fxsim.configure({"A": random_bars(0, 20)}, Keeper()))
    (batch,), first, second = plan.batches(), plan.simulation(), plan.simulation()
    first.feed(batch)
    first.step(9)
    second.restore(first.snapshot())
    for simulation in (first, second):
        simulation.run(batch)
    assert first.summary() == second.summary()


def test_keeping_a_live_array_is_an_error():
    class Remembers(fxsim.Sleeve):
        def on_bar(self, bar):
            self.previous = bar.close

    with pytest.raises(fxsim.PluginError, match=r"live array `close` in `self\.previous`"):
        stocks(PAIR, Remembers())


def test_a_list_on_the_class_does_not_carry_over_to_the_next_run():
    class Hoards(fxsim.Sleeve):
        seen = []  # noqa: RUF012

        def on_bar(self, bar):
            self.seen.append(1)
            bar.target[0] = len(self.seen) / 10

    assert stocks(PAIR, Hoards()).fills.equals(stocks(PAIR, Hoards()).fills)


def test_compiled_code_sees_a_field_that_it_names_in_text():
    @fxsim.compiled
    class Indirect(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target[0] = getattr(bar, "open")[0] / 100  # noqa: B009

    assert trades(stocks(bars((10, 11), 20), Indirect(), cash=1_000)) == [(5, 20)]


@pytest.mark.parametrize(
    ("step", "hint"),
    [
        (lambda bar: bar.close[-2], "counts instruments, not bars"),
        (lambda bar: bar.clsoe, "Did you mean 'close'"),
    ],
)
def test_common_mistakes_get_a_hint(step, hint):
    with pytest.raises(fxsim.PluginError, match=hint):
        stocks(bars(1, 1), script(step))


def test_attributes_without_annotations_are_explained():
    @fxsim.compiled
    class Bare(fxsim.Sleeve):
        window = 20

        def on_bar(self, bar):
            self.seen = 1

    with pytest.raises(fxsim.ConfigError, match="`window: int = 20`"):
        Bare(window=10)
    with pytest.raises(fxsim.PluginError, match="`seen: float"):
        stocks(PAIR, Bare())


def test_a_series_serves_as_a_dict():
    assert fxsim.BuyHold(PAIR.iloc[0] / 100).weights == {"A": 0.1, "B": 0.2}


def test_a_change_goes_through_a_plugins_own_init_or_is_refused():
    class Sized(fxsim.Sleeve):
        parts: int = 2

        def __init__(self, **values):
            super().__init__(**values)
            self.weight = 1 / self.parts

        def on_bar(self, bar):
            bar.target[0] = self.weight

    config = fxsim.configure(bars(10, 10), Sized(parts=4), market="us_equity", cash=800)
    assert trades(fxsim.run(config, {"sleeves.0.allocation": 0.5})) == [(10, 10)]
    assert trades(fxsim.run(config, {"sleeves.0.allocation": 0.5, "sleeves.0.parts": 5})) == [(8, 10)]
    config.sleeves[0].use.weight = 1.0
    with pytest.raises(fxsim.ConfigError, match="cannot be run again with the change to 'parts'"):
        fxsim.run(config, {"sleeves.0.parts": 5})


def test_true_is_not_taken_for_a_number():
    with pytest.raises(fxsim.ConfigError, match="bps = True is not valid"):
        fxsim.Fee(bps=True)


def test_an_inits_own_default_does_not_replace_a_change():
    class Slow(fxsim.SmaCross):
        def __init__(self, fast=50, **values):
            super().__init__(fast=fast, **values)
            self.slow = 4 * fast

    assert vars(with_changes(Slow(), {"fast": 20})).items() >= {"fast": 20, "slow": 80}.items()
    with pytest.raises(fxsim.ConfigError, match="the change to 'slow'"):
        with_changes(Slow(), {"slow": 90})


def test_an_error_inside_a_cython_library_quotes_the_users_line():
    class Arrow(fxsim.Sleeve):
        def on_bar(self, bar):
            pa.array([1, "a"])

    with pytest.raises(fxsim.PluginError, match=r"test_plugins.py, line \d+\n +pa.array"):
        fxsim.run(stocks(PAIR, Arrow()))
