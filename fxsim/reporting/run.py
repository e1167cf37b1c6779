"""The report of a backtest or a paper session."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import count_of
from fxsim.reporting import performance, trades
from fxsim.reporting.orders import order_table
from fxsim.reporting.page import Page, Provenance, Section, section
from fxsim.reporting.performance import Track, instants
from fxsim.reporting.sleeves import Sleeves, gross_to_net_chart, sleeve_table
from fxsim.reporting.text import Row, money, number, percent, record_costs, run_facts, span_of
from fxsim.reporting.thinning import trace

CHUNK = 1 << 20  # steps of equity in memory at once

Tables = Mapping[str, pl.LazyFrame]


def run_page(summary: Row, tables: Tables, origin: Provenance) -> Page:
    if summary["start"] is None:
        raise DataError("There is nothing to report: the session is still warming up, and has not traded.")
    days = tables["days"].collect()
    sleeves = Sleeves(summary, days, tables["sleeves"].select("record", "capital", "pnl").collect())
    steps = tables["equity"].select(pl.len()).collect().item()
    book = Track.of_days("Book, net of costs", days, days["book_return"].to_numpy(), summary)
    if steps:
        book = replace(
            book, curve=trace(_chunks(tables["equity"], steps), steps, summary["initial_cash"], book.time)
        )
    reference, about = _reference(summary, days, sleeves, tables)
    totals = trades.by_instrument(tables["fills"])
    trade_chart = trades.trade_chart(totals, tables["fills"], tables.get("prices"))
    by_day = [sleeves.allocation_chart(), sleeves.pnl_chart()] if len(days) else []
    sections = [
        _performance([book, reference] if reference else [book], summary, about),
        section("Sleeves and costs", [*by_day, gross_to_net_chart(summary), sleeve_table(summary)]),
        section("Trades", [trade_chart, trades.instrument_table(totals, summary), order_table(tables)]),
    ]
    kind = "Paper session" if "paper" in summary else "Backtest"
    remarks = list(_remarks(summary, reference))
    head = kind, span_of(summary), _verdict(summary), _headline(summary), remarks
    facts = [(f"Final equity, {summary['currency']}", money(summary["final_equity"])), *run_facts(summary)]
    return Page(*head, facts, sections, summary["assumptions"], origin)


def _chunks(equity: pl.LazyFrame, steps: int) -> Iterator[tuple[I64, F64]]:
    for first in range(0, steps, CHUNK):
        chunk = equity.slice(first, CHUNK).collect()
        yield instants(chunk), chunk["equity"].to_numpy()


def _reference(
    summary: Row, days: pl.DataFrame, sleeves: Sleeves, tables: Tables
) -> tuple[Track | None, str]:
    """What the book is set against, and what that is."""
    if len(days) and len(summary["sleeves"]) > 1:
        about = (
            f"The grey line holds the stand-alone records of the {len(summary['sleeves'])} sleeves in equal "
            "shares, reset each day. The resets are free, so it is a reference and not a tradable baseline."
        )
        name = f"Equal-weight sleeves, {record_costs(summary)}"
        return Track.of_days(name, days, sleeves.blend(), summary), about
    if not len(days) or "basket" not in tables:
        return None, ""
    basket = tables["basket"].collect()
    latest = instants(basket).searchsorted(instants(days), "right")
    levels = np.append(1.0, basket["level"].to_numpy())[np.append(0, latest)]
    if np.isnan(levels).any():  # a contract's price was zero or less
        return None, ""
    about = (
        "The grey line holds the sleeve's instruments in equal shares, reset each day. It is price changes alone, "
        "each in its own currency: no costs, dividends or carry."
    )
    returns = levels[1:] / levels[:-1] - 1
    return Track.of_days("Equal-weight instruments, before costs", days, returns, summary), about


def _performance(tracks: list[Track], summary: Row, about: str) -> Section:
    curve = tracks[0].curve
    deepest = int(curve.drawdown.argmax())
    when = np.datetime64(int(curve.time[deepest]) - 1, "ns").astype("datetime64[D]")
    note = (
        f"The book's is measured at every step: {percent(curve.drawdown[deepest])} at its deepest, on {when}."
    )
    charts = [
        performance.equity_chart(tracks, summary["currency"], about),
        performance.drawdown_chart(tracks, note if curve.drawdown[deepest] else "The book had none."),
        *performance.period_charts(tracks, summary["periods_per_year"]),
    ]
    return section("Performance", charts)


def _verdict(summary: Row) -> str:
    if summary["ruined"] or summary["halted"]:
        return "RUINED" if summary["ruined"] else "HALTED"
    if "paper" in summary:
        return "ENDED" if summary["paper"]["ended"] else "STOPPED"
    return "NOT VALIDATED"


def _headline(summary: Row) -> str:
    if not summary["fills"]:
        return "Nothing was traded."
    gain = summary["total_return"]
    costs = "after costs" if any(summary["costs"].values()) else "with no costs charged"
    sharpe = "" if summary["sharpe"] is None else f"a Sharpe ratio of {number(summary['sharpe'])} and "
    return (
        f"The book {'made' if gain >= 0 else 'lost'} {percent(abs(gain))} {costs}, "
        f"at {sharpe}a maximum drawdown of {percent(summary['max_drawdown'])}."
    )


def _remarks(summary: Row, reference: Track | None) -> Iterator[str]:
    if summary["halted"]:
        yield f"It passed its {summary['halted']} limit, closed its positions and traded no more."
    if reference:
        gain = reference.curve.equity[-1] / summary["initial_cash"] - 1
        yield f"{reference.name}, {'made' if gain >= 0 else 'lost'} {percent(abs(gain))}."
    if summary["fill"] == "same_close":
        yield "Orders filled at the close that they were decided on, which live trading cannot do."
    if ambiguous := summary["ambiguous_bars"]:
        remark = (
            f"In {count_of(ambiguous, 'bar')}, the result hung on the price's unknown path inside the bar."
        )
        if at_stake := summary.get("ambiguous_pnl"):
            remark += f" The best and worst paths are {money(at_stake)} {summary['currency']} apart."
        yield remark
    if dead := summary.get("dead"):
        yield f"{count_of(dead, 'position')} closed at the last price, because the prices had stopped."
    for reason, times in summary["refusals"].items():
        yield f"Refused ({reason}): {count_of(times, 'order')}."
    if "paper" not in summary:
        yield "One backtest is not a verdict: `fxsim validate` gives PASS or REJECT against a baseline."
    elif summary["paper"]["departures"]:
        yield "The feed departed from what a backtest would read; the assumptions say how."
