"""The report of a screen."""

from collections.abc import Callable

import numpy as np
import polars as pl

from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.page import Chart, Page, PageTable, Provenance, Spec, section
from fxsim.reporting.text import Column, chance, day_of, label, number, percent, signed, whole
from fxsim.screening.screener import Screen

MOST_DRAWN = 20  # signals, the clearest first


def _correlation(value: float | None) -> str:
    return number(value, 4)


def _return(value: float | None) -> str:
    return "n/a" if value is None else f"{number(100 * value, 3)}%"


_KEYS = Column("signal", "Signal"), Column("horizon", "Horizon", whole)
_IC = Column("mean", "Mean IC", _correlation), Column("t", "t", signed)
_SPREAD, _PERIODS = Column("spread", "Top less bottom", _return), Column("periods", "Periods", whole)
IC_COLUMNS = (
    *_KEYS,
    *_IC,
    Column("p", "p", chance),
    Column("p_adjusted", "Adjusted p", chance),
    _SPREAD,
    Column("spread_t", "Its t", signed),
    _PERIODS,
)
TURNOVER_COLUMNS = (
    *_KEYS,
    Column("bottom", "New in the bottom", percent),
    Column("top", "New in the top", percent),
)
QUANTILE_COLUMNS = (
    *_KEYS,
    Column("quantile", "Quantile", whole),
    Column("mean", "Mean return", _return),
    Column("excess", "Over the average", _return),
)
YEAR_COLUMNS = *_KEYS, Column("year", "Year", str), *_IC, _SPREAD, _PERIODS
CAUTION = "A screen is in sample and before costs. `fxsim validate` tests a book that trades the signal."


def screen_page(found: Screen) -> Page:
    names = found.ic.sort(pl.col("t").abs(), descending=True, nulls_last=True)["signal"].unique(
        maintain_order=True
    )

    def chart(
        name: str, title: str, table: pl.DataFrame, drawn: Callable[[pl.DataFrame], Spec], note: str
    ) -> Chart:
        figures = {each: drawn(table.filter(signal=each)) for each in names[:MOST_DRAWN]}
        if len(figures) > 1:
            return Chart.with_menu(name, title, figures, note)
        return Chart(name, title, figures[names[0]], note)

    how = "through time" if len(found.symbols) == 1 else "across instruments"
    meaning = (
        f"The IC is the rank correlation, {how}, of the signal with the return over the horizon's bars, from the "
        "first price that could be traded. Luck takes t past ±1.96 one time in twenty. The adjusted p allows for "
        "every row of this table."
    )
    correlation: list[Chart | PageTable] = [
        PageTable("ic", "By horizon", IC_COLUMNS, found.ic.to_dicts(), meaning),
        chart(
            "running_ic",
            "Running total of the IC",
            found.periods,
            _running,
            "A steady signal makes a straight line.",
        ),
    ]
    quantiles: list[Chart | PageTable] = [
        chart(
            "quantiles",
            "Return over the average",
            found.quantiles,
            _by_quantile,
            "Quantile 1 has the lowest signal.",
        ),
        PageTable(
            "quantile_returns",
            "Returns over the horizon",
            QUANTILE_COLUMNS,
            found.quantiles.to_dicts(),
            shown=15,
        ),
        PageTable(
            "turnover",
            "Turnover",
            TURNOVER_COLUMNS,
            found.turnover.to_dicts(),
            "The share of a quantile that was not in it one horizon before.",
        ),
    ]
    years: list[Chart | PageTable] = [
        chart("years", "Mean IC by year", found.years, _by_year, ""),
        PageTable("year_table", "Each year", YEAR_COLUMNS, found.years.to_dicts(), shown=12),
    ]
    sections = [
        section("Correlation", correlation),
        section("Quantiles", quantiles),
        section("Stability", years),
    ]
    time = found.periods["time"].sort()
    facts = [
        ("Signals", whole(len(names))),
        ("Instruments", whole(len(found.symbols))),
        ("Periods", whole(time.n_unique())),
        ("Quantiles", whole(found.quantiles["quantile"].n_unique())),
    ]
    head = "Screen", f"{day_of(time[0])} to {day_of(time[-1])}", "NOT VALIDATED", found.headline, [CAUTION]
    return Page(*head, facts, sections, found.assumptions, Provenance(note="A screen is not saved."))


def _horizons(table: pl.DataFrame) -> list[tuple[str, pl.DataFrame, str]]:
    parts = enumerate(table.partition_by("horizon"))
    return [(count_of(part["horizon"][0], "bar"), part, draw.colour(k)) for k, part in parts]


def _running(periods: pl.DataFrame) -> Spec:
    lines = []
    for name, part, shade in _horizons(periods):
        time = part["time"].to_physical().to_numpy()
        lines += draw.over_time(time, {name: np.cumsum(part["ic"].to_numpy())}, shades=[shade])
    return draw.timeline(lines, draw.axis(hoverformat=draw.RATIO))


def _bars(table: pl.DataFrame, x: str, y: str, yaxis: Spec) -> Spec:
    bars = [
        {
            "type": "bar",
            "name": label(name),
            "x": part[x].cast(str).to_list(),
            "y": draw.numbers(part[y].to_numpy()),
            "marker": {"color": shade},
        }
        for name, part, shade in _horizons(table)
    ]
    return draw.figure(bars, draw.categories(x.capitalize()), yaxis, showlegend=True)


def _by_quantile(table: pl.DataFrame) -> Spec:
    return _bars(table, "quantile", "excess", draw.shares() | {"hoverformat": ".3%"})


def _by_year(table: pl.DataFrame) -> Spec:
    return _bars(table, "year", "mean", draw.axis(hoverformat=".4f"))
