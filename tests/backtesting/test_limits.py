"""Past a stated limit, a command says so at once, with little memory to spare."""

import json
import subprocess
import sys

import pytest
from support import closes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is set through /proc")

# The cap comes after a first run, because the libraries reserve addresses in proportion to the cores.
CAPPED = """
import json, resource, sys, time
from click.testing import CliRunner
from fxsim.cli.main import main

def outcome(line):
    began, result = time.process_time(), CliRunner().invoke(main, line.split())
    return result.exit_code, result.stderr, time.process_time() - began

assert outcome("sweep book.toml --grid sleeves.0.fast=1,2 --workers 1")[0] == 0
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (1 << 29)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(json.dumps({line: outcome(line) for line in sys.argv[1:]}))
"""
BOOK = 'data = [{ path = "prices.csv" }]\nsleeves = [{ use = "sma_cross" }]\n'
LARGE_SWEEP = "sweep book.toml --grid sleeves.0.slow=1:2000:1 --grid sleeves.0.fast=1:2000:1"
REFUSALS = {
    "backtest huge.toml": "over 8 MB",
    "study huge.toml": "over 8 MB",
    "backtest book.toml --set sleeves.0.slow=10000001": "10,000,000 bars",
    "backtest book.toml --set sleeves.0.slow=10000000": "500,000,000",
    "backtest book.toml --set sleeves.0.slow=101y": "100 years",
    "backtest book.toml --set sleeves.0.slow=2000000": "Unable to allocate",  # within the limits, but not the cap
    "sweep book.toml --grid sleeves.0.slow=1:1000000000000:1": "1,000,000 values",
    LARGE_SWEEP: "1,000,000 trials",
    f"{LARGE_SWEEP} --samples 1000001": "1,000,000 trials",
    "validate book.toml --set validate.resamples=1000001": "1000000",
    "validate book.toml --set validate.seeds=101": "100",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    closes(**{f"S{k}": [1, 2, 3] for k in range(60)}).to_csv(folder / "prices.csv")
    (folder / "book.toml").write_text(BOOK)
    with (folder / "huge.toml").open("wb") as file:
        file.truncate(1 << 30)
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *REFUSALS], cwd=folder, capture_output=True, text=True
    )
    (folder / "huge.toml").unlink()
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("line", REFUSALS)
def test_too_much_is_refused_quickly_and_clearly(outcomes, line):
    code, message, seconds = outcomes[line]
    assert code == 2
    assert REFUSALS[line] in message
    assert seconds < 5
