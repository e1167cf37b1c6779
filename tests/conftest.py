from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from fxsim.cli.main import main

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
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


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
