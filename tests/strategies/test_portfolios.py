"""Risk-based portfolios, as sleeves and as policies."""

import numpy as np
import pandas as pd
import pytest
from rigs.paper import assert_same, crash_after, stop_after
from rigs.strategies import by_stamp, run, walks
from support import rows

import fxsim
from fxsim.strategies.portfolios.covariance import shrunk_correlation
from fxsim.strategies.portfolios.hierarchy import hrp
from fxsim.strategies.portfolios.optimal import min_variance, risk_parity

USES = ["risk_parity", "min_variance", "hrp"]
each_use = pytest.mark.parametrize("use", USES)
SIGNS = np.array([[1, 1, 1], [-1, 1, -1], [1, -1, -1], [-1, -1, 1]])  # columns with no correlation
CLOSES = (
    walks("ABCD", 130, volatility=0.01) ** [1, 2, 0.5, 1.5] * walks("M", 130, seed=1, volatility=0.01).values
)


def closes_of(returns):
    growth = np.vstack([np.ones(returns.shape[1]), 1 + returns]).cumprod(axis=0)
    return pd.DataFrame(
        100 * growth, pd.date_range("2020-01-01", periods=len(growth)), list("ABCD")[: len(growth[0])]
    )


def targets(closes, use, run_settings=None, **parameters):
    result = run(closes, {"use": use, "rebalance": "day"} | parameters, **run_settings or {})
    return by_stamp(result.targets, "symbol", "weight", closes), result.summary["assumptions"]


def last_targets(data, sleeve, **settings):
    seen = []
    fxsim.backtest(data, sleeve, subscribe={fxsim.events.Target: seen.append}, **settings)
    return pd.Series({each.symbol: each.weight for each in seen}).sort_index()


def inverse_volatility(returns):
    return 1 / returns.std() / (1 / returns.std()).sum()


def holders(closes):
    return [fxsim.BuyHold(name=name, symbols=name) for name in closes]


@pytest.mark.parametrize(
    ("use", "cap", "expected"),
    [
        ("risk_parity", 1, [4 / 7, 2 / 7, 1 / 7]),
        ("min_variance", 1, [16 / 21, 4 / 21, 1 / 21]),
        ("min_variance", 0.5, [0.5, 0.4, 0.1]),
        ("min_variance", 0.4, [0.4, 0.4, 0.2]),
        ("hrp", 1, [16 / 21, 4 / 21, 1 / 21]),
        *[(use, 1 / 3, [1 / 3] * 3) for use in USES],
    ],
)
def test_uncorrelated_instruments_with_volatilities_of_one_two_and_four(use, cap, expected):
    found, _ = targets(closes_of(SIGNS * [0.01, 0.02, 0.04]), use, window=4, max_weight=cap)
    assert not found[:-1].to_numpy().any()
    np.testing.assert_allclose(found.iloc[-1], expected, rtol=1e-9)


@pytest.mark.parametrize(("shrinkage", "first"), [(0, 1), (0.5, 3.4 / 3.8), (1, 0.8)])
def test_min_variance_of_a_pair_with_a_correlation_of_six_tenths(shrinkage, first):
    returns = SIGNS[:, :2] @ [[0.01, 0.012], [0, 0.016]]  # unshrunk, the second would be held short
    found, _ = targets(closes_of(returns), "min_variance", window=4, shrinkage=shrinkage)
    np.testing.assert_allclose(found.iloc[-1], [first, 1 - first], rtol=1e-9)


@pytest.mark.parametrize("ward", [True, False])
def test_hrp_shares_between_clusters_and_then_within_them(ward):
    correlation = np.array([[1, 0, 0.8, 0], [0, 1, 0, 0.2], [0.8, 0, 1, 0], [0, 0.2, 0, 1]])
    # The pairs' variances are 0.9 and 0.6.
    np.testing.assert_allclose(hrp(correlation, correlation, 1.0, ward), [0.2, 0.3, 0.2, 0.3])
    np.testing.assert_allclose(hrp(correlation, correlation, 0.28, ward), [0.22, 0.28, 0.22, 0.28])


def test_the_shrinkage_is_ledoit_and_wolfs():
    returns = CLOSES.pct_change()[1:].to_numpy()
    scores = (returns - returns.mean(axis=0)) / returns.std(axis=0)
    sample = np.corrcoef(returns.T)
    error = sum(((np.outer(day, day) - sample) ** 2).sum() for day in scores) / len(scores) ** 2
    share = error / ((sample - np.eye(4)) ** 2).sum()
    assert 0.01 < share < 0.5
    expected = (1 - share) * sample + share * np.eye(4)
    np.testing.assert_allclose(
        shrunk_correlation(returns.T.copy(), np.arange(4), np.nan), expected, rtol=1e-12
    )


@pytest.mark.parametrize("seed", range(30))
def test_no_exchange_of_weight_improves_on_a_solution(seed):
    random = np.random.default_rng(seed)
    n = int(random.integers(3, 25))
    returns = random.normal(size=(n, 3)) @ random.normal(size=(3, 20)) + random.standard_t(4, (n, 20))
    volatility = 10 ** random.uniform(-3.5, -1.5, n)
    covariance = shrunk_correlation(returns, np.arange(n), np.nan) * np.outer(volatility, volatility)
    for cap in (1.0, 1 / (n // 2), 1.001 / n):
        for solver in (min_variance, risk_parity):
            weights = solver(covariance, cap)
            slope = covariance @ weights / (weights @ covariance @ weights)
            slope -= 1 / weights / n if solver is risk_parity else 0
            assert weights.sum() == pytest.approx(1, abs=1e-12)
            assert 0 <= weights.min() <= weights.max() <= cap
            assert slope[weights > 0].max() - slope[weights < cap].min() < 1e-6
    weights = risk_parity(covariance, 1.0)
    np.testing.assert_allclose(
        weights * (covariance @ weights), weights @ covariance @ weights / n, rtol=1e-8
    )


@each_use
@pytest.mark.parametrize("terms", [{}, {"max_weight": 0.025}, {"shrinkage": 0}, {"window": 40}], ids=str)
def test_real_stocks_are_held_as_skfolio_holds_them(use, terms, shared):
    pytest.importorskip("skfolio", "1.12")
    from rigs.portfolios import skfolios

    stocks = pd.read_parquet(shared / "data/research/us_stocks_adj_close_1d.parquet").set_index("Date")
    terms = terms | ({"linkage": "single"} if use == "hrp" and "shrinkage" in terms else {})
    window = terms.get("window", 252)
    exact = {"solver_params": {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-12}}
    oracle = skfolios(use, **{key: each for key, each in terms.items() if key != "window"}, **exact)
    for month in ("2004-03", "2008-11", "2013-06", "2020-04", "2026-01"):
        closes = stocks[: stocks.loc[month].index[0]].tail(window + 30).dropna(axis=1, how="all")
        found = last_targets(closes, {"use": use} | terms, market="us_equity", adjusted=True)
        returns = closes.pct_change().tail(window).dropna(axis=1).sort_index(axis=1)
        expected = pd.Series(oracle.fit(100 * returns).weights_, returns.columns)
        assert found.sub(expected, fill_value=0).abs().max() < (1e-12 if use == "hrp" else 1e-5)


def test_an_instrument_joins_with_a_full_window_and_leaves_when_its_prices_stop():
    closes = CLOSES.copy()
    closes.iloc[:40, 0] = closes.iloc[90:, 1] = np.nan
    found, _ = targets(closes, "risk_parity", window=20, shrinkage=1)
    sizes = 1 / closes.assign(B=closes.B.ffill(limit=6)).pct_change().rolling(20).std()
    np.testing.assert_allclose(found, sizes.div(sizes.sum(axis=1), axis=0).fillna(0), atol=1e-9)


def test_a_long_gap_starts_an_instruments_history_again():
    closes = CLOSES.copy()
    closes.iloc[30:70, 0] = np.nan
    found, _ = targets(closes, "risk_parity", window=20)
    assert np.flatnonzero(found.A).tolist() == [*range(20, 36), *range(90, 130)]


def test_prices_that_were_filled_forward_do_not_pass_for_low_risk():
    closes = CLOSES.assign(A=CLOSES.A[:70].reindex(CLOSES.index).ffill())
    found, _ = targets(closes, "risk_parity", window=60)
    assert np.flatnonzero(found.A).tolist() == [*range(60, 102)]


def test_markets_with_other_calendars_are_lined_up_by_the_books_day():
    closes = CLOSES[["A", "B"]][:"2020-05-02"]
    weekdays = closes.index.day_of_week < 5
    london = {"zone": "Europe/London", "open": "08:00", "close": "16:30"}
    data = [{"path": closes[["A"]], "market": "crypto"}, {"path": closes[["B"]][weekdays], "market": london}]
    sleeve = {"use": "min_variance", "window": 60, "shrinkage": 0, "rebalance": "bar"}
    seen = []
    book = fxsim.Config.from_tables({"data": data, "sleeves": [sleeve], "run": {"end": "2020-05-01"}}, ".")
    fxsim.run(book, subscribe={fxsim.events.Target: seen.append})
    returns = closes.assign(B=closes.B[weekdays]).ffill().pct_change()[:-1].tail(60)
    sizes = np.linalg.solve(returns.cov(), np.ones(2))
    np.testing.assert_allclose([each.weight for each in seen[-2:]], sizes / sizes.sum(), rtol=1e-9)


def test_intraday_bars_give_daily_returns_and_weekly_bars_a_fifth_as_many():
    hours = walks("AB", 24 * 30, "h") ** [1, 0.5]
    found = last_targets(hours, fxsim.RiskParitySleeve(20, rebalance="bar"), market="crypto")
    np.testing.assert_allclose(found, inverse_volatility(hours.resample("D").last().pct_change().tail(20)))
    days = CLOSES[["A", "B"]][:"2020-05-03"]
    found = last_targets(days, fxsim.RiskParitySleeve(48, every="1w", rebalance="bar"), market="crypto")
    np.testing.assert_allclose(found, inverse_volatility(days.resample("W").last().pct_change().tail(10)))


@pytest.mark.parametrize("hedged", [False, True])
def test_a_foreign_stocks_risk_includes_its_currencys(hedged):
    closes = CLOSES[["A", "B"]].assign(EURUSD=walks("E", 130, seed=5).E / 100)
    sleeve = fxsim.RiskParitySleeve(60, symbols=["A", "B"], rebalance="day")
    found = last_targets(
        closes, sleeve, market="crypto", instruments={"B": {"currency": "EUR", "hedged": hedged}}
    )
    values = closes[["A"]].assign(B=closes.B * (1 if hedged else closes.EURUSD))
    np.testing.assert_allclose(found, inverse_volatility(values.pct_change().tail(60)))


def test_a_split_is_no_return():
    raw = CLOSES.assign(A=CLOSES.A.where(CLOSES.index < "2020-04-20", CLOSES.A / 4))
    split = {"series": {"splits": rows(["2020-04-20"], symbol=["A"], value=[4.0])}}
    found, _ = targets(raw, "risk_parity", split | {"instruments": {"A": {"splits": "splits"}}}, window=30)
    np.testing.assert_allclose(found, targets(CLOSES, "risk_parity", window=30)[0], atol=1e-9)


def test_a_flat_instrument_is_left_out_and_a_cap_then_leaves_cash_and_says_so():
    found, notes = targets(CLOSES.assign(D=100.0), "risk_parity", window=20, max_weight=0.3)
    assert found.iloc[-1].tolist() == [0.3, 0.3, 0.3, 0.0]
    assert any("kept some cash at 110 of 130 rebalances" in note for note in notes)
    assert any("held cash at 20 of 130 rebalances" in note for note in notes)


@each_use
def test_a_cap_that_can_never_be_met_is_refused(use):
    with pytest.raises(fxsim.ConfigError, match=r"its 4 instruments would hold only 0.8 .* at least 1/4"):
        targets(CLOSES, use, max_weight=0.2)
    with pytest.raises(fxsim.ConfigError, match="its 4 sleeves"):
        run(CLOSES, holders(CLOSES), policies={"use": use, "max_weight": 0.2})


@each_use
def test_twins_are_singular_unless_shrunk(use):
    twins = CLOSES[["A", "C"]].assign(B=CLOSES.A).sort_index(axis=1)
    with pytest.raises(fxsim.PluginError, match=r"2020-01-22.*covariance is singular.*Set `shrinkage`"):
        targets(twins, use, window=20, shrinkage=0)
    found, _ = targets(twins, use, window=20)
    np.testing.assert_allclose(found.A, found.B, atol=1e-9)
    np.testing.assert_allclose(found[20:].sum(axis=1), 1)


def test_a_solver_runs_only_at_a_rebalance():
    class Counted(fxsim.HrpSleeve):
        def _solve(self, correlation, volatility):
            solved.append(len(volatility))
            return super()._solve(correlation, volatility)

    solved = []
    fxsim.backtest(CLOSES, Counted(window=20), market="crypto")
    assert solved == [4] * 4  # on the first of February, March, April and May


def test_the_order_of_symbols_does_not_matter():
    closes = walks("ABCDEFG", 80)
    one, other = (
        last_targets(closes, fxsim.HrpSleeve(20, shrinkage=0, symbols=list(order)), market="crypto")
        for order in ("ABCDEFG", "GCFAEBD")
    )
    pd.testing.assert_series_equal(one, other)


@each_use
def test_a_policy_over_single_holdings_is_the_sleeve_over_their_instruments(use):
    terms = {"window": 30, "max_weight": 0.45}
    result = run(CLOSES, holders(CLOSES), policies={"use": use} | terms)
    found = by_stamp(result.allocations, "sleeve", "allocation", CLOSES)
    np.testing.assert_allclose(found[:31], 0.25)
    np.testing.assert_allclose(
        found[31:], targets(CLOSES, use, rebalance="month", **terms)[0][31:], atol=1e-9
    )
    assert any("until its `window` of 30 days was full" in note for note in result.summary["assumptions"])


def test_days_in_cash_do_not_pass_for_low_risk():
    closes = CLOSES[["A", "B"]]
    held = pd.DataFrame({"B": [1.0] * 60 + [0.0] * 70}, closes.index)
    sleeves = [holders(closes)[0], fxsim.Weights(held, name="B", symbols="B")]
    result = run(closes, sleeves, policies=fxsim.RiskParity(60, every="day"), cash_rate=0.0)
    found, returns = by_stamp(result.allocations, "sleeve", "allocation", closes), closes.pct_change()
    returns.iloc[61:, 1] = np.nan
    np.testing.assert_allclose(found.iloc[100], inverse_volatility(returns[41:101]))  # 20 invested days
    assert found.iloc[101].tolist() == [1, 0]


def book(use, **settings):
    sleeves = [
        {"use": use, "window": 20, "rebalance": "week", "symbols": list(each)} for each in ("ABC", "BCD")
    ]
    terms = {"policies": {"use": use, "window": 20, "every": "week"}, "costs": [fxsim.Fee(bps=2)]}
    return fxsim.configure(CLOSES, sleeves, market="crypto", **terms | settings)


def test_each_trial_of_a_sweep_equals_its_own_backtest():
    grid = {
        "sleeves.0.window": [20, 40],
        "sleeves.0.shrinkage": [0.0, 0.5],
        "policies.0.max_weight": [0.52, 1.0],
    }
    trials = fxsim.sweep(book("min_variance"), grid, workers=1).trials
    assert trials["final_equity"].n_unique() == 8
    for trial in trials.to_dicts():
        summary = fxsim.run(book("min_variance"), {key: trial[key] for key in grid}).summary
        assert trial["final_equity"] == summary["final_equity"]


@each_use
def test_a_paper_session_resumes_to_the_same_fills_and_an_audit_finds_nothing(use, tmp_path):
    stop_after(book(use), tmp_path / "out", 30)
    crash_after(book(use), tmp_path / "out", 10)
    assert_same(fxsim.paper(book(use), out=tmp_path / "out"), fxsim.run(book(use)))
    assert fxsim.audit(book(use)).findings == []


def test_a_walk_forward_test_and_its_placebos_search_a_portfolios_window():
    closes = walks("ABCD", 700) * np.exp(0.006 * np.arange(700))[:, None]
    setup = book("risk_parity", cash_rate=0).with_values({"data.0.path": closes})
    grid = {"sleeves.0.window": [20, 40], "policies.0.window": [20, 40]}
    found = fxsim.validate(
        setup, grid=grid, train="6mo", test="6mo", baseline="cash", placebos=20, resamples=200, workers=1
    )
    assert (found.verdict, len(found.placebos)) == ("PASS", 20)


def test_a_lone_sleeves_baseline_is_the_sleeve_of_that_name():
    lone = fxsim.configure(walks("ABC", 400), fxsim.SmaCross(2, 8), market="crypto")
    found = fxsim.validate(lone, baseline={"use": "risk_parity", "window": 20}, resamples=200, workers=1)
    assert "risk_parity(window=20), with no policy" in str(found.summary)


def test_a_policy_given_as_a_sleeve_names_the_right_class():
    with pytest.raises(fxsim.ConfigError, match=r"Use fxsim\.HrpSleeve there"):
        fxsim.backtest(CLOSES, fxsim.Hrp(), market="crypto")
