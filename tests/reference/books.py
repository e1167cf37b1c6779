"""Seeded random books: prices, settings and a script of actions for each sleeve.

Prices lie on a coarse grid that floats hold exactly, so that levels often tie with prices and with each other.
"""

import random
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

DAYS = 24
DATES = [
    datetime(2024, 1, 8) + timedelta(days=7 * (day // 5) + day % 5) for day in range(DAYS)
]  # from a Monday
HOUR = 3600 * 10**9
CASH = 100_000.0
RATE = "EURUSD"
DUST = 1e-6  # a quantity that only rounding made
COUNTS = ("ambiguous_bars", "ambiguous_pnl", "close_outs", "dead")
REASONS = ("exit on the wrong side", "order not open", "nothing to reduce", "expired", "margin")


class Prices(NamedTuple):
    open: float
    high: float
    low: float
    close: float


class Bar(NamedTuple):
    bid: Prices
    ask: Prices
    volume: float

    @property
    def mid(self):
        return Prices(*((bid + ask) / 2 for bid, ask in zip(self.bid, self.ask, strict=True)))


@dataclass
class Instrument:
    tick: float
    foreign: bool = False  # priced in euros
    funded: bool = True
    hedged: bool = False
    quoted: bool = False  # has bids and asks
    lot: float = 0.0
    bars: dict = field(default_factory=dict)  # by day, as are the next two
    splits: dict = field(default_factory=dict)
    dividends: dict = field(default_factory=dict)
    last_day: int | None = None
    payout: float = 0.0


@dataclass
class Script:
    """A sleeve: its settings, and for each day a list of (method, name of the order, arguments)."""

    name: str
    symbols: list
    allocation: float
    rebalance: str
    buffer: float
    actions: dict = field(default_factory=dict)


@dataclass
class Book:
    instruments: dict
    scripts: list
    allocations: dict | None  # what the policy sets on each day, by sleeve
    band: float
    leverage: float | None
    close_out: float
    volume_share: float | None
    maker_bps: float
    taker_bps: float
    delay: int
    sizing: str
    intrabar: str
    start: int
    dead_after: int
    fill: str
    aliases: dict = field(default_factory=dict)  # what fxsim is to call the symbols and sleeves

    @property
    def sizes_at_decision(self):
        return self.sizing == "decision" and self.fill != "same_close"

    def alias(self, name):
        return self.aliases.get(name, name)


def open_of(day):
    """The instant, in nanoseconds."""
    return (int(DATES[day].replace(tzinfo=UTC).timestamp()) + 9 * 3600) * 10**9


def close_of(day):
    return open_of(day) + 8 * HOUR


def play(actions, bar, ids, index):
    """Do one day's actions. `ids` keeps each order's id by its name, and `index` gives a symbol's index."""
    for method, name, arguments in actions:
        terms = dict(arguments)
        i = index(terms.pop("symbol"))
        if "oco" in terms:
            terms["oco"] = ids[terms["oco"]]
        if method == "target":
            bar.target[i] = terms["weight"]
        elif method == "order":
            ids[name] = bar.order(i, **terms)
        elif method == "protect":
            bar.protect(i, **terms)
        elif method == "amend":
            bar.amend(ids[name], **terms)
        elif name is None:
            bar.cancel(i)
        else:
            bar.cancel(i, ids[name])


def view(bar, ids, i, symbol):
    """What a sleeve sees of one instrument."""
    working = [name for name, id in ids.items() if name.startswith(symbol) and bar.is_open(id)]
    return [bar.position[i], bar.equity, bar.on_order(i), *working]


def rearranged(book):
    """The same book with its sleeves and symbols in the opposite order, and with names that sort that way too."""
    book = deepcopy(book)
    book.instruments = dict(reversed(book.instruments.items()))
    book.scripts.reverse()
    for script in book.scripts:
        script.symbols.reverse()
    book.aliases = {"A": "Z", "B": "Y", "C": "X", "x": "c", "y": "b", "z": "a"}
    return book


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def sometimes(self, probability, *values, otherwise=None):
        return self.choice(values) if self.chance(probability) else otherwise


def random_book(seed):
    dice = Dice(seed)
    instruments = random_instruments(dice)
    leverage = dice.sometimes(0.35, 1.0, 2.0, 5.0)
    traded = [symbol for symbol in instruments if symbol != RATE or dice.chance(0.5)]
    count = dice.choice([1, 1, 2, 3])
    scripts = []
    for name in "xyz"[:count]:
        symbols = [symbol for symbol in traded if symbol == "A" or dice.chance(0.8)]
        script = Script(
            name=name,
            symbols=symbols,
            allocation=dice.choice([1.0, 1.0, 0.7]) / count,
            rebalance=dice.sometimes(0.2, "bar", "week", otherwise="change"),
            buffer=dice.sometimes(0.15, 0.03, 0.11, otherwise=0.0),
        )
        write_actions(dice, script, instruments, boldness=leverage or 1.0)
        scripts.append(script)
    if leverage and dice.chance(0.4):  # begin with nearly all of the margin in use
        for script in scripts:
            for symbol in script.symbols:
                weight = dice.choice([0.97, 0.97, -0.97]) * leverage / len(script.symbols)
                script.actions[0].append(("target", None, {"symbol": symbol, "weight": weight}))
    return Book(
        instruments=instruments,
        scripts=scripts,
        allocations=random_allocations(dice, scripts) if dice.chance(0.3) else None,
        band=dice.choice([0.0, 0.043]),
        leverage=leverage,
        close_out=dice.choice([0.5, 0.93, 0.99]),
        volume_share=dice.sometimes(0.2, 0.125),
        maker_bps=dice.choice([0.0, -1.0, 2.0]),
        taker_bps=dice.choice([0.0, 5.0, 20.0]),
        delay=dice.sometimes(0.15, 1, 2, otherwise=0),
        sizing=dice.sometimes(0.15, "decision", otherwise="fill"),
        intrabar=dice.sometimes(0.15, "nearest", otherwise="worst"),
        start=dice.sometimes(0.2, 3, 6, otherwise=0),
        dead_after=dice.choice([3, 10]),
        fill=dice.sometimes(0.1, "same_close", otherwise="next_open"),
    )


def random_instruments(dice):
    """A is a home stock with a bar on the first and last days. B, and C if there is one, may end early."""
    instruments = {"A": Instrument(tick=0.25), "B": Instrument(tick=0.25)}
    if dice.chance(0.4):
        instruments["B"].foreign = True
        instruments["B"].hedged = dice.chance(0.5)
        instruments[RATE] = Instrument(tick=1 / 512, funded=False)
    elif dice.chance(0.3):
        instruments["C"] = Instrument(tick=0.25)
    lots = dice.chance(0.4)
    quoted = dice.chance(0.3)
    for symbol, instrument in instruments.items():
        instrument.quoted = quoted
        if lots:
            instrument.lot = 100.0 if symbol == RATE else dice.choice([1.0, 10.0])
        days = [day for day in range(DAYS) if day in (0, 1, 2, DAYS - 1) or dice.chance(0.94)]
        if symbol in "BC" and dice.chance(0.3):
            last = dice.choice(days[6:-4])
            back = dice.choice([last + 5, DAYS])
            days = [day for day in days if not last < day < back]
            if back == DAYS and dice.chance(0.6):
                instrument.last_day = min(last + dice.choice([0, 0, 5]), DAYS - 2)
        write_bars(dice, instrument, days, is_stock=symbol != RATE)
    return instruments


def write_bars(dice, instrument, days, is_stock):
    ticks = dice.randrange(240, 400) if is_stock else 560
    for day in days:
        if is_stock and day > 1 and dice.chance(0.02):
            instrument.splits[day] = dice.choice([2.0, 0.5]) if ticks > 200 else 0.5
            ticks = round(ticks / instrument.splits[day])
        elif is_stock and day > 1 and dice.chance(0.03):
            instrument.dividends[day] = 3 * instrument.tick
            ticks -= 3
        opening = ticks + dice.choice([0, dice.randint(-3, 3), dice.randint(-9, 9)])
        ticks = opening + dice.randint(-8, 8)
        high = max(opening, ticks) + dice.randint(0, 6)
        low = min(opening, ticks) - dice.randint(0, 6)
        bid = [opening, high, low, ticks]
        ask = [price + dice.choice([1, 1, 2]) for price in bid] if instrument.quoted else list(bid)
        ask[1] = max(ask)
        ask[2] = min(ask)
        volume = dice.randrange(400, 6000, 8) * (1 if is_stock else 64)
        sides = [Prices(*(price * instrument.tick for price in side)) for side in (bid, ask)]
        instrument.bars[day] = Bar(*sides, volume=float(volume))
    instrument.payout = (ticks + dice.randint(-40, 40)) * instrument.tick


def random_allocations(dice, scripts):
    allocations = {}
    for day in range(DAYS):
        if day == 0 or dice.chance(0.2):
            shares = {
                script.name: dice.choice([0.0, 0.4, 0.7, 1.0, 1.0]) / len(scripts) for script in scripts
            }
        allocations[day] = shares
    return allocations


def write_actions(dice, script, instruments, boldness):
    weights = dice.choice([0.0, 0.1, 0.3])
    orders = dice.choice([0.0, 0.3, 0.6]) if weights else 0.5
    placed = {symbol: [] for symbol in script.symbols}
    for day in range(DAYS):
        actions = script.actions[day] = []
        for symbol in script.symbols:
            instrument = instruments[symbol]
            if day not in instrument.bars:
                continue
            if dice.chance(weights):
                weight = dice.choice([0.0, -0.47, 0.23, 0.53, 1.0, 1.0]) * boldness / len(script.symbols)
                actions.append(("target", None, {"symbol": symbol, "weight": weight}))
            while dice.chance(orders):
                close = instrument.bars[day].bid.close
                size = CASH * script.allocation * boldness / close / 4
                method, name, terms = random_action(
                    dice, day, close, instrument.tick, size, placed[symbol][-3:]
                )
                if method == "order":
                    name = f"{symbol}{len(placed[symbol])}"
                    placed[symbol].append((name, terms))
                actions.append((method, name, {"symbol": symbol, **terms}))


def random_action(dice, day, close, tick, size, recent):
    """One call of order, protect, amend or cancel. `recent` holds the names and terms of the latest orders."""
    side = dice.choice([1, 1, -1])
    quantity = float(max(1, round(size * dice.uniform(0.1, 1.0))))
    kind = dice.random()
    if kind < 0.12:
        terms = random_exits(dice, close, side * tick) or {"trail": 1 / 64}
        if dice.chance(0.2):
            terms["bars"] = dice.randint(1, 4)
        return "protect", None, terms
    if kind < 0.18:
        return "cancel", dice.choice(recent)[0] if recent and dice.chance(0.7) else None, {}
    if kind < 0.30 and recent:
        name, terms = dice.choice(recent)
        side = 1 if terms["quantity"] > 0 else -1
        changes = {"quantity": side * quantity, **random_exits(dice, close, side * tick)}
        for level in ("limit", "stop"):
            if level in terms:
                changes[level] = close + dice.randint(-6, 6) * tick
        if terms.get("reduce_only"):
            changes = {key: value for key, value in changes.items() if key in terms}
        key = dice.choice(list(changes))
        return "amend", name, {key: changes[key]}
    terms = {"quantity": side * quantity}
    kind = dice.choice(["market", "limit", "limit", "stop", "stop", "stop limit", "close"])
    if "stop" in kind:
        terms["stop"] = close + side * dice.randint(-2, 8) * tick
    if "limit" in kind:
        terms["limit"] = terms.get("stop", close) - side * dice.randint(-3, 6) * tick
    if kind == "close":
        terms["at"] = "close"
    if dice.chance(0.15):
        terms["reduce_only"] = True
    elif dice.chance(0.6):
        terms |= random_exits(dice, terms.get("stop", terms.get("limit", close)), side * tick)
    if recent and dice.chance(0.2):
        terms["oco"] = recent[-1][0]
    if dice.chance(0.4):
        terms["bars"] = dice.randint(1, 4)
    elif dice.chance(0.2):
        terms["until"] = close_of(day) + dice.randint(1, 4) * 24 * HOUR - dice.choice([0, 0, 4, 8]) * HOUR
    if dice.chance(0.05):
        terms["volume_share"] = 1 / 32
    return "order", None, terms


def random_exits(dice, price, tick):
    """Exits around a price, a few of them on the wrong side. The tick is negative for a short."""
    exits = {}
    if dice.chance(0.6):
        exits["stop_loss"] = price - dice.randint(0, 14) * tick
    if dice.chance(0.6):
        exits["take_profit"] = price + dice.randint(0, 14) * tick
    if dice.chance(0.15):
        exits["trail"] = dice.choice([1 / 64, 1 / 32])
    elif dice.chance(0.15):
        exits["trail_distance"] = dice.randint(2, 12) * abs(tick)
    return exits
