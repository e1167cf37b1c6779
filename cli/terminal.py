"""The one way by which commands print. Symbols, names and quoted cells must not steer the terminal."""

import json
import logging
import re
from collections.abc import Iterable
from typing import Any

import click

# Control characters other than tab and newline, marks that reorder text, and a file name's undecodable bytes.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text with its control characters spelled out as in JSON, so that JSON keeps its meaning."""
    return _CONTROLS.sub(lambda found: json.dumps(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """Printable text that cannot pass for a further line."""
    return printable(text).replace("\n", "\\n")


def say(text: object, err: bool = False) -> None:
    """Print a line on standard output, or on standard error."""
    click.echo(printable(str(text)), err=err)


class PrintableLog(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class PrintableLines:
    """Stands in for standard output's bytes where lines of JSON go to a terminal."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.flush = stream.flush

    def writelines(self, lines: Iterable[bytes]) -> None:
        self._stream.writelines(printable(line.decode()).encode() for line in lines)
