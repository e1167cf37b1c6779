"""Writing a file again in its own format, with another future."""

import bz2
import codecs
import gzip
import json
import lzma
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa

from fxsim.engine.base.arrays import I64
from fxsim.feeds.cells.numbers import Decimal
from fxsim.feeds.readers.files import File
from fxsim.feeds.readers.jsonlines import JsonLines
from fxsim.lookahead.alter import spans
from fxsim.lookahead.alter.cells import Text
from fxsim.lookahead.alter.distortion import Distortion, Future
from fxsim.lookahead.alter.frames import altered_table
from fxsim.lookahead.alter.sheets import Sheet

MOST_CELLS_KEPT = 20_000_000  # beyond this, text is taken apart again for each future

_PACKERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": lambda data: gzip.compress(data, 1),
    b"BZh": lambda data: bz2.compress(data, 1),
    b"\xfd7zXZ": lambda data: lzma.compress(data, preset=0),
    b"\x28\xb5\x2f\xfd": lambda data: pa.compress(data, "zstd", asbytes=True),
}
_ZIP = b"PK\x03\x04"
_WORKBOOK = "xl/workbook.xml"


def can_rewrite(file: File) -> bool:
    """All but the workbooks that are not .xlsx."""
    if file.member:
        return True
    if not file.magic().startswith(_ZIP):
        return not file.magic().startswith(b"\xd0\xcf\x11\xe0")
    with zipfile.ZipFile(file.path) as archive:
        return _WORKBOOK in archive.namelist()


class Rewriter:
    """It works in place, so the sheets' files must be copies."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self._files: dict[Path, list[tuple[File, Sheet]]] = {}
        for sheet in sheets:
            if file := sheet.table.file:
                self._files.setdefault(file.path, []).append((file, sheet))
        self._keeps = sum(sheet.cells for sheet in sheets) <= MOST_CELLS_KEPT
        self._texts: dict[object, Text] = {}

    def rewrite(self, future: Future) -> list[Path]:
        """Gives the files that have changed."""
        changed = []
        for path, sheets in self._files.items():
            distortions = [(file, Distortion(sheet, future)) for file, sheet in sheets]
            if distortions := [(file, each) for file, each in distortions if len(each.later)]:
                changed.append(path)
                if sheets[0][0].magic().startswith(_ZIP):
                    self._rewrite_archive(path, distortions)
                else:
                    for file, distortion in distortions:
                        self._rewrite_file(file, distortion)
        return changed

    def _rewrite_file(self, file: File, distortion: Distortion) -> None:
        magic = file.magic()
        if magic.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            with pq.ParquetFile(file.path) as parquet:
                table = parquet.read()
            pq.write_table(altered_table(table, distortion), file.path, use_dictionary=False)
        elif magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            is_file = magic.startswith(b"ARROW1")
            table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file.path.read_bytes()).read_all()
            with (pa.ipc.new_file if is_file else pa.ipc.new_stream)(str(file.path), table.schema) as writer:
                writer.write_table(altered_table(table, distortion))
        else:
            with file.open() as stream:
                data = b"".join(iter(lambda: stream.read(1 << 26), b""))
            pack = next((pack for start, pack in _PACKERS.items() if magic.startswith(start)), bytes)
            file.path.write_bytes(pack(self._altered_text(data, distortion)))

    def _rewrite_archive(self, path: Path, distortions: Sequence[tuple[File, Distortion]]) -> None:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            members = {entry.filename: archive.read(entry) for entry in entries}
        for file, distortion in distortions:
            if file.member:
                members[file.member] = self._altered_text(members[file.member], distortion)
            else:
                name = _worksheet(members, distortion.sheet.spec.sheet)
                members[name] = self._altered(members[name], distortion, spans.in_worksheet, ".")
        with zipfile.ZipFile(path, "w") as archive:
            for entry in entries:
                archive.writestr(entry, members[entry.filename], compresslevel=1)

    def _altered_text(self, data: bytes, distortion: Distortion) -> bytes:
        table, find = distortion.sheet.table, spans.in_json_lines
        if not isinstance(table, JsonLines):
            dialect = table.dialect  # type: ignore[attr-defined]
            find = partial(spans.in_delimited, separator=dialect.separator, skip=dialect.skip)
        encoding = _encoding(data, distortion.sheet.spec.encoding)
        if encoding == "utf-8":
            return self._altered(data, distortion, find, table.decimal)
        errors = "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        data = self._altered(
            data.decode(encoding, errors).encode(errors=errors), distortion, find, table.decimal
        )
        return data.decode(errors=errors).encode(encoding, errors)

    def _altered(
        self, data: bytes, distortion: Distortion, find: Callable[[bytes, Sheet], I64], decimal: Decimal
    ) -> bytes:
        sheet = distortion.sheet
        text = self._texts.get(sheet.identity)
        if text is None or text.data != data:
            text = Text(data, find(data, sheet), decimal)
        if self._keeps:
            self._texts[sheet.identity] = text
        return text.altered(distortion)


def _encoding(data: bytes, stated: str | None) -> str:
    """One that gives the same bytes back, byte order mark included."""
    name = codecs.lookup(stated or json.detect_encoding(data)).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        return name + ("-be" if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else "-le")
    return name


def _worksheet(members: Mapping[str, bytes], name: str | None) -> str:
    """The member that holds the named sheet, or the first with several rows."""
    links = ElementTree.fromstring(members["xl/_rels/workbook.xml.rels"])
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    places = {}
    for entry in ElementTree.fromstring(members[_WORKBOOK]).iterfind("{*}sheets/{*}sheet"):
        target = targets[next(value for key, value in entry.items() if key.endswith("}id"))]
        places[entry.get("name")] = target[1:] if target.startswith("/") else f"xl/{target}"
    if name:
        return places[name]
    return next(place for place in places.values() if members[place].count(b'<c r="B') > 1)
