import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

import pytest
from support import near, random_bars

import fxsim
from fxsim.backtesting.driving import drive
from fxsim.data_samples import example_path, examples
from fxsim.planning.plan import Plan

FXSIM = [sys.executable, "-c", "from fxsim.cli.main import main; main()"]
PLUGIN = """
import fxsim
from sizing import weight

@fxsim.compiled
class Mine(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = weight() * 1.0
"""


def final_equity(outcome):
    return json.loads(outcome.stdout)["final_equity"]


def run_apart(*words, **options):
    return subprocess.run([*FXSIM, *map(str, words)], capture_output=True, text=True, check=True, **options)


def with_plugin(project, source=PLUGIN):
    (project / "mine.py").write_text(source)
    (project / "sizing.py").write_text("SIZE = 0.2\ndef weight():\n    return SIZE\n")
    return ["backtest", project / "book.toml", "--set", "sleeves.0.use=mine.py:Mine", "--json"]


@pytest.mark.parametrize("name", examples())
def test_every_example_trades_and_is_the_same_plain_and_compiled(name):
    plan = Plan(fxsim.Config.load(example_path(name)))
    compiled, plain = (drive(plan, plan.simulation(plain)) for plain in (False, True))
    assert compiled["fills"] == plain["fills"] > 0
    assert compiled["final_equity"] == pytest.approx(plain["final_equity"], rel=1e-12)


def test_the_readme_shows_what_its_example_prints(fxsim_command):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    printed = fxsim_command("backtest", "--example", "fx-trend").stdout
    assert all(line.rstrip() in readme for line in printed.splitlines())


def test_a_price_file_runs_with_a_named_sleeve(project, fxsim_command):
    outcome = fxsim_command(
        "backtest", project / "prices.csv", "--sleeve", "buy_hold", "--end", "2024-01-10", "--json"
    )
    assert final_equity(outcome) == near(1.1e6)


def test_bad_input_exits_2_with_one_message(project, fxsim_command):
    outcome = fxsim_command("backtest", project / "book.toml", "--set", "account.cash=lots", "--json")
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)


def test_names_stay_text_in_the_terminal(project, fxsim_command):
    assert (
        "[bold]x:smile:[/]"
        in fxsim_command(
            "backtest", project / "book.toml", "--set", "sleeves.0.name=[bold]x:smile:[/]"
        ).stdout
    )


def test_what_a_plugin_prints_stays_out_of_the_json(project, fxsim_command):
    source = PLUGIN.replace("@fxsim.compiled", "print('hello')") + "        print('bar')\n"
    assert final_equity(fxsim_command(*with_plugin(project, source))) == near(1_100)


def test_init_writes_a_project_that_runs_and_never_overwrites(tmp_path, fxsim_command):
    assert fxsim_command("init", tmp_path / "new").exit_code == 0
    assert (
        json.loads(fxsim_command("backtest", tmp_path / "new" / "book.toml", "--json").stdout)["fills"] > 100
    )
    assert fxsim_command("init", tmp_path / "new").exit_code == 2


def test_list_shows_parameters_and_examples(fxsim_command):
    listed = json.loads(fxsim_command("list", "--json").stdout)
    assert listed["sleeves"]["sma_cross"]["parameters"] == {"fast": 20, "slow": 50}
    assert "fx-trend" in fxsim_command("list").stdout


def test_an_entry_point_is_found(project, fxsim_command, monkeypatch):
    (project / "addon.py").write_text("import fxsim\nclass Half(fxsim.BuyHold):\n    allocation = 0.5\n")
    (project / "addon-1.dist-info").mkdir()
    (project / "addon-1.dist-info" / "METADATA").write_text("Name: addon\nVersion: 1\n")
    (project / "addon-1.dist-info" / "entry_points.txt").write_text("[fxsim.sleeves]\ntimid = addon:Half\n")
    monkeypatch.syspath_prepend(project)
    summary = json.loads(
        fxsim_command("backtest", project / "book.toml", "--set", "sleeves.0.use=timid", "--json").stdout
    )
    assert (summary["final_equity"], list(summary["sleeves"])) == (near(1_125), ["timid"])


@pytest.mark.parametrize("apart", [False, True], ids=["in one process", "in several"])
def test_editing_a_plugin_or_its_helper_never_runs_stale_code(project, fxsim_command, apart):
    words, run = with_plugin(project), run_apart if apart else fxsim_command
    assert final_equity(run(*words)) == near(1_100)
    for name, old, new, equity in (("sizing.py", "0.2", "0.4", 1_200), ("mine.py", "1.0", "2.0", 1_400)):
        (project / name).write_text((project / name).read_text().replace(old, new))
        assert final_equity(run(*words)) == near(equity)


def test_a_helper_that_the_caller_has_imported_is_read_again_and_hashed(project, fxsim_command, monkeypatch):
    words, loaded = with_plugin(project), ModuleType("sizing")
    vars(loaded).update(__file__=str(project / "sizing.py"), weight=lambda: 1.0)
    monkeypatch.setitem(sys.modules, "sizing", loaded)
    assert final_equity(fxsim_command(*words, "--out", project / "out")) == near(1_100)
    assert "sizing.py" in json.loads((project / "out" / "manifest.json").read_text())["plugin_hashes"]
    assert sys.modules["sizing"] is loaded


def test_a_helper_in_a_plain_folder_is_read_again(project, fxsim_command):
    words = with_plugin(project, PLUGIN.replace("from sizing import weight", "from rules import sizing"))
    (project / "mine.py").write_text((project / "mine.py").read_text().replace("weight()", "sizing.SIZE"))
    (project / "rules").mkdir()
    for size, equity in ((0.2, 1_100), (0.4, 1_200)):
        (project / "rules" / "sizing.py").write_text(f"SIZE = {size}")
        assert final_equity(fxsim_command(*words)) == near(equity)


def test_a_plugin_file_that_fails_to_load_names_its_line(project, fxsim_command):
    outcome = fxsim_command(*with_plugin(project, "import fxsim\nwindow = 1 / 0\n"))
    assert outcome.exit_code == 2
    assert "mine.py, line 2" in outcome.stderr


def test_parallel_first_runs_of_a_read_only_install_say_that_they_compile(project):
    """Files stand where the caches would go, since root may write to any folder."""
    install = project / "site"
    shutil.copytree(
        Path(fxsim.__file__).parent, install / "fxsim", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [path for path in install.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    options = {
        "cwd": install,
        "env": variables | {"HOME": str(project), "XDG_CACHE_HOME": str(project / "cache")},
    }
    words = ["backtest", str(project / "book.toml"), "--json"]
    runs = [subprocess.Popen([*FXSIM, *words], stdout=-1, stderr=-1, text=True, **options) for _ in range(2)]
    for printed, remarks in (run.communicate() for run in runs):
        assert json.loads(printed)["final_equity"] == near(1_250)
        assert remarks.count("Compiling") == 1
    assert run_apart(*words, **options).stderr == ""

    fee = install / "fxsim" / "engine" / "loop" / "ledger.py"  # as an upgrade would
    fee.write_text(fee.read_text().replace("-= plus_worth(0.0,", "-= plus_worth(1.0,"))
    assert final_equity(run_apart(*words, **options)) == near(1_249)


def loaded_by(*words):
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); " + FXSIM[2]
    return set(
        subprocess.run(
            [sys.executable, "-c", program, *map(str, words)], capture_output=True, text=True
        ).stderr.split()
    )


def test_heavy_libraries_load_only_when_needed(project):
    assert {"click", "numba", "torch", "polars", "pydantic"} & loaded_by("--help") == {"click"}
    assert {"numba", "torch", "pandas", "plotly"} & loaded_by("backtest", project / "book.toml") == {"numba"}


SLOW = """
import fxsim

{mark}
class Mine(fxsim.Sleeve):
    total: float = 1.0

    def on_bar(self, bar):
        for k in range({spins}):
            self.total = (self.total + k) ** 0.5
"""


@pytest.mark.parametrize(
    ("mark", "spins", "count"),
    [("", 5_000, 50_000), ("@fxsim.compiled", 10**5, 50_000), ("@fxsim.compiled", 10**4, 300_000)],
)
def test_a_long_run_shows_progress_and_stops_on_ctrl_c(project, mark, spins, count):
    random_bars(0, count, freq="min", step=1e-4).to_parquet(project / "long.parquet")
    (project / "mine.py").write_text(SLOW.format(mark=mark, spins=spins))
    screen, terminal = pty.openpty()
    words = ["backtest", "long.parquet", "--sleeve", "mine.py", "--out", "out"]
    run = subprocess.Popen([*FXSIM, *words], cwd=project, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    shown, deadline = b"", time.monotonic() + 120
    while b"Backtest" not in shown and run.poll() is None and time.monotonic() < deadline:
        shown += os.read(screen, 4096) if select.select([screen], [], [], 0.1)[0] else b""
    run.send_signal(signal.SIGINT)
    try:
        assert run.wait(10) == 1
    finally:
        run.kill()
    assert b"Backtest" in shown
    assert not (project / "out").exists()


def test_a_misspelt_command_gets_a_suggestion(fxsim_command):
    assert "Did you mean 'backtest'" in fxsim_command("bactest").stderr


def test_a_day_that_closes_at_midnight_is_shown_under_its_own_date(project, fxsim_command):
    printed = fxsim_command("backtest", project / "book.toml", "--set", "data.0.market=crypto").stdout
    assert printed.startswith("2024-01-08 to 2024-01-11")


def test_the_command_and_the_package_give_one_version(fxsim_command):
    assert fxsim_command("--version").stdout.split()[-1] == fxsim.__version__


def test_running_out_of_memory_is_one_message(project, fxsim_command, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr("fxsim.backtesting.backtest.run", exhausted)
    outcome = fxsim_command("backtest", project / "book.toml")
    assert (outcome.exit_code, outcome.stderr) == (2, "Error: There is not enough memory for this run.\n")
