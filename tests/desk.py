"""One sleeve that follows a table of instructions, so that many cases run compiled for one compilation."""

import json
import math

import numpy as np

import fxsim

TARGET, ORDER, PROTECT, AMEND, CANCEL, CANCEL_ALL, LOOK = range(7)
_TERMS = {
    "i": 0,
    "order": 0,  # counts the orders placed, from 1
    "quantity": math.nan,
    "limit": math.nan,
    "stop": math.nan,
    "stop_loss": math.nan,
    "take_profit": math.nan,
    "trail": math.nan,
    "trail_distance": math.nan,
    "bars": 0,
    "volume_share": math.inf,
    "oco": 0,
    "reduce_only": False,
    "at_close": False,
}
SIGHTS = (
    *("position", "equity", "entry_price", "entry_time", "open_pnl"),
    *("rebalancing", "on_order", "is_open", "open_orders"),
)
WIDTH = 2 + len(_TERMS)  # after the bar and the action


def _instruction(action, **terms):
    return [action, *(_TERMS | terms).values()]


def target(weight, i=0):
    return _instruction(TARGET, quantity=weight, i=i)


def order(quantity, **terms):
    return _instruction(ORDER, quantity=quantity, **terms)


def protect(**terms):
    return _instruction(PROTECT, **terms)


def amend(nth, **terms):
    return _instruction(AMEND, order=nth, **terms)


def cancel(nth=None, i=0):
    return _instruction(CANCEL, order=nth, i=i) if nth else _instruction(CANCEL_ALL, i=i)


def look(nth=1, i=0):
    return _instruction(LOOK, order=nth, i=i)


def seen(result, *names):
    """What the sleeve saw at each `look`."""
    (note,) = [note for note in result.summary["assumptions"] if note.startswith("[")]
    rows = [tuple(row[SIGHTS.index(name)] for name in names) for row in json.loads(note)]
    return rows if len(names) > 1 else [value for (value,) in rows]


def _given(value):
    return None if math.isnan(value) else value


class Desk(fxsim.Sleeve):
    table: tuple[float, ...] = ()
    bars_seen: int = 0
    placed: int = 0
    looks: int = 0

    def arrays(self, n):
        rows = np.array(self.table).reshape(-1, WIDTH)
        never_given = np.full(len(rows) + 9, 999)
        return {"rows": rows, "ids": never_given, "sights": np.zeros((len(rows), len(SIGHTS)))}

    def on_bar(self, bar):
        for row in self.rows:
            if row[0] == self.bars_seen:
                self.follow(bar, row)
        self.bars_seen += 1

    def follow(self, bar, row):
        _, action, instrument, nth, quantity, limit, stop, loss, profit, trail, distance, bars = row[:12]
        volume_share, oco, reduce_only, at_close = row[12:]
        i, number = int(instrument), self.ids[int(nth)]
        exits = _given(loss), _given(profit), _given(trail), _given(distance)
        if action == TARGET:
            bar.target[i] = quantity
        elif action == ORDER:
            self.placed += 1
            self.ids[self.placed] = bar.order(
                i,
                quantity,
                _given(limit),
                _given(stop),
                int(bars),
                0,
                volume_share,
                exits[0],
                exits[1],
                exits[2],
                exits[3],
                self.ids[int(oco)] if oco else 0,
                reduce_only != 0,
                "close" if at_close else None,
            )
        elif action == PROTECT:
            bar.protect(i, exits[0], exits[1], exits[2], int(bars), 0, exits[3])
        elif action == AMEND:
            bar.amend(number, _given(quantity), _given(limit), _given(stop), *exits)
        elif action == CANCEL:
            bar.cancel(i, number)
        elif action == CANCEL_ALL:
            bar.cancel(i)
        else:
            held = [bar.position[i], bar.equity, bar.entry_price[i], bar.entry_time[i], bar.open_pnl[i]]
            orders = [bar.on_order(i), 1.0 * bar.is_open(number), len(bar.open_orders(i))]
            self.sights[self.looks] = np.array(held + [1.0 * bar.rebalancing] + orders)  # noqa: RUF005
            self.looks += 1

    def notes(self):
        return [json.dumps(self.sights[: self.looks].tolist())] if self.looks else []


def maker_of(kind):
    """Makes sleeves that follow `steps[k]`, a list of instructions, at their kth bar."""

    def make(*steps, **settings):
        rows = [[k, *instruction] for k, step in enumerate(steps) for instruction in step]
        return kind(table=tuple(float(cell) for row in rows for cell in row), **settings)

    return make


DESKS = {"plain": maker_of(Desk), "compiled": maker_of(fxsim.compiled(Desk))}
