"""`forecast` against a walk-forward fit written in pandas, and in each way that a book is run."""

import io
import os

import numpy as np
import pandas as pd
import pytest
from rigs.functions import paper_bar_by_bar
from rigs.paper import assert_same, bars, config, json_lines, piped, stop_after
from rigs.research import NO_SWAP
from rigs.signals import same, table
from support import closes, random_bars, rows

import fxsim
from fxsim import LongShort, forecast, returns

DATA = {name: random_bars(k, 260, start="2021-01-04") for k, name in enumerate("ABCD")}
DATA["C"] = DATA["C"].drop(DATA["C"].index[[70, 71, 150]])
DATA["D"] = DATA["D"][40:200]


class Linear:
    def __init__(self, penalty=0.0):
        self.penalty = penalty

    def fit(self, x, y):
        assert not hasattr(self, "slopes")
        self.slopes = np.linalg.solve(x.T @ x + self.penalty * np.eye(x.shape[1]), x.T @ y)
        x[:] = y[:] = np.nan  # the rows are its own

    def predict(self, x):
        return x @ self.slopes


class Nearest:
    """It memorises: a row that it was trained on gets its own label."""

    def fit(self, x, y):
        self.x, self.y = x, y

    def predict(self, x):
        return self.y[((x[:, None] - self.x) ** 2).sum(axis=2).argmin(axis=1)]


class Unseeded(Linear):
    random_state = None

    def fit(self, x, y):
        drawn = np.random.default_rng(self.random_state).integers(len(y), size=len(y))
        super().fit(x[drawn], y[drawn])


class Seedable(Unseeded):
    def get_params(self):
        return {"random_state": self.random_state}

    def set_params(self, random_state):
        self.random_state = random_state


def signal(model=None, **settings):
    settings = {"horizon": 3, "train": "60d", "refit": "20d"} | settings
    return forecast(model or Linear(), [returns(), returns(4)], **settings)


def book(feature, data=DATA, **settings):
    sleeve = LongShort(feature, quantiles=2, rebalance="day")
    return fxsim.configure(data, sleeve, market="fx", costs=[], cash_rate=0, **settings)


def walks(seed, follow=0.0, days=700):
    """Each return is `follow` times that of two days before, which can be traded at the close between, plus noise."""
    steps = np.random.default_rng(seed).normal(0, 0.01, (days, 6))
    for day in range(2, days):
        steps[day] += follow * steps[day - 2]
    return closes("2019-01-07", **dict(zip("ABCDEF", 100 * (1 + steps).cumprod(axis=0).T, strict=True)))


def by_hand(data, horizon=3, train=60, refit=20):
    """Predictions by date and symbol."""
    parts = []
    for symbol, prices in data.items():
        price, dates = prices.get("open", prices.close), prices.index.to_series()
        columns = {
            "a": prices.close.pct_change(),
            "b": prices.close.pct_change(4),
            "y": price.shift(-horizon - 1) / price.shift(-1) - 1,
            "known": dates.shift(-horizon - 1),
        }
        parts.append(pd.DataFrame(columns | {"date": dates, "symbol": symbol, "expected": np.nan}))
    every = pd.concat(parts).sort_values(["date", "symbol"], ignore_index=True)
    labelled = every.dropna(subset=["a", "b", "y"])
    due = labelled.known.min() + pd.Timedelta(days=train)
    for date in sorted(set(labelled.known)):
        if date >= due:
            used = labelled[(labelled.known <= date) & (labelled.known > date - pd.Timedelta(days=train))]
            slopes = np.linalg.lstsq(used[["a", "b"]], used.y, rcond=None)[0]
            every.loc[every.date >= date, "expected"] = every[["a", "b"]] @ slopes
            due = date + pd.Timedelta(days=refit)
    return every.expected


@pytest.mark.parametrize("fields", [["open", "high", "low", "close"], ["close"]])
def test_it_equals_a_walk_forward_fit_in_pandas(fields):
    data = {name: each[fields] for name, each in DATA.items()}
    found = table(data, {"x": signal()}, market="fx").sort("time", "symbol")["x"]
    same(found, by_hand(data))
    assert 600 < found.is_finite().sum() < len(found) - 150


def test_no_value_changes_when_later_bars_are_cut_off():
    named = {"x": signal(Nearest()), "weekly": signal(Nearest(), horizon=1).on("1w")}
    cut = table({name: each[:"2021-08-18"] for name, each in DATA.items()}, named, market="fx")
    assert cut.equals(table(DATA, named, market="fx").head(len(cut)))
    assert cut["weekly"].is_finite().any()


def test_a_split_leaves_no_trace_in_the_labels():
    adjusted = {name: random_bars(k, 120, start="2024-02-01") for k, name in enumerate("AB")}
    raw = adjusted | {"A": adjusted["A"].copy()}
    raw["A"].loc[:"2024-05-14"] *= [4, 4, 4, 4, 0.25]
    splits = {
        "series": {"splits": rows(["2024-05-15"], value=[4.0])},
        "instruments": {"A": {"splits": "splits"}},
    }
    found = table(raw, {"x": signal()}, **splits)["x"]
    same(found, table(adjusted, {"x": signal()})["x"])
    assert found.is_finite().sum() > 100


def test_instruments_outside_the_universe_are_neither_learnt_from_nor_forecast():
    members = rows(["2020-01-01"] * 4, symbol=list("ABCD"), value=[1, 1, 0, 0])
    found = table(DATA, {"x": signal()}, market="fx", series={"universe": members}).sort("time", "symbol")
    inside = found["symbol"].is_in(["A", "B"])
    same(found.filter(inside)["x"], by_hand({name: DATA[name] for name in "AB"}))
    assert found.filter(~inside)["x"].is_nan().all()


def memoriser():
    """The date is a feature, so a label that leaked would be found at once."""

    class Days(fxsim.Feature):
        def update(self, bar, i):
            return bar.time / fxsim.DAY

    return forecast(Nearest(), [Days() / 1e5, returns()], horizon=1, train="3mo", refit="1d")


def test_a_model_that_memorises_finds_nothing_in_noise_and_finds_a_planted_edge():
    """A Sharpe ratio over these 2.4 years has a standard error of 0.65."""
    noise = [fxsim.run(book(memoriser(), walks(seed))).summary["sharpe"] for seed in range(4)]
    assert abs(np.mean(noise)) < 2.5 * 0.65 / 2
    assert fxsim.run(book(memoriser(), walks(0, follow=0.6))).summary["sharpe"] > 4


def test_a_bounce_that_cannot_be_traded_is_not_learnt():
    """Closes at the bid or the ask revert by a third. Labels that began at those closes would have that slope."""
    prices = walks(2) * (1 + 0.01 * np.random.default_rng(0).choice([-1, 1], (700, 6)))
    named = {"x": forecast(Linear(), returns(), horizon=1, train="1y"), "last": returns()}
    found = table(prices, named, market="fx").drop_nans()
    assert abs((found["x"] / found["last"]).mean()) < 0.1


def test_a_screen_finds_the_planted_edge():
    found = fxsim.screen(walks(0, follow=0.3), signal(horizon=1), horizons=1, quantiles=2, market="fx")
    assert found.ic["t"].item() > 5


def test_a_verdict_refits_on_placebo_markets():
    def verdict(follow):
        planted = book(signal(horizon=1, refit="3mo"), walks(1, follow, 400))
        swaps = {"instruments": {"*": NO_SWAP}}
        return fxsim.validate(planted, swaps, baseline="cash", placebos=39, workers=1).summary

    found = verdict(0.5)
    assert found["verdict"] == "PASS" and found["placebo_p_value"] < 0.05
    assert verdict(0.0)["verdict"] == "REJECT"


def test_a_sweep_equals_separate_runs(tmp_path):
    grid = {
        "sleeves.long_short.signal.horizon": [1, 3],
        "sleeves.long_short.signal.features.1.window": [4, 9],
    }
    trials = fxsim.sweep(book(signal()), grid, workers=1, out=tmp_path).trials
    for horizon, window, found in trials.select(*grid, "final_equity").rows():
        alone = forecast(Linear(), [returns(), returns(window)], horizon, "60d", "20d")
        assert found == fxsim.run(book(alone)).summary["final_equity"]
    assert trials["final_equity"].n_unique() == 4
    assert fxsim.sweep(book(signal()), grid, workers=1, out=tmp_path).trials.equals(trials)
    with pytest.raises(fxsim.ConfigError, match="cannot resume"):
        fxsim.sweep(book(signal(Linear(1.0))), grid, workers=1, out=tmp_path)


def test_an_audit_passes():
    assert fxsim.audit(book(signal(Nearest())), cuts=2).passed


@pytest.mark.parametrize("model", [Nearest, Seedable])
def test_a_session_resumes_to_the_same_fills(model, tmp_path):
    for steps in (20, 70, 45):  # before the first fit, and between later ones
        stop_after(book(signal(model())), tmp_path, steps)
    expected = fxsim.run(book(signal(model())))
    assert_same(fxsim.paper(book(signal(model())), out=tmp_path), expected)
    assert len(expected.fills) > 300


def test_a_live_session_resumes(tmp_path):
    ticks = bars(150)
    sleeves = [{"use": LongShort(signal(Nearest(), train="40min", refit="15min"), 2, rebalance="bar")}]
    live = config(piped(), sleeves=sleeves)
    fxsim.paper(live, out=tmp_path, stdin=io.BytesIO(json_lines(ticks[:206])))
    expected = fxsim.run(config(ticks, sleeves=sleeves))
    assert_same(paper_bar_by_bar(live, ticks[206:], tmp_path), expected)
    assert len(expected.fills) > 100


def test_a_session_refuses_an_estimator_that_it_could_not_fit_again(tmp_path):
    with pytest.raises(fxsim.ConfigError, match=r"Unseeded gives other predictions.*Give it a seed"):
        stop_after(book(signal(Unseeded())), tmp_path, 90)


def test_a_session_is_not_resumed_if_fitting_again_gives_another_model(tmp_path, monkeypatch):
    class Swayed(Linear):
        def fit(self, x, y):
            super().fit(x, y + float(os.environ.get("SWAY", 0)))

    stop_after(book(signal(Swayed())), tmp_path, 90)
    monkeypatch.setenv("SWAY", "0.01")
    with pytest.raises(fxsim.ConfigError, match="Swayed gives other predictions"):
        fxsim.paper(book(signal(Swayed())), out=tmp_path)


def test_a_session_is_not_resumed_with_another_estimator(tmp_path):
    stop_after(book(signal()), tmp_path, 20)
    with pytest.raises(fxsim.ConfigError, match="the forecast by Linear is not the same"):
        fxsim.paper(book(signal(Linear(1.0))), out=tmp_path)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"fit": lambda self, x, y: 1 / 0}, r"(?s)Bad.fit, given \d+ rows, raised ZeroDivisionError.*1 / 0"),
        ({"predict": lambda self, x: x[:, 0] * np.nan}, "Bad.predict gave NaN or infinity for 4 of 4 rows"),
        ({"predict": lambda self, x: x}, r"one number for each of its 4 rows, and gave the shape \(4, 2\)"),
        ({"predict": lambda self, x: None}, "one number for each"),
        ({"predict": lambda self, x: ["up"] * len(x)}, "Bad.predict, given 4 rows, raised ValueError"),
    ],
)
def test_an_estimator_that_fails_is_named(methods, message):
    with pytest.raises(fxsim.PluginError, match=message):
        fxsim.run(book(signal(type("Bad", (Linear,), methods)())))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": Linear}, r"not its class, as in Linear\(\)"),
        ({"model": "ridge"}, "has the methods"),
        ({"features": []}, "a list or a dict of features"),
        ({"features": [3]}, "instance of Feature"),
        ({"features": ["volum"]}, "volume"),
        ({"features": fxsim.trailing(3)}, "a row of values"),
        ({"horizon": 0}, "horizon = 0"),
        ({"train": 500}, "Give a duration"),
        ({"train": "1h"}, "shorter than one bar"),
        ({"of": "high"}, "takes no `of`"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.run(book(forecast(**{"model": Linear(), "features": [returns()]} | changes)))


def test_the_summary_says_if_it_was_never_fitted():
    assumptions = fxsim.run(book(signal(train="3y"))).summary["assumptions"]
    assert any("has not yet given it 3y of labelled rows" in each for each in assumptions)


def test_no_label_spans_a_gap_after_which_the_ticker_may_be_anothers():
    class Largest(Linear):
        def fit(self, x, y):
            self.largest = np.abs(y).max()

        def predict(self, x):
            return np.full(len(x), self.largest)

    reused = pd.concat([DATA["A"][:80], 23 * DATA["A"][120:]])
    found = table({"A": reused, "B": DATA["B"]}, {"x": signal(Largest())}, adjusted=True)
    assert 0 < found["x"].fill_nan(None).max() < 0.5
