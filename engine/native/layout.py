"""How a struct lies in memory: a table of 8-byte words that hold numbers, addresses and lengths."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple


class Kind(StrEnum):
    NUMBER = "the value"
    CELL = "the address of a number that something else owns"
    ARRAY = "the address, then the length of each dimension"
    STRUCT = "the address of another table"
    LIST = "the address of an array of tables' addresses, then its length"
    FIXED = "nothing: the value is compiled in"


class Field(NamedTuple):
    name: str
    kind: Kind
    item: Any  # a dtype, a Layout, or the fixed value
    dimensions: int = 0
    writable: bool = True
    single: bool = False  # compiled in: an array's last dimension is 1
    distance: int | None = None  # compiled in: bytes from the table to what the field points at

    @property
    def words(self) -> int:
        return 0 if self.kind is Kind.FIXED else 1 + self.dimensions


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    name: str
    fields: tuple[Field, ...]
    at: int | None = None  # tells apart the structs of one class in an arena

    def of(self, name: str) -> "Layout":
        """The layout of the struct, or of the listed structs, in a field."""
        layout: Layout = self.by_name[name].item
        return layout

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def offsets(self) -> dict[str, int]:
        offsets, at = {}, 0
        for field in self.fields:
            offsets[field.name] = at
            at += field.words
        return offsets

    @cached_property
    def pointers(self) -> list[Field]:
        return [field for field in self.fields if field.kind in (Kind.ARRAY, Kind.STRUCT, Kind.LIST)]

    @cached_property
    def words(self) -> int:
        return sum(field.words for field in self.fields)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.name, self.fields, self.at)).encode()).hexdigest()

    def __repr__(self) -> str:
        """Short, so that a layout is spelt out once however many others hold it."""
        return f"Layout({self.name}, {self.digest})"
