"""Symbols and names stay text, and the page stands alone."""

import os
import shutil
import subprocess
import sys

import pytest
from rigs.pages import Page
from support import closes

import fxsim
from fxsim.reporting.text import csv_text

SYMBOLS = ["</script><i>A</i>", "=1+1", "A&amp;B $x$ %{y}"]
SLEEVE, COST = '<a href="#top">S</a>', "<b>fee</b><!--"


@pytest.fixture
def path(tmp_path):
    data = closes(**{symbol: [10, 10, 11, 12 + k] for k, symbol in enumerate(SYMBOLS)})
    sleeves = [fxsim.BuyHold(name=SLEEVE), fxsim.BuyHold(name="-2+3")]
    fxsim.backtest(data, sleeves, costs=fxsim.Fee(name=COST, bps=1), out=tmp_path / "run")
    return fxsim.report(tmp_path / "run")


def test_names_make_no_elements_and_nothing_is_fetched(path):
    page = Page(path)
    assert all(name in page.text for name in (*SYMBOLS, SLEEVE))
    assert "i" not in dict(page.tags)
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert all(link.startswith("data:") or link == "#assumptions" for link in links)
    assert any("default-src 'none'" in attrs.get("content", "") for _, attrs in page.tags)


def test_exports_disarm_formulas_and_keep_numbers(path):
    exports = Page(path).exports
    assert [row["sleeve"] for row in exports["sleeves.csv"]] == [SLEEVE, "'-2+3"]
    assert "'=1+1" in [row["symbol"] for row in exports["instruments.csv"]]
    assert float(exports["gross_to_net.csv"][1]["amount"]) < 0
    rows = [{"@k": value} for value in (" +1", "\tx", "a;=1", -1.5)]
    assert csv_text(["@k"], rows).split("\r\n") == ['"\'@k"', '"\' +1"', '"\'\tx"', '"a;=1"', "-1.5", ""]


def test_a_plugins_credentials_stay_out(tmp_path, monkeypatch):
    class Vendor(fxsim.BuyHold):
        api_key: str = ""

    monkeypatch.setattr(sys, "argv", ["fxsim", "backtest", "--set", "sleeves.vendor.api_key=k3y=k3y"])
    result = fxsim.backtest(closes(A=[1, 2]), Vendor(api_key="k3y=k3y"), out=tmp_path)
    text = Page(fxsim.report(result)).text
    assert "k3y" not in text and text.count("(hidden)") == 2


def test_a_plugins_credentials_stay_out_of_a_sweep_made_in_python(tmp_path):
    class Vendor(fxsim.BuyHold):
        token: str = ""

    config = fxsim.configure(closes(A=[1, 2, 4]), Vendor(token="k3y"))
    text = Page(fxsim.report(fxsim.sweep(config, {"account.cash": [1, 2]}, out=tmp_path, workers=1))).text
    assert "k3y" not in text and "(hidden)" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_draws_every_chart_with_names_as_text(path, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    browser = subprocess.run(
        ["chromium", *flags, "--dump-dom", path.as_uri()], capture_output=True, encoding="utf-8", timeout=180
    )
    assert ":CONSOLE" not in browser.stderr  # errors, and any request that the page's policy blocked
    drawn, written = Page(browser.stdout), Page(path)
    assert (
        sum("js-plotly-plot" in attrs.get("class", "") for _, attrs in drawn.tags) == len(written.figures) > 5
    )
    for name in (SLEEVE, COST, SYMBOLS[0]):
        assert drawn.text.count(name) > written.text.count(name)
    assert not any(tag == "a" and "xlink:href" in attrs for tag, attrs in drawn.tags)
    buttons = {attrs["data-title"] for _, attrs in drawn.tags if "data-title" in attrs}
    assert len(buttons) == 4  # save, zoom, pan and reset, without plotly's button that uploads
