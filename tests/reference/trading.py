"""One account's trade at one set of prices: sizing, margin, the volume's cap, cash and costs.

The rules are in docs/reference/simulation.md.
"""

from reference.books import DUST
from reference.orders import nearest, sign, tidy, whole


class Trade:
    def __init__(self, run, account, offered):
        """Size what is due in the offered symbols, and wherever an order has filled."""
        self.run = run
        self.account = account
        self.wishes = {}  # by sleeve and symbol, as are the others
        self.weights = {}  # of the wishes that are only to reach a weight
        self.fills = {}
        for x, s, desk in run.desks(run.mark):
            key = x.name, s
            if x.name not in account.own or not (s in offered or desk.fills):
                continue
            self.fills[key] = desk.fills
            wish = account.waiting.pop(key, 0.0)
            if s in offered and key in account.due:
                weight = account.due.pop(key)
                if not wish:
                    self.weights[key] = weight
                wish += self.goal(x, s, weight) - account.held[key]
            if abs(wish) * run.value(s) > 1e-11 * account.equity():
                self.wishes[key] = wish

    def goal(self, x, s, weight):
        account, value = self.account, self.run.value(s)
        capital, held = account.sizing_capital(x.name), account.held[x.name, s]
        if s not in x.ordered and abs(held * value - weight * capital) < x.script.buffer * capital:
            return held
        if abs(held * value - weight * capital) <= 1e-11 * capital and weight:
            return held
        is_scaled_order = s in x.ordered and (x.name, s) in self.run.copies and account is self.run.account
        return (nearest if is_scaled_order else whole)(capital * weight / value, account.lot(s))

    def net(self, symbol, wishes=None):
        return self.account.net(symbol, wishes or self.wishes)

    def put_off(self, key, allowed):
        if key in self.weights:
            self.account.due[key] = self.weights[key]
        else:
            self.account.waiting[key] += self.wishes[key] - allowed
        self.wishes[key] = allowed

    def may_wait(self, key):
        return not any(fill.is_limit for fill in self.fills[key])

    def reducing(self, key):
        wish, held = self.wishes.get(key, 0.0), self.account.held[key]
        return min(wish, -held, key=abs) if wish * held < 0 else 0.0

    def check_margin(self, records):
        """Cut what enlarges a position, if the margin is short. An order is cut alike in its record's trade."""
        account, wishes = self.account, dict(self.wishes)
        nets = {s: self.net(s) for s in self.run.mark}
        possible = {s: sign(net) * min(abs(net), account.room(s)) for s, net in nets.items() if net}
        if account.margin(possible) <= account.equity() * (1 + 1e-9):
            return
        waits = account.sale_is_pending() or any(
            tidy(nets[s] - quantity) < 0 for s, quantity in possible.items()
        )
        for (k, s), wish in wishes.items():
            held, side = account.net(s), sign(wish)
            if wish * nets[s] <= 0 or abs(held + nets[s]) <= abs(held):
                continue
            harmless = account.side(s, wishes, -side) + max(0.0, -side * held)
            reducing = self.reducing((k, s))
            allowed = max(
                reducing, whole(wish * harmless / account.side(s, wishes, side), account.lot(s)), key=abs
            )
            if not tidy(wish - allowed):
                continue
            if waits and self.may_wait((k, s)):
                self.put_off((k, s), allowed)
                continue
            self.wishes[k, s] = allowed
            self.run.refuse(k, s, "margin")
            if self.fills[k, s] and (record := records.get(k)):
                kept = record.reducing((k, s))
                part = (allowed - reducing) / (wish - reducing)
                record.wishes[k, s] = kept + (record.wishes.get((k, s), 0.0) - kept) * part

    def cap_volume(self):
        account, wishes = self.account, dict(self.wishes)
        for (k, s), wish in wishes.items():
            net = self.net(s, wishes)
            if wish * net > 0 and tidy(abs(net) - account.room(s)) > 0:
                part = 1 - (abs(net) - account.room(s)) / account.side(s, wishes, sign(net))
                self.put_off((k, s), whole(wish * part, account.lot(s)))

    def made(self, symbol):
        """The part of the net trade that makes liquidity."""
        side, made = sign(self.net(symbol)), 0.0
        for (k, s), wish in self.wishes.items():
            if s == symbol and wish * side > 0 and (fills := self.fills[k, s]):
                part = sum(abs(x.quantity) * x.maker for x in fills) / sum(abs(x.quantity) for x in fills)
                made += part * abs(wish) / self.account.side(s, self.wishes, side)
        return made

    def may_borrow(self):
        account, asked = self.account, dict.fromkeys(self.run.mark, 0.0)
        for x, s, _ in self.run.desks(asked):
            key = x.name, s
            if x.name not in account.own:
                continue
            if s not in x.ordered or key in account.due:
                weight = account.due[key] if s in x.ordered else x.weights[s]
                asked[s] += weight * account.sizing_capital(x.name)
            else:
                asked[s] += (
                    account.held[key] + self.wishes.get(key, 0.0) + account.waiting[key]
                ) * self.run.value(s)
        capital = max(account.equity(), account.reserve + sum(map(account.sizing_capital, account.own)))
        return self.run.book.sizes_at_decision or sum(map(abs, asked.values())) > capital * (1 + 1e-9)

    def is_on_margin(self, name, symbol):
        book = self.run.book
        is_order = any(x.name == name and symbol in x.ordered for x, _, _ in self.run.desks([symbol]))
        takes_cash = book.instruments[symbol].funded and not book.leverage
        return is_order and (name, symbol) not in self.account.due and not takes_cash

    def fit_to_cash(self, made):
        account, wishes = self.account, dict(self.wishes)
        opening = {key: max(0.0, wish + min(0.0, account.held[key])) for key, wish in wishes.items()}
        optional = {
            (k, s): q * min(1.0, max(0.0, self.net(s) + min(0.0, account.net(s))) / account.net(s, opening))
            for (k, s), q in opening.items()
            if tidy(q) and not self.is_on_margin(k, s)
        }

        def shrunk(share):
            return wishes | {key: wishes[key] - q * (1 - share) for key, q in optional.items()}

        def cash_after(trial):
            costs = sum(account.cost(s, self.net(s, trial), made[s]) for s in made)
            return (
                account.equity()
                - costs
                - sum((account.net(s) + self.net(s, trial)) * self.run.value(s) for s in made)
            )

        least, most = cash_after(wishes), cash_after(shrunk(0))
        if least >= -1e-12 * account.equity() or most <= least or self.may_borrow():
            return
        waits = account.sale_is_pending()
        share = most / (most - least) if most > 1e-9 * account.equity() else 0.0
        for key, quantity in shrunk(share).items():
            if optional.get(key):
                allowed = max(whole(quantity, account.lot(key[1])), min(quantity, -account.held[key]))
                if waits and self.may_wait(key):
                    self.put_off(key, allowed)
                self.wishes[key] = allowed

    def execute(self):
        account = self.account
        self.cap_volume()
        made = {s: self.made(s) for s in self.run.mark}
        self.fit_to_cash(made)
        for symbol in {s for _, s in self.wishes}:
            quantity = self.net(symbol)
            cost = account.cost(symbol, quantity, made[symbol])
            account.exchange(symbol, {k: q for (k, s), q in self.wishes.items() if s == symbol}, cost)
            account.taken[symbol] += abs(quantity)
            if account is self.run.account and abs(quantity) > DUST:
                self.run.report("fills", symbol, values=[quantity, self.run.mark[symbol], cost])
