"""The control: a market with a planted signal, which a learner that works must find."""

import numpy as np
import polars as pl

import fxsim

DRIFTS, MEAN_BARS, VOLATILITY = (1.2, -1.2), (30, 15), 0.12
MARKET = {"zone": "America/New_York", "open": "17:00", "close": "17:00"}  # not "fx", which would need a swap


def control_prices(seed, shuffled=False, first="1930-01-01", last="2016-12-31"):
    """Weekday bars from two Markov states. Shuffling keeps the returns and destroys the signal."""
    days = np.arange(np.datetime64(first), np.datetime64(last) + 1)
    days = days[np.is_busday(days)]
    generator = np.random.default_rng(seed)
    spells = generator.geometric(1 / np.resize(MEAN_BARS, len(days)))
    drift = np.repeat(np.resize(DRIFTS, len(days)), spells)[: len(days)]
    returns = drift / 252 + VOLATILITY / 252**0.5 * generator.standard_normal(len(days))
    if shuffled:
        generator.shuffle(returns)
    # It rises about 40% a year, so it starts low.
    close = 1e-6 * np.cumprod(1 + returns)
    return pl.DataFrame({"date": days, "open": np.append(1e-6, close[:-1]), "close": close})


def control_config(seed, shuffled=False, years=77, **learner):
    """It trains on the `years` before 2007, and tests on the ten after."""
    policy = {"use": "dqn", "action": "target_vol", **learner}
    config = fxsim.configure(
        {"CONTROL": control_prices(seed, shuffled)},
        "buy_hold",
        policies=policy,
        costs=fxsim.Fee(bps=2),
        market=MARKET,
    )
    return _split(config, years)


def pooled_config(seed, separate=False, years=3, count=10, **learner):
    """Several planted markets, traded by one `dqn` sleeve or, if `separate`, by one each."""
    prices = pooled_prices(seed, years, count)
    groups = [[symbol] for symbol in prices] if separate else [list(prices)]
    sleeves = [{"use": "dqn", "symbols": symbols, **learner} for symbols in groups]
    return _split(fxsim.configure(prices, sleeves, costs=fxsim.Fee(bps=2), market=MARKET), years)


def pooled_prices(seed, years=3, count=10):
    """Independent series, which begin a year before training to warm the observations."""
    return {f"CONTROL{k}": control_prices([seed, k], first=f"{2006 - years}-01-01") for k in range(count)}


def _split(config, years):
    windows = {"validate.train": f"{years}y", "validate.test": "10y"}
    return config.with_values({"run.start": f"{2007 - years}-01-01", **windows})
