import json
import subprocess
import sys

import pytest
from rigs.research import Hold, project, stocks, walk
from rigs.signals import mixed

import fxsim

pytest.importorskip("distributed")

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers. Gives the address, and the workers' processes."""
    home, processes = tmp_path / "cluster", []
    home.mkdir()

    def start(*arguments):
        command = [*DASK, *arguments, *LOOPBACK, "--scheduler-file", str(home / "scheduler.json")]
        processes.append(subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(home))
        from distributed import Client

        with Client(scheduler_file=str(home / "scheduler.json"), set_as_default=False, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((home / "scheduler.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.filterwarnings("ignore:Mismatched versions")
def test_a_cluster_gives_the_local_results_while_it_has_a_worker_of_our_version(
    tmp_path, cluster, monkeypatch
):
    address, workers = cluster
    (tmp_path / "mine").mkdir()
    config, grid = project(tmp_path / "mine", "pause = 0.02"), {"sleeves.slow.size": "0.01:0.41:0.01"}
    local = fxsim.sweep(config, grid, workers=1)
    killed_at = []

    def hide_files_and_kill_a_worker(done, total):
        if done >= 10 and not killed_at:
            killed_at.append(done)
            workers[0].kill()
            (tmp_path / "mine").rename(tmp_path / "hidden")  # the survivor has only what it was sent
        if done == total:
            (tmp_path / "hidden").rename(tmp_path / "mine")

    remote = fxsim.sweep(config, grid, cluster=address, progress=hide_files_and_kill_a_worker)
    assert killed_at[0] < 30
    assert remote.summary == local.summary
    assert remote.trials.equals(local.trials)

    in_memory = stocks(walk(1, 300), Hold(rebalance="week"), costs=fxsim.Fee(bps=1))
    settings = {"grid": {"sleeves.hold.weight": [-1, 1]}, "train": "3m", "test": "2m", "resamples": 200}
    there, here = (
        fxsim.validate(in_memory, **settings, **where) for where in ({"cluster": address}, {"workers": 1})
    )
    assert there.summary == here.summary

    # The workers cannot import the module of the signal's function.
    ranked = stocks(
        {name: walk(k, 300) for k, name in enumerate("ABCD")}, fxsim.LongShort(mixed, quantiles=2)
    )
    there, here = (
        fxsim.sweep(ranked, {"sleeves.0.signal.fast": [2, 3]}, **where)
        for where in ({"cluster": address}, {"workers": 1})
    )
    assert there.trials.equals(here.trials)

    with monkeypatch.context() as patch:
        patch.setattr("distributed.versions._version_cached", lambda package: "0.0")  # this process's only
        with pytest.raises(fxsim.ConfigError, match=r"every worker need Python 3.* with fxsim-engine 0\.0\."):
            fxsim.sweep(config, grid, cluster=address)

    monkeypatch.setattr("fxsim.parallel.cluster.DESERTED", 0)
    with pytest.raises(fxsim.ConfigError, match="has had no workers"):
        fxsim.sweep(config, grid, cluster=address, progress=lambda *_: workers[1].kill())
