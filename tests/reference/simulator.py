"""A slow simulator of daily books, by the rules of docs/reference/simulation.md. It shares no code with fxsim."""

from collections import Counter, defaultdict
from math import inf

from reference.account import Account
from reference.books import CASH, COUNTS, DAYS, RATE, close_of, open_of, view
from reference.margin import check_margin, check_margin_inside
from reference.orders import nearest, sign, tidy
from reference.paths import choose
from reference.policy import allocate, copy_records
from reference.sleeve import Sleeve
from reference.trading import Trade


class Run:
    """Runs a book. `statement` then holds what happened, in lines keyed by day and kind."""

    def __init__(self, book):
        self.book = book
        self.mark, self.half_spread, self.volume, self.closes = {}, {}, {}, {}  # by symbol
        self.sleeves = [Sleeve(self, script) for script in book.scripts]
        self.shares = {x.name: x.allocation for x in book.scripts}
        self.account = Account(self, {k: CASH * share for k, share in self.shares.items()}, CASH)
        self.lone = len(self.sleeves) == 1 and not book.allocations
        if self.lone:
            self.sleeves[0].record = self.account
        self.accounts = [x.record for x in self.sleeves if not self.lone] + [self.account]
        self.trading = False
        self.days = []  # those on which a sleeve had a bar
        self.copies = set()  # the sleeves and symbols in which the book has yet to go to the record's weight
        self.missed = Counter()
        self.delisted = set()
        self.counts = Counter()
        self.statement = defaultdict(list)
        for self.day in range(DAYS):
            bars = {s: x.bars[self.day] for s, x in book.instruments.items() if self.day in x.bars}
            self.corporate_actions()
            self.open(bars)
            self.inside(bars)
            self.close(bars)
            self.end_day(bars)
        self.statement[DAYS, "summary"] = [self.counts[key] for key in COUNTS]

    def report(self, *key, values):
        if self.trading:
            self.statement[self.day, *key] += values

    def refuse(self, sleeve, symbol, reason):
        if self.trading:
            self.statement[self.day, "refused", sleeve, symbol, reason] = [1]

    def rate(self, symbol):
        return self.mark[RATE] if self.book.instruments[symbol].foreign else 1.0

    def value(self, symbol):
        return self.mark[symbol] * self.rate(symbol)

    def latest_close(self, symbol, side=0):
        bid, ask = self.closes[symbol]
        return (bid + ask) / 2 + side * (ask - bid) / 2

    def desks(self, symbols):
        return [(x, s, x.desks[s]) for x in self.sleeves for s in x.desks if s in symbols]

    def accounts_of(self, x):
        return [x.record, self.account] if self.trading and not self.lone else [x.record]

    def stand_at_mark(self, x, s):
        desk, key = x.desks[s], (x.name, s)
        desk.price, desk.half_spread = self.mark[s], self.half_spread[s]
        desk.volume, desk.taken = self.volume.get(s, 0.0), x.record.taken[s]
        desk.position = tidy(x.record.held[key] + x.record.waiting[key])
        return desk

    # Trading

    def take_fill(self, x, s, fill):
        key, record, book = (x.name, s), x.record, self.account
        if book in self.accounts_of(x)[1:]:
            lot = self.book.instruments[s].lot
            recorded, held = tidy(record.held[key] + record.waiting[key]), book.held[key] + book.waiting[key]
            if recorded * fill.quantity >= 0:
                book.waiting[key] += nearest(fill.quantity * x.scale, lot)
            elif tidy(abs(recorded) - abs(fill.quantity)) > 0:
                book.waiting[key] += nearest(held * fill.quantity / recorded, lot)
            else:
                book.waiting[key] += nearest(tidy(recorded + fill.quantity) * x.scale, lot) - held
        record.waiting[key] += fill.quantity
        if fill.is_entry:
            x.ordered.add(s)
        elif record.due.get(key, 0.0) * fill.quantity <= 0:
            x.ordered.add(s)
            record.due.pop(key, None)
            if key not in self.copies:
                book.due.pop(key, None)

    def trade(self, offered):
        for x, s, desk in self.desks(self.mark):
            for fill in desk.fills:
                self.take_fill(x, s, fill)
        copy_records(self, offered)
        records = {x.name: Trade(self, x.record, offered) for x in self.sleeves if not self.lone}
        book = Trade(self, self.account, offered)
        if self.book.leverage and self.trading:
            book.check_margin(records)
        for trade in *records.values(), book:
            trade.execute()
        self.copies &= self.account.due.keys()
        for x, s, desk in self.desks(self.mark):
            if s in offered or desk.fills:
                expected, desk.fills = desk.position, []
                position = self.stand_at_mark(x, s).position
                if position or (x.name, s) not in x.record.due:
                    desk.position = expected
                    desk.settle(position, inside=s not in offered)

    def rebalance(self, x):
        for s, weight in x.weights.items():
            key = x.name, s
            for account in self.accounts_of(x) if s not in x.ordered else ():
                account.waiting[key] = 0.0
                account.due.pop(key, None)
                self.copies.discard(key)
                if (weight or account.held[key]) and s not in self.delisted:
                    account.due[key] = weight

    def size_now(self):
        """Turn the weights that are due into quantities at the decision's prices."""
        alive = [s for s in self.mark if self.missed[s] < self.book.dead_after]
        copy_records(self, alive)
        for account in self.accounts:
            account.waiting.update(Trade(self, account, alive).wishes)
        self.copies &= self.account.due.keys()

    # Corporate actions, and instruments that end

    def corporate_actions(self):
        for s, instrument in self.book.instruments.items():
            if ratio := instrument.splits.get(self.day):
                self.mark[s] /= ratio
                self.volume[s] *= ratio
                self.closes[s] = [price / ratio for price in self.closes[s]]
                for account in self.accounts:
                    account.split(s, ratio)
                for _, _, desk in self.desks([s]):
                    desk.split(ratio)
            if amount := instrument.dividends.get(self.day):
                self.mark[s] -= amount
                for account in self.accounts:
                    account.pay(s, amount, account.held)

    def close_instrument(self, s):
        for account in self.accounts:
            parts = {k: -account.held[k, s] for k in account.own}
            account.exchange(s, parts)
            for k, quantity in parts.items():
                account.closed_dead[k, s] = -quantity
                account.waiting[k, s] = 0.0
                account.due.pop((k, s), None)

    def delist(self, s, payout):
        self.delisted.add(s)
        is_dead = self.missed[s] >= self.book.dead_after
        for account in self.accounts if is_dead else ():
            account.pay(s, payout - self.mark[s], account.closed_dead)
        self.mark[s] = payout
        self.close_instrument(s)
        self.copies = {key for key in self.copies if key[1] != s}

    def close_the_dead(self, bars):
        for s in self.mark.keys() - self.delisted - bars.keys():
            self.missed[s] += 1
            if self.missed[s] == self.book.dead_after:
                self.counts["dead"] += self.trading and self.account.net(s) != 0
                self.close_instrument(s)
                for x, _, desk in self.desks([s]):
                    desk.orders = []
                    for account in self.accounts_of(x) if x.weights[s] and s not in x.ordered else ():
                        account.due[x.name, s] = x.weights[s]
                self.copies = {key for key in self.copies if key[1] != s or key in self.account.due}

    # The day

    def begin(self):
        """Start again from cash, and go to the targets and to the positions that orders built."""
        built = {(x, s): self.stand_at_mark(x, s).position for x in self.sleeves for s in x.ordered}
        self.trading = True
        for x in self.sleeves:
            x.record.reset({x.name: CASH * x.script.allocation}, CASH * x.script.allocation)
        self.account.reset({x.name: CASH * self.shares[x.name] for x in self.sleeves}, CASH)
        for x in self.sleeves:
            x.scale = self.shares[x.name] / x.script.allocation
            self.rebalance(x)
        for (x, s), quantity in built.items():
            lot = self.book.instruments[s].lot if x.scale != 1 else 0.0
            self.account.waiting[x.name, s] = nearest(quantity * x.scale, lot)
            x.record.waiting[x.name, s] = quantity

    def meet_price(self, x, s, is_first):
        """Trigger what an open or a close has passed."""
        desk, key = self.stand_at_mark(x, s), (x.name, s)
        weight = x.record.due.get(key)
        entries_wait = is_first and (weight is not None or x.record.waiting[key] != 0)
        held = sign(desk.position)
        if weight is None:
            desk.lapse()
        for order in [] if entries_wait else list(desk.orders):
            has_level = order.limit or (order.stop and not order.triggered)
            is_time = not order.at or order.session_ended
            if order in desk.orders and order.works and not order.capped and not has_level and is_time:
                desk.enter(order)
        exits_wait = sign(desk.position if weight is None else weight) != held
        if not exits_wait:
            desk.attach_protection(inside=False)
        while level := desk.first(
            x
            for x in desk.levels()
            if x.met_by(desk.quote(x.side)) and not (entries_wait if x.is_entry else exits_wait)
        ):
            desk.trigger(level)

    def trade_at_prices(self, bars, now):
        for x, s, desk in self.desks(bars):
            x.send_orders(s)
            for order in desk.orders:
                order.session_ended |= order.works and now == close_of(self.day)
            x.expire(s, lambda order: (order.until or inf) <= now)
            self.meet_price(x, s, is_first=True)
        while True:
            self.trade(bars)
            for x, s, _ in self.desks(bars):
                self.meet_price(x, s, is_first=False)
            if not any(desk.fills for _, _, desk in self.desks(bars)):
                break
        for x in self.sleeves:
            x.clear_up()
        check_margin(self, bars)

    def open(self, bars):
        for s, bar in bars.items():
            self.mark[s] = bar.mid.open
            self.half_spread[s] = (bar.ask.open - bar.bid.open) / 2
        self.trade_at_prices(bars, open_of(self.day))

    def inside(self, bars):
        for s, bar in bars.items():
            self.volume[s] = bar.volume
            for account in self.accounts:
                account.taken[s] = 0.0
        plans = {}
        for x, s, desk in self.desks(bars):
            x.expire(s, lambda order: (order.until or inf) < close_of(self.day))
            for order in desk.orders:
                order.rests, order.capped = order.works, False
            plans[x, s], at_stake = choose(self.stand_at_mark(x, s), bars[s], self.book.intrabar)
            if at_stake is not None and self.trading and x.scale:
                self.counts["ambiguous_bars"] += 1
                self.counts["ambiguous_pnl"] += at_stake * self.rate(s) * x.scale
        while to_come := [(s, price) for (_, s), plan in plans.items() for _, price in plan]:
            check_margin_inside(self, bars, to_come)
            for s in bars:
                if prices := [plan[0][1] for (_, t), plan in plans.items() if plan and t == s]:
                    self.mark[s] = min(prices, key=lambda price: (abs(price - self.mark[s]), price))
            for (x, s), plan in plans.items():
                if plan and plan[0][1] == self.mark[s]:
                    self.stand_at_mark(x, s).trigger(plan.pop(0)[0])
            self.trade(offered=())
        check_margin_inside(self, bars, to_come=[])

    def close(self, bars):
        for s, bar in bars.items():
            self.mark[s] = bar.mid.close
            self.half_spread[s] = (bar.ask.close - bar.bid.close) / 2
            self.closes[s] = bar.bid.close, bar.ask.close
            self.missed[s] = 0
        for x, s, desk in self.desks(bars):
            self.stand_at_mark(x, s)
            for order in list(desk.orders):
                if order in desk.orders and order.at and order.works:
                    order.session_ended = True
                    desk.enter(order)
        self.trade(offered=())
        for _, s, desk in self.desks(bars):
            desk.follow(bars[s])
        check_margin(self, ())

    def end_day(self, bars):
        for s, instrument in self.book.instruments.items():
            if instrument.last_day == self.day:
                self.delist(s, instrument.payout)
        is_book_day, was_trading = bool(self.desks(bars)), self.trading
        for x in self.sleeves:
            x.count_bar(bars)
        self.report_refusals()
        for x in self.sleeves:
            if bars.keys() & x.desks.keys():
                for s in x.desks:
                    self.statement[self.day, "seen", x.name, s] = view(x, x.ids, s, s)
                if x.decide():
                    self.rebalance(x)
        if is_book_day:
            self.days.append(self.day)
            if not self.trading and self.day >= self.book.start:
                self.begin()
            if self.book.allocations:
                allocate(self, self.book.band if was_trading else 0.0)
        for x in self.sleeves:
            x.clear_up()
        if self.book.fill == "same_close":
            self.trade_at_prices(bars, close_of(self.day))
        elif self.book.sizes_at_decision:
            self.size_now()
        self.report_refusals()
        if bars:
            self.report("total", values=[self.account.equity()])
            self.close_the_dead(bars)
        for x in self.sleeves if is_book_day and was_trading else ():
            self.report("sleeve", x.name, values=[x.equity, self.account.capital(x.name)])

    def report_refusals(self):
        for x, s, desk in self.desks(self.mark):
            while desk.refused:
                self.refuse(x.name, s, desk.refused.pop())
