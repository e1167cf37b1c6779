"""The base of every table in a config."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, field_validator

NOT_A_NUMBER = "give a number, not true or false"


def took_flag_for_number(given: Any, checked: Any) -> bool:
    """pydantic reads `true` as 1, which is a slip for a sum of cash or a fee."""
    return isinstance(given, bool | np.bool_) and type(checked) in (int, float)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _flags_stay_flags(cls, given: Any, check: Callable[[Any], Any]) -> Any:
        if took_flag_for_number(given, checked := check(given)):
            raise ValueError(NOT_A_NUMBER)
        return checked
