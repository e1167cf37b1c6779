import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mock_services.books import book, coins, stored
from mock_services.server import DAY, HOUR, MINUTE, ms
from mock_services.sessions import start, until

import fxsim
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.feeds.prices import store as pieces
from fxsim.feeds.services import downloads
from fxsim.feeds.store import store as stores
from fxsim.feeds.store.store import Store
from fxsim.planning.plan import Plan


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(stores, "MOST_SMALL_FILES", 3)
    monkeypatch.setattr(stores, "LARGE_ROWS", 20)
    monkeypatch.setattr(stores, "ROW_GROUP", 8)


def add(store, symbol, stamps):
    store.add({symbol: {"time": np.array(stamps, np.int64), "close": np.array(stamps, float)}}, {})


def closes(folder, symbol, after=LONG_AGO, until=NEVER):
    return Store(folder).rows({symbol: after}, until)["close"].to_pylist()


def test_merging_keeps_every_row_once_in_few_files(tmp_path, small_files):
    store = Store(tmp_path)
    for stamp in range(1, 26):
        add(store, "A", [stamp - 1, stamp])
        add(store, "B", [100 + stamp])
    assert closes(tmp_path, "A") == list(range(26))
    assert closes(tmp_path, "B", 110, 122) == list(range(111, 123))
    assert Store(tmp_path).extents()["A"] == stores.Extent(
        first=0, last=25, previous=24, count=26, close=25.0
    )
    assert len(list(tmp_path.glob("*.parquet"))) <= 5


@pytest.mark.parametrize("step", ["fsync", "replace", "unlink"])
def test_a_writer_that_dies_at_any_step_leaves_a_whole_store(tmp_path, small_files, monkeypatch, step):
    """The folder is copied as it is at that step, as a kill would leave it."""
    store, left, usual = Store(tmp_path / "store"), tmp_path / "left", getattr(os, step)
    for stamp in range(3):
        add(store, "A", [stamp])

    def copy_first(*arguments, **options):
        if not left.exists():
            shutil.copytree(store.folder, left)
        return usual(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, step, copy_first)
        add(store, "A", [3])
    assert closes(left, "A") == [0, 1, 2, 3][: 4 if step == "unlink" else 3]
    add(Store(left), "A", [3, 4])
    assert closes(left, "A") == [0, 1, 2, 3, 4]
    assert sum(len(stores.pq.read_table(path)) for path in left.glob("*.parquet")) == 5


def test_readers_see_no_gap_while_two_writers_add_and_merge(tmp_path, small_files):
    def write():
        for stamp in range(1, 60):
            add(Store(tmp_path), "A", [stamp - 1, stamp])

    add(Store(tmp_path), "A", [0])
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            seen = closes(tmp_path, "A")
            assert seen == list(range(len(seen)))
    assert [writer.result() for writer in writers] == [None, None]
    assert closes(tmp_path, "A") == list(range(60))


@pytest.mark.parametrize("harm", [os.unlink, lambda path: path.write_bytes(b"PAR1")], ids=["missing", "cut"])
def test_a_damaged_store_is_refused(tmp_path, harm):
    for stamp in range(3):
        add(Store(tmp_path), "A", [stamp])
    harm(sorted(tmp_path.glob("*.parquet"))[1])
    with pytest.raises(fxsim.DataError, match=r"is damaged.*Remove that folder"):
        Store(tmp_path).extents()


def test_a_run_that_has_opened_a_store_is_not_disturbed_by_a_fetch(binance, tmp_path, monkeypatch):
    monkeypatch.setattr(
        pieces, "SMALL_ROWS", 0
    )  # so that files are read from where they are, as large ones are
    monkeypatch.setattr(stores, "MOST_SMALL_FILES", 1)
    for module in (stores, downloads):
        monkeypatch.setattr(module, "LARGE_ROWS", 1500)
    config = book(tmp_path, coins(binance))
    fxsim.fetch(config)
    plan, rows = Plan(config), len(stored(tmp_path))
    hashes = plan.fingerprints()
    binance.time += DAY
    fxsim.fetch(config)
    assert sum(len(batch.closes["time"]) for batch in plan.batches()) == rows
    assert plan.fingerprints() == hashes != Plan(config).fingerprints()


def test_a_killed_fetch_goes_on_from_what_it_stored(binance, tmp_path):
    config = tmp_path / "book.toml"
    keys = f'feed = "ccxt:binance"\nurl = "{binance.url}"\nsymbols = ["BTC/USDT"]\nbar = "1min"\nsince = 2024-04-10'
    config.write_text(f'[[data]]\n{keys}\n[[sleeves]]\nuse = "buy_hold"\n')
    binance.retry_after = 200
    binance.faults += [None, None, None, 429]
    process = start("fetch", config)
    until(lambda: len(binance.requests) == 4 or process.poll() is not None)
    process.kill()
    process.wait()
    assert 0 < (kept := len(stored(tmp_path))) <= 3000
    (row,) = fxsim.fetch(config)
    assert stored(tmp_path)["time"].to_list() == list(range(ms("2024-04-10"), binance.time, MINUTE))
    assert row["added"] == row["rows"] - kept


def test_two_fetches_at_once_store_each_bar_once(binance, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "SAVE_SECONDS", 0)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fxsim.fetch, [book(tmp_path, coins(binance))] * 2))
    assert stored(tmp_path)["time"].to_list() == 2 * list(
        range(ms("2024-01-01"), ms("2024-04-15T12:00"), HOUR)
    )
