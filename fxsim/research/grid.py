"""The combinations of values that a search tries."""

import math
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np

from fxsim.config.keys import LISTS, parse_value
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.kernels.checks import whole_number
from fxsim.parallel.files import digest

MOST_TRIALS = 1_000_000
MOST_SAMPLED = 10**18  # combinations, which are numbered in 64 bits

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*"
_RANGE = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")


class Grid:
    """Trials are numbered from 0, the last key changing fastest. `samples` keeps a random few, in order."""

    def __init__(self, axes: Mapping[str, Any], samples: int | None = None, seed: int = 0) -> None:
        given = {key: _values(key, each) for key, each in dotted(axes).items()}
        size = math.prod(map(len, given.values()))
        count = size if samples is None else min(whole_number("samples", samples, least=1), size)
        if size > MOST_SAMPLED:
            raise ConfigError(f"The grid has over {MOST_SAMPLED:.0e} combinations. Take larger steps.")
        if count > MOST_TRIALS:
            raise ConfigError(
                f"The grid has {size:,} combinations, and the limit is {MOST_TRIALS:,} trials. "
                "Take larger steps, or a random few with --samples."
            )
        self.axes = {
            key: [value.item() if isinstance(value, np.generic) else value for value in values]
            for key, values in given.items()
        }
        self._cells: Sequence[int] = range(size)
        if count < size:
            self._cells = sorted(random.Random(seed).sample(self._cells, count))
        self._sample = (count, seed) if count < size else None

    def digest(self) -> str:
        return digest([list(self.axes.items()), self._sample])

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, trial: int) -> dict[str, Any]:
        """The trial's changes to the config."""
        return {key: self.axes[key][place] for key, place in self._places(self._cells[trial]).items()}

    def places(self) -> dict[str, Any]:
        """For each key, every trial's position among its values."""
        return self._places(np.asarray(self._cells, np.int64))

    def _places(self, cell: Any) -> dict[str, Any]:
        places = {}
        for key in reversed(self.axes):
            cell, places[key] = divmod(cell, len(self.axes[key]))
        return {key: places[key] for key in self.axes}


def dotted(tables: Mapping[str, Any], prefix: str = "", *, whole: bool = False) -> dict[str, Any]:
    """TOML reads an unquoted dotted key as tables within tables. This joins them again.

    With `whole`, a table under a key that was quoted to its end is a value.
    """
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        is_quoted, is_symbol = "." in str(key), prefix == "instruments."
        name = (
            f'{prefix}"{key}"' if is_quoted and is_symbol and isinstance(value, Mapping) else f"{prefix}{key}"
        )
        is_entry = name.partition(".")[0] in LISTS and name.count(".") == 1
        is_value = whole and is_quoted and not (is_symbol or is_entry)
        is_path = isinstance(value, Mapping) and value and not is_value
        flat |= dotted(value, f"{name}.", whole=whole) if is_path else {name: value}
    return flat


def _values(key: str, given: Any) -> "_Steps | Sequence[Any]":
    """One key's values. A range stays unlisted, so that an oversized one can be refused."""
    if isinstance(given, str):
        given = _parse(key, given)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise ConfigError(f"The grid's {key} is {given!r}. Give a list of values, or 'start:stop:step'.")
    if isinstance(given, range):
        given = given[: MOST_TRIALS + 1]  # `len` fails on the longest
    values = given if isinstance(given, _Steps | range | list) else list(islice(given, MOST_TRIALS + 1))
    if len(values) > MOST_TRIALS:
        raise ConfigError(f"The grid's {key} has more than {MOST_TRIALS:,} values. Take larger steps.")
    if not len(values):
        raise ConfigError(f"The grid's {key} has no values. A range stops before its second number.")
    return values


def _parse(key: str, text: str) -> Iterable[Any]:
    if match := _RANGE.fullmatch(text):
        return _Steps(key, [part or "1" for part in match.groups()])
    if isinstance(values := parse_value(f"[{text}]"), list):
        return values
    if re.fullmatch(r"[\w.+-]*\d[\w.+-]*(:[\w.+-]*)+", text.strip()) and ".py:" not in text:
        raise ConfigError(f"The grid's {key} is '{text}'. A range takes numbers only, as in 5:45:2.")
    return [parse_value(part.strip()) for part in text.split(",") if part.strip()]


class _Steps:
    """A range of numbers, counted in decimals so that 0.1:0.4:0.1 has 0.3 and stops there."""

    def __init__(self, key: str, parts: list[str]) -> None:
        self._start, stop, self._step = map(Decimal, parts)
        if not self._step:
            raise ConfigError(f"The grid's {key} has a step of 0.")
        self._count = min(max(math.ceil((stop - self._start) / self._step), 0), MOST_TRIALS + 1)
        self._kind = int if all(part.lstrip("+-").isdigit() for part in (parts[0], parts[2])) else float

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int | float]:
        return (self._kind(self._start + k * self._step) for k in range(self._count))
