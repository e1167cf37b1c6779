"""Excel and OpenDocument workbooks."""

import re
import zipfile
from datetime import date

import pytest
import xlsxwriter

from fxsim.engine.base.errors import DataError
from fxsim.feeds.readers import sheet_sizes, workbook

BARS = """Date,Open,Close,Volume
2024-01-11,1200.5,1205.75,1500000
2024-01-12,1205.5,1210.75,2500000
"""


def test_a_workbook_reads_as_its_csv(load, write, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "prices.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Cover").write(0, 0, "Prices")
        sheet, (header, *rows) = book.add_worksheet("Daily"), [line.split(",") for line in BARS.split()]
        sheet.write_row(2, 1, header)
        for number, (day, *values) in enumerate(rows):
            sheet.write_row(3 + number, 1, [date.fromisoformat(day), *map(float, values)])
    assert load(tmp_path / "prices.xlsx").frame.equals(load(write(BARS)).frame)
    with pytest.raises(DataError, match="Did you mean 'Daily'"):
        load(tmp_path / "prices.xlsx", sheet="daily")


def test_a_workbooks_error_cell_is_refused_as_it_is_in_a_csv(load, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "prices.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["Date", "2024-01-02", "2024-01-03", "2024-01-04"])
        sheet.write_column(0, 1, ["Close", 1])
        sheet.write_formula(2, 1, "=NA()", None, "#N/A")
        sheet.write_formula(3, 1, "=1/0", None, "#DIV/0!")
    with pytest.raises(DataError, match="line 4: '#DIV/0!' in column 'Close'"):
        load(path)


def excel(path, far_cell):
    """Two closes and a cell far from them, in a sheet that does not declare its range."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["Date", "2024-01-02", "2024-01-03"])
        sheet.write_column(0, 1, ["Close", 1, 2])
        sheet.write("ALL90000", far_cell, book.add_format({"bold": True}))
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, re.sub(rb"<dimension [^>]*>", b"", xml))
    return path


def open_document(path, far_cell):
    def cell(value):
        kind = f'office:value-type="string" office:string-value="{value}"' if value else ""
        return f"<table:table-cell {kind}/>"

    gap = '<table:table-cell table:number-columns-repeated="999"/>'
    rows = [("Date", "Close"), ("2024-01-02", 1), ("2024-01-03", 2)]
    body = "".join(f"<table:table-row>{cell(day)}{cell(close)}</table:table-row>" for day, close in rows)
    body += f'<table:table-row table:number-rows-repeated="89996">{gap}</table:table-row>'
    body += f"<table:table-row>{gap}{cell(far_cell)}</table:table-row>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<document><table:table table:name="S">{body}</table:table></document>'
        )
    return path


KINDS = pytest.mark.parametrize(("save", "name"), [(excel, "prices.xlsx"), (open_document, "prices.ods")])


@KINDS
def test_a_stray_value_is_refused_before_the_sheet_is_loaded(load, tmp_path, monkeypatch, save, name):
    monkeypatch.setattr(workbook, "CalamineWorkbook", None)
    monkeypatch.setattr(sheet_sizes, "_PIECE", 7)  # so that pieces end inside the cells
    with zipfile.ZipFile(save(tmp_path / name, "note")) as archive:
        assert max(sheet_sizes.cell_counts(archive)) == 90_000 * 1_000
    with pytest.raises(DataError, match="Clear any stray cells"):
        load(tmp_path / name)


@KINDS
def test_a_far_cell_that_is_only_formatted_does_no_harm(load, tmp_path, save, name):
    assert load(save(tmp_path / name, None))["close"] == [1, 2]
