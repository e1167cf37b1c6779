"""A session's next orders as a file for another program or a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path

from fxsim.engine.base.atomic import open_atomically
from fxsim.engine.base.errors import ConfigError
from fxsim.reporting.text import csv_text
from fxsim.results.folder import to_json
from fxsim.results.result import Result

_OWN_CSV = b'"time","sleeve","symbol","kind",'
_OWN_JSON = b'{\n  "time": '


def check_order_file(path: Path) -> None:
    """Before the session runs. Only an earlier file of orders may be replaced."""
    if path.suffix.lower() not in (".csv", ".json"):
        raise ConfigError(f"--orders takes a name that ends in .csv or .json, not {path.name}.")
    if path.exists() and not (path.is_file() and _has_start(path, (_OWN_CSV, _OWN_JSON))):
        raise ConfigError(f"{path} is not a file of orders, and would be replaced. Give another name.")


def _has_start(path: Path, starts: Iterable[bytes]) -> bool:
    with path.open("rb") as file:
        head = file.read(64)
    return not head or head.startswith(tuple(starts))


def write_orders(path: Path, result: Result) -> None:
    """`time` is that of the latest step, by which a reader can tell yesterday's file from today's."""
    orders, time = result.next_orders, result.summary["paper"]["time"]
    if path.suffix.lower() == ".csv":
        text = csv_text(["time", *orders.columns], [{"time": time, **row} for row in orders.to_dicts()])
    else:
        text = to_json(
            {"time": time, "stale": result.summary["paper"].get("stale"), "orders": orders.to_dicts()}
        )
    with open_atomically(path) as file:
        file.write(text.encode())
