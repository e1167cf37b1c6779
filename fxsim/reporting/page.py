"""What a report says, before it is HTML. All text here is plain, except inside a chart's figures."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from fxsim.reporting.text import Column, Row, label

Spec = dict[str, Any]  # a part of a plotly figure, or all of one
Facts = Sequence[tuple[str, str]]

MOST_ROWS = 2000  # of a table


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    figure: Spec
    note: str = ""
    wide: bool = True
    export: "PageTable | None" = None  # its numbers, offered as CSV
    choices: Mapping[str, Spec] = field(
        default_factory=dict
    )  # a menu of figures, of which `figure` is the first
    narrow: Spec | None = None  # the figure for a phone

    @classmethod
    def with_menu(cls, name: str, title: str, choices: Mapping[str, Spec], note: str) -> Self:
        return cls(name, title, next(iter(choices.values())), note, choices=choices)

    def alone(self, choice: str | None = None) -> Spec:
        """The figure with its title, for use outside the page."""
        figure = self.figure if choice is None else self.choices[choice]
        choice = choice or next(iter(self.choices), None)
        text = f"{self.title}: {choice}" if choice else self.title
        layout = figure["layout"]
        title = {"text": label(text), "x": 0.01, "y": 0.98, "yanchor": "top"}
        roomier = {"height": layout["height"] + 100, "margin": layout["margin"] | {"t": 90}}
        return {"data": figure["data"], "layout": layout | roomier | {"title": title}}


class Link(NamedTuple):
    """Where a table's row leads: to a chart, perhaps with a choice from its menu and a period, or to a part."""

    name: str
    kind: str = "chart"
    choice: int | None = None
    period: Sequence[str] | None = None


@dataclass(frozen=True)
class PageTable:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    note: str = ""
    wide: bool = True
    shown: int | None = None  # rows that show until the reader asks for all
    total: Row | None = None
    link: Callable[[Row], Link | None] | None = None
    sortable: bool = True
    exported: Sequence[str] = ()  # the CSV's keys, where they are not the columns'


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Chart | PageTable]
    facts: Facts = ()
    note: str = ""

    @property
    def has_content(self) -> bool:
        return bool(self.blocks or self.facts or self.note)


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
    facts: Facts
    sections: Sequence[Section]
    assumptions: Sequence[str]
    origin: Provenance
    parts: Mapping[str, "Page"] = field(default_factory=dict)  # folded reports inside this one, by name

    def charts(self) -> dict[str, Chart]:
        return {block.name: block for block in self._blocks() if isinstance(block, Chart)}

    def _blocks(self) -> Iterator[Chart | PageTable]:
        for each in self.sections:
            yield from each.blocks
        for part in self.parts.values():
            yield from part._blocks()


def section(
    title: str, blocks: Iterable[Chart | PageTable | None], facts: Facts = (), note: str = ""
) -> Section:
    """None stands for a block that has nothing to show."""
    return Section(title, [block for block in blocks if block], facts, note)
