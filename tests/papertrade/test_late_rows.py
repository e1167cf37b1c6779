"""A dividend, split or funding rate that comes late is booked once, as of its own time."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from rigs.daily_job import DAYS, FLAT, MARKET, Holder, Job, daily, scaled
from rigs.paper import Running, append, csv_lines

import fxsim
from fxsim.feeds.live.events import Restated
from fxsim.papertrade.store.packing import unpack


def test_a_followed_split_that_comes_after_its_prices_is_refused_as_late(tmp_path):
    (path := tmp_path / "splits.csv").write_text("date,split\n2020-01-02,3\n")
    tables = {"series": [{"name": "splits", "path": path}], "instruments": {"X": {"splits": "splits"}}}
    job = Job(tmp_path, data={"adjusted": False}, **tables)
    daily(np.append(np.full(6, 100.0), 50.0)).write_csv(job.path)
    with Running(job.config, job.out, follow=True) as session:
        session.reach(7)
    append(path, f"{DAYS[6]},2\n".encode())
    with pytest.raises(fxsim.DataError, match=r"X's split at 2024-03-12.* was listed too late"):
        fxsim.paper(job.config, {}, out=job.out, follow=True)


def test_a_dividend_that_the_vendor_is_late_with_is_paid_on_the_shares_of_its_ex_date(tmp_path):
    (weights := tmp_path / "weights.csv").write_text(f"date,X\n{DAYS[0]},0.5\n{DAYS[6]},0\n")
    job = Job(tmp_path, [{"use": "weights", "table": str(weights), "stamp": "close"}])
    dropped = job.run(daily(np.append(np.full(6, 100.0), [98.0] * 3)))
    assert dropped.equity["equity"][-1] == pytest.approx(990_000)
    result = job.run(daily(np.full(10, 98.0)))
    assert result.flows["amount"].to_list() == pytest.approx([10_000], rel=1e-4)
    assert result.equity["equity"][-1] == pytest.approx(1e6, abs=1)
    assert result.pnl(by="sleeve")["net"][0] == pytest.approx(0, abs=1)


@pytest.mark.parametrize("factor", [0.5, 10.0, 0.9])
def test_a_late_dividend_is_worth_the_same_after_a_later_split_or_dividend(factor, tmp_path):
    job = Job(tmp_path, [{"use": "buy_hold"}])  # 10,000 shares, which are owed 2 each
    dropped = daily(np.append(np.full(6, 100.0), [98.0] * 3))
    job.run(dropped.head(8))
    job.run(scaled(dropped, factor))
    result = job.run(daily(np.full(10, 98.0 * factor)))
    assert result.flows["amount"][-1] == pytest.approx(20_000, rel=1e-4)
    assert result.equity["equity"][-1] == pytest.approx(1e6, abs=2)


@pytest.mark.parametrize("first_seen", [6, 8])
def test_a_dividend_that_is_corrected_upwards_pays_the_difference(first_seen, tmp_path):
    job = Job(tmp_path, [{"use": "buy_hold"}])  # 10,000 shares, which are owed 12 each
    traded = daily(np.append(np.full(6, 100.0), [88.0] * 4))
    job.run(traded.head(first_seen))
    job.run(scaled(traded.head(9), 0.9, before=6))
    result = job.run(scaled(traded, 0.88, before=6))
    assert result.flows["amount"].to_list() == pytest.approx([100_000, 20_000], rel=1e-4)


def test_a_late_dividend_is_not_paid_on_the_fraction_that_a_split_paid_in_cash(tmp_path):
    job = Job(tmp_path, instruments={"X": {"lot": 1}})  # 101 shares become 25
    job.run(FLAT.head(5))
    job.run(daily(np.append(np.full(6, 400.0), [398.0] * 2)))
    assert job.run(daily(np.full(9, 398.0))).flows["amount"].to_list() == pytest.approx([50], rel=1e-3)


def test_a_late_dividend_finds_its_ex_date_although_the_file_has_lost_its_first_bars(tmp_path):
    (weights := tmp_path / "weights.csv").write_text(f"date,X\n{DAYS[0]},0.25\n{DAYS[6]},0.5\n")
    job = Job(tmp_path, [{"use": "weights", "table": str(weights), "stamp": "close"}])
    job.run(daily(np.append(np.full(9, 100.0), [98.0] * 2)))
    result = job.run(daily(np.full(12, 98.0))[3:], keep_book=True)
    assert result.flows["amount"].to_list() == pytest.approx([2 * 5000], rel=1e-4)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_followed_dividend_that_comes_late_is_paid_once_on_the_shares_of_its_ex_date(is_stopped, tmp_path):
    (path := tmp_path / "paid.csv").write_text(f"date,dividend\n{DAYS[0]},0.25\n")
    tables = {"series": [{"name": "paid", "path": path}], "instruments": {"X": {"dividends": "paid"}}}
    job = Job(tmp_path, data={"adjusted": False}, **tables)
    traded = daily(np.append(np.full(6, 100.0), [98.0] * 3))  # the drop stops the 101 shares out
    traded.head(7).write_csv(job.path)
    with Running(job.config, job.out, follow=True) as session:
        session.reach(7)
        if is_stopped:
            session.stop()
        append(path, f"{DAYS[6]},2\n".encode())
        if not is_stopped:
            session.heard(Restated)
    for steps in (8, 9):
        append(job.path, csv_lines(traded[steps - 1]))
        with Running(job.config, job.out, follow=True) as session:
            session.reach(steps)
    assert session.result().flows["amount"].to_list() == [202]
    assert session.result().pnl(by=["symbol", "side"]).select("symbol", "side", "carry").rows() == [
        ("X", "long", 202)
    ]
    assert fxsim.status(job.out)["equity"] == pytest.approx(1e6)


def test_a_late_dividend_lowers_a_price_that_has_yet_to_drop(tmp_path):
    (path := tmp_path / "paid.csv").write_text(f"date,dividend\n{DAYS[0]},0.25\n")
    tables = {"series": [{"name": "paid", "path": path}], "instruments": {"X": {"dividends": "paid"}}}
    job = Job(tmp_path, [{"use": "buy_hold"}], {"adjusted": False}, **tables)  # 5,000 shares of each
    halted = pl.concat([FLAT.head(5).with_columns(symbol=pl.lit("X")), FLAT.with_columns(symbol=pl.lit("Y"))])
    job.run(halted)
    append(path, f"{DAYS[5]},2\n".encode())
    assert job.run(halted).flows["amount"].to_list() == [10_000]
    assert fxsim.status(job.out)["equity"] == pytest.approx(1e6)


def test_a_listed_dividend_that_comes_late_is_paid_and_a_changed_one_is_named(tmp_path):
    (path := tmp_path / "paid.csv").write_text(f"date,dividend\n{DAYS[2]},0.25\n")
    tables = {"series": [{"name": "paid", "path": path}], "instruments": {"X": {"dividends": "paid"}}}
    job = Job(tmp_path, data={"adjusted": False}, **tables)
    job.run(FLAT)
    path.write_text(f"{path.read_text()}{DAYS[6]},0.5\n")
    assert job.run(FLAT).flows["amount"].to_list() == [25.25, 50.5]
    with pytest.raises(fxsim.DataError, match="was 100 and is now 98"):  # it would be paid twice
        job.run(scaled(FLAT, 0.98))
    path.write_text(path.read_text().replace("0.25", "0.3"))
    with pytest.raises(
        fxsim.DataError, match=r"paid\.csv the series 'paid' of X at 2024-03-06.* 0\.25 and is now 0\.3\."
    ):
        job.run(FLAT)


def later(job, follow, steps, **options):
    if not follow:
        return fxsim.paper(job.config, out=job.out, **options)
    with Running(job.config, job.out, follow=True, **options) as session:
        session.reach(steps)
    return session.result()


@pytest.mark.parametrize("follow", [False, True])
def test_late_funding_is_paid_once_on_the_units_and_price_of_its_time(follow, tmp_path):
    class Adder(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.order(0, 10)

    (path := tmp_path / "funding.csv").write_text("time,funding\n2024-03-04T08:00Z,0.001\n")
    tables = {"series": [{"name": "funding", "path": path}], "instruments": {"X": {"funding": "funding"}}}
    job = Job(tmp_path, [{"use": Adder()}], {"market": "crypto"}, **tables)
    rows = daily(
        np.arange(110.0, 160, 10), np.arange(101.0, 150, 10)
    )  # 10 are bought at each open from the 5th
    rows.head(3).write_csv(job.path)
    later(job, follow, 3)
    append(path, b"2024-03-05T08:00Z,0.001\n2024-03-06T00:00Z,0.002\n2024-03-07T00:00Z,-0.003\n")
    for steps in (4, 5):
        append(job.path, csv_lines(rows[steps - 1]))
        result = later(job, follow, steps)
    paid = [-0.001 * 10 * 111, -0.002 * 10 * 120, 0.003 * 20 * 130]
    assert result.flows["amount"].to_list() == pytest.approx(paid)
    assert result.equity["equity"][-1] == pytest.approx(fxsim.run(job.config).equity["equity"][-1], abs=1e-6)


def test_late_funding_reads_only_the_end_of_a_live_journal(monkeypatch, tmp_path):
    class Flipper(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.order(0, -bar.position[0] or 0.1 * bar.close[0])

    (path := tmp_path / "funding.csv").write_text("time,funding\n2024-03-04T08:00Z,0.001\n")
    tables = {"series": [{"name": "funding", "path": path}], "instruments": {"X": {"funding": "funding"}}}
    job = Job(tmp_path, [{"use": Flipper()}], {"market": "crypto"}, **tables)
    rows, read = daily(np.arange(100.0, 120)), []
    rows.head(5).write_csv(job.path)
    with Running(job.config, job.out, follow=True) as session:
        for steps in range(5, 20):
            session.reach(steps)
            append(job.path, csv_lines(rows[steps]))
        session.reach(20)
        for module in ("feeds.archive", "store.event_tables"):
            monkeypatch.setattr(f"fxsim.papertrade.{module}.unpack", lambda x: read.append(x) or unpack(x))
        append(path, f"{DAYS[17]}T08:00Z,0.001\n{DAYS[18]}T08:00Z,0.001\n".encode())
        session.heard(Restated)
        assert 0 < len(read) < 40  # from the start, each row would read 16 commits twice
    assert session.result().flows["amount"].to_list() == pytest.approx([-0.001 * 11.6 * 117])


@pytest.mark.parametrize("follow", [False, True])
def test_a_late_split_is_booked_if_no_price_has_shown_it(follow, tmp_path):
    class Watcher(Holder):
        def on_bar(self, bar):
            super().on_bar(bar)
            if bar.mean[0] > bar.close[0] + 1:  # only if the mean is in the old shares
                bar.order(0, 1)

    (path := tmp_path / "actions.csv").write_text("date,split,dividend\n2020-01-02,3,0\n")
    stock, coin = tmp_path / "X.csv", tmp_path / "C.csv"
    job = Job(tmp_path)
    job.config = fxsim.Config.from_tables(
        {
            "data": [
                {"path": stock, "market": MARKET, "bar": "1d", "adjusted": False},
                {"path": coin, "market": "crypto", "bar": "30min", "stamp": "close"},
            ],
            "series": [{"name": "actions", "path": path}],
            "instruments": {"X": {"splits": "actions", "dividends": "actions"}},
            "sleeves": [{"use": Watcher(), "symbols": ["X"]}, {"use": "buy_hold", "symbols": ["C"]}],
        },
        tmp_path,
    )
    rows = daily(np.append(np.full(6, 100.0), [49.75] * 2))
    times = pl.datetime_range(
        datetime(2024, 3, 12), datetime(2024, 3, 13, 20), "30m", time_zone="UTC", eager=True
    )
    coins = pl.DataFrame({"time": times, "close": 1.0})
    rows.head(6).write_csv(stock)
    coins.head(28).write_csv(coin)  # up to the open on the ex-date
    later(job, follow, 34, daily=not follow)
    append(path, f"{DAYS[6]},2,0.25\n".encode())
    append(stock, csv_lines(rows.tail(2)))
    append(coin, csv_lines(coins.tail(-28)))
    result, backtest = later(job, follow, 95), fxsim.run(job.config)
    assert result.fills.filter(symbol="X")["quantity"].to_list() == [101]
    assert result.flows["amount"].to_list() == [0.25 * 202]
    assert result.equity["equity"][-1] == pytest.approx(backtest.equity["equity"][-1], abs=1e-6)


def test_a_late_dividend_is_for_the_shares_after_the_split_of_its_ex_date(tmp_path):
    (path := tmp_path / "actions.csv").write_text(f"date,split,dividend\n{DAYS[6]},2,0\n")
    instruments = {"X": {"splits": "actions", "dividends": "actions"}}
    job = Job(
        tmp_path,
        data={"adjusted": False},
        series=[{"name": "actions", "path": path}],
        instruments=instruments,
    )
    job.run(rows := daily(np.append(np.full(6, 100.0), [49.75] * 2)))
    path.write_text(path.read_text().replace(",2,0", ",2,0.25"))
    assert job.run(rows).flows["amount"].to_list() == [0.25 * 202]


@pytest.mark.parametrize("day", [0, 6])
def test_the_book_can_be_kept_after_a_split_that_its_prices_showed_only_if_it_held_none(day, tmp_path):
    (path := tmp_path / "splits.csv").write_text("date,split\n2020-01-02,3\n")
    tables = {"series": [{"name": "splits", "path": path}], "instruments": {"X": {"splits": "splits"}}}
    job = Job(tmp_path, [{"use": "buy_hold"}], {"adjusted": False}, **tables)
    job.run(rows := daily(np.where(np.arange(9) <= day, 100.0, 50.0)))
    append(path, f"{DAYS[day + 1]},2\n".encode())
    with pytest.raises(fxsim.DataError, match="listed too late"):
        job.run(rows, keep_book=day > 0)
    if not day:
        assert job.run(rows, keep_book=True).positions["quantity"][-1] == pytest.approx(20_000)


@pytest.mark.parametrize("follow", [False, True])
def test_a_payment_that_goes_from_its_file_and_comes_back_is_paid_once(follow, tmp_path):
    (path := tmp_path / "paid.csv").write_text(whole := f"date,dividend\n{DAYS[2]},0.25\n{DAYS[4]},0.5\n")
    tables = {"series": [{"name": "paid", "path": path}], "instruments": {"X": {"dividends": "paid"}}}
    job = Job(tmp_path, data={"adjusted": False}, **tables)
    FLAT.head(5).write_csv(job.path)
    later(job, follow, 5)
    for steps, text in ((6, whole[: whole.index(str(DAYS[4]))]), (7, whole)):
        path.write_text(text)
        append(job.path, csv_lines(FLAT[steps - 1]))
        result = later(job, follow, steps, keep_book=True)
    assert result.flows["amount"].to_list() == [25.25, 50.5]
