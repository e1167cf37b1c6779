import pytest
from support import random_bars

CONFIG = """
[[data]]
path = "prices.csv"
market = "us_equity"

[[sleeves]]
name = "trend"
use = "sma_cross"
fast = 5
slow = 20

[[sleeves]]
use = "buy_hold"

[[policies]]
use = "target_vol"
target = 0.05

[[costs]]
use = "fee"
bps = 1

[validate]
train = "6m"
test = "6m"
resamples = 500
"""


@pytest.fixture
def book(tmp_path, monkeypatch):
    """A config in the working folder."""
    monkeypatch.chdir(tmp_path)
    random_bars(3, 600).to_csv("prices.csv")
    (tmp_path / "book.toml").write_text(CONFIG)
    return tmp_path / "book.toml"
