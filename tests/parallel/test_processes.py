"""fxsim in other processes: its own workers, a Dask cluster, and those that users fork or spawn."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import numpy as np
import pandas as pd
import fxsim

closes = 100 * np.cumprod(1 + np.random.default_rng(0).normal(0, 0.01, 200))
prices = pd.DataFrame({"A": closes}, pd.bdate_range("2020-01-06", periods=200, name="date"))
"""
RESEARCH = """
class Trend(fxsim.Sleeve):
    fast: int = 2

    def features(self):
        return {"fast": fxsim.sma(self.fast)}

    def on_bar(self, bar):
        bar.target[0] = weight(bar.close[0] > bar.fast[0])


def weight(rising):
    return 1.0 if rising else 0.0


def research(**where):
    config, grid = fxsim.configure(prices, Trend(), market="us_equity"), {"sleeves.trend.fast": [2, 3, 5, 8]}
    settings = {"train": "3m", "test": "2m", "resamples": 200}
    study = {"arms": [{"name": "tuned", "grid": grid}], "validate": settings}
    return (
        fxsim.sweep(config, grid, **where).summary,
        fxsim.validate(config, grid=grid, **settings, **where).summary,
        fxsim.study(study, config=config, **where).summary,
    )


if __name__ == "__main__":
    from distributed import LocalCluster

    alone = research(workers=1)
    assert research(workers=2) == alone
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        assert research(cluster=cluster.scheduler_address) == alone
    assert fxsim.audit(fxsim.configure(prices, Trend(), market="us_equity"), cuts=2, workers=2).passed
"""
POOLS = """
import multiprocessing
from fxsim import backtest


def final_equity():
    return backtest(prices, "buy_hold", market="us_equity").equity["equity"][-1]


def in_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        try:
            return pool.apply_async(final_equity).get(200)
        except fxsim.FxsimError as error:
            return str(error)


if __name__ == "__main__":
    forked_before_any_use = in_pool("fork")
    assert forked_before_any_use == final_equity() == in_pool("spawn")
    assert 'get_context("spawn")' in in_pool("fork")
"""
ENVIRONMENTS = """
def make():
    return fxsim.make_env(fxsim.configure(prices, "buy_hold", market="us_equity"), action="target_vol")


def rewards(envs):
    envs.reset(seed=0)
    found = [envs.step(np.array([1]))[1].tolist() for _ in range(5)]
    envs.close()
    return found


if __name__ == "__main__":
    from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

    assert rewards(AsyncVectorEnv([make], context="spawn")) == rewards(SyncVectorEnv([make]))
    try:
        AsyncVectorEnv([make], context="fork")
    except (EOFError, OSError):
        print("refused")
"""
ORPHANS = """
import os
import time


class Stuck(fxsim.Sleeve):
    size: float = 1.0

    def on_bar(self, bar):
        os.write(2, b"working\\n")
        time.sleep(600)


fxsim.sweep(fxsim.configure(prices, Stuck(), market="us_equity"), {"sleeves.0.size": [1, 2, 3, 4]}, workers=2)
"""


def run(folder, code, from_file=True):
    (folder / "script.py").write_text(PRELUDE + code)
    source = ["script.py"] if from_file else ["-c", PRELUDE + code]
    done = subprocess.run([sys.executable, *source], cwd=folder, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("from_file", [True, False], ids=["script", "notebook"])
def test_plain_classes_of_the_main_module_give_the_same_results_everywhere(tmp_path, from_file):
    pytest.importorskip("distributed")
    run(tmp_path, RESEARCH, from_file)


@pytest.mark.skipif(sys.platform != "linux", reason="only there is fork usual")
def test_a_forked_pool_works_until_polars_was_used_and_then_says_to_spawn(tmp_path):
    run(tmp_path, POOLS)


@pytest.mark.skipif(sys.platform != "linux", reason="only there is fork usual")
def test_async_environments_work_when_spawned_and_say_so_when_forked(tmp_path):
    pytest.importorskip("gymnasium")
    done = run(tmp_path, ENVIRONMENTS)
    assert "refused" in done.stdout
    assert 'context="spawn"' in done.stderr


def test_workers_exit_when_their_parent_is_killed(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os\nos.getppid = lambda: 1\n")  # as on Windows
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", PRELUDE + ORPHANS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"PYTHONPATH": path}) as parent:
        assert b"working\n" in iter(parent.stderr.readline, b"")
        parent.kill()
        parent.communicate(timeout=60)  # the workers hold its standard error open for as long as they live
