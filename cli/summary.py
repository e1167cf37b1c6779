"""A run's summary for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from fxsim.cli.terminal import printable
from fxsim.reporting.text import (
    Column,
    Row,
    number,
    percent,
    record_costs,
    run_facts,
    sleeve_rows,
    span_of,
    whole,
)

_SLEEVES = (
    Column("sleeve", "Sleeve"),
    Column("allocation", "Last allocation", lambda share: f"{whole(100 * share)}%"),
    Column("pnl", "Gross P&L", whole),
    Column("net_pnl", "Net P&L", whole),
    Column("sharpe", "Sharpe*", number),
    Column("max_drawdown", "Drawdown*", percent),
)


class PrintableConsole(Console):
    """A console that shows all text as text: it reads no markup, and spells out control characters."""

    def __init__(self, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)
        if not self.is_terminal:
            self.width = max(self.width, 120)

    def render_str(self, text: str, **style: Any) -> Text:
        return super().render_str(printable(text), **style)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        if isinstance(renderable, Text):
            renderable.plain = printable(renderable.plain)
        return super().render(renderable, options)

    def print_list(self, heading: str, lines: Sequence[str]) -> None:
        """Print the lines as bullets under a heading, or nothing if there are none."""
        if lines:
            self.print(f"\n{heading}", style="bold")
            self.print(table((("-", line) for line in lines), text_columns=2))


def table(rows: Iterable[Sequence[str]], headings: Sequence[str] = (), text_columns: int = 1) -> Table:
    """Numbers are set to the right, and wrap before they are cut."""
    rows = list(rows)
    built = Table(
        box=box.SIMPLE_HEAD if headings else None, show_header=bool(headings), show_edge=False, pad_edge=False
    )
    for column, heading in enumerate(headings or [""] * len(rows[0])):
        built.add_column(heading, justify="left" if column < text_columns else "right", overflow="fold")
    for row in rows:
        built.add_row(*row)
    return built


def table_of(columns: Sequence[Column], rows: Iterable[Row], text_columns: int = 1) -> Table:
    """A cell is blank where its row lacks the column's key."""
    cells = ([column.cell(row) if column.key in row else "" for column in columns] for row in rows)
    return table(cells, [column.heading for column in columns], text_columns)


def print_summary(summary: dict[str, Any]) -> None:
    console = PrintableConsole()
    console.print(span_of(summary) if summary["start"] else "Not started", end="\n\n", style="bold")
    columns = Table.grid()
    columns.add_row(Padding(table(_figures(summary)), (0, 6, 0, 0)), table(_gross_to_net(summary)))
    console.print(columns)
    if (trades := summary.get("trades")) and trades["count"]:
        console.print(
            f"\nClosed trades: {whole(trades['count'])}. Won: {percent(trades['win_rate'])}. "
            f"Profit factor: {number(trades['profit_factor'])}. Mean P&L: {number(trades['expectancy'])}."
        )
    console.print()
    console.print(table_of(_SLEEVES, sleeve_rows(summary)))
    console.print(f"* The sleeve's stand-alone record, {record_costs(summary)}.", style="dim")
    console.print_list("Assumptions", summary["assumptions"])


def _figures(summary: dict[str, Any]) -> Iterable[tuple[str, str]]:
    yield "Total return", percent(summary["total_return"])
    yield from run_facts(summary)
    yield from _explaining_figures(summary)
    counts = {
        "Switches": summary["switches"],
        "Close-outs": summary["close_outs"],
        "Closed as dead": summary.get("dead"),
        "Ambiguous bars": summary["ambiguous_bars"],
        "  P&L at stake": summary.get("ambiguous_pnl"),
    }
    counts |= {f"Refused: {reason}": count for reason, count in summary["refusals"].items()}
    yield from ((label, number(count, 0)) for label, count in counts.items() if count)


def _explaining_figures(summary: dict[str, Any]) -> Iterable[tuple[str, str]]:
    if "trades" not in summary:  # it was stored by fxsim 0.1.0
        return
    yield "Calmar", number(summary["calmar"])
    yield "Max leverage", number(summary["max_leverage"])
    if "beta" in summary:
        yield "Alpha a year", percent(summary["alpha"])
        yield "Beta", number(summary["beta"])


def _gross_to_net(summary: dict[str, Any]) -> Iterable[tuple[str, str]]:
    yield "Starting cash", number(summary["initial_cash"])
    yield "Gross P&L", number(summary["gross_pnl"])
    yield from ((f"  {name}", number(amount)) for name, amount in summary["carry"].items())
    yield from ((f"  {name}", number(-amount)) for name, amount in summary["costs"].items())
    yield "Net P&L", number(summary["net_pnl"])
    yield "Final equity", number(summary["final_equity"])
