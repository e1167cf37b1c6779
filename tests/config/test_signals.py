import pytest
from support import random_bars

import fxsim

SIGNALS = """
import fxsim

fixed = fxsim.ema(3) - fxsim.ema(9)

def trend(fast=3, slow=9):
    return fxsim.ema(fast) - fxsim.ema(slow)

def nothing():
    return 1

@fxsim.compiled
class Follow(fxsim.Sleeve):
    signal: fxsim.Feature

    def features(self):
        return {"signal": self.signal}

    def on_bar(self, bar):
        for i in range(bar.n):
            bar.target[i] = 1 / bar.n if bar.signal[i] > 0 else 0.0
"""
SCOPE = {}
exec(SIGNALS.replace("@fxsim.compiled", ""), SCOPE)
Follow, trend = SCOPE["Follow"], SCOPE["trend"]
PRICES = {"A": random_bars(3, 120)}


def equity(signal, changes=None):
    config = fxsim.configure(PRICES, Follow(signal), market="crypto")
    return fxsim.run(config, changes).summary["final_equity"]


@pytest.fixture
def book(tmp_path):
    (tmp_path / "own.py").write_text(SIGNALS)
    PRICES["A"].to_csv(tmp_path / "A.csv")

    def written(signal):
        text = f'[[data]]\npath = "A.csv"\nmarket = "crypto"\n[[sleeves]]\nuse = "own.py:Follow"\nsignal = {signal}'
        (tmp_path / "book.toml").write_text(text)
        return tmp_path / "book.toml"

    return written


@pytest.mark.parametrize(
    ("text", "signal"),
    [
        ('"own.py:fixed"', trend()),
        ('"own.py:trend"', trend()),
        ('{ use = "own.py:trend", slow = 20, on = "1w" }', trend(slow=20).on("1w")),
        ('{ use = "macd.histogram", slow = 15 }', fxsim.macd(slow=15).histogram),
        (
            '{ use = "where", condition = "own.py:fixed", then = 1, otherwise = 0 }',
            fxsim.where(trend(), 1, 0),
        ),
        ('{ use = "sma", window = 4, of = "own.py:trend" }', fxsim.sma(4, of=trend())),
        ('{ use = "sma", window = 4, of = { use = "returns" } }', fxsim.sma(4, of=fxsim.returns())),
    ],
)
def test_a_config_names_a_signal(book, text, signal):
    assert fxsim.run(book(text)).summary["final_equity"] == equity(signal)


@pytest.mark.parametrize("text", ['"own.py:trend"', '{ use = "own.py:trend", slow = 5 }'])
def test_a_signals_parameters_are_swept(book, text):
    grid = {"sleeves.follow.signal.fast": [2, 6, 9], "sleeves.follow.signal.slow": [9, 6, 12]}
    start = {"run.start": "2024-03-01"}
    trials = fxsim.sweep(book(text), grid, start, workers=1).trials
    for fast, slow, found in trials.select(*grid, "final_equity").rows():
        assert found == equity(trend(fast, slow), start)


def test_a_signal_made_in_python_is_changed_by_key():
    assert equity(trend, {"sleeves.0.signal.slow": 20}) == equity(trend(3, 20)) != equity(trend)
    changed = equity(fxsim.sma(4, of=fxsim.returns()), {"sleeves.0.signal.of.window": 3})
    assert changed == equity(fxsim.sma(4, of=fxsim.returns(3)))
    with pytest.raises(fxsim.ConfigError, match="give a function that takes the parameter"):
        equity(trend(), {"sleeves.0.signal.slow": 20})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"own.py:trnd"', "has no signal 'trnd'. Did you mean 'trend'"),
        ('{ use = "own.py:trend", slwo = 3 }', "has no parameter 'slwo'. Did you mean 'slow'"),
        ('"own.py:nothing"', "must return a feature"),
        ('{ use = "retruns" }', "Did you mean 'returns'"),
        ('{ use = "macd" }', "Did you mean 'macd.line'"),
        ('{ use = "backtest" }', "not a built-in feature"),
    ],
)
def test_mistakes_in_a_signal_are_named(book, text, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.run(book(text))
