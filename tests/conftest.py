import signal
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, settings

from fxsim.cli.main import main
from fxsim.engine.native import ahead

ahead.MOST_HELPERS = 0  # the tests already keep every core busy
# A run in the background ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

PRICES = "date,A,B\n2024-01-08,10,20\n2024-01-09,10,20\n2024-01-10,12,20\n2024-01-11,15,20\n"
CONFIG = """
[account]
cash = 1_000

[[data]]
path = "prices.csv"
market = "us_equity"

[[sleeves]]
use = "buy_hold"
"""

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a whole backtest takes many minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

MISSING_RL = {name for name in ("gymnasium", "stable_baselines3", "torch") if not find_spec(name)}


def skip_if_for_want_of_rl(error):
    """Skip when an error comes from importing a library of the rl extra that is not installed."""
    reported_by_a_command = any(f"Training needs {name}" in str(error) for name in MISSING_RL)
    while error:
        if reported_by_a_command or (isinstance(error, ModuleNotFoundError) and error.name in MISSING_RL):
            pytest.skip("the rl extra is not installed", allow_module_level=True)
        error = error.__cause__ or error.__context__


@contextmanager
def skipping_without_rl():
    try:
        yield
    except Exception as error:
        skip_if_for_want_of_rl(error)
        raise


class Module(pytest.Module):
    """A file of tests, which is skipped whole if it imports the missing extra."""

    def collect(self):
        with skipping_without_rl():
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with skipping_without_rl():
        return (yield)


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def shared():
    """Real data and the peers' reference loops, which are kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def project(tmp_path):
    """A folder with prices.csv and book.toml, which ends with 1,250."""
    (tmp_path / "prices.csv").write_text(PRICES)
    (tmp_path / "book.toml").write_text(CONFIG)
    return tmp_path


@pytest.fixture
def fxsim_command():
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
