"""Control characters in users' text stay text."""

import json
import logging
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

import fxsim
from fxsim.cli import terminal
from fxsim.cli.dashboard import frame
from fxsim.cli.options import show_messages
from fxsim.cli.summary import PrintableConsole
from fxsim.papertrade.store.journal import Journal

EVIL = "X\x1b]0;t\x07\x9b2J\u202eY"
SHOWN = r"X\u001b]0;t\u0007\u009b2J\u202eY"
RAW = re.compile("[\x1b\x07\x9b\u202e]")


@pytest.fixture
def book(tmp_path, monkeypatch):
    """The symbol, the sleeve, an arm and a file have the name."""
    monkeypatch.chdir(tmp_path)
    days = [f"2024-{month:02}-{day:02}" for month in range(1, 7) for day in range(1, 29)]
    rows = "".join(f"{day},A,{100 + k % 7}\n" for k, day in enumerate(days))
    rows += "".join(f"{day},{EVIL},{50 + k % 5}\n" for k, day in enumerate(days[:-5]))  # it ends stale
    Path("prices.csv").write_text(f"date,symbol,close\n{rows}", encoding="utf-8")
    Path("bad.csv").write_text(f"date,close\n2024-01-01,1\n2024-01-02,{EVIL}\n", encoding="utf-8")
    name = json.dumps(EVIL)
    Path("book.toml").write_text(
        f'data = [{{path = "prices.csv", market = "crypto"}}]\nsleeves = [{{use = "buy_hold", name = {name}}}]\n'
        "validate.resamples = 200\n"
    )
    Path("study.toml").write_text(f'config = "book.toml"\narms = [{{name = {name}, description = {name}}}]\n')


@pytest.mark.parametrize(
    "words",
    [
        "backtest book.toml",
        "backtest book.toml --json",
        f"backtest book.toml --report {EVIL}.html",
        f"backtest {EVIL}.csv",
        f"backtest {EVIL}.toml",
        "data prices.csv",
        "data bad.csv --prices --market crypto",
        "sweep book.toml --grid account.cash=1,2 --workers 1",
        "validate book.toml --workers 1",
        "study study.toml --workers 1",
        "paper book.toml --out session",
        f"init {EVIL}",
        EVIL,
    ],
)
def test_commands_and_their_errors(book, fxsim_command, words):
    printed = fxsim_command(*words.split()).output
    assert not RAW.search(printed)
    assert r"\u001b" in printed or r"\x1b" in printed


def test_status_the_dashboard_and_json(book, fxsim_command):
    fxsim.paper("book.toml", out="session")
    assert SHOWN in fxsim_command("status", "session").output
    assert list(json.loads(fxsim_command("status", "session", "--json").output)["sleeves"]) == [EVIL]
    console = PrintableConsole()
    with closing(Journal(Path("session"))) as journal, console.capture() as screen:
        console.print(frame(journal, fxsim.Controls(), 120, 50))
    assert r"X\u001b" in screen.get() and not RAW.search(screen.get())


def test_the_log_and_events_for_a_terminal(capsysbinary, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fxsim"), "handlers", [])
    show_messages()
    logging.getLogger("fxsim").info("Waiting for %s.", EVIL)
    terminal.PrintableLines(sys.stdout.buffer).writelines([EVIL.encode()])
    assert capsysbinary.readouterr() == (SHOWN.encode(), f"Waiting for {SHOWN}.\n".encode())


def test_no_command_prints_by_another_way():
    other_way = re.compile(r"click\.s?echo|(?<![\w.])(print|Console)\(|std(out|err)\.write")
    files = Path(terminal.__file__).parent.glob("*.py")
    assert [file.name for file in files if other_way.search(file.read_text(encoding="utf-8"))] == [
        "terminal.py"
    ]
