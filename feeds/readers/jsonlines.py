"""Files of JSON objects, one a line."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from fxsim.engine.base.errors import DataError
from fxsim.feeds.config.specs import FileSpec
from fxsim.feeds.readers.files import File
from fxsim.feeds.readers.json_rows import Records, cells_to_series, parse_records
from fxsim.feeds.readers.tables import Block, Kind, NoRowsError, kind_of_column, refuse_width
from fxsim.feeds.readers.text import TextTable

_BLOCK_BYTES = 1 << 20
_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)


def is_json_lines(file: File) -> bool:
    return bool(_NAME.search(file.name))


class JsonLines(TextTable):
    """Any line may bring a new key, so the columns take a pass of their own."""

    def __init__(self, file: File, spec: FileSpec) -> None:
        self.file, self.label = file, file.label
        self._source, self._encoding, self.decimal = file, spec.encoding, spec.decimal or "."
        kinds: dict[str, Kind] = {}
        for records in self._records():
            kinds |= {name: "empty" for record in records for name in record if name not in kinds}
            refuse_width(self.label, len(kinds))
            for name in (name for name, kind in kinds.items() if kind == "empty"):
                if cells := [each[name] for each in records if each.get(name) is not None]:
                    kinds[name] = kind_of_column(cells_to_series(cells[:1000]))
        if not kinds:
            raise NoRowsError(f"{self.label} has no rows.")
        self.names, self.kinds = list(kinds), list(kinds.values())

    def blocks(
        self, numeric: Sequence[int], other: Sequence[int], part: int | None = None
    ) -> Iterator[Block]:
        line = 1
        for records in self._records():
            yield Records(line, records, self.names)
            line += len(records)

    def _records(self) -> Iterator[list[dict[str, Any]]]:
        line = 1
        for data in self._whole_lines(_BLOCK_BYTES):
            yield (records := parse_records(data, f"{self.label}, line", line, self._complain))
            line += len(records)

    def _complain(self, reason: str) -> None:
        raise DataError(f"{reason} If the file is one list of rows, end its name with .json.")
