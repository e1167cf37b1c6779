"""The session's clock: when each step is due, and the controls that change that."""

import math
import time
from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import DAY, HOUR, LONG_AGO, SECOND
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.io.batch import Batch
from fxsim.feeds.base.rows import changes
from fxsim.feeds.prices.source import PriceSource
from fxsim.papertrade.feeds.feed import NAP
from fxsim.planning.plan import Plan

MAX = math.inf
_TICK_GAP = HOUR  # a longer silence between ticks is a closed market


@dataclass
class Controls:
    """Steers a paper session. Another thread may set `speed`, `paused`, `steps` or `stop` while it runs.

    >>> controls = fxsim.Controls()  # for `paper(..., controls=controls)`
    >>> controls.paused = True
    """

    speed: float = MAX  # seconds of market time a second
    paused: bool = False
    steps: int = 0  # add one to take a step while paused
    stop: bool = False


def parse_speed(speed: float | str) -> float:
    try:
        value = MAX if speed == "max" else float(speed)
    except ValueError:
        value = math.nan
    if not value > 0:
        raise ConfigError(f"speed is 'max' or a positive number such as 1 or 3600, not {speed!r}.")
    return value


class Pacer:
    """Due times count from one anchor, so a slow step or a late wake-up is made up for."""

    def __init__(self, plan: Plan, controls: Controls) -> None:
        self._controls, self._start = controls, plan.blueprint.start
        sources = plan.inputs.sources
        always = max((_span(each) for each in sources if each.market.round_the_clock), default=0)
        spans = [max(_span(each), always) for each in sources]
        self._spans = np.array([spans[plan.inputs.source_of[symbol]] for symbol in plan.inputs.symbols])
        self._speed = math.nan  # at which the anchor was set
        self._anchor = self._reached = 0.0  # the monotonic clock at market time 0, and market time so far
        self._steps_taken = controls.steps
        self._batch: Batch | None = None
        self._due: F64 | None = None
        self._before = LONG_AGO
        self.behind = 0.0  # seconds by which the latest step was late

    def begin(self, batch: Batch, before: int) -> None:
        """`before` is the time of the latest step."""
        self._batch, self._due, self._before = batch, None, before

    def allowed(self, row: int, most: int) -> int:
        """How many steps may be taken from this row of the batch. If none, it has slept a little."""
        controls = self._controls
        if controls.paused:
            self._speed = math.nan
            if controls.steps > self._steps_taken:
                self._steps_taken += 1
                return 1
            time.sleep(NAP)
            return 0
        if controls.speed == MAX:
            self._speed, self.behind = MAX, 0.0
            return most
        return min(self._on_time(row, controls.speed), most)

    def _on_time(self, row: int, speed: float) -> int:
        due = self._schedule()
        step, now = int(self._first_rows.searchsorted(row)), time.monotonic()
        if speed != self._speed:
            self._speed, self._anchor = speed, now - due[step] / speed
        count = int(due.searchsorted((now - self._anchor) * speed + 1e-6, "right")) - step - 1
        wait = self._anchor + due[step + 1] / speed - now
        self.behind = max(-wait, 0.0)
        if count <= 0:
            time.sleep(min(max(wait, 0.0), NAP))
        return max(count, 0)

    def _schedule(self) -> F64:
        """Seconds of open market up to the batch's start, and then to each of its steps."""
        if self._due is None:
            assert self._batch is not None
            closes = self._batch.closes
            self._first_rows = np.flatnonzero(changes(closes["time"]))
            times = closes["time"][self._first_rows]
            previous = np.append(times[0] if self._before == LONG_AGO else self._before, times[:-1])
            gaps = times - previous
            spans = np.maximum.reduceat(self._spans[closes["instrument"]], self._first_rows)
            passed = np.where(spans > 0, np.minimum(gaps, spans), np.where(gaps <= _TICK_GAP, gaps, 0))
            passed[(previous < self._start) | (times <= self._before)] = 0
            self._due = self._reached + np.append(0, passed.cumsum()) / SECOND
            self._reached = float(self._due[-1])
        return self._due


def _span(source: PriceSource) -> int:
    """How long the market is open during one bar."""
    market, bar = source.market, source.bar
    if bar < DAY:
        return bar
    days = bar / DAY * (1 if bar == DAY or market.seven_day else 5 / 7)
    return int(days * (market.close - market.open))
