import numpy as np
import pandas as pd
import pytest
from rigs.signals import same, table
from support import closes, rows, stocks, watch

import fxsim
from fxsim import demeaned, in_universe, ranked, standardised
from fxsim.engine.kernels import sorting

NAN = np.nan
ALL = {"rank": ranked("close"), "gap": demeaned("close"), "z": standardised("close")}


def test_by_hand():
    seen = watch(closes(A=[1, 5, 2], B=[NAN, 5, 2], C=[NAN, NAN, 8]), ALL)
    same(seen["rank"], [[0.5, NAN, NAN], [0.5, 0.5, NAN], [0.25, 0.25, 1]])
    same(seen["gap"], [[0, NAN, NAN], [0, 0, NAN], [-2, -2, 4]])
    same(seen["z"], np.array([[0, NAN, NAN], [0, 0, NAN], [-1, -1, 2]]) / 3**0.5)


@pytest.mark.parametrize("by", [None, "sector", "country"])
def test_they_equal_pandas_within_labels(by):
    random, symbols = np.random.default_rng(0), [f"S{k:03}" for k in range(150)]
    values = random.standard_cauchy((20, 150)).round(1)
    values[random.random(values.shape) < 0.1] = NAN
    values[5:10, 0] = 1e12
    long = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=20).repeat(150), "symbol": symbols * 20})
    long = long.assign(close=10.0, x=values.ravel(), sector=[f"{k % 7}" for k in range(150)] * 20)
    long["country"] = np.where(long.symbol.str.startswith("S0"), "US", "UK")
    labels = {"*": {"labels": {"country": "UK"}}, "S0*": {"labels": {"country": "US"}}}
    labels |= {symbol: {"sector": k % 7} for k, symbol in enumerate(symbols)}
    named = {each.__name__: each(fxsim.column("x"), by=by) for each in (ranked, demeaned, standardised)}
    found = table(long.drop(columns=["sector", "country"]), named, market="crypto", instruments=labels)
    groups = long.groupby(["date", by] if by else "date").x
    same(found["ranked"], (groups.rank() - 1) / (groups.transform("count") - 1))
    gaps = long.x - groups.transform("mean")
    same(found["demeaned"], gaps)
    same(found["standardised"], gaps / groups.transform("std"))


@pytest.mark.parametrize("count", [1, 2, 3, 33, 200])
@pytest.mark.parametrize("outlier", [0.0, 1e300])
def test_the_sort_keeps_keys_with_their_owners(count, outlier):
    keys = np.r_[outlier, np.random.default_rng(count).normal(size=count - 1).round(2)]
    found, owners = np.zeros(count), np.zeros(count, np.uint32)
    work = np.zeros((sorting.BUCKETS + 1) * count + 1, np.uint32)
    sorting.sort_pairs(keys.copy(), np.arange(count, dtype=np.uint32), found, owners, work, count)
    assert found.tolist() == keys[owners].tolist() == sorted(keys) and len(set(owners)) == count


def test_an_instrument_stops_counting_once_it_is_stale_dead_or_delisted():
    prices = closes("2024-01-01", "D", A=[10] * 10, B=[11] + [NAN] * 8 + [11], C=[12] * 10)
    named = {"usual": in_universe(), "strict": in_universe("0d"), "rank": ranked("close")}
    seen = watch(prices, named, market="crypto")
    same(seen["usual"][:, 1], [1] * 7 + [0, 0, 1])
    same(seen["strict"][:, 1], [1, 1] + [0] * 7 + [1])
    same(seen["rank"][6:8], [[0, 0.5, 1], [0, NAN, 1]])
    same(watch(prices, named, market="crypto", dead_after=2)["usual"][:, 1], [1, 1, 1] + [0] * 6 + [1])
    gone = {"series": {"gone": rows(["2024-01-03 12:00"], symbol=["C"], value=[5.0])}}
    seen = watch(prices, named, market="crypto", instruments={"C": {"delisting": "gone"}}, **gone)
    same(seen["rank"][1:3], [[0, 0.5, 1], [0, 1, NAN]])


PRICES = closes(A=[10] * 4, B=[11] * 4, C=[12] * 4, D=[13] * 4)
# Dated rows are known as their day ends, unless they are on the bars' own dates.
CHANGES = rows(["2024-01-05"] * 2 + ["2024-01-09"] * 2, symbol=[*"ABBC"], value=[1, 1, 0, 1])
WIDE = closes(A=[1] * 4, B=[1, 1, 0, 0], C=[0, 0, 1, 1])


@pytest.mark.parametrize("universe", [CHANGES, WIDE, WIDE > 0])
def test_a_universe_says_who_counts(universe):
    seen = watch(PRICES, ALL, series={"universe": universe})
    same(seen["rank"], [[0, 1, NAN, NAN]] * 2 + [[0, NAN, 1, NAN]] * 2)
    same(seen["gap"][-1], [-1, NAN, 1, NAN])


def test_a_universe_that_only_lists_its_members_is_refused():
    with pytest.raises(fxsim.ConfigError, match=r"leaves B out .* give a symbol 0"):
        watch(PRICES, ALL, series={"universe": WIDE.where(WIDE > 0)})


def test_only_the_sleeves_own_symbols_are_compared():
    class Some(fxsim.Sleeve):
        def features(self):
            return ALL

        def on_bar(self, bar):
            same(bar.rank, [1, 0] if bar.day < 19732 else [0.5, NAN])

    stocks(PRICES, Some(symbols=["B", "A"]), series={"universe": closes(A=[1, 1, 0, 0], B=[1] * 4)})


def test_a_policy_compares_its_sleeves():
    class Best(fxsim.Policy):
        def features(self):
            return {"rank": ranked(fxsim.returns())}

        def decide(self, book):
            seen.append(book.rank.tolist())

    seen, sleeves = [], [fxsim.BuyHold(symbols=name) for name in "AB"]
    stocks(closes(A=[10, 10, 11, 10], B=[10, 10, 10, 11]), sleeves, policies=[Best()])
    assert seen[-2:] == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("by", "message"), [("sector", "no label 'sector' for B"), ("sectr", "Did you mean 'sector'")]
)
def test_a_missing_label_is_named(by, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        watch(PRICES, {"x": ranked("close", by=by)}, instruments={"A": {"sector": "oil"}})
