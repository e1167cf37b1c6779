"""A daily job in one command."""

import csv
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from fxsim.cli.main import main
from fxsim.engine.base.errors import Unavailable

BOOK = """
account.cash = 10_000
data = [{path = "prices.csv", market = "us_equity", symbol = "=SUM(1)", bar = "1d"}]
sleeves = [{use = "weights", table = "weights.csv", stamp = "close"}]
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Holds 50 at Thursday's close of 120, before Good Friday, and wants to hold 11,000 / 120."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prices.csv").write_text(
        "date,open,close\n2024-03-26,100,100\n2024-03-27,100,110\n2024-03-28,110,120\n"
    )
    (tmp_path / "weights.csv").write_text("date,weight\n2024-03-26,0.5\n2024-03-28,1\n")
    (tmp_path / "book.toml").write_text(BOOK)

    def run(now, *arguments):
        instant = int(datetime.fromisoformat(now).replace(tzinfo=UTC).timestamp()) * 10**9
        monkeypatch.setattr("fxsim.papertrade.run.time_ns", lambda: instant)
        return CliRunner().invoke(main, ["paper", "book.toml", "--out", "out", "--daily", *arguments])

    return run


def test_it_writes_the_orders_and_is_stale_only_once_the_market_has_closed_again(job, tmp_path):
    assert job("2024-04-01T19:59", "--orders", "orders.csv").exit_code == 0
    (row,) = csv.DictReader((tmp_path / "orders.csv").read_text().splitlines())
    assert (row["time"], row["symbol"], row["kind"]) == ("2024-03-28T20:00:00+00:00", "'=SUM(1)", "target")
    assert float(row["quantity"]) == pytest.approx(11_000 / 120 - 50)
    late = job("2024-04-01T20:01", "--orders", "orders.json")
    assert late.exit_code == 3
    assert "Stale: no bar of =SUM(1) in prices.csv, due 2024-04-01T20:00" in late.stderr
    written = json.loads((tmp_path / "orders.json").read_text())
    assert [each["symbol"] for each in written["orders"] + written["stale"]] == ["=SUM(1)"] * 2
    assert job("2024-04-01T20:01", "--orders", "orders.json", "--stale-after", "1800").exit_code == 0


def test_it_fetches_first_and_goes_on_if_the_service_is_down(job, tmp_path, monkeypatch):
    def fetch(config):
        with (tmp_path / "prices.csv").open("a") as file:
            file.write("2024-04-01,120,121\n")
        raise Unavailable("It did not answer.")

    monkeypatch.setattr("fxsim.papertrade.run.fetch", fetch)
    assert job("2024-04-01T21:00", "--orders", "orders.csv").exit_code == 0
    assert (tmp_path / "orders.csv").read_text().count("\n") == 1
    assert job("2024-04-02T21:00", "--orders", "orders.csv").exit_code == 3


@pytest.mark.parametrize("arguments", [("--orders", "prices.csv"), ("--orders", "orders.txt"), ("--follow",)])
def test_it_refuses_before_it_runs(arguments, job, tmp_path):
    assert job("2024-04-01T21:00", *arguments).exit_code == 2
    assert not (tmp_path / "out").exists()
