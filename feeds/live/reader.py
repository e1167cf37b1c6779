"""Reads rows as they arrive, by the rules for files. A bad row is set aside instead of ending the run."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64, U32, Flags
from fxsim.engine.base.errors import DataError, suggestion
from fxsim.feeds.cells.stamps import Stamps
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.config.vendors import PLAIN
from fxsim.feeds.prices.index import bar_layout
from fxsim.feeds.readers.json_rows import ArrowRows, Complain, Lookalikes, Records, as_text
from fxsim.feeds.readers.row_reader import Parsed, RowReader
from fxsim.feeds.readers.tables import Block, RawTable

MOST_CELLS = 1 << 21  # read at once. A short line of JSON may stand for a whole row of a wide table
_DIRECT = (Records, ArrowRows)


class LiveReader(RowReader):
    """`table` has the first rows, which settle how the rest are read. `index` numbers the run's symbols."""

    def __init__(
        self, table: RawTable, spec: DataSpec, index: Mapping[str, int], further: bool = False
    ) -> None:
        layout = bar_layout(table, spec, further)
        super().__init__(table, layout, spec)
        self.index, self._symbols = index, sorted(index, key=index.__getitem__)
        self._has_chosen = bool(spec.symbols or spec.symbol)
        self.numeric = self._value_columns()
        self._lookalikes: Lookalikes | None = None
        with suppress(DataError):
            first = next(table.blocks((), self.keys))
            stamps = self._read_stamps(first, None)
            if layout.clock is None and not (spec.time_format or "").startswith("%"):
                self._lookalikes = Lookalikes(first.column(layout.time)[0], stamps)

    def readable(self, block: Block, complain: Complain) -> Iterator[Parsed]:
        """Halves a block until its faults stand alone."""
        if block.height * len(self.numeric) > MOST_CELLS:
            yield from self._halves(block, complain)
            return
        self._stray, self.footer = None, 0
        self._wall.forget_blocks()
        try:
            parsed = self.read(block)
            if self._stray:
                raise self._stray
        except DataError as error:
            if block.height == 1:
                complain(str(error))
            else:
                yield from self._halves(block, complain)
        else:
            if parsed:
                yield parsed

    def _halves(self, block: Block, complain: Complain) -> Iterator[Parsed]:
        half = block.height // 2
        yield from self.readable(_part(block, 0, half), complain)
        yield from self.readable(_part(block, half, block.height - half), complain)

    def _read_stamps(self, block: Block, keep: Flags | None) -> Stamps:
        alike = self._lookalikes if isinstance(block, Records) else None
        return (alike and alike.read(_cells(block, self.layout.time))) or super()._read_stamps(block, keep)

    def _numbers(self, block: Block, at: int, keep: Flags | None, name: str) -> F64:
        values = block.floats(at) if isinstance(block, _DIRECT) and self.layout.format is PLAIN else None
        return super()._numbers(block, at, keep, name) if values is None else values

    def _read_symbols(self, block: Block, at: int, keep: Flags | None) -> tuple[U32, list[str], Flags | None]:
        """The run's symbols are settled, so each is only looked up."""
        names = _cells(block, at)
        if {str}.issuperset(map(type, names)) and all(map(self.index.__contains__, names)):
            return np.fromiter(map(self.index.get, names), np.uint32, len(names)), self._symbols, keep
        names = ["" if name is None else as_text(name).strip() for name in names]
        codes = [self.index.get(name, -1) for name in names]
        if -1 in codes:
            known = np.array(codes) >= 0
            for row in np.flatnonzero(~known if keep is None else keep & ~known).tolist():
                if not (self._has_chosen and names[row]):
                    raise DataError(
                        f"{self.table.place(block.start + row)}: {names[row][:60]!r} is not one of the symbols "
                        f"that the session began with. {suggestion(names[row], self.index)}"
                    )
            codes, keep = [max(code, 0) for code in codes], known if keep is None else keep & known
        return np.array(codes, np.uint32), self._symbols, keep


def _cells(block: Block, at: int) -> list[Any]:
    return block.cells(at) if isinstance(block, _DIRECT) else block.column(at).to_list()


def _part(block: Block, first: int, height: int) -> Block:
    if isinstance(block, _DIRECT):
        return block.part(first, height)
    overflow = None if block.overflow is None else block.overflow[first : first + height]
    return Block(
        block.start + first, height, lambda at: block.column(at).slice(first, height), overflow=overflow
    )
