"""What earlier releases stored must open whole. Add a fixture for each new format version, and change none."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fxsim
from fxsim.results.result import TABLES

STORED = Path(__file__).parent / "stored"


def test_a_run_folder_of_format_1():
    result = fxsim.load(STORED / "run-1")
    assert result.summary["final_equity"] == result.equity["equity"][-1] == pytest.approx(1_250)
    assert result.fills["quantity"].to_list() == [50, 25]
    tables = {path.stem for path in (STORED / "run-1").glob("*.parquet")} - {"prices", "basket"}
    assert all("time" in getattr(result, name).columns for name in tables)


def test_a_table_that_an_earlier_release_lacked_says_so_and_all_else_works(tmp_path):
    old = shutil.copytree(STORED / "run-1", tmp_path / "old")
    manifest = json.loads((old / "manifest.json").read_text())
    manifest["files"].remove("halts.parquet")
    (old / "manifest.json").write_text(json.dumps(manifest))
    (old / "halts.parquet").unlink()
    result = fxsim.load(old)
    for each in (result, result.to_pandas(), pickle.loads(pickle.dumps(result))):
        with pytest.raises(fxsim.DataError, match="'halts': it was not recorded by the release"):
            each.halts  # noqa: B018
        assert list(each.fills["quantity"]) == list(each.positions["quantity"]) == [50, 25]
    assert "final_equity=1250" in repr(result)
    assert "Plotly.react(" in fxsim.report(result).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", TABLES)
def test_a_column_that_an_earlier_release_lacked_is_null_and_has_its_type(project, name):
    new = getattr(fxsim.run(project / "book.toml", out=project / "old"), name)
    new.select("time").write_parquet(project / "old" / f"{name}.parquet")
    old = getattr(fxsim.load(project / "old"), name)
    assert old.schema == new.schema
    assert old.null_count().row(0) == (0, *[new.height] * (new.width - 1))


def test_a_folder_that_lacks_a_column_can_be_reported(tmp_path):
    old = shutil.copytree(STORED / "run-1", tmp_path / "old")
    pl.read_parquet(old / "fills.parquet").drop("cost").write_parquet(old / "fills.parquet")
    assert "Plotly.react(" in fxsim.report(old).read_text(encoding="utf-8")


def test_a_sweep_of_format_1():
    sweep = fxsim.Sweep.load(STORED / "sweep-1")
    assert sweep.best == {"sleeves.sma_cross.fast": 2}
    assert sweep.trials["sleeves.sma_cross.fast"].to_list() == [2, 3]


def test_a_study_and_its_validation_of_format_1():
    study = fxsim.Study.load(STORED / "study-1")
    assert study.verdicts == {"calm": "REJECT"}
    assert study.validations["calm"].uplift == pytest.approx(-0.187506449)


def test_a_validation_with_a_grid_of_format_1():
    validation = fxsim.load(STORED / "validation-1")
    assert (validation.verdict, validation.uplift) == ("REJECT", pytest.approx(-1.196242198))
    assert sorted(validation.trials["sleeves.sma_cross.fast"]) == [2, 3, 4, 5, 6, 7]


def test_a_model_of_format_1():
    model = fxsim.Model.load(STORED / "model-1.safetensors")
    values = model.actor().values(np.zeros((1, len(model.card.observation))))
    assert values[0] == pytest.approx(
        [-0.046536, -0.095189, -0.014721, 0.027982, 0.060466, -0.187501], abs=1e-5
    )


def test_a_sleeves_model_of_format_1_acts_as_it_did():
    close, seen = 100 + 5 * np.sin(np.arange(30) / 3), []
    prices = pl.DataFrame(
        {"date": np.datetime64("2024-01-01") + np.arange(30), "open": close, "close": close}
    )
    observation = ["returns", "action", fxsim.rsi(5, of=fxsim.sma(2)), fxsim.trailing(2, of=fxsim.returns())]
    sleeve = fxsim.DqnSleeve(
        observation=observation, half_lives=[2], model=STORED / "sleeve-model-1.safetensors"
    )
    fxsim.run(
        fxsim.configure({"BTCUSD": prices}, sleeve, market="crypto"),
        subscribe={fxsim.events.Target: seen.append},
    )
    assert [event.time.day for event in seen] == [*range(8, 20), 27, 28, 29, 30, 31]
    assert [event.weight for event in seen] == [0.5, 0, -1, *[0.5, -0.5] * 4, 1, 0, -1, 0.5, -0.5, 0.5]


@pytest.mark.parametrize("name", ["run-1", "sweep-1", "validation-1", "study-1", "model-1.safetensors"])
def test_each_can_still_be_reported(name, tmp_path):
    assert "Plotly.react(" in fxsim.report(STORED / name, tmp_path / "report.html").read_text(
        encoding="utf-8"
    )


def test_a_store_of_format_1():
    feed = {
        "feed": "yahoo",
        "symbols": ["AAA"],
        "bar": "1d",
        "since": "2024-01-08",
        "store": STORED / "store-1",
    }
    summary = fxsim.backtest(feed, "buy_hold", cash=1000).summary
    assert summary["final_equity"] == pytest.approx(1000 / 10 * 2 * (6 + 0.5))  # a split, and then a dividend
