"""Install fxsim and its test tools into .venv, then run the checks. Needs only Python and pip.

With no option it runs the linters, builds the manual, tries the wheel and runs every test.
Other arguments go to pytest.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAIN = ROOT / ".venv"
OLDEST_PYTHON = "3.11"
NEWEST_PYTHON = "3.14"

IN_PARALLEL = ["-n", "auto", "--dist", "loadfile"]
QUICK_TESTS = [
    "tests/backtesting/test_arguments.py",
    "tests/config",
    "tests/engine/test_calendars.py",
    "tests/engine/test_carry.py",
    "tests/engine/test_costs.py",
    "tests/engine/test_currencies.py",
    "tests/engine/test_features.py",
    "tests/engine/test_fills.py",
    "tests/engine/test_orders.py",
    "tests/engine/test_sizing.py",
    "tests/engine/test_statistics.py",
    "tests/feeds",
    "tests/planning",
    "tests/results",
    "tests/strategies/test_policies.py",
    "tests/strategies/test_sleeves.py",
]
ENGINE_TESTS = ["tests/engine", "tests/backtesting/test_references.py", "tests/planning"]
# Other versions run one path through each library. Every test would take each of them ten minutes.
VERSION_TESTS = [
    *QUICK_TESTS,
    "tests/backtesting/test_references.py",
    "tests/cli",
    "tests/engine/test_annotations.py",
    "tests/engine/test_cache.py",
    "tests/engine/test_code_graph.py",
    "tests/engine/test_declarations.py",
    "tests/engine/test_plugins.py",
    "tests/engine/test_signal_uses.py",
    "tests/functions",
    "tests/papertrade/test_upgrades.py",
    "tests/parallel/test_cluster.py",
    "tests/reporting/test_files.py",
    "tests/research/test_validate.py",
    "tests/screening",
    "tests/services/test_using.py",
    "tests/test_stored.py",
    # These are slow, and use no library that the others leave out.
    "--deselect=tests/cli/test_commands.py::test_parallel_first_runs",
    "--deselect=tests/functions/test_leaks.py::test_an_honest_function_equals_its_paper_session",
]


def run(tool, *words, environment=MAIN, cwd=ROOT, stdout=None, **variables):
    """Run a tool of a virtual environment, and stop if it fails. `variables` are environment variables."""
    print(f"\n$ {tool}", *words, flush=True)
    program = environment / ("Scripts" if os.name == "nt" else "bin") / tool
    if subprocess.run([program, *words], cwd=cwd, stdout=stdout, env=os.environ | variables).returncode:
        sys.exit(f"{tool} failed")


def try_the_wheel():
    """Build the wheel through the source archive, and run it away from the checkout."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("python", "-m", "build", "--quiet", "--outdir", folder, ROOT, cwd=folder)
        (wheel,) = folder.glob("*.whl")
        run("python", "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site", wheel)
        run("python", ROOT / "scripts" / "use_wheel.py", cwd=folder, PYTHONPATH=str(folder / "site"))


def everything(words):
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("lint-imports")
    run("mkdocs", "build", "--strict")
    try_the_wheel()
    # Without one of these, its tests would skip.
    run("python", "-c", "import ccxt, distributed, gymnasium, playwright, stable_baselines3, torch, yfinance")
    run("pytest", "-q", *IN_PARALLEL, *words)


def quick(words):
    """the tests of money, data and configs, in under a minute once compiled"""
    run("pytest", "-q", *IN_PARALLEL, *QUICK_TESTS, *words)


def checked(words):
    """the engine's tests, with bounds checks in the engine's own code"""
    run("pytest", "-q", *IN_PARALLEL, *ENGINE_TESTS, *words, FXSIM_CHECKED="1")


def newest(words):
    """a selection of tests on the newest Python and dependencies, without the rl extra"""
    check_versions("newest", NEWEST_PYTHON, "highest", words)


def lowest(words):
    """the same selection on the oldest Python and the lowest dependencies allowed, without the rl extra"""
    check_versions("lowest", OLDEST_PYTHON, "lowest-direct", words)


def check_versions(name, python, resolution, words):
    """Run the tests in a fresh environment. uv takes that Python from PATH, or else downloads it."""
    environment = MAIN / name
    run("uv", "venv", "--quiet", "--clear", "--python", python, environment)
    install = ["pip", "install", "--quiet", "--python", environment, "--editable"]
    run("uv", *install, ".[cluster,feeds]", "--resolution", resolution)
    pins = environment / "pins.txt"  # so that the test tools cannot upgrade anything
    with pins.open("w") as file:
        run("uv", "pip", "freeze", "--exclude-editable", "--python", environment, stdout=file)
    run("uv", *install, ".[cluster,feeds,test]", "--constraint", pins)
    run("pytest", "-q", *IN_PARALLEL, *VERSION_TESTS, *words, environment=environment)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    choice = parser.add_mutually_exclusive_group()
    for check in (quick, checked, newest, lowest):
        choice.add_argument(
            f"--{check.__name__}", dest="check", action="store_const", const=check, help=check.__doc__
        )
    options, words = parser.parse_known_args()
    if not (MAIN / "pyvenv.cfg").exists():
        venv.create(MAIN, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", ".[dev]")
    (options.check or everything)(words)


if __name__ == "__main__":
    main()
