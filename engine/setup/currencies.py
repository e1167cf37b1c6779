"""Finding the pairs through which each currency is valued in the account's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.plugins.scope import Instrument


@dataclass(frozen=True)
class Link:
    pair: int  # the instrument
    parent: str  # its other currency, which is nearer to the account's
    inverted: bool  # the currency is the pair's quote, so its rate is one over the price


def reachable(instruments: Sequence[Instrument], home: str) -> dict[str, Link]:
    """The shortest route to every currency that has one, parents first. Shorter bars win a tie."""
    pairs = sorted(
        ((i, each, each.base) for i, each in enumerate(instruments) if each.base),
        key=lambda pair: (pair[1].bar, pair[1].symbol),
    )
    links: dict[str, Link] = {}
    queue = [home]
    for parent in queue:
        for i, instrument, base in pairs:
            if parent in (base, instrument.currency):
                other = instrument.currency if parent == base else base
                if other != home and other not in links:
                    links[other] = Link(i, parent, inverted=parent == base)
                    queue.append(other)
    return links


def conversion_links(
    instruments: Sequence[Instrument], traded: Collection[int], home: str
) -> dict[str, Link]:
    """The routes that the traded instruments need."""
    foreign = [instruments[i] for i in sorted(traded) if instruments[i].currency != home]
    links, needed = reachable(instruments, home) if foreign else {}, set()
    for instrument in foreign:
        currency = instrument.currency
        if currency not in links:
            raise ConfigError(
                f"{instrument.symbol} is priced in {currency}, and nothing in the data converts that to {home}. Add "
                f"{currency}{home} or {home}{currency} (with `tradable = false` if it is only for converting), or "
                f"set the account's currency to {currency}."
            )
        while currency != home:
            needed.add(currency)
            currency = links[currency].parent
    return {currency: link for currency, link in links.items() if currency in needed}
