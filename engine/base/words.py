"""The wording of counts and lists in messages."""

from collections.abc import Sequence


def count_of(count: int, noun: str) -> str:
    """A count with its noun, as in "1 bar" or "1,200 bars"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], separator: str = ", ") -> str:
    """The first five names, and how many more there are."""
    return separator.join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
