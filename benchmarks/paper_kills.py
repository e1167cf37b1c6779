"""Kill paper sessions at random moments, resume them, and compare what they end with to the backtest.

python benchmarks/paper_kills.py [--kills 100] [--config FILE]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import print_table

import fxsim
from fxsim.data_samples import example_path, examples
from fxsim.results.result import TABLES

FXSIM = [sys.executable, "-c", "from fxsim.cli.main import main; main()"]


def steps_in(folder):
    try:
        return fxsim.status(folder)["steps"]
    except fxsim.FxsimError:
        return -1


def kill_once(command, folder, chance, seconds):
    """Mostly while it trades, and sometimes while it starts or recovers. Returns whether it was still running."""
    before = steps_in(folder)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        early = before >= 0 and chance.random() < 0.2
        while process.poll() is None and not (
            fxsim.status(folder)["running"] if early else steps_in(folder) > before
        ):
            time.sleep(0.02)
        time.sleep(chance.uniform(0, 0.1 if early else seconds))
        process.kill()
        assert process.wait() in (0, -9), process.stderr.read().decode()
    return process.returncode == -9


def trial(config, folder, kills, follow, chance):
    backtest = fxsim.run(config)
    times, out, lines = backtest.equity["time"], folder / "out", folder / "events.jsonl"
    seconds = 0.3
    speed = (times[-1] - times[0]).total_seconds() / (kills * seconds * 4)
    end = {"run.end": times[-1].isoformat()} if follow else {}
    command = [*FXSIM, "paper", config, "--out", out, "--events", lines]
    command += ["--follow", "--end", end["run.end"]] if follow else []
    speeds = [str(speed)] * (kills - 1) + ["max"]
    killed = sum(
        kill_once([*command, "--speed", each], out, chance, seconds if each != "max" else 0.05)
        for each in speeds
    )
    result = fxsim.paper(config, end, out=out, events=lines, follow=follow)
    same = all(getattr(result, name).equals(getattr(backtest, name)) for name in TABLES)
    fills = [
        each["quantity"] for each in map(json.loads, lines.read_text().splitlines()) if each["type"] == "fill"
    ]
    return killed, len(result.fills), same, fills == backtest.fills["quantity"].to_list()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="in all, at least")
    parser.add_argument("--config", type=Path, action="append", help="instead of the examples")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    configs, chance, rows = given.config or list(map(example_path, examples())), random.Random(given.seed), []
    for number, config in enumerate(configs):
        left, follow = -(-given.kills // len(configs)), number % 2 == 1
        while left > 0:  # a session may end before its kills are used up
            with tempfile.TemporaryDirectory() as scratch:
                found = trial(config, Path(scratch), left + 1, follow, chance)
            rows.append((config.stem, "followed" if follow else "replayed", *found))
            left -= found[0]
    print_table(("Config", "Data", "Kills", "Fills", "Tables identical", "Each fill once in --events"), rows)
    sys.exit(not all(row[-1] and row[-2] for row in rows))
