"""Symbols and names stay text, and the page stands alone."""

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
    assert all(link.startswith(("data:", "#")) for link in links)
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


@pytest.mark.parametrize(
    "url",
    [
        "postgres://me:k3y@localhost/prices",
        "postgres://me:k3y/#@k3y@localhost/prices",
        "https://k3y@localhost/prices",
        "https://localhost/prices?key=k3y&page=2",
        "Server=localhost;Pwd=k3y;Database=prices",
    ],
)
def test_a_password_in_a_url_stays_out_of_every_part_of_the_page(tmp_path, url):
    class Vendor(fxsim.BuyHold):
        url: str = ""

    config = fxsim.configure(closes(A=[1, 2, 4]), Vendor(url=url))
    found = fxsim.sweep(config, {"sleeves.0.url": [url, "none"]}, out=tmp_path, workers=1)
    page = Page(fxsim.report(found))
    assert "k3y" not in f"{page.text} {page.exports} {page.menus}" and "localhost" in page.text
