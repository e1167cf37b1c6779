"""Where a sheet's cells lie in delimited text, JSON lines and a worksheet's XML.

Each function gives every cell's first byte and its end, by the sheet's column and row. An absent cell has zeros.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64
from fxsim.engine.native.jit import jit
from fxsim.lookahead.alter.sheets import Sheet

Cell = tuple[int, int, tuple[int, int]]  # its column, row and span

CR, LF, SPACE, QUOTE = b'\r\n "'

_STRING = rb'"(?:[^"\\]|\\.)*"'
_JSON_TOKEN = re.compile(rb"([{\[])|([}\]])|(\n)|(%s)(?:\s*:\s*(%s|[-\d][^\s,}]*))?" % (_STRING, _STRING))
_XML_NUMBER = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*\bt="(?!n"))[^>]*(?<!/)>(?:<f\b[^<]*(?:</f>)?)?<v>([^<]*)'
)


def in_delimited(data: bytes, sheet: Sheet, separator: str, skip: int) -> I64:
    """Below the `skip` lines of the heading, a quoted field may span several."""
    spans, slots = _empty(sheet), (_slots(np.array(list(sheet.columns), int)), _slots(sheet.rows["row"]))
    _scan(np.frombuffer(data, np.uint8), ord(separator), skip, *slots, spans)
    return spans


def in_json_lines(data: bytes, sheet: Sheet) -> I64:
    def cells() -> Iterator[Cell]:
        positions, name_of = {name: at for at, name in enumerate(sheet.table.names)}, cache(json.loads)
        line = depth = 0
        for token in _JSON_TOKEN.finditer(data):
            depth += bool(token[1]) - bool(token[2])
            line += bool(token[3])
            if token[5] and depth == 1:
                yield positions.get(name_of(token[4]), -1), line, token.span(5)

    return _placed(cells(), sheet)


def in_worksheet(data: bytes, sheet: Sheet) -> I64:
    @cache
    def column(letters: bytes) -> int:
        return int(sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))) - 1

    cells = ((column(cell[1]), int(cell[2]) - 1, cell.span(3)) for cell in _XML_NUMBER.finditer(data))
    return _placed(cells, sheet)


def _empty(sheet: Sheet) -> I64:
    return np.zeros((len(sheet.columns), len(sheet.rows["row"]), 2), np.int64)


def _placed(cells: Iterable[Cell], sheet: Sheet) -> I64:
    spans = _empty(sheet)
    columns, rows = (
        {at: k for k, at in enumerate(each)} for each in (sheet.columns, sheet.rows["row"].tolist())
    )
    for column, row, span in cells:
        if column in columns and row in rows:
            spans[columns[column], rows[row]] = span
    return spans


def _slots(places: I64) -> I64:
    """For each place up to the last, its position among `places`, or -1."""
    slots = np.full(places.max(initial=-1) + 1, -1)
    slots[places] = np.arange(len(places))
    return slots


def _fill_spans(
    text: NDArray[np.uint8], separator: int, skip: int, columns: I64, rows: I64, spans: I64
) -> None:
    at = line = field = 0
    while at < len(text) and line < len(rows):
        start = _past(text, at, SPACE)
        at = _past_quotes(text, start) if line >= skip else start
        while at < len(text) and text[at] != separator and text[at] != CR and text[at] != LF:
            at += 1
        if field < len(columns) and columns[field] >= 0 and rows[line] >= 0:
            spans[columns[field], rows[line], 0] = start
            spans[columns[field], rows[line], 1] = at
        if at < len(text) and text[at] == separator:
            field += 1
        else:
            line, field, feed = line + 1, 0, _past(text, at, CR)
            if feed < len(text) and text[feed] == LF:
                at = feed
        at += 1


def _past(text: NDArray[np.uint8], at: int, byte: int) -> int:
    while at < len(text) and text[at] == byte:
        at += 1
    return at


def _past_quotes(text: NDArray[np.uint8], start: int) -> int:
    """The end of the quoted text that starts here, if any does. Within it, a quotation mark is doubled."""
    end = at = start
    while at < len(text) and text[at] == QUOTE:
        at += 1
        while at < len(text) and text[at] != QUOTE:
            at += 1
        if at < len(text):
            end = at = at + 1
    return end


_scan = jit(_fill_spans)
