"""Packs a small state into one block, so that compiled code finds its parts at fixed distances.

With one instrument, a step is mostly spent following pointers to arrays of one item. In an arena those
addresses are constants. The code is the same; only the layout that it is compiled for differs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.native.layout import Kind, Layout
from fxsim.engine.native.mode import CHECKED

WORDS = 2048

Places = tuple[tuple[str, int, "Places"], ...]  # each field in the arena: its name, distance and own places


class Arena:
    """One block of memory, handed out in words."""

    def __init__(self) -> None:
        self.memory = np.zeros(WORDS, np.int64)
        self._used = 0
        self._moved: dict[int, tuple[NDArray[Any], NDArray[Any]]] = {}

    def take(self, words: int) -> NDArray[np.int64]:
        self._used += words
        if self._used > WORDS:
            raise MemoryError("The arena is too small for the loop's state.")
        return self.memory[self._used - words : self._used]

    def adopt(self, array: NDArray[Any]) -> NDArray[Any]:
        """Move an array of one number into the arena. Fields that shared the array share its copy."""
        if array.size != 1 or array.itemsize > 8 or array.base is self.memory:
            return array
        if id(array) not in self._moved:
            moved = self.take(1).view(array.dtype)[:1]
            moved[:] = array
            self._moved[id(array)] = array, moved
        return self._moved[id(array)][1]


current: ContextVar[Arena | None] = ContextVar("arena", default=None)


@contextmanager
def packed(wanted: bool) -> Iterator[None]:
    """Structs made in this block share an arena. Read their arrays back from them: they may have moved."""
    token = current.set(Arena() if wanted and not CHECKED else None)
    try:
        yield
    finally:
        current.reset(token)


def exact_layout(struct: Any) -> Layout:
    """The struct's layout, with the distance to each part that is in its arena. Those may not be rebound."""
    layout: Layout = struct._layout
    return layout if struct._words.base is None else _placed(layout, _places(struct), 0)


def _places(struct: Any) -> Places:
    if not struct._saved:
        return ()
    memory = struct._words.base
    found: list[tuple[str, int, Places]] = []
    for field in struct._layout.pointers:
        if field.kind is Kind.ARRAY and getattr(struct, field.name).base is memory:
            found.append(
                (field.name, int(struct._words[struct._layout.offsets[field.name]]) - struct._address, ())
            )
        elif field.kind in (Kind.STRUCT, Kind.LIST):
            value = getattr(struct, field.name)
            items = value if field.kind is Kind.LIST else [value]
            if len(items) == 1 and items[0]._words.base is memory:
                found.append((field.name, items[0]._address - struct._address, _places(items[0])))
    return tuple(found)


@cache
def _placed(layout: Layout, places: Places, at: int) -> Layout:
    fields = dict(layout.by_name)
    for name, distance, inner in places:
        field = fields[name]
        item = field.item if field.kind is Kind.ARRAY else _placed(field.item, inner, at + distance)
        fields[name] = field._replace(item=item, distance=distance, single=field.dimensions > 0)
    return Layout(layout.name, tuple(fields.values()), at)


@cache
def either(one: Layout, other: Layout) -> Layout:
    """A layout that fits two exact ones of a class, so that code for both is compiled once."""
    if one is other:
        return one
    fields = []
    for field, twin in zip(one.fields, other.fields, strict=True):
        item = either(field.item, twin.item) if isinstance(field.item, Layout) else field.item
        distance = field.distance if field.distance == twin.distance else None
        fields.append(field._replace(item=item, distance=distance, single=field.single and twin.single))
    return Layout(one.name, tuple(fields), (one.at or 0) + 1)  # no struct is at an odd address
