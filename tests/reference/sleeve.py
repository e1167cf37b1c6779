"""The reference's sleeve: what a script may see and do, and when that takes effect."""

from dataclasses import replace
from math import inf

from reference.account import Account
from reference.books import CASH, close_of, play
from reference.orders import Desk, Order, sign


class Sleeve:
    def __init__(self, run, script):
        self.run = run
        self.script = script
        self.name = script.name
        self.target = dict.fromkeys(script.symbols, 0.0)
        self.weights = dict(self.target)  # the targets in force
        self.ordered = set()  # the symbols that are out of the weights' control
        self.desks = {
            s: Desk(run.book.instruments[s].lot, run.book.volume_share or inf) for s in script.symbols
        }
        self.ids = {}
        self.symbols = [None]  # by id
        self.decisions = []  # each one's day and targets
        self.scale = 1.0  # of its orders in the book
        self.ordered_gross = 0.0  # the exposure that its orders had built at their latest fill
        self.record = Account(run, {self.name: CASH * script.allocation}, CASH * script.allocation)

    @property
    def position(self):
        return {s: self.record.held[self.name, s] for s in self.desks}

    @property
    def equity(self):
        return self.record.capital(self.name)

    @property
    def due(self):
        return len(self.decisions) + self.run.book.delay

    def open_orders(self, symbol):
        return {order.id: order for order in self.desks[symbol].orders if order.cancel_due == inf}

    def is_open(self, id):
        return id in self.open_orders(self.symbols[id])

    def on_order(self, symbol):
        waiting = self.record.waiting[self.name, symbol] if symbol in self.ordered else 0.0
        return waiting + sum(x.amended().quantity for x in self.open_orders(symbol).values() if x.quantity)

    def new_order(self, symbol, **terms):
        self.symbols.append(symbol)
        return Order(len(self.symbols) - 1, self.due, **terms)

    def order(self, symbol, quantity, oco=None, **terms):
        order = self.new_order(symbol, side=sign(quantity), quantity=quantity, **terms)
        desk = self.desks[symbol]
        other = self.open_orders(symbol).get(oco)
        if self.has_wrong_exit(symbol, order):
            desk.refused.append("exit on the wrong side")
        elif oco and not (other and other.quantity):
            desk.refused.append("order not open")
        else:
            if other:
                order.oco = other.oco = other.oco or other.id
            desk.orders.append(order)
        return order.id

    def has_wrong_exit(self, symbol, order):
        price = self.run.latest_close(symbol)
        price = max(price, order.stop or price, key=lambda level: order.side * level)
        price = min(price, order.limit or price, key=lambda level: order.side * level)
        return (order.stop_loss and order.side * (order.stop_loss - price) >= 0) or (
            order.take_profit and order.side * (order.take_profit - price) <= 0
        )

    def protect(self, symbol, **terms):
        side = sign(self.position[symbol])
        best = self.run.latest_close(symbol, -side)
        for earlier in self.open_orders(symbol).values():
            if earlier.protects:
                best = earlier.best if earlier.trails and earlier.side == side else best
                earlier.cancel_due = self.due
        self.desks[symbol].orders.append(self.new_order(symbol, protects=True, side=side, best=best, **terms))

    def amend(self, id, **terms):
        symbol = self.symbols[id]
        order = self.open_orders(symbol).get(id)
        if not order or (not order.quantity and terms.keys() & {"quantity", "limit", "stop"}):
            self.desks[symbol].refused.append("order not open")
        elif not order.guarded and self.has_wrong_exit(symbol, replace(order.amended(), **terms)):
            self.desks[symbol].refused.append("exit on the wrong side")
        else:
            order.changes += ((self.due, terms),)

    def cancel(self, symbol, id=None):
        for order in self.open_orders(symbol).values():
            if id in (None, order.id):
                order.cancel_due = self.due

    def send_orders(self, symbol):
        """Put in force, at one of the instrument's prices, the orders and amendments that are due."""
        now = len(self.decisions)
        for order in self.desks[symbol].orders:
            order.rests, order.works, order.capped = order.works, order.due <= now, False
            while order.changes and order.changes[0][0] <= now:
                (_, terms), order.changes = order.changes[0], order.changes[1:]
                if order.guarded and not order.trails:
                    order.best = self.run.latest_close(symbol, -order.side)
                order.rests &= not terms.keys() & {"limit", "take_profit"}
                vars(order).update(terms if order.quantity else terms | {"quantity": 0.0})

    def expire(self, symbol, is_over):
        desk = self.desks[symbol]
        for order in list(filter(is_over, desk.orders)):
            order.bars = order.until = None
            if order.protects:
                desk.orders.remove(order)
            elif order.quantity:
                desk.end_entry(order, "expired")

    def clear_up(self):
        """Drop what is cancelled or delisted, and protection that has nothing to wait for."""
        for symbol, desk in self.desks.items():
            key = self.name, symbol
            desk.orders = [x for x in desk.orders if x.cancel_due > len(self.decisions)]
            expects = self.record.held[key] or self.record.waiting[key] or key in self.record.due
            if not expects and not any(x.quantity for x in desk.orders):
                desk.orders = [x for x in desk.orders if not (x.protects and x.works)]
            if symbol in self.run.delisted:
                desk.orders = []

    def count_bar(self, symbols):
        for symbol, desk in self.desks.items():
            for order in desk.orders:
                if order.bars and order.works and symbol in symbols:
                    order.bars -= 1
            self.expire(symbol, lambda x: x.bars == 0 or (x.until or inf) <= close_of(self.run.day))
        self.clear_up()

    def decide(self):
        """Play the day's actions. Returns whether to rebalance."""
        self.decisions.append((self.run.day, self.target))
        play(self.script.actions[self.run.day], self, self.ids, lambda symbol: symbol)
        self.target = dict(self.target)
        released = self.decisions[: max(0, len(self.decisions) - self.run.book.delay)]
        if not released:
            return False
        day, targets = released[-1]
        is_new_week = len(released) == 1 or released[-2][0] // 5 != day // 5
        schedule = self.script.rebalance
        if not {"change": targets != self.weights, "bar": True, "week": is_new_week}[schedule]:
            return False
        self.ordered -= {
            s for s, w in targets.items() if w != self.weights[s] or (w and schedule != "change")
        }
        self.weights = targets
        return True
