"""A run's sleeves: their capital, their profit and their stand-alone records."""

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.reporting import plotting as draw
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import MOST_ROWS, Chart, PageTable
from fxsim.reporting.performance import instants
from fxsim.reporting.text import Column, Row, money, number, percent, profit, record_costs, sleeve_rows

MOST_SLEEVES = 9  # drawn apart; the rest are summed
MOST_DAYS = 1200  # in the chart of allocations


class Sleeves:
    """Charts of the `sleeves` table, which has a row for each sleeve, in the summary's order, on each day."""

    def __init__(self, ledger: Ledger) -> None:
        self._figures, self._currency = ledger.summary["sleeves"], ledger.currency
        self._days = ledger.result.days
        self._table = ledger.scan("sleeves").drop("time", "sleeve").collect()

    def _by_day(self, column: str) -> F64:
        return self._table[column].to_numpy().reshape(len(self._days), len(self._figures))

    def _largest(self, values: F64) -> dict[str, F64]:
        """The columns of the sleeves with the largest P&L, and the sum of the rest. Each chart gets the same ones."""
        names = list(self._figures)
        order = np.argsort([-abs(each["net_pnl"]) for each in self._figures.values()], kind="stable")
        apart = len(names) if len(names) <= MOST_SLEEVES + 1 else MOST_SLEEVES
        found = {names[k]: values[:, k] for k in sorted(order[:apart])}
        rest = order[apart:]
        return found | ({f"{len(rest)} other sleeves": values[:, rest].sum(axis=1)} if len(rest) else {})

    def blend(self) -> F64:
        """The mean of the stand-alone records' daily returns. A ruined record adds nothing more."""
        records = self._by_day("record")
        growth = np.array([1 + each["total_return"] for each in self._figures.values()])
        first = np.divide(records[-1], growth, out=records[0].copy(), where=growth != 0)
        before = np.vstack([first, records[:-1]])
        ratios = np.divide(records, before, out=np.ones_like(records), where=before > 0)
        return np.asarray(np.maximum(ratios, 0).mean(axis=1) - 1)

    def allocation_chart(self) -> Chart | None:
        """Chart each sleeve's share of equity, unless one sleeve has the whole book throughout."""
        equity = self._days["equity"].to_numpy()[:, None]
        shares = self._by_day("capital") / np.where(equity > 0, equity, np.inf)
        if not len(shares) or (shares.shape[1] == 1 and np.allclose(shares[equity > 0], 1)):
            return None
        kept = np.unique(np.linspace(0, len(shares) - 1, MOST_DAYS).round().astype(int))
        time = draw.close_stamps(instants(self._days)[kept])
        areas = [
            draw.line(name, time, each[kept].round(5), draw.colour(k), 0.5, stackgroup="book")
            for k, (name, each) in enumerate(self._largest(shares).items())
        ]
        note = "Each sleeve's capital as a share of equity, invested or not. What is short of 100% is unallocated."
        note += f" {len(kept):,} evenly spaced days are shown." if len(kept) < len(shares) else ""
        figure = draw.timeline(areas, draw.shares(rangemode="tozero"), 240)
        return Chart("allocations", "Allocations", figure, note)

    def pnl_chart(self) -> Chart | None:
        if not len(self._days):
            return None
        amounts, note = (
            self._by_day("pnl"),
            "Cumulative, before costs and carry, which were not recorded by day.",
        )
        if not self._table["costs"].has_nulls():
            amounts = amounts + self._by_day("carry") - self._by_day("costs")
            note = "Cumulative, with carry and costs."
        lines = draw.over_time(instants(self._days), self._largest(amounts.round(2)))
        figure = draw.timeline(lines, draw.axis(self._currency, hoverformat=draw.MONEY), 300)
        return Chart("pnl", "P&L by sleeve", figure, note)


def sleeve_table(summary: Row) -> PageTable:
    columns = [
        Column("sleeve", "Sleeve"),
        Column("allocation", "Last allocation", percent),
        Column("pnl", "Gross P&L", money),
        Column("carry", "Carry", money),
        Column("costs", "Costs", money),
        Column("net_pnl", "Net P&L", profit),
        Column("total_return", "Return*", percent),
        Column("sharpe", "Sharpe*", number),
        Column("max_drawdown", "Drawdown*", percent),
    ]
    note = f"* Of the sleeve's stand-alone record, {record_costs(summary)}."
    return PageTable("sleeves", "By sleeve", columns, sleeve_rows(summary)[:MOST_ROWS], note, shown=12)
