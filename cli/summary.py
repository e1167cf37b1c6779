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
from fxsim.reporting.text import number, percent, sleeve_rows, span_of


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


def print_assumptions(console: Console, assumptions: Sequence[str]) -> None:
    if assumptions:
        console.print("\nAssumptions", style="bold")
        console.print(table((("-", assumption) for assumption in assumptions), text_columns=2))


def print_summary(summary: dict[str, Any]) -> None:
    console = PrintableConsole()
    console.print(span_of(summary) if summary["start"] else "Not started", end="\n\n", style="bold")
    columns = Table.grid()
    columns.add_row(Padding(table(_figures(summary)), (0, 6, 0, 0)), table(_gross_to_net(summary)))
    console.print(columns)
    console.print()
    console.print(_sleeves(summary))
    console.print("* The sleeve's stand-alone record, before costs.", style="dim")
    print_assumptions(console, summary["assumptions"])


def _figures(summary: dict[str, Any]) -> Iterable[tuple[str, str]]:
    yield "Total return", percent(summary["total_return"])
    yield "CAGR", percent(summary["cagr"])
    yield "Volatility", percent(summary["volatility"])
    yield f"Sharpe ({summary['periods_per_year']:g} a year)", number(summary["sharpe"])
    yield "Sortino", number(summary["sortino"])
    yield "Max drawdown", percent(summary["max_drawdown"])
    yield "Turnover a year", number(summary["turnover"])
    yield "Fills", number(summary["fills"], 0)
    counts = {
        "Switches": summary["switches"],
        "Close-outs": summary["close_outs"],
        "Ambiguous bars": summary["ambiguous_bars"],
    }
    counts |= {f"Refused: {reason}": count for reason, count in summary["refusals"].items()}
    yield from ((label, number(count, 0)) for label, count in counts.items() if count)


def _gross_to_net(summary: dict[str, Any]) -> Iterable[tuple[str, str]]:
    yield "Starting cash", number(summary["initial_cash"])
    yield "Gross P&L", number(summary["gross_pnl"])
    yield from ((f"  {name}", number(amount)) for name, amount in summary["carry"].items())
    yield from ((f"  {name}", number(-amount)) for name, amount in summary["costs"].items())
    yield "Net P&L", number(summary["net_pnl"])
    yield "Final equity", number(summary["final_equity"])


def _sleeves(summary: dict[str, Any]) -> Table:
    rows = (
        (
            each["sleeve"],
            f"{number(100 * each['allocation'], 0)}%",
            number(each["pnl"], 0),
            number(each["net_pnl"], 0),
            number(each["sharpe"]),
            percent(each["max_drawdown"]),
        )
        for each in sleeve_rows(summary)
    )
    return table(rows, ("Sleeve", "Last allocation", "Gross P&L", "Net P&L", "Sharpe*", "Drawdown*"))
