"""Small configs for tests of agents and environments."""

import numpy as np
import pandas as pd
from support import bars, random_bars

import fxsim

QUICK = {"steps": 400, "warmup_steps": 100, "scaler_steps": 100, "validate_every": 200, "log_every": 200}
SHORT = {"half_lives": [2, 4], "window": 5}  # warm after six bars


def two_sleeves(policies=(), count=300, **settings):
    """A stock and a coin, so the book has two calendars."""
    data = [
        {"path": random_bars(1, count), "symbol": "A", "market": "us_equity"},
        {"path": random_bars(2, count * 7 // 5, freq="D", step=0.02), "symbol": "BTCUSD", "market": "crypto"},
    ]
    sleeves = [
        fxsim.BuyHold(name="stock", symbols=["A"], allocation=0.6),
        fxsim.SmaCross(2, "9d", name="coin", symbols=["BTCUSD"]),
    ]
    return fxsim.configure(data, sleeves, policies=policies, **{"costs": fxsim.Fee(bps=5), **settings})


def one_stock(prices, sleeve, **settings):
    prices = prices if isinstance(prices, pd.DataFrame) else bars(*prices)
    return fxsim.configure({"A": prices}, sleeve, **{"market": "us_equity", **settings})


def gapless(closes):
    """Each bar opens at the close before."""
    return bars(*zip([closes[0], *closes[:-1]], closes, strict=True))


def trending(seed, count, spell=25):
    """Returns that keep their sign for about `spell` bars."""
    random = np.random.default_rng(seed)
    sign = np.cumprod(np.where(random.random(count) < 1 / spell, -1, 1))
    return gapless(100 * np.cumprod(1 + 0.006 * sign + random.normal(0, 0.005, count)))


def episode(env, actions=None, seed=0):
    """The observations, rewards and infos of one episode, of random actions unless they are given."""
    observation, info = env.reset(seed=seed)
    env.action_space.seed(seed)
    observations, rewards, infos = [observation], [], [info]
    for action in actions or _endless(env):
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        rewards.append(reward)
        infos.append(info | {"terminated": terminated, "truncated": truncated})
        if terminated or truncated:
            break
    return np.array(observations), np.array(rewards), pd.DataFrame(infos)


def _endless(env):
    while True:
        yield env.action_space.sample()
