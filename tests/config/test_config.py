import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import bars, closes, near, rows, stocks

import fxsim
from fxsim.data_samples import example_path


def rewritten(project, old, new):
    path = project / "book.toml"
    path.write_text(path.read_text().replace(old, new))
    return path


def test_paths_are_relative_to_the_config(project):
    assert fxsim.run(project / "book.toml").summary["final_equity"] == near(1_250)


def test_a_config_saved_by_windows_reads_the_same(project):
    path = project / "book.toml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert fxsim.run(path).summary["final_equity"] == near(1_250)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cash", "csah", "account.csah is not a key. Did you mean 'cash'"),
        ("market", "markte", "data.0.markte is not a key. Did you mean 'market'"),
        ("[[sleeves]]", "[[sleves]]", "Did you mean 'sleeves'"),
        ("[[sleeves]]", "[sleeves]", r"write \[\[sleeves\]\]"),
        ("1_000", "-5", "account.cash = -5"),
        ("1_000", "nan", "account.cash"),
        pytest.param("1_000", "9" * 5000, "not valid TOML", id="a number of 5000 digits"),
        ("1_000", "1_000\ncash_rate = 5", "5% is 0.05"),
        ("buy_hold", "buyhold", "Did you mean 'buy_hold'"),
        ("buy_hold", "fee", "not one of the sleeves"),
        ('hold"', 'hold"\nwieghts = 1', "Did you mean 'weights'"),
        ('hold"', 'hold"\nsymbols = ["a"]', "no symbol 'a'. Did you mean 'A'"),
        ('hold"', 'hold"\nallocation = 50', "add up to 50"),
        ('hold"', 'hold"\n[run]\nstart = 2030-01-01', "no bars between"),
        ('hold"', 'hold"\n[run]\nstart = "last week"', "give a date"),
        ('hold"', 'hold"\n[run]\nstart = 2024-01-10\nend = 2024-01-08', "before its start"),
        ('hold"', 'hold"\n[instruments.C]\nlot = 1', "matches no symbol"),
        ('hold"', 'hold"\n[[data]]\npath = "prices.csv"\nmarket = "fx"', "A is in both"),
        ('"prices.csv"', '"C:\\Users\\prices.csv"', "single quotes"),
        ('"prices.csv"', '"missing.csv"', "missing.csv"),
    ],
)
def test_a_mistake_is_named(project, old, new, message):
    with pytest.raises(fxsim.FxsimError, match=message):
        fxsim.run(rewritten(project, old, new))


def test_values_change_by_dotted_key(project):
    changes = {
        "sleeves.buy_hold.weights.A": 1.0,
        "account.cash": 100,
        "run.end": "2024-01-10",
        "data.0.adjusted": True,
    }
    assert fxsim.run(project / "book.toml", changes).summary["final_equity"] == near(120)
    with pytest.raises(fxsim.ConfigError, match="Did you mean 'buy_hold'"):
        fxsim.run(project / "book.toml", {"sleeves.buyhold.allocation": 1})


def test_a_plugin_made_in_python_can_be_changed_by_key_too():
    sleeve = fxsim.BuyHold(name="mine")
    config = fxsim.configure(closes(A=[1, 1, 2]), sleeve, cash=100)
    assert fxsim.run(config, {"sleeves.mine.allocation": 0.5}).summary["final_equity"] == near(150)
    assert sleeve.allocation is None


def test_every_kind_of_table_gives_the_same_run(project):
    wide = pl.read_csv(project / "prices.csv", try_parse_dates=True)
    long = wide.unpivot(index="date", variable_name="symbol", value_name="close")
    long.write_parquet(project / "long.parquet")
    long.write_ipc(project / "long.arrow")
    indexed = wide.to_pandas().set_index("date")
    given = [
        wide,
        wide.to_arrow(),
        indexed,
        long,
        long.to_pandas(),
        project / "long.parquet",
        str(project / "long.arrow"),
    ]
    for data in [*given, {name: indexed[name] for name in indexed}]:
        assert fxsim.backtest(data, fxsim.BuyHold, cash=1_000, market="us_equity").summary[
            "final_equity"
        ] == near(1_250)


def test_a_table_of_weights_is_read_beside_the_config(project):
    (project / "weights.csv").write_text("date,B,A\n2024-01-09,0,1\n")
    path = rewritten(project, '"buy_hold"', '"weights"\ntable = "weights.csv"')
    assert fxsim.run(path).summary["final_equity"] == near(1_000 * 15 / 12)


def test_results_come_as_polars_or_pandas(project):
    result = fxsim.run(project / "book.toml")
    assert result.fills.columns == ["time", "symbol", "quantity", "price", "cost"]
    assert result.fills.schema["symbol"] == pl.String
    assert isinstance(result.to_pandas().equity, pd.DataFrame)
    assert result.refusals.is_empty()


def test_an_unknown_setting_gets_a_suggestion():
    with pytest.raises(fxsim.ConfigError, match="Did you mean 'costs'"):
        fxsim.backtest(closes(A=[1, 2]), "buy_hold", cost=[])


def test_a_key_reaches_a_parameter_that_was_given_under_options(project):
    path = rewritten(project, 'hold"', 'hold"\noptions = { weights = { A = 1.0, B = 0.0 } }')
    for key in ("sleeves.0.weights.A", "sleeves.0.options.weights.A"):
        assert fxsim.run(path, {key: 0.2}).summary["final_equity"] == near(1_100)


def test_a_parameter_cannot_be_given_twice(project):
    path = rewritten(project, 'hold"', 'hold"\nallocation = 0.5\noptions = { allocation = 1.0 }')
    with pytest.raises(fxsim.ConfigError, match="'allocation' is given both"):
        fxsim.run(path)


def test_changing_one_item_of_a_python_plugins_dict_keeps_the_others():
    sleeve = fxsim.BuyHold({"A": 0.5, "B": 0.5})
    config = fxsim.configure(closes(A=[1, 1, 2], B=[1, 1, 3]), sleeve, adjusted=True, cash=100)
    assert fxsim.run(config, {"sleeves.0.weights.A": 0.1}).summary["final_equity"] == near(210)
    assert sleeve.weights == {"A": 0.5, "B": 0.5}


def test_part_of_a_key_may_be_quoted_as_in_toml():
    config = fxsim.configure(closes(**{"BRK.B": [30, 30, 60]}), "buy_hold", cash=100)
    assert fxsim.run(config, {'instruments."BRK.B".lot': 1}).summary["final_equity"] == near(190)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("fast", "as in sleeves.sma_cross.fast"),
        ("sma_cross.fast", "as in sleeves.sma_cross.fast"),
        ("fee.bps", "as in costs.fee.bps"),
        ("cash", "as in account.cash"),
        ("sleeve.0.fast", "Did you mean 'sleeves'"),
    ],
)
def test_a_key_without_its_table_is_spelt_out(key, message):
    config = fxsim.configure(closes(A=[1, 2]), "sma_cross", costs="fee")
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.run(config, {key: 1})


@pytest.mark.parametrize(
    "end", [np.datetime64("2024-01-10"), np.datetime64("2024-01-10", "ns"), pd.Timestamp("2024-01-10")]
)
def test_numpy_and_pandas_dates_mean_the_whole_day(project, end):
    assert fxsim.run(project / "book.toml", {"run.end": end}).summary["final_equity"] == near(1_100)


def test_swap_rates_that_reach_no_currency_pair_are_refused():
    rates = {"path": closes(EUR=[1.0], USD=[5.0]), "unit": "percent"}
    with pytest.raises(fxsim.ConfigError, match="none of asset is a currency pair"):
        fxsim.backtest(
            closes(close=[1.1, 1.2]), "buy_hold", series={"r": rates}, instruments={"*": {"swap_rates": "r"}}
        )


def test_a_glob_works_in_a_folder_with_brackets_in_its_name(project):
    folder = project / "books [old]"
    folder.mkdir()
    (project / "prices.csv").rename(folder / "prices.csv")
    rewritten(project, "prices.csv", "price*.csv").rename(folder / "book.toml")
    assert fxsim.run(folder / "book.toml").summary["final_equity"] == near(1_250)


@pytest.mark.parametrize(
    ("instruments", "days"),
    [
        ({"A": {"multiplier": 100, "borrow_fee": 0.365}}, 1),
        ({"*": {"multiplier": 100, "borrow_fee": 0.365}}, 1),
        ({"*": {"borrow_fee": 0.365}, "A": {"multiplier": 100}}, 0),
    ],
)
def test_a_contract_pays_a_borrow_fee_that_was_meant_for_it(instruments, days):
    sleeve = fxsim.BuyHold({"A": -1})
    result = fxsim.backtest(closes(A=[5, 5]), sleeve, cash=1_000, fill="same_close", instruments=instruments)
    assert result.summary["net_pnl"] == near(-1_000 * 0.365 * days / 365)


def test_splits_are_refused_on_monthly_bars_with_ranges():
    months = bars(100, 100, (100, 101, 49, 50), 50, freq="ME", start="2024-01-31")
    settings = {"series": {"s": rows(["2024-03-15"], value=[2.0])}, "instruments": {"A": {"splits": "s"}}}
    with pytest.raises(fxsim.ConfigError, match="longer than a day"):
        stocks(months, "buy_hold", **settings)
    assert stocks(months[["close"]], "buy_hold", **settings).summary["total_return"] == near(0)


@pytest.mark.parametrize("key", ["account.cash", "limits.max_drawdown", "instruments.A.lot"])
def test_true_is_not_a_number(key):
    config = fxsim.Config.load(example_path("book"))
    with pytest.raises(fxsim.ConfigError, match=f"{key} = True: give a number"):
        config.with_values({key: True})
