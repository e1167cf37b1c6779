import json
import sys
import textwrap
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import fxsim
from fxsim.cli.main import main
from fxsim.data_samples import example_path, examples

HEAD = "import csv, pathlib\nimport numpy as np, pandas as pd\nimport fxsim\nHERE = pathlib.Path(__file__).parent\n"
DATA = '[[data]]\npath = "prices.csv"\nsymbol = "SPY"\nmarket = "us_equity"\n'
MINE = '[[sleeves]]\nuse = "mine.py:Mine"\n'
TABLE = 'table = "closes.csv"\n'
HOLD = '[[sleeves]]\nuse = "buy_hold"\n'
READ = 'CLOSE = pd.read_csv(HERE / "prices.csv").close.to_numpy()\n'
POLARS = 'import polars\nCLOSE = polars.read_csv({})["close"]\n'
RISES = "k + 1 < len(CLOSE) and CLOSE[k + 1] > CLOSE[k]"


def bars(count=120, seed=0):
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 0.01, count)))
    open_ = close * np.exp(rng.normal(0, 0.004, count))
    columns = {"open": open_, "high": np.maximum(open_, close) + 1, "low": np.minimum(open_, close) - 1}
    return pd.DataFrame({"date": pd.bdate_range("2020-01-06", periods=count), **columns, "close": close})


def table_sleeve(body, decorator=""):
    """`body` sees `k` and `CLOSE`, the column of a table that holds the closes."""
    return sleeve(f"CLOSE = self.table.values[:, 0]\n{body}", "", decorator) + "    table: fxsim.Table\n"


def sleeve(body, top=READ, decorator=""):
    """`body` sees `k`, the bar's row in the file."""
    lines = textwrap.indent(f"k = self._k\nself._k += 1\n{body}", " " * 8)
    return f"{top}\n{decorator}\nclass Mine(fxsim.Sleeve):\n    _k: int = 0\n    def on_bar(self, bar):\n{lines}\n"


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bars().to_csv("prices.csv", index=False, float_format="%.2f")
    pd.DataFrame({"date": bars().date, "SPY": bars().close}).to_csv("closes.csv", index=False)

    def write(code, config=DATA + MINE):
        (tmp_path / "mine.py").write_text(HEAD + textwrap.dedent(code))
        (tmp_path / "book.toml").write_text(config)
        return tmp_path / "book.toml"

    return write


def only_finding(path, **options):
    (finding,) = fxsim.audit(path, cuts=2, **options).findings
    return finding


@pytest.mark.parametrize("name", examples())
def test_every_example_passes(name):
    config = fxsim.Config.load(example_path(name))
    end = config.run.start and config.run.start.replace(year=config.run.start.year + 1)
    result = fxsim.audit(config, {"run.end": end or "2013-02-08"}, cuts=1)
    assert result.findings == []
    assert result.cuts and result.compiled


def test_a_peek_one_bar_ahead_is_named_with_its_plugin_symbol_and_time(book):
    finding = only_finding(book(table_sleeve(f"bar.target[0] = float({RISES})"), DATA + MINE + TABLE))
    assert (finding.kind, finding.plugin, finding.decision, finding.symbol) == (
        "look_ahead",
        "mine",
        "target",
        "SPY",
    )
    assert finding.time == finding.cut
    assert {finding.before, finding.after} == {0.0, 1.0}


@pytest.mark.parametrize(
    "target",
    [
        "float(k + 3 < len(CLOSE) and CLOSE[k + 3] > CLOSE[k + 2])",
        "float(bar.close[0] < CLOSE.mean())",
        "bar.close[0] / CLOSE.max()",
        "float(CLOSE[-1] > CLOSE[0])",
    ],
)
def test_hindsight_is_caught_in_a_table_and_in_the_file(book, target):
    body = f"bar.target[0] = {target}"
    assert only_finding(book(table_sleeve(body), DATA + MINE + TABLE)).kind == "look_ahead"
    assert only_finding(book(sleeve(body))).kind == "reads_data"


@pytest.mark.parametrize(
    ("top", "first"),
    [
        ('CLOSE = pd.read_csv("prices.csv").close.values', ""),
        ("", 'CLOSE = [float(row["close"]) for row in csv.DictReader(open("prices.csv"))]'),
        (POLARS.format('HERE / "prices.csv"'), ""),
        ("import pyarrow.csv", 'CLOSE = pyarrow.csv.read_csv("prices.csv")["close"].to_numpy()'),
        (POLARS.format('"prices.csv"') + "CLOSE = CLOSE.to_numpy()", ""),
    ],
    ids=["cwd", "by-hand-later", "polars", "pyarrow-later", "polars-cwd"],
)
def test_reading_the_file_behind_the_engines_back_is_caught(book, top, first):
    finding = only_finding(book(sleeve(f"{first}\nbar.target[0] = float({RISES})", top)))
    assert finding.kind == "reads_data"
    assert "prices.csv" in finding.message
    assert "fxsim-audit" not in finding.message


@pytest.mark.parametrize(
    "top",
    [
        'try:\n    CLOSE = polars.read_csv("prices.csv")["close"]\nexcept OSError:\n    CLOSE = []',
        'CLOSE = [x for file in HERE.glob("p*.csv") for x in polars.read_csv(file)["close"]]',
    ],
    ids=["swallowed", "glob"],
)
def test_a_native_read_that_does_not_fail_is_caught(book, top):
    finding = only_finding(book(sleeve(f"bar.target[0] = float({RISES})", f"import polars\n{top}")))
    assert (finding.kind, finding.plugin, finding.before, finding.after) == ("reads_data", "mine", 1.0, 0.0)


def test_a_native_read_of_an_absolute_path_in_a_parameter_is_caught(book, tmp_path):
    body = f'CLOSE = polars.read_csv(self.file)["close"]\nbar.target[0] = float({RISES})'
    code = sleeve(body, "import polars") + "    file: str\n"
    assert only_finding(book(code, DATA + MINE + f"file = '{tmp_path / 'prices.csv'}'")).kind == "reads_data"


def test_reading_only_the_past_from_the_file_is_a_finding_too(book):
    assert only_finding(book(sleeve("bar.target[0] = float(CLOSE[k] > CLOSE[0])"))).kind == "reads_data"


def test_reaching_into_the_engines_batch_is_caught(book):
    top = """
import inspect
def closes():
    frame = inspect.currentframe()
    while not hasattr(frame.f_locals.get("self"), "rows_read"):
        frame = frame.f_back
    return frame.f_locals["self"].rows.close
"""
    finding = only_finding(book(sleeve(f"CLOSE = closes()\nbar.target[0] = float({RISES})", top)))
    assert (finding.kind, finding.time) == ("look_ahead", finding.cut)


def test_a_compiled_plugin_that_peeks_is_caught(book):
    path = book(sleeve(f"bar.target[0] = 1.0 if {RISES} else 0.0", decorator="@fxsim.compiled"))
    assert only_finding(path).kind == "reads_data"


def test_a_peek_that_is_traded_only_monthly_is_caught(book):
    code = table_sleeve(f"bar.target[0] = float({RISES}) + k / 1000")
    assert only_finding(book(code, DATA + MINE + TABLE + 'rebalance = "month"')).time.day <= 3


def test_a_helper_that_peeks_is_caught_though_it_was_imported_before(book, tmp_path, monkeypatch):
    (tmp_path / "peek_helper.py").write_text(HEAD + READ)
    monkeypatch.syspath_prepend(tmp_path)
    helper = __import__("peek_helper")
    finding = only_finding(book(sleeve(f"bar.target[0] = float({RISES})", "from peek_helper import CLOSE")))
    assert finding.kind == "reads_data"
    assert sys.modules.pop("peek_helper") is helper


def test_a_plugins_cache_hides_nothing_and_the_originals_are_untouched(book, tmp_path):
    top = """
import polars
if not (HERE / "cache.npy").exists():
    np.save(HERE / "cache.npy", polars.read_csv("prices.csv")["close"].to_numpy())
CLOSE = np.load(HERE / "cache.npy")
polars.DataFrame().write_csv("prices.csv")
"""
    path = book(sleeve(f"bar.target[0] = float({RISES})", top))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert only_finding(path).kind == "reads_data"
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_data_above_the_config_and_behind_a_link_is_withheld_under_each_name(book, tmp_path):
    book(sleeve(f"bar.target[0] = float({RISES})", POLARS.format('HERE / "link.csv"')))
    (tmp_path / "link.csv").symlink_to(tmp_path / "prices.csv")
    (tmp_path / "configs").mkdir()
    path = tmp_path / "configs/book.toml"
    path.write_text((DATA + MINE).replace('"prices', '"../prices').replace('"mine', '"../mine'))
    assert only_finding(path).kind == "reads_data"


@pytest.mark.parametrize(
    ("body", "decision"),
    [
        (f"bar.order(0, 1 if {RISES} else -1)", "open order's quantity"),
        ("bar.order(0, 1, limit=CLOSE[min(k + 1, 119)] / 2, bars=1)", "open order's limit"),
        (
            "bar.target[0] = 1.0\nbar.protect(0, stop_loss=CLOSE[min(k + 1, 119)] / 3)",
            "open order's stop_loss",
        ),
    ],
)
def test_an_order_that_peeks_is_caught_before_it_fills(book, body, decision):
    finding = only_finding(book(table_sleeve(body), DATA + MINE + TABLE))
    assert (finding.decision, finding.symbol) == (decision, "SPY")


def test_the_policy_that_peeks_is_told_from_the_others(book):
    code = f"""
class Timer(fxsim.Policy):
    table: fxsim.Table = "closes.csv"
    _k: int = 0
    def decide(self, book):
        CLOSE = self.table.values[:, 0]
        k, self._k = self._k, self._k + 1
        book.allocation[0] *= float({RISES})
"""
    policies = "".join(f'[[policies]]\nuse = "{use}"\n' for use in ("equal_weight", "mine.py", "target_vol"))
    finding = only_finding(book(code, DATA + HOLD + policies))
    assert (finding.plugin, finding.decision, finding.symbol) == ("timer", "allocation", "buy_hold")


def test_a_policy_that_pauses_on_the_future_is_named(book):
    code = """
class Waiter(fxsim.Policy):
    table: fxsim.Table = "closes.csv"
    def decide(self, book):
        CLOSE = self.table.values[:, 0]
        book.paused[0] = CLOSE[-1] > CLOSE.mean() * 1.02
"""
    finding = only_finding(
        book(code, DATA + '[[sleeves]]\nuse = "sma_cross"\nfast = 2\nslow = 4\n[[policies]]\nuse = "mine.py"')
    )
    assert (finding.plugin, finding.decision) == ("waiter", "pause")


def test_a_cost_that_peeks_is_named(book):
    code = """
class Slip(fxsim.Cost):
    table: fxsim.Table = "closes.csv"
    def charge(self, trade, i):
        return self.table.values.std()
"""
    finding = only_finding(book(code, DATA + HOLD + '[[costs]]\nuse = "mine.py"'))
    assert (finding.plugin, finding.decision) == ("slip", "cost")


def test_reading_a_series_before_its_lag_is_over_is_caught(book):
    pd.DataFrame({"date": bars().date, "mood": np.sin(np.arange(120) ** 2)}).to_csv("mood.csv", index=False)
    series = '[[series]]\nname = "mood"\npath = "mood.csv"\nlag = "1d"\n'
    code = sleeve("bar.target[0] = float(MOOD[max(k - 1, 0)] > 0)", 'MOOD = pd.read_csv("mood.csv").mood')
    assert only_finding(book(code, DATA + MINE + series)).kind == "reads_data"
    code = sleeve("bar.target[0] = float(bar.mood[0] > 0)", "")
    code += "    def features(self):\n        return {'mood': fxsim.series('mood')}\n"
    assert fxsim.audit(book(code, DATA + MINE + series), cuts=2).passed


def test_reading_a_tables_later_rows_is_caught_and_the_built_in_passes(book):
    pd.DataFrame({"date": bars().date, "SPY": np.arange(120) // 3 % 2}).to_csv("weights.csv", index=False)
    code = sleeve("bar.target[0] = self.table.values[min(k + 1, 119), 0]", "") + "    table: fxsim.Table\n"
    assert only_finding(book(code, DATA + MINE + 'table = "weights.csv"')).kind == "look_ahead"
    assert fxsim.audit(book("", DATA + '[[sleeves]]\nuse = "weights"\ntable = "weights.csv"'), cuts=2).passed


def test_a_table_at_an_absolute_path_is_altered_in_memory_only(book, tmp_path):
    table = tmp_path / "closes.csv"
    before = table.read_bytes()
    code = table_sleeve(f"bar.target[0] = float({RISES})").rstrip() + f" = {str(table)!r}"
    assert only_finding(book(code)).kind == "look_ahead"
    assert table.read_bytes() == before


def test_reading_a_tables_file_is_caught(book):
    code = table_sleeve(f'CLOSE = polars.read_csv("closes.csv")["SPY"]\nbar.target[0] = float({RISES})')
    assert only_finding(book(f"import polars\n{code}", DATA + MINE + TABLE)).kind == "reads_data"


@pytest.mark.parametrize(("name", "reader"), [("prices.parquet", "parquet"), ("prices.feather", "feather")])
def test_a_peek_at_a_columnar_file_is_caught(book, name, reader):
    getattr(bars(), f"to_{reader}")(name)
    code = sleeve(f"bar.target[0] = float({RISES})", f'CLOSE = pd.read_{reader}("{name}").close')
    assert only_finding(book(code, DATA.replace("prices.csv", name) + MINE)).kind == "reads_data"


def test_a_peek_at_json_lines_is_caught(book):
    bars().to_json("prices.jsonl", orient="records", lines=True, date_format="iso")
    data = DATA.replace("prices.csv", "prices.jsonl")
    code = sleeve(f"bar.target[0] = float({RISES})", 'CLOSE = pd.read_json("prices.jsonl", lines=True).close')
    assert only_finding(book(code, data + MINE)).kind == "reads_data"
    assert fxsim.audit(book("", data + HOLD), cuts=1).passed


def test_the_selector_passes(book):
    sleeves = HOLD + '[[sleeves]]\nuse = "sma_cross"\n[[policies]]\nuse = "selector"\nwindow = 10\n'
    assert fxsim.audit(book("", DATA + sleeves), cuts=1).passed


def test_frames_in_memory_are_altered_as_copies(book):
    class Next(fxsim.Sleeve):
        table: fxsim.Table

        def on_bar(self, bar):
            bar.target[0] = self.table.values[min(np.searchsorted(self.table.times, bar.time) + 1, 119), 0]

    prices = bars().set_index("date")
    table, kept = pd.DataFrame({"SPY": np.arange(120) % 2 / 2}, prices.index), prices.copy()
    assert only_finding(fxsim.configure(prices, Next(table), symbol="SPY")).kind == "look_ahead"
    assert fxsim.audit(fxsim.configure(prices, fxsim.Weights(table), symbol="SPY"), cuts=2).passed
    assert prices.equals(kept)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_a_plugin_that_is_handed_the_frame_of_prices_is_caught(convert):
    class Holder(fxsim.Sleeve):
        frame: object

        def on_bar(self, bar):
            bar.target[0] = bar.close[0] / self.frame["close"].to_numpy().max()

    prices = convert(bars())
    assert only_finding(fxsim.configure(prices, Holder(prices), symbol="SPY")).kind == "reads_data"


def test_an_init_that_reads_the_data_by_a_relative_path_is_caught(tmp_path, monkeypatch):
    class Reader(fxsim.Sleeve):
        file: str

        def __init__(self, file):
            super().__init__(file=file)
            self.highest = pl.read_csv(file)["close"].max()

        def on_bar(self, bar):
            bar.target[0] = bar.close[0] / self.highest

    monkeypatch.chdir(tmp_path)
    bars().to_csv("SPY.csv", index=False)
    assert only_finding(fxsim.configure("SPY.csv", Reader("SPY.csv"))).kind == "reads_data"


def test_an_init_that_reads_its_tables_frame_is_caught_and_one_that_hands_it_on_passes():
    class Scaled(fxsim.Sleeve):
        table: fxsim.Table
        peeks: bool

        def __init__(self, table, peeks):
            super().__init__(table=table, peeks=peeks)
            self.size = table.SPY.mean() if peeks else 0.5

        def on_bar(self, bar):
            bar.target[0] = self.size

    prices = bars().set_index("date")
    table = pd.DataFrame({"SPY": np.arange(120) / 200}, prices.index)
    assert only_finding(fxsim.configure(prices, Scaled(table, True), symbol="SPY")).kind == "reads_data"
    assert fxsim.audit(fxsim.configure(prices, Scaled(table, False), symbol="SPY"), cuts=1).passed


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ('SIZE = pd.read_csv(HERE / "sectors.csv").weight[0]', "bar.target[0] = SIZE"),
        ('import polars\nSIZE = polars.read_csv("sectors.csv")["weight"][0]', "bar.target[0] = SIZE"),
        ("RNG = np.random.default_rng(1)", "bar.target[0] = RNG.random()"),
        ("import random\nRNG = random.Random(1)", "bar.order(0, RNG.choice([-1, 1]))"),
    ],
    ids=["side-file", "native-side-file", "seeded-numpy", "seeded-orders"],
)
def test_an_honest_plugin_raises_no_alarm(book, top, body):
    pd.DataFrame({"sector": ["index"], "weight": [0.5]}).to_csv("sectors.csv")
    assert fxsim.audit(book(sleeve(body, top)), cuts=3).passed


def test_a_table_of_which_only_the_past_is_read_raises_no_alarm(book):
    code = table_sleeve("bar.target[0] = float(CLOSE[k] > CLOSE[: k + 1].mean())")
    result = fxsim.audit(book(code, DATA + MINE + TABLE), cuts=3)
    assert result.passed
    assert result.altered == ["prices.csv", "closes.csv"]


def test_a_bar_that_is_open_at_the_cut_raises_no_alarm(book):
    hours = pd.date_range("2020-01-06", periods=500, freq="h", tz="UTC")
    bars(500, 1).assign(date=hours).to_csv("coin.csv", index=False)
    coin = '[[data]]\npath = "coin.csv"\nsymbol = "BTCUSD"\nmarket = "crypto"\n'
    path = book(sleeve("bar.target[:] = (k % 5 + bar.equity / 1e6) / 20", ""), DATA + coin + MINE)
    result = fxsim.audit(path, cuts=8)
    assert result.passed
    assert any(15 <= cut.hour <= 20 and cut.weekday() < 5 for cut in result.cuts)


def test_an_unseeded_plugin_is_not_repeatable_rather_than_looking_ahead(book):
    result = fxsim.audit(book(sleeve("bar.target[0] = np.random.default_rng().random()", "")))
    assert [(each.kind, each.plugin) for each in result.findings] == [("not_repeatable", "mine")]
    assert result.findings[0].time == datetime(2020, 1, 6, 21, tzinfo=UTC)
    assert result.cuts == []


def test_compiled_code_that_overflows_differs_from_its_plain_self(book):
    body = "bar.target[0] = k * (2**62 + 1) % 10 / 10"
    finding = only_finding(book(sleeve(body, "", "@fxsim.compiled")))
    assert (finding.kind, finding.before, finding.after) == ("compiled_differs", 0.4, 0.0)
    assert finding.time == datetime(2020, 1, 8, 21, tzinfo=UTC)  # 2**63 + 2 wraps to ...806 below zero


def test_processes_and_turns_at_being_plain_find_what_one_run_does(book, monkeypatch):
    np.savetxt("size.txt", [0.5])
    body = f"bar.target[0] = k * (2**62 + 1) % 10 / 10 + (SIZE if {RISES} else 0.0)"
    code = sleeve(body, READ + 'SIZE = float(np.loadtxt("size.txt"))', "@fxsim.compiled")
    path = book(code, DATA + HOLD + MINE)
    alone = fxsim.audit(path, cuts=1, workers=1)
    assert {each.kind for each in alone.findings} == {"compiled_differs", "reads_data"}
    monkeypatch.setattr("fxsim.lookahead.auditor.SECONDS_A_TURN", 1e-9)
    assert fxsim.audit(path, cuts=1, workers=2) == alone


def test_opening_the_original_by_its_absolute_path_is_not_a_pass(book, tmp_path):
    top = f"CLOSE = pd.read_csv({str(tmp_path / 'prices.csv')!r}).close"
    assert only_finding(book(sleeve(f"bar.target[0] = float({RISES})", top))).kind == "reads_data"


def test_a_precomputed_file_is_named_as_unseen(book):
    np.savetxt("signals.txt", np.arange(120) % 2)
    result = fxsim.audit(
        book(sleeve("bar.target[0] = SIGNAL[k]", 'SIGNAL = np.loadtxt("signals.txt")')), cuts=1
    )
    assert result.passed
    assert result.unseen[0].startswith("signals.txt: read by a plugin")


def test_a_file_that_the_copy_lacks_can_be_included(book, tmp_path):
    (tmp_path / ".weight").write_text("0.5")
    path = book(sleeve("bar.target[0] = WEIGHT", 'WEIGHT = float((HERE / ".weight").read_text())'))
    with pytest.raises(fxsim.PluginError, match="--include") as error:
        fxsim.audit(path)
    assert "fxsim-audit" not in str(error.value)
    assert fxsim.audit(path, cuts=1, include=[tmp_path / ".weight"]).passed


def test_the_command_exits_1_on_a_finding_0_without_and_2_on_bad_input(book):
    path = str(book(table_sleeve(f"print('noise')\nbar.target[0] = float({RISES})"), DATA + MINE + TABLE))
    runner = CliRunner()
    found = runner.invoke(main, ["audit", path, "--json", "--cuts", "1"])
    report = json.loads(found.stdout)
    assert (found.exit_code, report["passed"], report["findings"][0]["symbol"]) == (1, False, "SPY")
    assert (
        "Sleeve 'mine': its target for SPY at 2020-"
        in runner.invoke(main, ["audit", path, "--cuts", "1"]).stdout
    )
    clean = runner.invoke(main, ["audit", str(book("", DATA + HOLD)), "--cuts", "1"])
    assert clean.exit_code == 0
    assert "No look-ahead found" in clean.stdout
    assert "absolute path" in clean.stdout
    assert runner.invoke(main, ["audit", path, "--cuts", "0"]).exit_code == 2
    assert runner.invoke(main, ["audit", "missing.toml"]).exit_code == 2
