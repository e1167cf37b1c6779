"""The script that began script-session-1.sqlite.gz, with the arguments FOLDER 2024-01-20."""

import dataclasses
import enum
import sys
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import fxsim

SIZE = 0.5
FACTORS = {"table": np.array([1.0, 0.5]), "home": Path("nowhere"), "rules": [lambda x: x, lambda x: -x]}


class Side(enum.Enum):
    LONG = 1


class Band(NamedTuple):
    low: float = 98.0


@dataclasses.dataclass(frozen=True)
class Sizer:
    scale: float = 1.0

    def size(self, closes):
        above = [close > Band().low * self.scale for close in closes]
        return SIZE * Side.LONG.value * FACTORS["rules"][0](FACTORS["table"][int(all(above))])


class Scripted(fxsim.Sleeve):
    ceiling: float = 500.0

    def __init__(self):
        super().__init__()
        self.options = {"scale": 1.0, "spare": [object()]}

    def on_bar(self, bar):
        assert bar.n == 1, f"{bar.n!r:>{3}} symbols, not {'one'}"
        bar.target[0] = Sizer(self.options["scale"]).size(bar.close) if bar.close[0] < self.ceiling else 0.0


if __name__ == "__main__":
    days = [date(2024, 1, 1) + timedelta(day) for day in range(40)]
    prices = pl.DataFrame({"date": days, "close": [95.0 + day * 7 % 11 for day in range(40)]})
    config = fxsim.configure({"X": prices}, Scripted(), market="crypto", end=sys.argv[2])
    result = fxsim.paper(config, out=sys.argv[1])
    assert result.fills.equals(fxsim.run(config).fills)
    print(result.fills.height)
