"""What a validation found, in memory or from its folder."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from fxsim.engine.base.errors import DataError, FxsimError
from fxsim.research.checks import NO_CHECKS
from fxsim.research.judged_result import FOLDER as BOOK, JudgedResult, NotRepeatableError
from fxsim.research.resumable import Findings
from fxsim.results import folder as folders
from fxsim.results.result import Result


class Validation(Findings):
    """What `validate` found: a `Comparison`'s attributes, and the frames `days`, `folds`, `draws` and any `trials`.

    `verdict` may also be "UNTESTED", and then `unstated` has the keys to state. Where placebo markets were run,
    `placebo_p_value` is the uplift's rank among theirs, which are in the frame `placebos`.
    `result` is the book over the test windows, with its trades and P&L.

    >>> low, high = fxsim.validate("book.toml", resamples=1000, workers=1).interval
    """

    shown = ("verdict", "uplift", "p_value", "interval")
    _book: JudgedResult | None = None

    def __init__(self, summary: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> None:
        super().__init__(
            {**summary, **{key: summary.get(key, value) for key, value in NO_CHECKS.items()}}, tables
        )

    @cached_property
    def result(self) -> Result:
        """The book over the test windows, as a backtest's `Result`. With several seeds it is the first one's."""
        if self.folder and BOOK in folders.read_manifest(self.folder).get("files", ()):
            return folders.load(self.folder / BOOK)
        if self._book is None:
            raise DataError(
                "This validation's book was not recorded: an earlier release made it, or the book did not "
                "do the same when it was run again. Validate it again to get it."
            )
        return self._book.in_memory()

    def write_more(self, folder: Path) -> None:
        assert self._book
        try:
            self._book.write(folder / BOOK)
        except NotRepeatableError:  # the verdict stands
            shutil.rmtree(folder / BOOK)

    def __getstate__(self) -> dict[str, Any]:
        """The config may hold what cannot be pickled, so the book is run now."""
        with suppress(FxsimError):
            return vars(self) | {"result": self.result, "_book": None}
        return vars(self) | {"_book": None}

    def placebo_uplifts(self) -> list[float]:
        """Those of the placebo markets that were run and did not fail."""
        table = self.tables.get("placebos")
        return [] if table is None else table["uplift"].drop_null().to_pylist()
