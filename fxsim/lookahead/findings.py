"""What an audit gives back."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

Kind = Literal["look_ahead", "not_repeatable", "compiled_differs", "reads_data"]

REMEDIES: dict[Kind, str] = {
    "look_ahead": "It knew the future: use only the rows of a table whose `times` are not after `bar.time`.",
    "reads_data": "That data holds the future: take prices from `bar` and features, and the rest from [[series]].",
    "not_repeatable": "Seed its random numbers, and keep its state on `self`.",
    "compiled_differs": "Look for integer overflow, sorting with ties, or a global that changes.",
}

BLIND_SPOTS = (
    "Files that a native reader opens by an absolute path, databases, the network, and frames in variables.",
    "Precomputed tables, models and parameters that were made with hindsight.",
    "Hindsight in the data itself: surviving symbols, restated figures, a wrong `stamp` or `lag`.",
    "A plugin that only looks at which later rows of a table exist, or that peeks at none of the cuts.",
)


@dataclass(frozen=True)
class Finding:
    """One fault. `decision` was `before` in the ordinary run and `after` in the other, or None if absent."""

    kind: Kind
    message: str
    plugin: str | None = None
    decision: str | None = None
    symbol: str | None = None  # for a policy, the sleeve
    time: datetime | None = None
    before: float | None = None
    after: float | None = None
    cut: datetime | None = None


@dataclass(frozen=True)
class Audit:
    """What `audit` found. It has `passed` if there are no `findings`, which are in time order.

    >>> unchecked = fxsim.audit("book.toml", {"run.end": "2001-06-30"}, cuts=1).unseen  # what it could not check
    """

    findings: list[Finding]
    cuts: list[datetime]
    altered: list[str]  # the files and frames
    compiled: list[str]  # the plugins that were compared with their plain selves
    unseen: list[str]

    @property
    def passed(self) -> bool:
        return not self.findings

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, **asdict(self)}
