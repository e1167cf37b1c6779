"""Whether a PASS rests on stops that fill at their levels, though the price may have jumped past them.

That gains on any market. Placebos gain less from it if the real prices drift, jump mostly one way, or keep near levels
in a finished column.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fxsim.engine.loop import codes, events
from fxsim.engine.plugins.contexts import Trade
from fxsim.engine.plugins.kinds import Cost
from fxsim.parallel.event_columns import EventColumns
from fxsim.research.contest import varied
from fxsim.research.stitching import Stitched, Stretch, run_stretches, trade

STOPS = [codes.ORDER_KINDS[kind] for kind in (codes.STOP, codes.STOP_LOSS, codes.TRAILING_STOP)]
ON_STOPS = (
    "Stops fill at their levels here, though a real price may have jumped past them, and bars do not show by how much. "
    "Had each filled at its bar's close, the book would not pass. Give finer bars or ticks, and keep the sleeve's "
    "own with `every`."
)


def with_stops_at_closes(run: Sequence[Stretch], with_steps: bool = False) -> Stitched:
    """The run, less what each stop that filled inside a bar gained by that bar's close."""
    result, setup = run_stretches(run, with_steps), run[0].setup
    columns = _events_of(run, events.Trigger)
    if not np.isin(np.array(columns.texts(events.Trigger, "kind"), str), STOPS).any():
        return result
    import polars as pl

    notionals: dict[tuple[int, float, float], float] = {}

    class Notionals(Cost):
        """Only a cost is shown a trade's worth in the account currency."""

        def charge(self, trade: Trade, i: int) -> float:
            notionals[i, trade.price[i], trade.quantity[i]] = trade.notional[i]
            return 0.0

    run = varied(run, lambda each: each.but(costs=[*each.blueprint.costs, Notionals()]))
    columns = _events_of(run, events.Trigger, events.Fill)
    is_stop = np.isin(np.array(columns.texts(events.Trigger, "kind"), str), STOPS)
    numbers = {symbol: i for i, symbol in enumerate(setup.blueprint.symbols)}
    triggers, fills = (
        pl.DataFrame(
            {name: columns.column(kind, name) for name in ("time", "price", "quantity")}
            | {"instrument": np.array([numbers[each] for each in columns.texts(kind, "symbol")], np.uint32)}
        )
        for kind in (events.Trigger, events.Fill)
    )
    keys = ["time", "instrument", "price"]
    stops, closes = fills.join(triggers.filter(is_stop), keys, "semi"), []
    times = np.unique(stops["time"].to_numpy())
    for batch in setup.history():
        opened, closed = (
            pl.DataFrame({name: rows[name] for name in (*keys[:2], price)}).filter(
                np.isin(rows["time"], times)
            )
            for rows, price in ((batch.opens, "price"), (batch.closes, "close"))
        )
        stops = stops.join(opened, keys, "anti")  # an open may share its instant with the last bar's close
        closes.append(closed)
    stops = stops.join(pl.concat(closes), keys[:2])
    gains = [
        notionals[i, price, quantity] * np.sign(quantity) * (close - price) / (abs(price) or np.inf)
        for i, price, quantity, close in stops.select("instrument", "price", "quantity", "close").iter_rows()
    ]
    days = result.time.searchsorted(stops["time"].to_numpy())
    by_day = np.bincount(days, gains, len(result.time))[: len(result.time)]
    equity = setup.blueprint.cash * np.cumprod(np.append(1.0, 1 + result.returns[:-1]))
    return replace(result, returns=result.returns - by_day / equity)


def _events_of(run: Sequence[Stretch], *kinds: type[events.Event]) -> EventColumns:
    columns = EventColumns(*kinds)
    trade(run, columns.listen(run[0].setup.simulation()), columns.listen)
    return columns
