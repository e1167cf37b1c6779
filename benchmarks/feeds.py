"""Feeds, on the tests' stand-ins for Binance and OANDA. Nothing else is reached.

python benchmarks/feeds.py fetch [--bars 1000000]              beside the bare ccxt client
python benchmarks/feeds.py live [--symbols 100] [--seconds 60]  one bar a second each, on the real clock
python benchmarks/feeds.py troubles [--troubles 50]            disconnections, outages and kills
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import ccxt
import numpy as np
from timing import duration, print_table

import fxsim
import fxsim.fetching  # like ccxt, before the clock starts

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mock_services import books, guard, oanda, sessions
from mock_services.binance import Binance
from mock_services.server import MINUTE, ms

START = "2020-01-01"
TROUBLED = """
[[data]]
feed = "ccxt:binance"
url = "{binance}"
symbols = ["BTC/USDT:USDT", "ETH/USDT"]
bar = "1h"
since = 2024-04-01

[[data]]
feed = "oanda"
url = "{oanda}"
symbols = ["EUR_USD", "GBP_USD"]
bar = "1h"
since = 2024-04-01

[[series]]
name = "funding"
feed = "ccxt:binance"
url = "{binance}"
symbols = ["BTC/USDT:USDT"]
since = 2024-04-01

[instruments."BTC/USDT:USDT"]
funding = "funding"

[[sleeves]]
use = "sma_cross"
fast = 2
slow = 5
"""


def apart(work, server, *arguments):
    """In a fresh process, so that neither the server's time nor its memory counts."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(guarded, work, server.port, server.url, *arguments).result()


def guarded(work, port, *arguments):
    guard.ports.add(port)
    with guard.only_stand_ins() as refused, tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        outcome = work(Path(folder), *arguments)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert not refused
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[
        1
    ]  # getrusage has the parent's
    return outcome, wall, cpu, int(peak) / 1024


def bare_client(folder, url):
    """It only counts the candles. Neither side keeps to the rate limit, whose waits would hide the rest."""
    exchange, since, count = ccxt.binance({"enableRateLimit": False}), ms(START), 0
    exchange.urls["api"] = books.exchanges._moved(exchange.urls["api"], url)
    while page := exchange.fetch_ohlcv("BTC/USDT", "1m", since, 1000):
        since, count = page[-1][0] + 1, count + len(page)
    return count - 1  # the last is forming


def with_fxsim(folder, url):
    ccxt.binance.throttle = lambda self, cost: None
    feed = {"feed": "ccxt:binance", "url": url, "symbols": ["BTC/USDT"], "bar": "1min", "since": START}
    return fxsim.fetch(books.book(folder, feed))[0]["rows"]


def fetch(options):
    rows = []
    for count in (options.bars // 4, options.bars):
        with Binance(ms(START) + count * MINUTE) as server:
            runs = [
                [apart(work, server) for work in (bare_client, with_fxsim)] for _ in range(options.rounds)
            ]
        bare, ours = np.min(runs, axis=0)
        assert bare[0] == ours[0] == count
        times = [
            each
            for k in (1, 2)
            for each in (duration(bare[k]), duration(ours[k]), f"{ours[k] / bare[k] - 1:+.0%}")
        ]
        rows.append((f"{count:,}", *times, f"{ours[3]:.0f} MB"))
    print_table(("Bars", "ccxt", "fxsim", "Added", "ccxt's CPU", "fxsim's CPU", "Added", "Peak memory"), rows)


def follow(folder, url, coins, seconds):
    """Once the session has caught up: each step's delay from its close to its commit, and the share of a core."""
    feed = {"feed": "ccxt:binance", "url": url, "symbols": [f"{coin}/USDT" for coin in coins]}
    config, controls, steps = books.book(folder, feed | {"bar": "1s", "since": "1min"}), fxsim.Controls(), []

    def note(event):
        delay = time.time() - event.time.timestamp()
        if steps or delay < 1:
            steps.append((delay, time.process_time(), time.perf_counter()))
            controls.stop |= len(steps) > seconds

    result = fxsim.paper(
        config, out=folder / "session", follow=True, controls=controls, subscribe={fxsim.events.Equity: note}
    )
    backtest = fxsim.run(config, {"run.end": result.equity["time"][-1]})
    delays, cpu, wall = np.array(steps).T
    return (
        delays,
        np.ptp(cpu) / np.ptp(wall),
        result.fills.equals(backtest.fills),
        result.summary["paper"]["departures"],
    )


def live(options):
    coins = [f"C{k:03}" for k in range(options.symbols)]
    with Binance(None, coins) as server:
        (delays, share, is_same, departures), *_ = apart(follow, server, coins, options.seconds)
    assert not departures
    row = (
        len(coins),
        len(delays),
        duration(np.median(delays)),
        duration(delays.max()),
        f"{share:.0%}",
        is_same,
    )
    print_table(("Symbols", "Steps", "Median delay", "Longest", "Of one core", "A backtest's fills"), [row])


def troubles(options):
    now = ms("2024-04-15T12:30")
    with (
        guard.only_stand_ins() as refused,
        Binance(now) as binance,
        oanda.Oanda(now) as broker,
        tempfile.TemporaryDirectory() as name,
    ):
        os.environ |= {"OANDA_TOKEN": oanda.TOKEN, "OANDA_ACCOUNT_ID": oanda.ACCOUNT}
        (config := Path(name, "book.toml")).write_text(TROUBLED.format(binance=binance.url, oanda=broker.url))
        counts = sessions.troubled_session(
            config, Path(name, "session"), [binance, broker], options.troubles, 3, options.seed
        )
        session, backtest = fxsim.load(Path(name, "session")), fxsim.run(config)
        is_same = all(
            getattr(session, each).equals(getattr(backtest, each)) for each in ("fills", "equity", "flows")
        )
        row = (*counts.values(), len(session.fills), is_same, len(session.summary["paper"]["departures"]))
    print_table((*map(str.capitalize, counts), "Fills", "Equal to the backtest", "Departures"), [row])
    assert is_same and not refused


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", choices=(works := {each.__name__: each for each in (fetch, live, troubles)}))
    for name, default in {
        "bars": 1_000_000,
        "rounds": 3,
        "symbols": 100,
        "seconds": 60,
        "troubles": 50,
        "seed": 0,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    works[options.work](options)
