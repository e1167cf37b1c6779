"""A feed's keys, the command, feeds of one's own, and feeds in other kinds of run."""

import json
import shutil
import socket
import tomllib
from pathlib import Path

import numpy as np
import pytest
from mock_services import guard
from mock_services.books import book, coins, pairs, stocks, stored
from mock_services.server import DAY, HOUR, ms

import fxsim
from fxsim.feeds.services import service
from fxsim.parallel import cluster
from fxsim.parallel.run_cache import RunCache

FEED = {"feed": "ccxt:binance", "symbols": ["BTC/USDT"], "bar": "1h", "since": "2024-01-01"}
OWN = f"""
import numpy as np
import fxsim

class Ramp(fxsim.Service):
    def describe(self, symbol, bar):
        return {{"market": "crypto"}}

    def now(self):
        return {ms("2024-01-02T00:30") * 10**6}

    def bars(self, symbol, bar, since):
        time = since + bar * np.arange(10)
        return {{"time": time, "close": np.where(time // bar % 24 == 5, 0, float(self.venue) + time // bar % 24)}}
"""


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "a.csv"}, "either a `path` or a `feed`"),
        ({"feed": None}, "`path` or `feed` is missing"),
        ({"feed": None, "path": "a.csv"}, "`since` is for a `feed`"),
        ({"since": None}, "needs `since`"),
        ({"since": "last week"}, "give a date such as"),
        ({"symbols": None}, "needs `symbols`"),
        ({"bar": "1w"}, "`resample` builds longer ones"),
        ({"adjusted": True}, "as they were traded"),
        ({"url": "https://me:s3cret@host.invalid"}, "Credentials come from the environment"),
        ({"url": "https://host.invalid/?key=s3cret"}, "Credentials come from the environment"),
        ({"token": "s3cret"}, "token is not a key"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, keys, message):
    with pytest.raises(fxsim.ConfigError, match=message) as raised:
        book(tmp_path, FEED | keys)
    assert "s3cret" not in str(raised.value)


def test_what_a_service_lacks_is_named(binance, broker, yahoo, tmp_path):
    funding = {"name": "paid", **{key: each for key, each in coins(binance).items() if key != "bar"}}
    for config, message in [
        (book(tmp_path, coins(binance, feed="cctx:binance")), "no feed 'cctx'. Did you mean 'ccxt'"),
        (book(tmp_path, coins(binance, feed="ccxt:binanse")), "Did you mean 'binance'"),
        (book(tmp_path, coins(binance, bar="10min")), "has bars of 1s, 1min, 3min"),
        (book(tmp_path, coins(binance), series=[funding]), "A perpetual is named as in"),
        (book(tmp_path, pairs(broker, bar="1s")), "OANDA has bars of 5s"),
        (book(tmp_path, stocks(yahoo, bar="1h")), "only daily bars"),
        (book(tmp_path, coins(binance), {"path": "."}), "Give it another `store`"),
    ]:
        with pytest.raises(fxsim.ConfigError, match=message):
            fxsim.fetch(config)


def test_a_service_that_is_down_does_not_keep_another_from_being_fetched(binance, broker, tmp_path):
    binance.is_down = True
    with pytest.raises(fxsim.Unavailable, match="ccxt:binance"):
        fxsim.fetch(book(tmp_path, coins(binance), pairs(broker, since="2024-04-15")))
    assert len(stored(tmp_path)) == 2 * 12


def test_progress_rises_to_the_end(binance, tmp_path):
    seen = []
    fxsim.fetch(book(tmp_path, coins(binance)), progress=lambda done, total: seen.append(done / total))
    assert seen == sorted(seen)
    assert len(set(seen)) > 4
    assert seen[-1] == 1


def test_the_command_fetches_and_a_run_folder_names_the_feed(binance, tmp_path, monkeypatch, fxsim_command):
    monkeypatch.chdir(tmp_path)
    words = ("--example", "live", "--set", f"data.0.url={binance.url}")
    refusal = fxsim_command("backtest", *words)
    assert (refusal.exit_code, "Run `fxsim fetch`" in refusal.output) == (2, True)
    lines = fxsim_command("fetch", *words).stdout.splitlines()
    assert lines[0] == (
        "ccxt:binance 1min BTC/USDT: 360 new, 360 in all, from 2024-04-15 06:30:00 to 2024-04-15 12:29:00 UTC"
    )
    binance.time += HOUR
    assert [
        row["added"] for row in json.loads(fxsim_command("fetch", *words, "--json").stdout)["symbols"]
    ] == [60, 60]
    assert fxsim_command("backtest", *words, "--out", "run", "--report").exit_code == 0
    written = json.loads(Path("run/config.json").read_text())
    assert written["data"][0]["store"] == str(tmp_path / "data")
    assert fxsim.run(written).fills.equals(fxsim.load("run").fills)


def test_a_replay_goes_on_after_each_fetch(yahoo, tmp_path):
    yahoo.splits["AAA"], yahoo.dividends["AAA"] = {"2024-04-16": 2.0}, {"2024-04-17": 1.0}
    config = book(tmp_path, stocks(yahoo), sleeve={"use": "buy_hold"})
    for _ in range(3):
        fxsim.fetch(config)
        result = fxsim.paper(config, out=tmp_path / "session")
        yahoo.time += 2 * DAY
    assert len(result.flows) == 1
    assert result.equity.equals(fxsim.run(config).equity)


@pytest.mark.parametrize("has_begun", [True, False])
def test_a_daily_job_waits_for_a_symbol_that_could_not_be_fetched(yahoo, tmp_path, has_begun):
    config, out = book(tmp_path, stocks(yahoo)), tmp_path / "session"
    fxsim.paper(config, out=out, daily=True) if has_begun else fxsim.fetch(config)
    yahoo.time += 4 * DAY
    yahoo.faults += [503] * 10  # all the tries for the first symbol
    fxsim.paper(config, out=out, daily=True)
    assert stored(tmp_path).group_by("symbol").len().sort("symbol")["len"].to_list() == [71, 75]
    yahoo.time += DAY
    result = fxsim.paper(config, out=out, daily=True)
    assert result.summary["paper"]["departures"] == []
    assert result.fills.equals(fxsim.run(config).fills)


def test_an_installed_feed_is_paged_and_stored_like_the_built_in_ones(tmp_path, monkeypatch, caplog):
    (tmp_path / "ramp_feed.py").write_text(OWN)
    (info := tmp_path / "ramp-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ramp\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fxsim.feeds]\nramp = ramp_feed:Ramp\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    config = fxsim.configure(FEED | {"feed": "ramp:100"}, "buy_hold", cash=101)
    fxsim.fetch(config)
    np.testing.assert_array_equal(stored(tmp_path)["close"], 100 + np.delete(np.arange(24), 5))
    assert "impossible prices at 2024-01-01 05:00:00 UTC" in caplog.text
    assert fxsim.run(config).summary["final_equity"] == pytest.approx(123)


def test_the_built_in_feeds_are_entry_points():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["fxsim.feeds"] == service.BUILT_IN


@pytest.mark.parametrize("table", [coins, pairs, stocks])
def test_the_guard_stops_each_client_from_reaching_what_is_not_a_stand_in(broker, tmp_path, refused, table):
    with socket.create_server((guard.HOST, 0)) as other:
        address = f"{guard.HOST}:{(port := other.getsockname()[1])}"
        guard.ports.discard(port)
        with pytest.raises(fxsim.FeedError):
            fxsim.fetch(book(tmp_path, table(broker, url=f"http://{address}")))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert set(refused) == {address}
    refused.clear()


def test_a_sweep_an_audit_and_a_clusters_worker_read_the_store(yahoo, tmp_path):
    yahoo.splits["AAA"] = {"2024-02-01": 2.0}
    fxsim.fetch(config := book(tmp_path, stocks(yahoo, store=str(tmp_path / "kept"))))
    equity = fxsim.run(config).summary["final_equity"]
    assert equity in fxsim.sweep(config, {"sleeves.0.fast": [2, 3]}, workers=1).trials["final_equity"]
    assert fxsim.audit(config).findings == []
    parcel = cluster._pack(RunCache(config), [])
    shutil.rmtree(tmp_path / "kept")
    there = cluster._unpack(parcel)
    assert fxsim.run(there.config).summary["final_equity"] == equity
