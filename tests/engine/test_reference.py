"""The loop against a second simulator, and against itself in another order, on seeded random books."""

from dataclasses import replace

import pytest
from reference.books import random_book, rearranged
from reference.bridge import run_fxsim
from reference.compare import compare, difference

RARE = [3701]  # cash in lieu of one sleeve's fraction enlarges a hedged net position


def test_the_reference_agrees_on_random_books():
    disagreements, covered = compare([*range(180), *RARE])
    assert disagreements == {}
    assert {"close_outs", "dead", "split", "refused: margin", "filled: trailing_stop"} <= covered.keys()
    assert covered["fills in all"] > 5_000


@pytest.mark.parametrize(
    "limits", [{}, {"leverage": 1.0}, {"volume_share": 0.03}, {"leverage": 2.0, "volume_share": 0.125}]
)
def test_the_order_of_symbols_and_of_sleeves_changes_nothing(limits):
    books = [book for book in map(random_book, range(1000, 1050)) if len(book.scripts) > 1]
    assert len(books) > 15
    for book in books:
        book = replace(book, **limits)
        assert difference(run_fxsim(book)[1], run_fxsim(rearranged(book))[1]) is None
