"""The manual's code and commands run, page by page, in a folder made by `fxsim init`."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from stand_ins import copy_benchmark, write_vendor_files

import fxsim
from fxsim.cli.main import main
from fxsim.parallel import workers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HOLD = '[[sleeves]]\nuse = "buy_hold"\n'


def command(*words):
    outcome = CliRunner().invoke(main, words, catch_exceptions=False)
    assert outcome.exit_code == (3 if "--daily" in words else 0), outcome.output  # the sample data is stale


def blocks(manual, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", manual, re.S | re.M)


def first_block(manual, language):
    return blocks(manual, language)[0][1]


def bring_what_the_reader_would(page, manual, folder):
    if "$ fxsim init" not in manual:
        command("init", ".")
    if page == "data.md":
        write_vendor_files(folder)
    elif page == "learning.md":
        starter = Path("book.toml").read_text()
        Path("book.toml").write_text(
            re.sub(r"\[\[policies.*?\n\n", first_block(manual, "toml"), starter, flags=re.S)
        )
    elif page == "validation.md":
        Path("study.toml").write_text(first_block(manual, "toml"))
        Path("book.toml").write_text(Path("book.toml").read_text() + '\n[[costs]]\nuse = "fee"\nbps = 1\n')
    for name in set(re.findall(r"fxsim \w+ benchmarks/(\w+)/", manual)):
        copy_benchmark(name, folder)


def pipe_the_pages_bar(manual, words):
    """The page's own config and line, for each of its symbols over three minutes."""
    (folder := Path("piped")).mkdir()
    (folder / "book.toml").write_text((config := first_block(manual, "toml")) + HOLD)
    bar, symbols = json.loads(first_block(manual, "json")), tomllib.loads(config)["data"][0]["symbols"]
    times = [bar["time"].replace(":00:00", f":0{minute}:00") for minute in range(3)]
    lines = "".join(json.dumps(bar | {"time": time, "symbol": x}) + "\n" for time in times for x in symbols)
    program = [sys.executable, "-c", "from fxsim.cli.main import main; main()"]
    subprocess.run([*program, *words], input=lines, text=True, cwd=folder, check=True)
    assert list(fxsim.status(folder / "session")["positions"]) == symbols


def run_on_a_stand_in(words):
    """A command of the page on feeds, whose session ends with the stand-in's clock."""
    pytest.importorskip("ccxt", reason="the feeds extra is not installed")
    from mock_services import binance, guard, server

    with guard.only_stand_ins() as refused, binance.Binance(server.ms("2024-01-20T00:00:30")) as exchange:
        tables = ["data.0"] if "--example" in words else ["data.0", "series.0"]
        addresses = [f"--set={table}.url={exchange.url}" for table in tables]
        command(*words, *addresses, *(["--end", "2024-01-19"] if "--follow" in words else []))
    assert not refused


def shorten_training(monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: 1)  # another process would have the usual defaults
    for name, value in {"steps": 200, "warmup_steps": 100, "scaler_steps": 200}.items():
        monkeypatch.setattr(fxsim.Dqn, name, value)
        monkeypatch.setattr(fxsim.DqnSleeve, name, value)
    for name, value in {"steps": 128, "rollout_steps": 128, "epochs": 1, "scaler_steps": 128}.items():
        monkeypatch.setattr(fxsim.Ppo, name, value)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    """A block whose first line is a comment with a file's name is saved under that name."""
    monkeypatch.chdir(tmp_path)
    manual, scope = page.read_text(), {"fxsim": fxsim}
    bring_what_the_reader_would(page.name, manual, tmp_path)
    if page.name in ("learning.md", "study.md"):
        shorten_training(monkeypatch)
    for language, text in blocks(manual, "python|console|sh|toml"):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        elif language == "toml":
            tomllib.loads(text)
        elif language == "python":
            shutil.rmtree("session", ignore_errors=True)  # the page's commands used it for another book
            exec(compile(text, page, "exec"), scope)
        for line in re.finditer(r"^(?:.*([$&|]) )?fxsim (.*)", text, re.M):
            words = shlex.split(re.sub(r"--speed \d+", "--speed max", line[2]), comments=True)
            if line[1] == "|":
                pipe_the_pages_bar(manual, words)
            elif page.name == "feeds.md":
                run_on_a_stand_in(words)
            else:
                command(*words)


def test_the_manuals_config_runs(tmp_path):
    command("init", str(tmp_path))
    config = first_block((ROOT / "docs" / "reference" / "config.md").read_text(), "toml")
    (tmp_path / "manual.toml").write_text(config)
    command("backtest", str(tmp_path / "manual.toml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}
