"""Excel and OpenDocument workbooks, read as the text that a sheet would be saved as."""

import csv
import datetime
import io
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineWorkbook, CellError

from fxsim.engine.base.errors import DataError, suggestion
from fxsim.feeds.base import limits
from fxsim.feeds.config.specs import FileSpec
from fxsim.feeds.readers.files import ZIP, File, reading
from fxsim.feeds.readers.sheet_sizes import cell_counts
from fxsim.feeds.readers.text import TextTable


class Workbook(TextTable):
    """One sheet, by default the first that is not empty."""

    def __init__(self, file: File, spec: FileSpec) -> None:
        if file.magic().startswith(ZIP) and _is_too_large(file):
            raise _over_the_limit(file)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            map(_written, row) for row in _cells(file, spec.sheet)
        )
        self._text = text.getvalue().encode()
        super().__init__(file, spec)

    def _pieces(self, size: int) -> Iterator[bytes]:
        return (self._text[at : at + size] for at in range(0, len(self._text), size))


def _is_too_large(file: File) -> bool:
    with reading(file.label, ExpatError, ValueError, zlib.error), zipfile.ZipFile(file.path) as archive:
        return sum(entry.file_size for entry in archive.infolist()) > limits.WORKBOOK_BYTES or any(
            cells > limits.WORKBOOK_CELLS for cells in cell_counts(archive)
        )


def _over_the_limit(file: File) -> DataError:
    return DataError(
        f"{file.label} is over the limit for a workbook of {limits.WORKBOOK_BYTES >> 20} MB unpacked "
        f"and {limits.WORKBOOK_CELLS:,} cells a sheet. Clear any stray cells, or save it as CSV."
    )


def _cells(file: File, sheet: str | None) -> list[list[Any]]:
    try:
        with file.path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{file.label} has no sheet '{sheet}'. {suggestion(sheet, book.sheet_names)}")
        for name in [sheet] if sheet else book.sheet_names:
            found = book.get_sheet_by_name(name, load_merged_cells=False)
            if found.height > 1 and found.width > 1:
                if (found.total_height + 1) * (found.total_width + 1) > limits.WORKBOOK_CELLS:
                    raise _over_the_limit(file)  # Excel's cells need not give their addresses
                return found.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise DataError(f"{file.label} cannot be read as a workbook: {error}") from error
    return []


def _written(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, CellError):
        return cell.value
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell).replace("\n", " ")
