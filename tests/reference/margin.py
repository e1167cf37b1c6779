"""The reference's close-outs (docs/reference/simulation.md, "Margin and limits")."""

from reference.orders import sign


def gives_out(run, marks):
    now, book = run.mark, run.account
    run.mark = now | marks
    is_closing = book.margin({s: book.net(s, book.waiting) for s in now}) < 1e-6
    gives_out = not is_closing and book.margin({}) and book.equity() <= run.book.close_out * book.margin({})
    run.mark = now
    return gives_out


def check_margin(run, bars):
    if run.book.leverage and run.trading and gives_out(run, {}):
        close_out(run, bars)


def check_margin_inside(run, bars, to_come):
    """`to_come` holds the symbols and prices of the fills that are still to be made in these bars."""
    if not (run.book.leverage and run.trading):
        return
    worst, best = {}, {}
    for s, bar in bars.items():
        if side := sign(run.account.net(s)):
            best[s], extreme = (bar.mid.high, bar.mid.low)[::side]
            fills = [price for t, price in to_come if t == s and side * price <= side * run.mark[s]]
            worst[s] = side * max(side * price for price in (extreme, *fills))
    ends = {s: bar.mid.close for s, bar in bars.items()}
    if to_come or not gives_out(run, ends):
        ends = worst
        if not gives_out(run, worst):
            return
        if not any(gives_out(run, best | {s: price}) for s, price in worst.items()):
            run.counts["ambiguous_bars"] += not to_come
            return
    safe, start = run.mark, run.mark
    for _ in range(55):
        middle = {s: (safe[s] + end) / 2 for s, end in ends.items()}
        safe, ends = (safe, middle) if gives_out(run, middle) else (middle, ends)
    run.mark = start | ends
    close_out(run, bars)
    run.mark = start


def close_out(run, bars):
    run.counts["close_outs"] += 1
    run.copies.clear()
    for x, s, desk in run.desks(run.mark):
        desk.orders = []
        x.ordered.add(s)
        for account in run.accounts_of(x):
            account.waiting[x.name, s] = -account.held[x.name, s]
            account.due.pop((x.name, s), None)
    run.trade(bars)
