"""A journal of each format must stay readable, and resumable while the engine trades the same."""

import gzip
import io
from pathlib import Path

import pytest
from rigs.paper import assert_same, bars, config, json_lines, piped

import fxsim

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("stored", sorted(STORED.glob("journal-*.sqlite.gz")), ids=lambda path: path.name)
def test_a_stored_journal_opens_and_resumes(stored, tmp_path):
    """Each was made by piping in the first 20 of these 40 minutes."""
    (tmp_path / "journal.sqlite").write_bytes(gzip.decompress(stored.read_bytes()))
    prices = bars(40)
    backtest = fxsim.run(config(prices))
    assert fxsim.status(tmp_path)["equity"] == pytest.approx(backtest.equity["equity"][19], rel=1e-12)
    result = fxsim.paper(config(piped()), out=tmp_path, stdin=io.BytesIO(json_lines(prices.slice(40))))
    assert_same(result, backtest)
