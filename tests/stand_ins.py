"""Random data under the names of the files that the manual expects its reader to bring."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
FUNDS = ["SPY", "XLB", "XLC", "XLE", "XLF", "XLI", "XLK", "XLP", "XLRE", "XLU", "XLV", "XLY"]


def walks(times, names, step=0.01):
    moves = np.random.default_rng(len(times) + len(names[0])).normal(0, step, (len(times), len(names)))
    return pd.DataFrame(100 * np.exp(moves.cumsum(0)), times.rename("date"), names)


def write_vendor_files(folder):
    walks(pd.bdate_range("2024-01-02", periods=50), ["Close"]).to_csv(folder / "SPY.csv")
    for year in (2023, 2024):
        closes = walks(pd.date_range(f"{year}-02-06", periods=180, freq="min"), ["close"], 1e-4)["close"]
        lines = (
            f"{time:%Y%m%d %H%M%S};{';'.join([f'{close:.5f}'] * 4)};0\n" for time, close in closes.items()
        )
        with zipfile.ZipFile(folder / f"DAT_ASCII_EURUSD_M1_{year}.zip", "w") as archive:
            archive.writestr(f"DAT_ASCII_EURUSD_M1_{year}.csv", "".join(lines))


def copy_benchmark(name, folder):
    """Its configs, with data in the layouts that docs/results/study.md lists."""
    home = shutil.copytree(BENCHMARKS / name, folder / "benchmarks" / name, ignore=lambda *_: ["data"])
    (data := home / "data").mkdir()
    weekdays, days = pd.bdate_range("2000-01-03", "2026-05-15"), pd.date_range("2017-01-01", "2026-05-15")
    walks(weekdays[weekdays >= "2016"], FUNDS).to_parquet(data / "us_etfs_adj_close_1d.parquet")
    walks(weekdays, stocks := ["AAA", "BBB", "CCC"]).to_parquet(data / "us_stocks_adj_close_1d.parquet")
    walks(weekdays, ["CLOSE"]).to_csv(data / "vix_1d.csv")
    walks(days, ["Close"]).to_csv(data / "btc_usd_1d.csv")
    walks(days[1:], ["Close"]).to_csv(data / "eth_usd_1d.csv")
    (walks(pd.date_range("2016", "2026-05", freq="ME"), ["USD"]) / 50).to_csv(
        data / "policy_rates_g10_monthly.csv"
    )

    earnings = [
        walks(weekdays[k::63], ["eps_estimate", "eps_actual"]).assign(ticker=x) for k, x in enumerate(stocks)
    ]
    pd.concat(earnings).rename_axis("dates").to_parquet(data / "earnings_1992_2023.parquet")

    hours = pd.date_range("2019-09-01", "2026-05-16", freq="h", tz="UTC")
    spot = walks(hours, ["close"], 1e-3)
    spot.to_parquet(data / "binance_btcusdt_spot_1h.parquet")
    premium = np.random.default_rng(0).normal(0, 1e-4, spot.shape)
    (spot * (1 + premium)).to_parquet(data / "binance_btcusdt_perp_1h.parquet")
    (walks(hours[::8], ["open"]) / 1e6).to_parquet(data / "binance_btcusdt_funding_8h.parquet")
