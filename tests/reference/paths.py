"""Every path that the price may have taken through a bar (docs/reference/orders.md, "Inside a bar").

A path is the desk as it would be left, with the levels that it triggered and their prices.
"""

EXTREME = {1: "high", -1: "low"}


def reached(desk, bar, direction, end):
    """The levels that the price meets on its way in a direction to the bar's high, low or close."""
    return [
        level
        for level in desk.levels()
        if level.direction == direction and level.met_by(getattr(bar.ask if level.side > 0 else bar.bid, end))
    ]


def go_to(desk, steps, level, bar):
    """Trigger a level at its own price, and then all that the price is past there."""
    desk = desk.clone()
    through = 0  # the price has gone a little past a limit, and may only have touched a stop
    if level:
        desk.price = desk.mid(level)
        through = level.direction * level.is_limit * 1e-9
    while True:
        in_range = reached(desk, bar, 1, "high") + reached(desk, bar, -1, "low")
        level = level or desk.first(x for x in in_range if x.met_by(desk.quote(x.side) + through))
        if not level:
            return desk, steps
        desk.trigger(level)
        desk.settle(desk.position, inside=True)
        steps = (*steps, (level, desk.price))
        level = None


def nearer(bar):
    return 1 if bar.mid.high - bar.mid.open < bar.mid.open - bar.mid.low else -1


def every_path(desk, steps, bar, touched=frozenset()):
    ways = nearer(bar), -nearer(bar)
    ahead = {way: desk.first(reached(desk, bar, way, EXTREME[way])) for way in ways}
    touched |= {way for way in ways if not ahead[way]}
    for level in filter(None, ahead.values()):
        yield from every_path(*go_to(desk, steps, level, bar), bar, touched)
    if len(touched) == 2 and not any(reached(desk, bar, way, "close") for way in ways):
        yield desk, steps


def nearest_path(desk, steps, bar):
    way = nearer(bar)
    for direction, end in (way, EXTREME[way]), (-way, EXTREME[-way]):
        while level := desk.first(reached(desk, bar, direction, end)):
            desk, steps = go_to(desk, steps, level, bar)
    while level := desk.first(reached(desk, bar, way, "close") or reached(desk, bar, -way, "close")):
        desk, steps = go_to(desk, steps, level, bar)
    return steps


def choose(desk, bar, rule):
    """The steps of the path that the sleeve gets, and what was at stake, or None if every path fills alike."""

    def worth(path):
        fills = path[0].fills
        total = sum(
            x.quantity * (bar.mid.close - x.price) - abs(x.quantity) * desk.half_spread for x in fills
        )
        return round(total, 7)

    start = go_to(desk, (), None, bar)
    paths = list(every_path(*start, bar))
    worst = min(paths, key=worth)
    outcomes = {tuple(sorted((x.id, round(x.quantity, 7), x.price) for x in path[0].fills)) for path in paths}
    at_stake = max(map(worth, paths)) - worth(worst) if len(outcomes) > 1 else None
    return list(worst[1] if rule == "worst" else nearest_path(*start, bar)), at_stake
