"""The book of a validation, as a result."""

import pickle
from pathlib import Path

import pytest
from rigs.research import stocks, trending

import fxsim

SETTINGS = {"train": "6m", "test": "3m", "resamples": 100, "placebos": 0, "workers": 1}
GRID = {"sleeves.0.slow": [4, 8, 16]}


def test_the_result_is_the_book_that_was_judged(tmp_path):
    trending(2).to_csv(path := tmp_path / "A.csv")
    config = stocks(trending(2), fxsim.SmaCross(2, 4), costs=[fxsim.Fee(bps=5)]).with_values(
        {"data.0.path": path}
    )
    found = fxsim.validate(config, grid=GRID, **SETTINGS)
    fxsim.validate(config, grid=GRID, out=tmp_path / "out", **SETTINGS)
    path.unlink()
    result = found.result
    assert found.folds["sleeves.0.slow"].n_unique() > 1
    assert result.returns["return"].to_list() == found.days["book_return"].to_list()
    assert result.trades["pnl"].sum() == pytest.approx(result.summary["net_pnl"])
    assert result.pnl(by="month")["net"].sum() == pytest.approx(result.summary["net_pnl"])
    for other in (fxsim.load(tmp_path / "out"), pickle.loads(pickle.dumps(found))):
        assert other.result.trades.equals(result.trades)
        assert other.result.weights.equals(result.weights)
    assert fxsim.report(tmp_path / "out" / "book").is_file()


def test_a_book_that_does_not_repeat_is_refused(tmp_path):
    (size := tmp_path / "size").write_text("0.5")

    class Reads(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target[0] = float(size.read_text())

    found = fxsim.validate(stocks(trending(2, 100), Reads()), baseline="cash", **SETTINGS)
    size.write_text("0.6")
    with pytest.raises(fxsim.DataError, match="when it was run again"):
        found.result  # noqa: B018


def test_a_validation_of_the_first_release_says_that_it_has_no_book():
    with pytest.raises(fxsim.DataError, match="not recorded"):
        fxsim.load(Path(__file__).parents[1] / "stored" / "validation-1").result  # noqa: B018
