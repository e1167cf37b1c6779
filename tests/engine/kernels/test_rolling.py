import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from fxsim import (
    ConfigError,
    DataError,
    drawdown,
    rolling_max_drawdown,
    rolling_sharpe,
    rolling_volatility,
)
from fxsim.engine.kernels import rolling, threads

NAN = np.nan


def two_pass_deviation(window):
    return (window - window[0]).std(ddof=1)


def two_pass_sharpe(window):
    deviation = two_pass_deviation(window)
    return window.mean() / deviation if deviation >= 1e-12 else NAN


def deepest_fall(window):
    return (1 - window / np.maximum.accumulate(window)).max()


REFERENCES = {
    rolling_volatility: two_pass_deviation,
    rolling_sharpe: two_pass_sharpe,
    rolling_max_drawdown: deepest_fall,
}
each_rolling_function = pytest.mark.parametrize("function", REFERENCES)

gaps = st.sampled_from([NAN, np.inf, -np.inf])
positives = st.floats(1e-3, 1e9)
curves = st.lists(positives, max_size=80) | st.lists(st.one_of(*[positives] * 5, gaps), max_size=80)
windows = st.integers(2, 12)


def window_by_window(statistic, values, window):
    values = np.array(values, dtype=np.longdouble)
    out = np.full(len(values), NAN)
    for end in range(window, len(values) + 1):
        if np.isfinite(values[end - window : end]).all():
            out[end - 1] = statistic(values[end - window : end])
    return out


def random_curve(size):
    return np.exp(np.random.default_rng(0).normal(0, 0.01, size).cumsum())


@each_rolling_function
@given(values=curves, window=windows)
def test_each_window_matches_a_two_pass_reference(function, values, window):
    expected = window_by_window(REFERENCES[function], values, window)
    assert_allclose(function(values, window), expected, rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("function", [rolling_volatility, rolling_sharpe])
@pytest.mark.parametrize("window", [2, 7, 64, 512, 700])
def test_long_series_of_signed_returns_match_the_reference(function, window):
    returns = np.random.default_rng(window).normal(0, 0.01, 2100)
    expected = window_by_window(REFERENCES[function], returns, window)
    assert_allclose(function(returns, window), expected, rtol=1e-10, atol=1e-14)


@each_rolling_function
@given(values=curves, window=windows, split=st.integers(0, 80))
def test_later_values_change_nothing_earlier(function, values, window, split):
    assert_array_equal(function(values[:split], window), function(values, window)[:split])


@each_rolling_function
@given(values=curves, window=windows, split=st.integers(0, 40))
def test_values_before_the_window_do_not_matter(function, values, window, split):
    alone = function(values[split:], window)[window - 1 :]
    assert_allclose(alone, function(values, window)[split + window - 1 :], rtol=1e-10)


@each_rolling_function
@pytest.mark.parametrize("gap", [NAN, np.inf, -np.inf])
@pytest.mark.parametrize("position", range(4, 9))
def test_a_gap_spoils_only_the_windows_that_hold_it(function, gap, position):
    values = random_curve(20)
    expected = function(values, 4)
    values[position], expected[position : position + 4] = gap, NAN
    assert_allclose(function(values, 4), expected, rtol=1e-12)


@pytest.mark.parametrize("spike", [1e5, 1e7, 1e9])
def test_a_spike_leaves_no_trace_once_out_of_the_window(spike):
    assert rolling_volatility([spike, 0.1, 0.2, 0.3, 0.4], 3)[-1] == pytest.approx(0.1, rel=1e-14)


def test_a_constant_window_has_exactly_no_volatility_and_no_sharpe_ratio():
    values = [5.0, 1e9, 0.1, 0.1, 0.1, 0.1]
    assert rolling_volatility(values, 3)[-2:].tolist() == [0.0, 0.0]
    assert np.isnan(rolling_sharpe(values, 3)[-2:]).all()


def test_sharpe_is_nan_only_below_a_deviation_of_1e_12():
    assert np.isnan(rolling_sharpe([0, 0.9e-12, 1.8e-12], 3)[-1])
    assert rolling_sharpe([0, 1.1e-12, 2.2e-12], 3)[-1] == pytest.approx(1.0)


def test_volatility_passes_nist_numacc4():
    values = [10000000.2] + [10000000.1, 10000000.3] * 500
    assert rolling_volatility(values, 1001)[-1] == pytest.approx(0.1, rel=1e-8)


@pytest.mark.parametrize("window", [20, 60, 1000])
@pytest.mark.parametrize(("level", "spike"), [(1e9, 0.0), (0.0, 1e8)])
def test_volatility_is_accurate_on_hard_inputs(window, level, spike):
    values = level + np.random.default_rng(1).normal(0, 1e-3, 3 * window)
    values[window - 1] += spike  # the worst place: the other values are measured from this one
    expected = sliding_window_view(values.astype(np.longdouble) - level, window).std(axis=1, ddof=1)
    assert_allclose(rolling_volatility(values, window)[window - 1 :], expected, rtol=1e-9)


def test_figures_are_annualised_only_on_request():
    returns = [-0.10, 0.05, 0.02, -0.01, 0.06]
    assert rolling_sharpe(returns, 5, periods_per_year=252)[-1] == pytest.approx(0.98806436)
    assert rolling_sharpe(returns, 5)[-1] == pytest.approx(0.98806436 / 252**0.5)
    assert rolling_volatility([0.01, 0.02, 0.03], 3, periods_per_year=400)[-1] == pytest.approx(0.2)


def test_drawdown_is_a_positive_fraction_of_the_peak():
    assert_allclose(drawdown([100, 80, 88]), [0, 0.20, 0.12])
    assert rolling_max_drawdown([100, 80, 88], 3)[-1] == pytest.approx(0.20)


@given(values=curves)
def test_drawdown_skips_gaps_and_keeps_the_peak(values):
    known = np.where(np.isfinite(values), values, NAN)
    assert_allclose(drawdown(values), 1 - known / np.fmax.accumulate(known), atol=1e-15)


@pytest.mark.parametrize("window", [2, 3, 4])
@pytest.mark.parametrize(("last", "depth"), [(0, 1.0), (-10, 1.1)])
def test_ruin_is_a_drawdown_of_everything(window, last, depth):
    equity = [100, 100, 100, last, last]
    assert_allclose(drawdown(equity), [0, 0, 0, depth, depth])
    assert_allclose(rolling_max_drawdown(equity, window)[-2:], [depth, NAN])


@pytest.mark.parametrize("values", [[0.01, -0.02, 0.03], [0, 5, 3], [NAN, -1, -2]])
def test_returns_or_pnl_are_not_mistaken_for_equity(values):
    with pytest.raises(DataError, match="needs a positive equity"):
        drawdown(values)
    with pytest.raises(DataError, match="needs a positive equity"):
        rolling_max_drawdown(values, 2)


@each_rolling_function
def test_a_series_shorter_than_the_window_is_all_nan(function):
    assert np.isnan(function([1.0, 2.0], 10**30)).tolist() == [True, True]
    assert function([], 5).shape == (0,)


@each_rolling_function
@pytest.mark.parametrize("window", [1, 0, -3, 2.5, "60d", None, True])
def test_a_bad_window_is_named(function, window):
    with pytest.raises(ConfigError, match=f"window must be a whole number of at least 2, not {window!r}"):
        function([1.0, 2.0, 3.0], window)


@pytest.mark.parametrize("periods", [0, -252, NAN, np.inf, "252", True])
def test_bad_periods_per_year_are_named(periods):
    with pytest.raises(ConfigError, match="periods_per_year must be a finite number above 0"):
        rolling_sharpe([1.0, 2.0, 3.0], 2, periods)


@each_rolling_function
@pytest.mark.parametrize("count", [1, 2, 5])
def test_results_do_not_depend_on_threads(function, count, monkeypatch):
    values = random_curve(5003)
    in_one_piece = function(values, 7)
    monkeypatch.setattr(rolling, "PIECE", 100)
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
        assert_array_equal(function(values, 7), in_one_piece)


def test_small_inputs_start_no_threads(monkeypatch):
    monkeypatch.delattr(threads, "ThreadPoolExecutor")
    assert rolling_volatility(np.arange(100_000.0), 3)[-1] == 1.0


def last_volatility(_):
    return rolling_volatility(np.arange(2.0 * rolling.PIECE), 3)[-1]


def test_callers_may_use_their_own_threads():
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(last_volatility, range(3))) == [1.0] * 3


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_can_use_threads_after_its_parent_has():
    context = multiprocessing.get_context("fork")
    result = context.Value("d", last_volatility(0) - 1)
    child = context.Process(target=lambda: setattr(result, "value", last_volatility(0)), daemon=True)
    child.start()
    child.join(60)
    assert result.value == 1.0
