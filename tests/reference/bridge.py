"""Run a random book through fxsim, and give its results in the reference's terms."""

from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

import pyarrow as pa
from reference.books import CASH, COUNTS, DATES, DAYS, DUST, RATE, REASONS, Prices, play, view

import fxsim

DAY_OF = {int(date.replace(tzinfo=UTC).timestamp()) // 86_400: day for day, date in enumerate(DATES)}
MARKET = {"zone": "UTC", "open": "09:00", "close": "17:00"}


def sleeve_of(book, script, seen):
    ids = {}

    class Scripted(fxsim.Sleeve):
        def on_bar(self, bar):
            day = DAY_OF[bar.time // fxsim.DAY]
            for i, symbol in enumerate(script.symbols):
                seen[day, "seen", script.name, symbol] = view(bar, ids, i, symbol)
            play(script.actions[day], bar, ids, script.symbols.index)

    return Scripted(
        name=book.alias(script.name),
        symbols=[book.alias(symbol) for symbol in script.symbols],
        allocation=script.allocation,
        rebalance=script.rebalance,
        buffer=script.buffer,
    )


def policy_of(book):
    class Scripted(fxsim.Policy):
        outright = True

        def decide(self, view):
            shares = book.allocations[DAY_OF[view.time // fxsim.DAY]]
            view.allocation[:] = [shares[script.name] for script in book.scripts]

    return Scripted(band=book.band)


def prices_of(book):
    rows = []
    for symbol, instrument in book.instruments.items():
        for day, bar in instrument.bars.items():
            row = {"time": DATES[day], "symbol": book.alias(symbol), "volume": bar.volume}
            sides = {"bid_": bar.bid, "ask_": bar.ask} if instrument.quoted else {"": bar.bid}
            for prefix, prices in sides.items():
                row |= {prefix + name: getattr(prices, name) for name in Prices._fields}
            rows.append(row)
    return pa.Table.from_pylist(rows)


def run_fxsim(book):
    """Returns the result, and its statement."""
    instruments = {}
    rows = {"splits": [], "dividends": [], "delisting": []}
    for symbol, instrument in book.instruments.items():
        settings = instruments[book.alias(symbol)] = {"lot": instrument.lot} if instrument.lot else {}
        if symbol != RATE:
            settings["currency"] = "EUR" if instrument.foreign else "USD"
        if instrument.hedged:
            settings["hedged"] = True
        delisting = {instrument.last_day: instrument.payout} if instrument.last_day else {}
        for kind, values in zip(rows, (instrument.splits, instrument.dividends, delisting), strict=True):
            for day, value in values.items():
                settings[kind] = kind
                rows[kind].append({"time": DATES[day], "symbol": book.alias(symbol), "value": value})
    seen = defaultdict(list)
    result = fxsim.backtest(
        prices_of(book),
        [sleeve_of(book, script, seen) for script in book.scripts],
        policies=[policy_of(book)] if book.allocations else [],
        costs=[fxsim.Fee(maker_bps=book.maker_bps, taker_bps=book.taker_bps)],
        series={kind: pa.Table.from_pylist(found) for kind, found in rows.items() if found},
        instruments=instruments,
        market=MARKET,
        bar="1d",
        adjusted=False,
        cash=CASH,
        start=DATES[book.start].date(),
        leverage=book.leverage,
        close_out=book.close_out,
        volume_share=book.volume_share,
        fill=book.fill,
        delay=book.delay,
        sizing=book.sizing,
        intrabar=book.intrabar,
        dead_after=book.dead_after,
    )
    return result, statement_of(book, result, seen)


def statement_of(book, result, statement):
    """Add the result's lines to those that the sleeves wrote. A key is a day, a kind and any names."""
    names = {alias: name for name, alias in book.aliases.items()}

    def rows(table):
        for row in table.iter_rows(named=True):
            row = {column: names.get(value, value) for column, value in row.items()}
            yield DATES.index(datetime(*row["time"].timetuple()[:3])), SimpleNamespace(**row)

    for day, row in rows(result.fills):
        if abs(row.quantity) > DUST:
            statement[day, "fills", row.symbol] += [row.quantity, row.price, row.cost]
    for day, row in rows(result.refusals):
        if row.reason in REASONS or (row.reason == "below one lot" and row.id):
            statement[day, "refused", row.sleeve, row.symbol, row.reason] = [1]
    for day, row in rows(result.sleeves):
        statement[day, "sleeve", row.sleeve] = [row.record, row.capital]
    for day, row in rows(result.equity):
        statement[day, "total"] = [row.equity]
    statement[DAYS, "summary"] = [result.summary[key] for key in COUNTS]
    return statement
