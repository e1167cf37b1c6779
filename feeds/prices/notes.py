"""What a run's summary says about its data: one line for each kind of thing, the weightiest first."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from fxsim.engine.base.words import count_of, listed
from fxsim.feeds.prices.bar_checks import BLEMISHES
from fxsim.feeds.prices.source import PriceSource


def one_line_each(notes: Iterable[tuple[str, str]]) -> list[str]:
    """Pairs of a name and a note, as one line for each distinct note, after the names that share it."""
    names = defaultdict(list)
    for name, note in notes:
        names[note].append(name)
    return [f"{_labels(each)}: {note}" for note, each in names.items()]


def assumed(sources: Sequence[PriceSource]) -> list[str]:
    """What was taken for granted about the sources' markets and clocks."""
    return one_line_each(
        (source.label, note) for source in sources for note in (*source.timing.notes, *source.hours.notes)
    )


def blemishes(sources: Sequence[PriceSource]) -> list[str]:
    """Each kind of blemish, counted over all the sources."""
    lines = []
    for name, rule in BLEMISHES.items():
        if holders := [source for source in sources if source.counts[name]]:
            counts = Counter[str]()
            for source in holders:
                counts["cell" if source.catalog.layout.matrices else "row"] += source.counts[name]
            amount = " and ".join(count_of(count, noun) for noun, count in counts.items())
            lines.append(f"{_labels(source.label for source in holders)}: {amount} {rule}.")
    return lines


def found(sources: Sequence[PriceSource], read: Collection[str] = ()) -> list[str]:
    """The blemishes, and then the columns that are no part of a bar and that no plugin has `read`."""
    lines = blemishes(sources)
    if holders := [source for source in sources if source.catalog.unused.keys() - read]:
        names = list(
            dict.fromkeys(name for source in holders for name in source.catalog.unused if name not in read)
        )
        more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
        lines.append(
            f"{_labels(source.label for source in holders)}: columns not used: {', '.join(names[:12])}{more}."
        )
    return lines


def _labels(labels: Iterable[str]) -> str:
    return listed(list(dict.fromkeys(labels)))
