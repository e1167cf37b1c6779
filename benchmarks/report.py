"""The time and size of reports on large runs, and what keeping their prices adds to a run with `out`."""

import base64
import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from markets import CASH, CompiledTrend, minute_bars, portfolio
from timing import best_times, duration, print_table

import fxsim
from fxsim.planning.plan import Plan
from fxsim.results.market_digest import MarketDigest

BARS = 10_000_000
INSTRUMENTS = 2_000


def configs():
    bars, fee = minute_bars(BARS), fxsim.Fee(bps=0.01)
    settings = {"cash": CASH, "costs": fee, "market": "crypto"}
    yield "10M bars", fxsim.configure(bars, CompiledTrend(), **settings)
    yield "10M bars, busy", fxsim.configure(bars, CompiledTrend(fast=1, slow=2), **settings)
    closes, _ = portfolio(BARS // INSTRUMENTS, INSTRUMENTS)
    yield "2,000 instruments", fxsim.configure(closes, fxsim.BuyHold(rebalance="bar"), **settings)


def deepest_drawn(path):
    figure = re.search(
        r'data-name="drawdown".*?application/gzip">(.*?)</script>', path.read_text("utf-8"), re.S
    )
    return max(json.loads(gzip.decompress(base64.b64decode(figure[1])))["figures"][0]["data"][-1]["y"])


def measure(config, folder):
    """The report is timed as a whole process, imports included."""
    plan = Plan(config)
    batches = list(plan.batches())
    until = int(batches[-1].closes["time"][-1])

    def keep_prices():
        sketch = MarketDigest(plan)
        sketch.read(batches, until)
        sketch.write(folder, until)

    command = [Path(sys.executable).with_name("fxsim"), "report", folder / "run", "--overwrite"]
    contenders = {
        "run": lambda: fxsim.run(config, out=folder / "run", overwrite=True),
        "prices": keep_prices,
        "report": lambda: subprocess.run(command, check=True, capture_output=True),
    }
    times = best_times(contenders, rounds=3)
    summary, path = fxsim.load(folder / "run").summary, folder / "run" / "report.html"
    return (
        f"{summary['fills']:,}",
        duration(times["report"]),
        f"{path.stat().st_size / 1e6:.2f} MB",
        f"{abs(deepest_drawn(path) - summary['max_drawdown']):.0e}",
        duration(times["run"]),
        f"{times['prices'] / times['run']:.0%}",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [(name, *measure(config, Path(scratch))) for name, config in configs()]
    print_table(("Run", "Fills", "Report", "Size", "Drawdown's error", "Run with out", "Of it, prices"), rows)
