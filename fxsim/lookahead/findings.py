"""What an audit gives back."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

Kind = Literal["look_ahead", "not_repeatable", "compiled_differs", "outside_copy"]

BLIND_SPOTS = (
    "Files read by an absolute path, databases, the network, and frames that a plugin holds in memory.",
    "Precomputed tables, models and parameters that were made with hindsight.",
    "Hindsight in the data itself: surviving symbols, restated figures, a wrong `stamp` or `lag`.",
    "A plugin that only looks at which later rows exist, or that peeks at none of the cuts.",
)


@dataclass(frozen=True)
class Finding:
    """`decision` was `before` in the ordinary run and `after` in the other; None means that there was none."""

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
