"""Books with every kind of order, flow and corporate action have a report, whose tables add up."""

import pytest
from busy_book import scenarios
from hypothesis import given, settings

import fxsim
from fxsim.reporting.writing import page_of


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(scenarios)
def test_a_busy_books_page_adds_up(scenario):
    result = fxsim.run(scenario.config())
    blocks = [block for section in page_of(result).sections for block in section.blocks]
    tables = {block.name: block.rows for block in blocks if hasattr(block, "rows")}
    for name in {"instruments", "pnl_by_side"} & tables.keys():
        assert sum(row["net"] for row in tables[name]) == pytest.approx(result.summary["net_pnl"], abs=1e-4)
    assert {row["symbol"]: row["quantity"] for row in tables.get("positions", ())} == result.summary[
        "positions"
    ]
