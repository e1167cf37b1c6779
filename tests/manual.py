"""Reads a page of the manual and runs its blocks as a reader would, in a folder made by `fxsim init`.

| Block | Is |
| --- | --- |
| `python` | Run. The blocks of a page share their variables |
| `console`, `sh` | Searched for `fxsim` commands, which are run |
| `toml` | Parsed |
| Any whose first line is a comment with a file's name | Saved under that name instead |
| `text` | What the last block that ran must have printed |
| `py`, or no language | Left alone: another library's code, or a diagram |
"""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from click.testing import CliRunner
from stand_ins import copy_benchmark, write_vendor_files

import fxsim
from fxsim.cli.main import main
from fxsim.parallel import workers

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
HOLD = '[[sleeves]]\nuse = "buy_hold"\n'
TRAINING = ("how-to/train.md", "reference/learning.md", "results/study.md")


def name_of(page):
    return page.relative_to(DOCS if DOCS in page.parents else ROOT).as_posix()


def blocks(manual, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", manual, re.S | re.M)


def first_block(manual, language):
    return blocks(manual, language)[0][1]


def command(*words):
    outcome = CliRunner().invoke(main, words, catch_exceptions=False, env={"COLUMNS": "110"})
    if "--daily" in words:
        status = 3  # the sample data is stale
    elif words[:2] == ("audit", "peek.toml"):
        status = 1  # the look-ahead is found
    else:
        status = 0
    assert outcome.exit_code == status, outcome.output
    return outcome.stdout


def bring_what_the_reader_would(name, manual):
    if "$ fxsim init" not in manual:
        command("init", ".")
    book = Path("book.toml")
    if name in ("how-to/load-data.md", "reference/data.md"):
        write_vendor_files(Path())
    elif name == "reference/learning.md":
        book.write_text(
            re.sub(r"\[\[policies.*?\n\n", first_block(manual, "toml"), book.read_text(), flags=re.S)
        )
    elif name == "reference/validation.md":
        book.write_text(book.read_text() + '\n[[costs]]\nuse = "fee"\nbps = 1\n')
    for benchmark in set(re.findall(r"fxsim \w+ benchmarks/(\w+)/", manual)):
        copy_benchmark(benchmark, Path())


def pipe_the_pages_bar(manual, words):
    """The page's own config and line, for each of its symbols over three minutes."""
    (folder := Path("piped")).mkdir()
    config = next(text for _, text in blocks(manual, "toml") if 'path = "-"' in text)
    (folder / "book.toml").write_text(config + HOLD)
    bar = json.loads(first_block(manual, "json"))
    symbols = tomllib.loads(config)["data"][0]["symbols"]
    times = [bar["time"].replace(":00:00", f":0{minute}:00") for minute in range(3)]
    lines = "".join(json.dumps(bar | {"time": time, "symbol": x}) + "\n" for time in times for x in symbols)
    program = [sys.executable, "-c", "from fxsim.cli.main import main; main()"]
    subprocess.run([*program, *words], input=lines, text=True, cwd=folder, check=True)
    assert list(fxsim.status(folder / "session")["positions"]) == symbols


def run_on_a_stand_in(words):
    """A command that reaches Binance. A session ends with the stand-in's clock."""
    pytest.importorskip("ccxt", reason="the feeds extra is not installed")
    from mock_services import binance, guard, server

    with guard.only_stand_ins() as refused, binance.Binance(server.ms("2024-01-20T00:00:30")) as exchange:
        tables = ["data.0"] if "--example" in words else ["data.0", "series.0"]
        addresses = [f"--set={table}.url={exchange.url}" for table in tables]
        printed = command(*words, *addresses, *(["--end", "2024-01-19"] if "--follow" in words else []))
    assert not refused
    return printed


def shorten_training(monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: 1)  # another process would have the usual defaults
    for name, value in {"steps": 200, "warmup_steps": 100, "scaler_steps": 200}.items():
        monkeypatch.setattr(fxsim.Dqn, name, value)
        monkeypatch.setattr(fxsim.DqnSleeve, name, value)
    for name, value in {"steps": 128, "rollout_steps": 128, "epochs": 1, "scaler_steps": 128}.items():
        monkeypatch.setattr(fxsim.Ppo, name, value)


def run_commands(manual, text):
    """What each of a block's commands printed."""
    for joint, rest in re.findall(r"^(?:.*([$&|]) )?fxsim (.*)", text, re.M):
        words = shlex.split(re.sub(r"--speed \d+", "--speed max", rest), comments=True)
        if joint == "|":
            pipe_the_pages_bar(manual, words)
        elif "live" in words or "coins.toml" in words:
            yield run_on_a_stand_in(words)
        elif words[0] == "study":  # each seed of a learner would take as long again
            yield command(*words, "--set", "validate.seeds=1")
        else:
            yield command(*words)


def run_python(page, text, scope):
    if "from backtesting import" in text:
        pytest.importorskip("backtesting.lib", reason="backtesting.py is not installed")
    shutil.rmtree("session", ignore_errors=True)  # the page's commands used it for another book
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(text, page, "exec"), scope)
    return printed.getvalue()


def run_page(page, monkeypatch):
    """Runs a page in the current folder. Gives each `text` block, with what the code printed."""
    name = name_of(page)
    manual = page.read_text(encoding="utf-8")
    bring_what_the_reader_would(name, manual)
    if name in TRAINING:
        shorten_training(monkeypatch)
    scope = {"fxsim": fxsim}
    printed = ""
    for language, text in blocks(manual, "python|console|sh|toml|text"):
        if language == "text":
            yield text, printed
        elif named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        elif language == "toml":
            tomllib.loads(text)
        elif language == "python":
            printed = run_python(page, text, scope)
        elif outputs := list(run_commands(manual, text)):
            printed = "".join(outputs)
