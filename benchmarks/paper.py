"""Paper trading: latency, speed beside NautilusTrader, memory, and the time to resume.

python benchmarks/paper.py [latency speed memory resume] --nautilus PYTHON
"""

import argparse
import io
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import psutil
from markets import CASH, CompiledTrend, Trend, minute_bars
from timing import best_times, duration, print_table

import fxsim
from fxsim.papertrade.store.journal import Journal

SYMBOLS = [f"S{number}" for number in range(10)]
SPAWN = multiprocessing.get_context("spawn")


def book(data, sleeve, **settings):
    return fxsim.configure(data, sleeve, costs=[fxsim.Fee(bps=1)], cash=CASH, market="crypto", **settings)


def ten_instruments(steps):
    frames = (pl.from_pandas(minute_bars(steps, seed).reset_index()) for seed in range(len(SYMBOLS)))
    rows = pl.concat(
        each.with_columns(symbol=pl.lit(name)) for each, name in zip(frames, SYMBOLS, strict=True)
    )
    return rows.sort("time", "symbol").with_columns(pl.col("time").dt.strftime("%Y-%m-%dT%H:%M:%SZ"))


def send(steps, gap, target, results):
    """A vendor's client: each step's ten bars as JSON lines, once the step before is committed."""
    messages = [each.write_ndjson().encode() for each in ten_instruments(steps).iter_slices(len(SYMBOLS))]
    descriptor = os.open(target, os.O_WRONLY | os.O_APPEND) if isinstance(target, Path) else target.fileno()
    sent = []
    for message in messages:
        time.sleep(gap)
        sent.append(time.monotonic())
        os.write(descriptor, message)
        results.recv()
    results.send(sent)


def latencies(folder, sleeve, synced, steps, gap, followed=None, busy_wait=False):
    """Seconds from the write to the pipe, or to the followed file, until the step and its orders are committed.

    Beside them, the processor time from each commit to the next, which other work on the machine changes less.
    """
    (reading, writing), (ours, theirs) = SPAWN.Pipe(duplex=False), SPAWN.Pipe()
    if followed:
        followed.write_bytes(b"")
    client = SPAWN.Process(target=send, args=(steps, gap, followed or writing, theirs))
    client.start()
    writing.close()
    committed, write, controls = [], Journal.write, fxsim.Controls()

    def timed(journal, state, commit=None, bars=None, receipts=()):
        if not (synced or committed):
            journal._db.execute("PRAGMA synchronous = OFF")
        write(journal, state, commit, bars, receipts)
        if bars:
            committed.append((time.monotonic(), time.thread_time()))

    def acknowledge(event):
        ours.send(None)
        controls.stop = len(committed) == steps

    with mock.patch.object(Journal, "write", timed):
        fxsim.paper(
            book(followed or "-", sleeve, symbols=SYMBOLS, bar="1min"),
            out=folder,
            follow=bool(followed),
            busy_wait=busy_wait,
            stdin=io.FileIO(reading.fileno(), closefd=False),
            subscribe={fxsim.events.Equity: acknowledge},
            controls=controls,
            overwrite=True,
        )
    wall, processor = np.array(committed).T
    return (wall - ours.recv())[100:], np.diff(processor)[100:]


def sync_times(folder, count, gap):
    """Of the disk alone: append as much as a step writes, and sync."""
    times = []
    with (folder / "probe").open("wb", 0) as file:
        for _ in range(count):
            time.sleep(gap)
            began = time.monotonic()
            file.write(bytes(32 << 10))
            os.fsync(file.fileno())
            times.append(time.monotonic() - began)
    return times


def latency(folder, options):
    steps, gap, out = options.steps, 0.003, folder / "latency"
    wall, processor = latencies(out, CompiledTrend(), False, steps, gap)
    cases = {
        "Compiled sleeve, without the sync": wall,
        "Its processor time, with the work between bars": processor,
        "Plain sleeve, without the sync": latencies(out, Trend(), False, steps, gap)[0],
        "Compiled sleeve, a followed file, without the sync": latencies(
            out, CompiledTrend(), False, steps, gap, folder / "bars.jsonl"
        )[0],
        "Compiled sleeve, busy-waiting, without the sync": latencies(
            out, CompiledTrend(), False, steps, gap, busy_wait=True
        )[0],
        "Compiled sleeve, a followed file, busy-waiting, without the sync": latencies(
            out, CompiledTrend(), False, steps, gap, folder / "bars.jsonl", busy_wait=True
        )[0],
        "Compiled sleeve, after 30 ms of idling, without the sync": latencies(
            out, CompiledTrend(), False, steps // 3, 10 * gap
        )[0],
        "Compiled sleeve, with the sync": latencies(out, CompiledTrend(), True, steps, gap)[0],
        "The disk's sync alone": sync_times(folder, steps // 3, gap),
    }
    rows = [(name, *map(duration, np.percentile(times, [50, 90, 99]))) for name, times in cases.items()]
    print_table(("Ten bars as JSON lines, to orders committed", "Median", "p90", "p99"), rows)


def nautilus(python, bars, folder):
    """Its seconds, with the bars already made into its objects, and its final equity."""
    columns = {name: bars[name].to_numpy() for name in bars}
    np.savez(folder / "bars.npz", time=bars.index.to_numpy().astype(np.uint64), **columns)
    command = [python, Path(__file__).with_name("paper_peer.py"), folder / "bars.npz"]
    return tuple(map(float, subprocess.run(command, capture_output=True, check=True).stdout.split()))


def speed(folder, options):
    def session(bars, sleeve, **settings):
        return fxsim.paper(book(bars, sleeve, **settings), out=tempfile.mkdtemp(dir=folder))

    few, many, peer_rate = minute_bars(100_000), minute_bars(1_000_000), math.nan
    if options.nautilus:
        seconds, equity = min(nautilus(options.nautilus, few, folder) for _ in range(2))
        assert math.isclose(
            session(few, Trend(), fill="same_close").summary["final_equity"], equity, rel_tol=1e-4
        )
        peer_rate = len(few) / seconds
    rows = []
    for name, sleeve in (("Compiled", CompiledTrend), ("Plain", Trend)):
        for bars in (few, many):
            rate = (
                len(bars) / best_times({"": lambda bars=bars, sleeve=sleeve: session(bars, sleeve())}, 3)[""]
            )
            rows.append(
                (
                    f"{name}, {len(bars):,} bars",
                    f"{rate:,.0f}",
                    f"{peer_rate:,.0f}",
                    f"{rate / peer_rate:.0f}x",
                )
            )
    print_table(
        ("--speed max, with the journal and the run folder", "Bars a second", "NautilusTrader", "Ratio"), rows
    )


def long_file(folder, count):
    path = folder / f"{count}.parquet"
    if not path.exists():
        writer = SPAWN.Process(target=write_bars, args=(path, count))
        writer.start()
        writer.join()
    return path


def write_bars(path, count):
    minute_bars(count).to_parquet(path, row_group_size=1 << 17)


def memory(folder, options):
    process, sizes = psutil.Process(), []

    def note(event):
        if len(sizes) * options.bars < 20 * 1440 * (event.time.toordinal() - 730_122):  # from 2000-01-03
            sizes.append(process.memory_info().rss / 2**20)

    config = book(long_file(folder, options.bars), CompiledTrend())
    fxsim.paper(config, out=folder / "memory", subscribe={fxsim.events.Day: note})
    rows = [(f"{options.bars * part // 20:,}", f"{sizes[part]:.0f} MB") for part in (2, 5, 10, 15, 19)]
    print_table(("Bars so far", "Resident memory"), rows)


def time_to_resume(config, out):
    """Until it is ready to step."""

    class ReadyError(Exception):
        pass

    @contextmanager
    def ready():
        raise ReadyError
        yield

    def once():
        try:
            fxsim.paper(config, out=out, watch=ready, stdin=io.BytesIO())
        except ReadyError:
            return

    return best_times({"": once}, 3)[""]


def resume(folder, options):
    rows, path = [], long_file(folder, options.bars)
    for count in (options.bars // 1000, options.bars // 10, options.bars - 1440):
        end = str(np.datetime64("2000-01-03T00:00") + count)
        replayed, piped = book(path, CompiledTrend()), book("-", CompiledTrend(), symbol="X", bar="1min")
        fxsim.paper(replayed, {"run.end": f"{end}:00Z"}, out=folder / "replayed", overwrite=True)
        pl.scan_parquet(path).head(count).collect().write_ipc_stream(folder / "stream")
        with (folder / "stream").open("rb") as stdin:
            fxsim.paper(piped, out=folder / "piped", stdin=stdin, overwrite=True)
        times = time_to_resume(replayed, folder / "replayed"), time_to_resume(piped, folder / "piped")
        rows.append((f"{count:,}", *map(duration, times)))
    print_table(("Resuming after bars", f"Replaying a file of {options.bars:,}", "Standard input"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, speed, memory, resume)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--nautilus", metavar="PYTHON", help="an interpreter that has nautilus_trader 1.221")
    parser.add_argument("--steps", type=int, default=3000, help="for latency")
    parser.add_argument("--bars", type=int, default=10_000_000, help="for memory and resume")
    given = parser.parse_args(sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in given.parts or parts:
            parts[chosen](Path(scratch), given)
