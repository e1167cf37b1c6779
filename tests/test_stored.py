"""What earlier releases stored must open whole. Add a fixture for each new format version, and change none."""

from pathlib import Path

import numpy as np
import pytest

import fxsim
from fxsim.results.result import TABLES

STORED = Path(__file__).parent / "stored"


def test_a_run_folder_of_format_1():
    result = fxsim.load(STORED / "run-1")
    assert result.summary["final_equity"] == result.equity["equity"][-1] == pytest.approx(1_250)
    assert result.fills["quantity"].to_list() == [50, 25]
    assert all("time" in getattr(result, name).columns for name in TABLES)


def test_a_sweep_of_format_1():
    sweep = fxsim.Sweep.load(STORED / "sweep-1")
    assert sweep.best == {"sleeves.sma_cross.fast": 2}
    assert sweep.trials["sleeves.sma_cross.fast"].to_list() == [2, 3]


def test_a_study_and_its_validation_of_format_1():
    study = fxsim.Study.load(STORED / "study-1")
    assert study.verdicts == {"calm": "REJECT"}
    assert study.validations["calm"].uplift == pytest.approx(-0.187506449)


def test_a_model_of_format_1():
    model = fxsim.Model.load(STORED / "model-1.safetensors")
    values = model.actor().values(np.zeros((1, len(model.card.observation))))
    assert values[0] == pytest.approx(
        [-0.046536, -0.095189, -0.014721, 0.027982, 0.060466, -0.187501], abs=1e-5
    )


@pytest.mark.parametrize("name", ["run-1", "sweep-1", "study-1", "model-1.safetensors"])
def test_each_can_still_be_reported(name, tmp_path):
    assert "Plotly.newPlot" in fxsim.report(STORED / name, tmp_path / "report.html").read_text(
        encoding="utf-8"
    )
