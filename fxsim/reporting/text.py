"""Figures as text for the page and the terminal, and users' text made inert for plotly and for spreadsheets."""

import csv
import html
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from fxsim.reporting.credentials import hide_in_text

Row = Mapping[str, Any]

LONGEST_LABEL = 60
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some locales also take the full-width forms


class Column(NamedTuple):
    """A column of a table on a page or in the terminal. `show` formats a number; a CSV has the value itself."""

    key: str
    heading: str
    show: Callable[[Any], str] | None = None

    def cell(self, row: Row) -> str:
        value = row.get(self.key)
        return self.show(value) if self.show else "" if value is None else str(value)


def label(text: object) -> str:
    """Shorten and escape text for plotly, which reads tags and entities, %{...} in hovers and $...$ as TeX."""
    text = hide_in_text(str(text))
    if len(text) > LONGEST_LABEL:
        text = f"{text[: LONGEST_LABEL // 2]}…{text[-LONGEST_LABEL // 2 :]}"
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%", "&#37;")


def csv_text(keys: Sequence[str], rows: Iterable[Row]) -> str:
    """Write rows as CSV. Text is quoted, so that no locale's separator splits a formula out of it."""
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, keys))
    writer.writerows([_cell(row.get(key)) for key in keys] for row in rows)
    return out.getvalue()


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    value = hide_in_text(value)
    is_formula = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if is_formula else value


def setting(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short_keys(keys: Sequence[str]) -> dict[str, str]:
    """Headings for dotted keys: their last parts, if those tell them apart."""
    ends = [key.rpartition(".")[2] for key in keys]
    return dict(zip(keys, ends if len(set(ends)) == len(ends) else keys, strict=True))


def number(value: float | None, places: int = 2) -> str:
    return "n/a" if value is None else f"{round(value, places) + 0.0:,.{places}f}"


def whole(value: float | None) -> str:
    return number(value, 0)


def money(value: float | None) -> str:
    return number(value, 0 if value and abs(value) >= 1000 else 2)


def profit(value: float | None) -> str:
    """Money that the page colours by its sign."""
    return money(value)


def units(quantity: float | None) -> str:
    return f"{quantity:.4g}" if quantity and abs(quantity) < 1 else money(quantity).removesuffix(".00")


def price(value: float | None) -> str:
    return "" if value is None else f"{value:,.6g}" if abs(value) < 10_000 else number(value)


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{number(100 * value)}%"


def signed(value: float | None) -> str:
    return "n/a" if value is None else f"{round(value, 2) + 0.0:+.2f}"


def chance(value: float | None) -> str:
    return number(value, 4 if value and value < 0.01 else 3)


def day_of(close: str | datetime) -> str:
    """The date of a close. One at midnight belongs to the day that it ends."""
    moment = datetime.fromisoformat(close) if isinstance(close, str) else close
    return f"{moment - timedelta(microseconds=1):%Y-%m-%d}"


def minute_of(instant: datetime | None) -> str:
    return "" if instant is None else f"{instant:%Y-%m-%d %H:%M}"


def duration(length: timedelta) -> str:
    for unit, name in ((timedelta(days=1), "days"), (timedelta(hours=1), "hours")):
        if length >= 2 * unit:
            return f"{round(length / unit):,} {name}"
    return f"{length / timedelta(minutes=1):.3g} min"


def span_of(summary: Row) -> str:
    return f"{day_of(summary['start'])} to {day_of(summary['end'])}, in {summary['currency']}"


def run_facts(summary: Row) -> list[tuple[str, str]]:
    return [
        ("CAGR", percent(summary["cagr"])),
        ("Volatility", percent(summary["volatility"])),
        (f"Sharpe ({summary['periods_per_year']:g} a year)", number(summary["sharpe"])),
        ("Sortino", number(summary["sortino"])),
        ("Max drawdown", percent(summary["max_drawdown"])),
        ("Turnover a year", number(summary["turnover"])),
        ("Fills", whole(summary["fills"])),
    ]


def record_costs(summary: Row) -> str:
    """Whether the sleeves' records paid costs. They did not in fxsim 0.1.0, whose summaries lack this key."""
    return "after costs" if "ambiguous_pnl" in summary else "before costs"


def sleeve_rows(summary: Row) -> list[dict[str, Any]]:
    """A row for each sleeve, and one for any interest on unallocated cash, so that they add up to the book."""
    rows = [{"sleeve": name, **figures} for name, figures in summary["sleeves"].items()]
    interest = sum(summary["carry"].values()) - sum(row["carry"] for row in rows)
    if abs(interest) >= 0.005:
        cash = {"sleeve": "(unallocated cash)", "allocation": 1 - sum(row["allocation"] for row in rows)}
        cash |= {"pnl": 0.0, "carry": interest, "costs": 0.0, "net_pnl": interest}
        rows.append(dict.fromkeys(rows[0]) | cash)
    return rows


def seed_rows(model: Any) -> list[Row]:
    """For each of a model's seeds, the last row of its log, with the step and score of the weights kept."""
    last = {row.seed: row for row in model.log}
    return [
        asdict(last[kept["seed"]]) | {"kept_at": kept["step"], "validation": kept["validation"]}
        for kept in model.kept
        if kept["seed"] in last
    ]
