"""Numbers as people write them: "$1,234.50", "1.234,5", "60.58K", "(0.4)", "N/A"."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, Flags

Decimal: TypeAlias = Literal[".", ","]

MISSING = (
    "",
    ".",
    "-",
    "--",
    "null",
    "none",
    "nan",
    "na",
    "n/a",
    "#n/a",
    "#n/a n/a",
    "#na",
    "nd",
    "<na>",
    "nat",
)
# Patterns and their replacements, which in turn leave a plain number.
_TIDYING = (
    (r"""^[\s"']*(?:US\$|[$€£¥₹])?\s*|\s*[%$€£¥₹]?[\s"']*$""", ""),
    (r"^\((.+?)\s*[%$€£¥₹]?\)$|^(.+)-$", "-$1$2"),  # as accountants write a negative
    ("^[-\u2212][$€£¥₹]?", "-"),
)
_RATIO = r"(?i)^\s*([0-9.,]+)[\s-]*(?::|/|for)[\s-]*([0-9.,]+)\s*$"
_GAPS = "'\u2019 \u00a0\u202f"
_MULTIPLES = {"K": "e3", "k": "e3", "M": "e6", "B": "e9", "T": "e12"}


def _pattern(decimal: Decimal) -> str:
    group = f"[{',' if decimal == '.' else '.'}{_GAPS}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    return rf"^[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+|[KkMBT])?$"


_POINT, _COMMA = re.compile(_pattern(".")), re.compile(_pattern(","))


def _bare(cell: str) -> str:
    for pattern, replacement in _TIDYING:
        cell = re.sub(pattern, replacement.replace("$", "\\"), cell)
    return cell


def is_number(cell: str) -> bool:
    if len(cell) > 64:
        return False
    return bool(_POINT.match(cell) or _POINT.match(bare := _bare(cell)) or _COMMA.match(bare))


def find_decimal(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark that most of `cells` need, or None if they fit either, as 1,234 and 1.234 do."""
    points = commas = either = 0
    for cell in cells:
        if len(cell) <= 64 and ("," in cell or "." in cell):
            point = _POINT.match(cell) or _POINT.match(cell := _bare(cell))
            comma = _COMMA.match(cell)
            points += bool(point and not comma)
            commas += bool(comma and not point)
            either += bool(point and comma)
    if commas > points:
        return ","
    return None if either and not points else "."


def to_numbers(column: pl.Series, decimal: Decimal = ".", percent: float = 100) -> tuple[F64, Flags | None]:
    """The values, NaN where missing, and a mark on each cell that is not a number, if there are any.

    A number written with a percent sign is divided by `percent`.
    """
    if column.dtype == pl.Float64:
        return column.to_numpy(), None
    if column.dtype.is_numeric() or column.dtype in (pl.Null, pl.Boolean):
        return column.cast(pl.Float64).to_numpy(), None
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return np.full(len(column), np.nan), np.ones(len(column), bool)
    text = column.cast(pl.String)
    plain = (
        text
        if decimal == "."
        else text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    )
    parsed = plain.cast(pl.Float64, strict=False)
    if parsed.null_count() == text.null_count():
        return parsed.to_numpy(), None
    values = parsed.to_numpy(writable=True)
    odd = (parsed.is_null() & text.is_not_null()).to_numpy()
    values[odd], odd[odd.copy()] = _decorated(text.filter(odd), decimal, percent)
    return values, odd if odd.any() else None


def has_ratios(column: pl.Series) -> bool:
    return not column.dtype.is_numeric() and column.cast(pl.String).str.contains(_RATIO).any()


def to_ratios(column: pl.Series, decimal: Decimal) -> tuple[F64, Flags | None]:
    """As `to_numbers`, where a cell may also be a split's "4:1", "4/1" or "4-for-1"."""
    text = column.cast(pl.String)
    new, old = text.str.extract_groups(_RATIO).struct.unnest()
    (above, bad), (below, _) = (
        to_numbers(new.fill_null(text), decimal),
        to_numbers(old.fill_null("1"), decimal),
    )
    unusable = ~(below > 0)
    return above / np.where(unusable, np.nan, below), unusable if bad is None else unusable | bad


def _decorated(text: pl.Series, decimal: Decimal, percent: float) -> tuple[F64, Flags]:
    bare = text
    for pattern, replacement in _TIDYING:
        bare = bare.str.replace_all(pattern, replacement)
    valid = bare.str.contains(_pattern(decimal)).to_numpy()
    marks = dict.fromkeys(_GAPS, "") | _MULTIPLES | ({",": ""} if decimal == "." else {".": "", ",": "."})
    values = bare.str.replace_many(marks).cast(pl.Float64, strict=False).to_numpy()
    values = np.where(valid, values, np.nan) / np.where(text.str.contains("%", literal=True), percent, 1)
    return values, np.isnan(values) & ~bare.str.to_lowercase().is_in(MISSING).to_numpy()
