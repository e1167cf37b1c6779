import errno
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from rigs.pages import Page, command

import fxsim
from fxsim.engine.loop.events import Fill

RUN_FIGURES = [
    *("equity", "drawdown", "volatility", "sharpe", "monthly"),
    *("gross_to_net", "pnl", "exposure", "allocations", "trades", "trade_pnl"),
]
GRID = "--grid", "sleeves.trend.fast=2,5", "--workers", 1


def test_a_report_needs_only_its_folder(book, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fxsim", "backtest", "my book.toml"])
    fxsim.run(book, out="run")
    digest = hashlib.sha256(Path("prices.csv").read_bytes()).hexdigest()
    Path("prices.csv").unlink()
    Path("run").rename("moved [1]")
    assert command("report", "moved [1]").exit_code == 0
    page = Page(Path("moved [1]/report.html"))
    assert list(page.figures) == RUN_FIGURES
    assert len(page.figures["trades"]["data"][0]["close"]) == 600
    order = [
        page.text.index(each) for each in ("The book ", "Performance", digest, "backtest 'my book.toml'")
    ]
    assert order == sorted(order)


def test_a_stored_folder_of_format_1_has_a_report(tmp_path):
    page = Page(fxsim.report(Path(__file__).parents[1] / "stored" / "run-1", tmp_path / "r.html"))
    assert "made 25.00% with no costs charged" in page.text
    assert page.figures["trades"]["data"][0]["y"] == [10, 10, 12, 15]


def test_a_paper_session_has_the_backtests_figures(book):
    for name in ("backtest", "paper", "paper"):  # resuming brings the folder's own report up to date
        assert command(name, book, "--out", name, "--report").exit_code == 0
    paper = Page(Path("paper/report.html"))
    assert paper.figures == Page(Path("backtest/report.html")).figures
    assert "Paper session" in paper.text


@pytest.mark.parametrize(
    "words", [["backtest"], ["sweep", *GRID], ["validate", *GRID]], ids=lambda words: words[0]
)
def test_without_a_folder_only_the_report_is_left(book, words):
    outcome = command(words[0], book, *words[1:], "--json", "--report")
    assert json.loads(outcome.stdout)
    assert {path.name for path in Path().iterdir()} == {"book.toml", "prices.csv", "report.html"}
    assert Page(Path("report.html")).exports["hashes.csv"][0]["name"] == "prices.csv"


def test_a_study_takes_a_file_for_its_report(book):
    Path("study.toml").write_text('config = "book.toml"\n[[arms]]\nname = "one"\n')
    assert command("study", "study.toml", "--workers", 1, "--report", "new/s.html").exit_code == 0
    assert "one.bootstrap" in Page(Path("new/s.html")).figures


def test_a_file_is_replaced_only_when_asked_and_that_is_checked_before_the_run(book):
    Path("mine.html").write_text("mine")
    for name in ("backtest", "paper", "validate"):
        outcome = command(name, book, "--out", "run", "--report", "mine.html")
        assert outcome.exit_code == 2 and "already exists" in outcome.output
        assert ("--overwrite" in outcome.output) == (name == "backtest")
    assert not Path("run").exists() and Path("mine.html").read_text() == "mine"
    assert command("backtest", book, "--out", "run", "--report", "mine.html", "--overwrite").exit_code == 0
    assert [command("report", "run", *more).exit_code for more in ([], [], ["--overwrite"])] == [0, 2, 0]


def test_a_path_that_cannot_be_made_is_refused_before_the_run(book):
    outcome = command("backtest", book, "--out", "run", "--report", book / "new" / "r.html")
    assert outcome.exit_code == 2 and "is not a folder" in outcome.output
    assert not Path("run").exists()


def test_a_config_mistaken_for_the_reports_name_is_left_alone(book):
    before = book.read_text()
    outcome = command("backtest", "--overwrite", "--report", book)
    assert outcome.exit_code == 2 and ".html" in outcome.output
    assert book.read_text() == before


def test_new_results_take_the_old_report_with_them_but_not_a_users_page(book):
    first = fxsim.run(book, out="run")
    path = fxsim.report(first)
    fxsim.run(book, {"account.cash": 5}, out="run", overwrite=True)
    assert not path.exists()
    with pytest.raises(fxsim.DataError, match="other results"):
        first.plot()
    path.write_text("mine")
    fxsim.run(book, out="run", overwrite=True)
    assert path.read_text() == "mine"


def test_what_is_not_a_whole_result_is_refused_with_the_reason(book):
    fxsim.run(book, out="run")
    Path("run/fills.parquet").write_text("torn")
    for source, said in (
        ("nowhere", "nothing at"),
        (".", "no manifest"),
        (book, "folder that"),
        ("run", "damaged"),
    ):
        outcome = command("report", source)
        assert outcome.exit_code == 2 and said in outcome.output
        assert ("Run them again" in outcome.output) == (source == "run")
    Path("run/summary.json").unlink()
    assert "not written its results" in command("report", "run").output
    assert not list(Path().rglob("*.html"))


def test_a_notebook_shows_the_page_in_a_frame(book):
    ((tag, frame),) = Page(fxsim.run(book)._repr_html_()).tags
    assert tag == "iframe" and "allow-same-origin" not in frame["sandbox"]
    assert list(Page(frame["srcdoc"]).figures) == RUN_FIGURES


def test_plotly_and_jinja_load_only_for_a_report(book):
    script = """
import sys, fxsim.reporting.writing, fxsim.cli.report
fxsim.run("book.toml", out="run")
assert not {"plotly", "jinja2", "pandas"} & sys.modules.keys()
fxsim.report("run")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("run/report.html").stat().st_size < 8e6


def test_the_report_is_written_though_the_summarys_reader_has_gone(book, monkeypatch):
    def gone(summary):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    monkeypatch.setattr("fxsim.cli.summary.print_summary", gone)
    command("backtest", book, "--report")
    assert list(Page(Path("report.html")).figures) == RUN_FIGURES


def test_a_stopped_paper_session_shows_no_price_after_its_last_step(book):
    controls = fxsim.Controls()
    stop = {Fill: lambda fill: setattr(controls, "stop", True)}
    result = fxsim.paper(book, out="run", controls=controls, subscribe=stop)
    page = Page(fxsim.report("run"))
    assert "STOPPED" in page.text
    assert len(page.figures["trades"]["data"][0]["close"]) == len(result.equity) < 600
