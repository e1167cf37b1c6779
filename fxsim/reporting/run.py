"""The report of a backtest or a paper session."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import count_of
from fxsim.reporting import holdings, performance
from fxsim.reporting.attribution import money_section
from fxsim.reporting.ledger import Ledger, not_recorded
from fxsim.reporting.page import Facts, Page, Provenance, Section, section
from fxsim.reporting.performance import Track, instants
from fxsim.reporting.sleeves import Sleeves
from fxsim.reporting.text import Row, money, number, percent, record_costs, run_facts, span_of
from fxsim.reporting.thinning import trace
from fxsim.reporting.trades import trade_section

CHUNK = 1 << 20  # steps of equity in memory at once


def run_page(ledger: Ledger, origin: Provenance) -> Page:
    summary, days, equity = ledger.summary, ledger.result.days, ledger.scan("equity")
    if summary["start"] is None:
        raise DataError("There is nothing to report: the session is still warming up, and has not traded.")
    sleeves = Sleeves(ledger)
    book = Track.of_days("Book, net of costs", days, days["book_return"].to_numpy(), summary)
    if steps := equity.select(pl.len()).collect().item():
        book = replace(book, curve=trace(_chunks(equity, steps), steps, summary["initial_cash"], book.time))
    reference, about = _reference(ledger, sleeves, origin)
    sections = [_performance([book, reference] if reference else [book], ledger, about)]
    sections += book_sections(ledger, sleeves)
    if "paper" in summary:
        sections.insert(0, _held_now(ledger))
    kind = "Paper session" if "paper" in summary else "Backtest"
    head = kind, span_of(summary), _verdict(ledger), _headline(summary), list(_remarks(summary, reference))
    return Page(*head, _facts(summary), sections, summary["assumptions"], origin)


def book_sections(ledger: Ledger, sleeves: Sleeves) -> list[Section]:
    """Why a book made or lost money."""
    history = list(holdings.history_charts(ledger))
    held = [*history, sleeves.allocation_chart()]
    at_end = [holdings.position_table(ledger, "Held at the end", 12), holdings.next_order_table(ledger)]
    note = "" if history else "Nothing was held at the end of any day."
    if not ledger.has("holdings"):
        note = not_recorded("weights and exposure")
    return [
        money_section(ledger, sleeves),
        section("What it held", held if "paper" in ledger.summary else [*held, *at_end], note=note),
        trade_section(ledger),
    ]


def _held_now(ledger: Ledger) -> Section:
    tables = [holdings.position_table(ledger, "Positions", 25), holdings.next_order_table(ledger)]
    if not tables[0]:
        return section("Held now", tables, note="The book holds only cash.")
    return section("Held now", tables, holdings.held_facts(ledger))


def _facts(summary: Row) -> Facts:
    """An earlier release's summary lacks some, and alpha and beta need a benchmark."""
    further = ("calmar", number), ("max_leverage", number), ("alpha", percent), ("beta", number)
    facts = dict(
        [(f"Final equity, {summary['currency']}", money(summary["final_equity"])), *run_facts(summary)]
    )
    facts |= {
        key.replace("_", " ").capitalize(): show(summary[key]) for key, show in further if key in summary
    }
    return list(facts.items())


def _chunks(equity: pl.LazyFrame, steps: int) -> Iterator[tuple[I64, F64]]:
    for first in range(0, steps, CHUNK):
        chunk = equity.slice(first, CHUNK).collect()
        yield instants(chunk), chunk["equity"].to_numpy()


def _reference(ledger: Ledger, sleeves: Sleeves, origin: Provenance) -> tuple[Track | None, str]:
    """What the book is set against, and what that is."""
    summary, days = ledger.summary, ledger.result.days
    if len(days) and "beta" in summary:
        symbol = (origin.config or {}).get("run", {}).get("benchmark")
        returns = ledger.result.returns["benchmark"].fill_nan(0.0).fill_null(0.0).to_numpy()
        name = f"The benchmark, {symbol}" if symbol else "The benchmark"
        return Track.of_days(
            name, days, returns, summary
        ), "The grey line holds the benchmark, free of costs."
    if len(days) and len(summary["sleeves"]) > 1:
        about = (
            f"The grey line holds the stand-alone records of the {len(summary['sleeves'])} sleeves in equal "
            "shares, reset each day. The resets are free, so it is a reference and not a tradable baseline."
        )
        name = f"Equal-weight sleeves, {record_costs(summary)}"
        return Track.of_days(name, days, sleeves.blend(), summary), about
    if not len(days) or "basket" not in ledger.market:
        return None, ""
    basket = ledger.market["basket"].collect()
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


def _performance(tracks: list[Track], ledger: Ledger, about: str) -> Section:
    summary, curve = ledger.summary, tracks[0].curve
    deepest = int(curve.drawdown.argmax())
    when = np.datetime64(int(curve.time[deepest]) - 1, "ns").astype("datetime64[D]")
    note = (
        f"The book's is measured at every step: {percent(curve.drawdown[deepest])} at its deepest, on {when}."
    )
    charts = [
        performance.equity_chart(tracks, summary["currency"], about),
        performance.drawdown_chart(tracks, note if curve.drawdown[deepest] else "The book had none."),
        holdings.drawdown_table(ledger),
        *performance.period_charts(tracks, summary["periods_per_year"]),
    ]
    return section("Performance", charts)


def _verdict(ledger: Ledger) -> str:
    summary = ledger.summary
    if summary["ruined"] or summary["halted"]:
        return "RUINED" if summary["ruined"] else "HALTED"
    if ledger.status and ledger.status["running"]:
        return "RUNNING"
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
        yield f"{reference.name}{',' * (',' in reference.name)} {'made' if gain >= 0 else 'lost'} {percent(abs(gain))}."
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
