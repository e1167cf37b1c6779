"""What a report says, before it is HTML. All text here is plain, except inside a chart's `figure`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fxsim.reporting.text import Column, Row, label


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    figure: dict[str, Any]  # plotly's data and layout
    note: str = ""
    wide: bool = True
    export: "PageTable | None" = None  # its numbers, offered as CSV

    def alone(self) -> dict[str, Any]:
        """The figure with its title, for use outside the page."""
        layout = self.figure["layout"]
        title = {"text": label(self.title), "x": 0.01, "y": 0.98, "yanchor": "top"}
        roomier = {"height": layout["height"] + 100, "margin": layout["margin"] | {"t": 90}}
        return {"data": self.figure["data"], "layout": layout | roomier | {"title": title}}


@dataclass(frozen=True)
class PageTable:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    note: str = ""
    wide: bool = True
    shown: int = 40  # rows on the page; the CSV has the rest


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Chart | PageTable]
    folded: bool = False


@dataclass
class Provenance:
    """Where results came from, as far as that is known."""

    name: str = ""
    manifest: dict[str, Any] = field(default_factory=dict)
    config: Any = None
    note: str = ""


@dataclass(frozen=True)
class Page:
    kind: str
    span: str
    verdict: str
    headline: str
    remarks: Sequence[str]
    facts: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    assumptions: Sequence[str]
    origin: Provenance

    def charts(self) -> dict[str, Chart]:
        blocks = (block for section in self.sections for block in section.blocks)
        return {block.name: block for block in blocks if isinstance(block, Chart)}


def section(title: str, blocks: Iterable[Chart | PageTable | None], folded: bool = False) -> Section:
    """None stands for a block that has nothing to show."""
    return Section(title, [block for block in blocks if block], folded)
