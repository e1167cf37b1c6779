"""JSON files that hold one list of rows, as ccxt, freqtrade and OANDA give."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from fxsim.engine.base.errors import DataError
from fxsim.feeds.cells.column_names import role_of
from fxsim.feeds.config.specs import FileSpec
from fxsim.feeds.readers.files import File, reading
from fxsim.feeds.readers.json_rows import Records, as_text, cells_to_series, flattened
from fxsim.feeds.readers.tables import Block, NoRowsError, RawTable, kind_of_column, refuse_width

_PIECE_BYTES = 1 << 20


class JsonDocument(RawTable):
    """A list of objects, or of arrays, which are like lines without a header. The file is parsed whole."""

    def __init__(self, file: File, spec: FileSpec) -> None:
        self.file = file
        self.label = file.label
        self.decimal = spec.decimal or "."
        self._source = file
        self._encoding = spec.encoding
        rows = self._rows()
        if not rows:
            raise NoRowsError(f"{self.label} has no rows.")
        if isinstance(rows[0], list):
            self.bare = list(map(as_text, rows[0]))
        records = self._records(rows)
        self.names = list(dict.fromkeys(name for record in records for name in record))
        refuse_width(self.label, len(self.names))
        if not self.names:
            raise NoRowsError(f"{self.label} has only empty rows.")
        head = records[:1000]
        self.kinds = [
            kind_of_column(cells_to_series([each.get(name) for each in head])) for name in self.names
        ]

    def blocks(
        self, numeric: Sequence[int], other: Sequence[int], part: int | None = None
    ) -> Iterator[Block]:
        # Parsed again, since the objects of a folder's files would not all fit in memory.
        yield Records(1, self._records(self._rows()), self.names)

    def _document(self) -> Any:
        with self._source.open() as stream:
            data = b"".join(iter(partial(stream.read, _PIECE_BYTES), b""))
        with reading(self.label):
            text = data.decode(self._encoding or json.detect_encoding(data))
        try:
            return json.loads(text) if text.strip() else []
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{self.label} is not valid JSON: {error}. If it has an object on each line, end its name "
                "with .jsonl."
            ) from None

    def _rows(self) -> list[Any]:
        """The document, or the one list in it. A symbol beside that list belongs to each row."""
        document = self._document()
        if isinstance(document, list):
            return document
        members = document if isinstance(document, dict) else {}
        lists = [value for value in members.values() if isinstance(value, list)]
        if len(lists) != 1:
            raise DataError(f"{self.label} is neither a list of rows nor an object with one such list.")
        symbol = {name: value for name, value in members.items() if role_of(name) == "symbol"}
        return [symbol | row if isinstance(row, dict) else row for row in lists[0]]

    def _records(self, rows: list[Any]) -> list[dict[str, Any]]:
        names = [f"column {at + 1}" for at in range(len(self.bare or ()))]
        records = []
        for number, row in enumerate(rows, 1):
            if isinstance(row, dict) and not names:
                records.append(flattened(row))
            elif isinstance(row, list) and len(row) == len(names):
                records.append(dict(zip(names, row, strict=True)))
            else:
                expected = f"a list of {len(names)} values" if names else "an object"
                raise DataError(f"{self.place(number)}: {as_text(row)[:60]} is not {expected}.")
        return records
