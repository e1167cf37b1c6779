"""Live sessions on the stand-ins, whose clocks jump."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl

import fxsim
from mock_services import guard
from mock_services.server import HOUR

PATIENCE = 300  # seconds, since a first run compiles
PROGRAM = """
import os, sys
from fxsim.cli.main import main
from mock_services import books, guard

books.hurry()
books.downloads.SAVE_SECONDS = 0
guard.ports.update(map(int, sys.argv[1].split(",")))
given = dict(os.environ)  # the parent's guard has left only the stand-ins' credentials
with guard.only_stand_ins() as refused:
    os.environ |= given
    main(sys.argv[2:], standalone_mode=False)
assert not refused
"""


def start(*words):
    """The fxsim command in a process of its own, which can reach only the stand-ins."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-c", PROGRAM, ",".join(map(str, guard.ports)), *map(str, words)]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.DEVNULL)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def reached(folder):
    """The session's latest step, in milliseconds."""
    try:
        return (
            pl.Series([str(fxsim.status(folder)["time"])]).str.to_datetime(time_zone="UTC").dt.epoch("ms")[0]
        )
    except (fxsim.FxsimError, pl.exceptions.PolarsError):
        return 0


class Running:
    """A session in a thread. Its `result` is there after the `with`."""

    def __init__(self, config, out, **options):
        self.out, self._controls, self._error = out, fxsim.Controls(), None
        self._thread = threading.Thread(target=self._run, args=[config], kwargs=options, daemon=True)

    def _run(self, config, **options):
        try:
            self.result = fxsim.paper(config, out=self.out, follow=True, controls=self._controls, **options)
        except Exception as error:
            self._error = error

    def __enter__(self):
        self._thread.start()
        return self

    def reach(self, instant):
        until(lambda: not self._thread.is_alive() or reached(self.out) >= instant)
        if self._error:
            raise self._error

    def __exit__(self, *_):
        self._controls.stop = True
        self._thread.join()
        if self._error:
            raise self._error


def troubled_session(path, out, servers, troubles, kill_every, seed=0):
    """Follow a config of hourly feeds through disconnections, outages and kills. Returns how many of each."""
    random, counts = np.random.default_rng(seed), dict.fromkeys(("disconnections", "outages", "kills"), 0)
    words = ("paper", path, "--out", out, "--follow", "--no-dashboard")

    def advance(most):
        hours = int(random.integers(1, most + 1))
        for server in servers:
            server.time += hours * HOUR

    def catch_up():
        until(lambda: process.poll() is not None or reached(out) >= servers[0].time // HOUR * HOUR)
        assert process.poll() is None

    process = start(*words)
    try:
        for trouble in range(1, troubles + 1):
            catch_up()
            advance(3)
            time.sleep(random.uniform(0, 0.08))  # so that the trouble comes at any point of the work
            server = servers[random.integers(len(servers))]
            if trouble % kill_every == 0:
                process.kill()
                process.wait()
                advance(3)
                process, kind = start(*words), "kills"
            elif trouble % 2:
                server.faults += random.choice(["drop", "cut", "empty", "short", "shuffle"], 2).tolist()
                server.disconnect()
                advance(3)
                kind = "disconnections"
            else:
                server.is_down = True
                server.disconnect()
                advance(3)
                time.sleep(0.1)
                server.is_down, kind = False, "outages"
            counts[kind] += 1
        catch_up()
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 0
    finally:
        process.kill()
        process.wait()
    return counts
