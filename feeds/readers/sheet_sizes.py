"""How many cells a workbook would take to load, found without loading it.

A sheet is loaded as a full rectangle, so one stray cell in a small file can take gigabytes. The range that a
sheet declares is no guide: it may be missing or stale, and it counts cells that are only formatted.
"""

import re
from collections.abc import Iterator
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

_EXCEL_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED_CELL = re.compile(rb"""r=["']([A-Z]{1,3})(\d{1,9})["'][^/<>]{0,200}>(?!</)""")
_PIECE, _OVERLAP = 1 << 20, 256


def cell_counts(archive: ZipFile) -> Iterator[int]:
    """Running counts, so that the caller can stop at the first that is too large."""
    for name in archive.namelist():
        if name == "content.xml" or _EXCEL_SHEET.fullmatch(name):
            with archive.open(name) as xml:
                yield from _OpenDocument().counts(xml) if name == "content.xml" else _excel_counts(xml)


def _excel_counts(xml: IO[bytes]) -> Iterator[int]:
    text, height, width = b"", 0, 0
    while piece := xml.read(_PIECE):
        text = text[-_OVERLAP:] + piece
        if cells := _FILLED_CELL.findall(text):
            height = max(height, *map(int, {row for _, row in cells}))
            width = max(width, *map(_column_number, {letters for letters, _ in cells}))
            yield height * width


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))


class _OpenDocument:
    """Its cells have no addresses, a row or a cell may stand for many, and all its sheets load at once."""

    def __init__(self) -> None:
        self._row = self._column = self._height = self._width = self._in_earlier_sheets = 0

    def counts(self, xml: IO[bytes]) -> Iterator[int]:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._enter
        is_last = False
        while not is_last:  # expat 2.6 and later hold input back until they are told that it has ended
            piece = xml.read(_PIECE)
            is_last = not piece
            parser.Parse(piece, is_last)
            yield self._in_earlier_sheets + self._height * self._width

    def _enter(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            self._column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                self._height, self._width = self._row, max(self._width, self._column)
        elif tag == "table:table-row":
            self._row, self._column = self._row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag == "table:table":
            self._in_earlier_sheets += self._height * self._width
            self._row = self._height = self._width = 0
