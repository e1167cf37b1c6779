"""Markets and plugins that the tests of sweeps and validations share."""

import numpy as np
import pandas as pd

import fxsim

QUICK = {"resamples": 500, "placebos": 20, "workers": 1}
STATED = {"costs": [], "cash_rate": 0}
NO_SWAP = {"swap_long": 0, "swap_short": 0}

PLUGIN = """
import os
import time

import fxsim
from helper import weight_for


class Slow(fxsim.Sleeve):
    size: float = 1.0
    pause: float = 0.0
    fatal: float = -1.0
    log: str = ""
    seen: int = 0

    def on_bar(self, bar):
        if self.seen == 0:
            if self.log:
                with open(self.log + "/started", "a") as file:
                    file.write(f"{self.size}\\n")
            if self.size == self.fatal:
                os._exit(1)
            time.sleep(self.pause)
            while self.log and self.size > 0.2 and os.path.exists(self.log + "/hold"):
                time.sleep(0.01)
        self.seen += 1
        bar.target[0] = weight_for(self.size, self.seen)
"""


def walk(seed, days=600, drift=0.0, step=0.01, start="2015-01-05"):
    random = np.random.default_rng(seed)
    close = 100 * np.cumprod(1 + random.normal(drift, step, days))
    opening = np.r_[100, close[:-1]] * random.normal(1, step / 4, days)
    return pd.DataFrame({"open": opening, "close": close}, pd.bdate_range(start, periods=days, name="date"))


def trending(seed, days=600):
    """A market whose drift changes sign every 25 days."""
    return walk(seed, days, drift=np.resize(np.repeat([0.006, -0.006], 25), days))


def stocks(data, sleeves, **settings):
    data = {"A": data} if isinstance(data, pd.DataFrame) else data
    return fxsim.configure(data, sleeves, **{"market": "us_equity", **settings})


def verdict(config, **settings):
    found = fxsim.validate(config, **QUICK, **settings)
    return found.verdict, list(found.unstated)


def project(folder, extra=""):
    """A config on disk, with a plugin that imports a neighbour, and data outside the config's folder."""
    (folder / "work").mkdir()
    walk(0, 120).to_csv(folder / "prices.csv")
    (folder / "work" / "slow.py").write_text(PLUGIN)
    (folder / "work" / "helper.py").write_text(
        "def weight_for(size, seen):\n    return size / (1 + seen % 7)\n"
    )
    config = folder / "work" / "book.toml"
    config.write_text(
        '[[data]]\npath = "../prices.csv"\nmarket = "us_equity"\n[[costs]]\nuse = "fee"\nbps = 1\n'
        f'[[sleeves]]\nuse = "slow.py:Slow"\n{extra}'
    )
    return config


class Hold(fxsim.Sleeve):
    weight: float = 1.0

    def on_bar(self, bar):
        bar.target[:] = self.weight
