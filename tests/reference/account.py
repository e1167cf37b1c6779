"""The reference's money: one account of sleeves, which is either the book or a sleeve's record."""

from collections import defaultdict
from math import inf

from reference.orders import sign, tidy, whole


class Account:
    def __init__(self, run, capitals, cash):
        self.run = run
        self.book = run.book
        self.reset(capitals, cash)

    def reset(self, capitals, cash):
        self.reserve = cash - sum(capitals.values())
        self.own = dict(capitals)  # each sleeve's capital, less the value of what it holds
        self.unallocated = {k for k, capital in capitals.items() if not capital}
        self.held = defaultdict(float)  # by sleeve and symbol, as are the next three
        self.waiting = defaultdict(float)  # quantities that are still to trade
        self.due = {}  # weights that are still to be sized
        self.closed_dead = defaultdict(float)
        self.entry = defaultdict(float)  # the net position's average price, where that is borrowed
        self.taken = defaultdict(float)  # of the latest bar's volume

    def net(self, symbol, quantities=None):
        quantities = self.held if quantities is None else quantities
        return tidy(sum(quantities.get((k, symbol), 0.0) for k in self.own))

    def worth(self, symbol):
        return (self.run.mark[symbol] - self.entry[symbol]) * self.run.rate(symbol)

    def capital(self, sleeve):
        return self.own[sleeve] + sum(
            q * self.worth(s) for (k, s), q in self.held.items() if q and k == sleeve
        )

    def sizing_capital(self, sleeve):
        return 0.0 if sleeve in self.unallocated else max(0.0, self.capital(sleeve))

    def equity(self):
        return self.reserve + sum(map(self.capital, self.own))

    def give(self, capitals):
        for k, capital in capitals.items():
            self.reserve -= capital - self.capital(k)
            self.own[k] += capital - self.capital(k)
        self.unallocated = {k for k, capital in capitals.items() if not capital}

    def margin(self, trades):
        """What the positions would need after net trades by symbol."""
        gross = sum(abs(self.net(s) + trades.get(s, 0.0)) * self.run.value(s) for s in self.run.mark)
        return gross / self.book.leverage

    def lot(self, symbol):
        return (
            0.0
            if self.book.allocations and self is not self.run.account
            else self.book.instruments[symbol].lot
        )

    def room(self, symbol):
        return max(0.0, tidy((self.book.volume_share or inf) * self.run.volume[symbol] - self.taken[symbol]))

    def pay(self, symbol, per_unit, quantities):
        for k in self.own:
            self.own[k] += quantities[k, symbol] * per_unit * self.run.rate(symbol)

    def cost(self, symbol, quantity, made):
        bps = made * self.book.maker_bps + (1 - made) * self.book.taker_bps
        per_unit = self.run.mark[symbol] * bps * 1e-4 + self.run.half_spread[symbol]
        return abs(quantity) * per_unit * self.run.rate(symbol)

    def exchange(self, symbol, parts, cost=0.0):
        """Trade each sleeve's part at the mark. That changes its capital only by its share of the cost."""
        capitals = {k: self.capital(k) for k in self.own}
        price = self.run.mark[symbol]
        before = self.net(symbol)
        after = tidy(before + sum(parts.values()))
        instrument = self.book.instruments[symbol]
        if (instrument.hedged or not instrument.funded) and tidy(after - before):
            if before * after <= 0:
                self.entry[symbol] = price
            elif abs(after) > abs(before):
                self.entry[symbol] = (before * self.entry[symbol] + (after - before) * price) / after
        for k, q in parts.items():
            self.held[k, symbol] = tidy(self.held[k, symbol] + q)
            capitals[k] -= cost and cost * abs(q) / sum(map(abs, parts.values()))
        for k, capital in capitals.items():
            self.own[k] += capital - self.capital(k)

    def split(self, symbol, ratio):
        self.entry[symbol] /= ratio
        self.taken[symbol] *= ratio
        share = min(self.lot(symbol), 1.0)
        for k in self.own:
            self.held[k, symbol] *= ratio
            self.closed_dead[k, symbol] *= ratio
            self.waiting[k, symbol] = whole(self.waiting[k, symbol] * ratio, share)
        self.exchange(
            symbol, {k: whole(self.held[k, symbol], share) - self.held[k, symbol] for k in self.own}
        )

    def sale_is_pending(self):
        return any(q < 0 for q in self.waiting.values()) or any(
            self.sizing_capital(k) * weight < self.held[k, s] * self.run.value(s)
            for (k, s), weight in self.due.items()
        )

    def side(self, symbol, wishes, side):
        """All that the sleeves want to buy, or to sell, as a positive quantity."""
        return sum(abs(q) for (_, s), q in wishes.items() if s == symbol and sign(q) == side)
