"""The reference's policy: moving capital, and copying the records' weights into the book."""


def allocate(run, band):
    if len(run.days) <= run.book.delay:
        return
    run.shares = {k: run.book.allocations[run.days[-1 - run.book.delay]][k] for k in run.shares}
    book, equity = run.account, run.account.equity()
    if run.trading and any(
        abs(book.capital(k) / equity - x) > max(band, 1e-11) for k, x in run.shares.items()
    ):
        give_capital(run)
        for x, s, _ in run.desks(run.mark):
            key = x.name, s
            if book.held[key] or x.record.held[key] or x.record.waiting[key] or key in x.record.due:
                run.copies.add(key)


def give_capital(run):
    equity = run.account.equity()
    run.account.give({x.name: run.shares[x.name] * equity for x in run.sleeves})
    for x in run.sleeves:
        x.scale = run.shares[x.name] * equity / x.equity


def copy_records(run, offered):
    for x in run.sleeves if run.book.allocations else ():
        record = x.record
        units = {s: record.held[x.name, s] + record.waiting[x.name, s] for s in x.desks}
        weights = {s: record.due.get((x.name, s), q * run.value(s) / x.equity) for s, q in units.items()}
        built = sum(abs(weights[s]) for s in x.ordered)
        if any(desk.fills for desk in x.desks.values()):
            x.ordered_gross = built
        if not any(record.waiting[x.name, s] for s in x.ordered):
            built = min(built, max(1.0, x.ordered_gross))
        asked = built + sum(
            abs(weight) for s, weight in x.weights.items() if s not in x.ordered | run.delisted
        )
        gross = sum(map(abs, weights.values()))
        for s, weight in weights.items():
            if (x.name, s) in run.copies:
                run.account.due[x.name, s] = weight * (asked / gross if gross > asked else 1.0)
                if s in offered:
                    run.account.waiting[x.name, s] = 0.0
    if any(s in offered for _, s in run.copies):
        give_capital(run)
