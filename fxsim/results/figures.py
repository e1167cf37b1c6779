"""A summary's numbers by dotted name, such as `trades.profit_factor`."""

from collections.abc import Iterator, Mapping
from typing import Any

_NOT_FIGURES = ("start", "end", "halted", "positions", "stale", "paper")


def figures_in(summary: Mapping[str, Any]) -> dict[str, float | None]:
    """`carry` and `costs` are also given as totals."""
    figures = dict(_numbers({key: value for key, value in summary.items() if key not in _NOT_FIGURES}, ""))
    return figures | {name: float(sum(summary[name].values())) for name in ("carry", "costs")}


def _numbers(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float | None]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{name}.")
        elif value is None or isinstance(value, int | float):
            yield prefix + name, None if value is None else float(value)
