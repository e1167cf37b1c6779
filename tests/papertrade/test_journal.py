"""What the journal asks of SQLite."""

import sqlite3
from contextlib import closing

import pytest

from fxsim.papertrade.store import journal as journals
from fxsim.papertrade.store.journal import Journal


def test_the_journal_is_a_synchronous_write_ahead_log(tmp_path):
    with closing(Journal(tmp_path, write=True)) as journal:
        assert [journal._one(f"PRAGMA {name}") for name in ("journal_mode", "synchronous")] == ["wal", 2]


def test_a_disk_that_cannot_have_a_log_is_refused(tmp_path, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda address, **more: connect(f"{address}&nolock=1", **more))
    with pytest.raises(journals.JournalError, match="local disk"):
        Journal(tmp_path, write=True)


def test_a_reader_sees_one_commit_and_the_log_that_it_held_up_shrinks_again(tmp_path, monkeypatch):
    monkeypatch.setattr(journals, "LOG_BYTES", 100_000)
    log = tmp_path / journals.FILES[1]
    with closing(Journal(tmp_path, write=True)) as writer, closing(Journal(tmp_path)) as reader:
        writer.write({"key": b"first"})
        with reader.one_moment():
            assert reader.get("key") == b"first"
            writer.write({"key": bytes(1_000_000)})
            writer.tidy()
            assert reader.get("key") == b"first"
        assert log.stat().st_size > 1_000_000
        writer.tidy()
        writer.write({"key": b"last"})
        assert (log.stat().st_size, reader.get("key")) == (100_000, b"last")
