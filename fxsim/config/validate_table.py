"""The `[validate]` table of a config."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from fxsim.engine.base.settings import Settings

_SPAN = re.compile(r"(\d{1,5}) ?(d|w|mo?|y)")
_UNITS = {"d": (0, 1), "w": (0, 7), "m": (1, 0), "mo": (1, 0), "y": (12, 0)}
_LONGEST_MONTHS = 200 * 12
MOST_TRIED = 10_000


def months_and_days(span: str) -> tuple[int, int]:
    """A length of calendar time such as "90d", "2w", "6m" or "3y"."""
    match = _SPAN.fullmatch(span.strip().lower())
    if not match:
        raise ValueError("give a whole number and one of d, w, m (months) or y, as in '6m'")
    months, days = (int(match[1]) * each for each in _UNITS[match[2]])
    if months + days / 30 > _LONGEST_MONTHS:
        raise ValueError("the limit is 200 years")
    return months, days


def _span(text: str) -> str:
    months_and_days(text)
    return text


def _window(text: str) -> str:
    if not any(months_and_days(text)):
        raise ValueError("a window cannot be empty")
    return text


class ValidateSpec(Settings):
    train: Annotated[str, AfterValidator(_window)] = "3y"
    test: Annotated[str, AfterValidator(_window)] = "6m"
    gap: Annotated[str, AfterValidator(_span)] = "0d"
    expanding: bool = False
    min_folds: Annotated[int, Field(ge=1)] = 1
    baseline: Any = "equal_weight"
    grid: dict[str, Any] = Field(default_factory=dict)
    samples: Annotated[int, Field(ge=1)] | None = None
    seeds: Annotated[int, Field(ge=1, le=100)] = 5  # of a learner
    seed: Annotated[int, Field(ge=0)] = 0  # of the bootstrap, the placebos and the samples; a learner's first
    resamples: Annotated[int, Field(ge=100, le=1_000_000)] = 10_000
    placebos: Annotated[int, Field(ge=0, le=1_000_000)] | None = None  # by default 199, or what `tried` needs
    tried: Annotated[int, Field(ge=1, le=MOST_TRIED)] = 1
    min_uplift: float = 0.10
    max_p_value: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    drawdown_limit: Annotated[float, Field(gt=0, le=1)] = 0.30


BAR_KEYS = ("min_uplift", "max_p_value", "drawdown_limit")
