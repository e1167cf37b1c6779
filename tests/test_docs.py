"""The manual's code runs and prints what its pages show. manual.py says how a page is read."""

import doctest
import json
import re

import pytest
from manual import DOCS, ROOT, command, first_block, name_of, run_page

import fxsim

PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
HOW_TOS = sorted((DOCS / "how-to").glob("*.md"))


def text_of(page):
    return page.read_text(encoding="utf-8")


def shows(shown, printed):
    """Spaces and line breaks may differ, and `...` stands for any text."""
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, options)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_code_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shown, printed in run_page(page, monkeypatch):
        assert shows(shown, printed), f"The page shows:\n{shown}\nIts code printed:\n{printed}"


def test_the_manuals_config_runs(tmp_path):
    command("init", str(tmp_path))
    (tmp_path / "manual.toml").write_text(first_block(text_of(DOCS / "reference" / "config.md"), "toml"))
    command("backtest", str(tmp_path / "manual.toml"))


def test_the_worked_days_table_has_the_numbers_that_its_code_prints():
    page = text_of(DOCS / "concepts.md")
    table = page[page.index("| When |") : page.index("```python")]
    by_hand = {float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", table)}
    printed = {float(number) for number in re.findall(r"\d+\.\d+", first_block(page, "text"))}
    assert len(printed) == 11
    assert printed <= by_hand


def test_the_notebooks_cells_run_and_keep_no_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for cell in json.loads(text_of(DOCS / "tour.ipynb"))["cells"]:
        if cell["cell_type"] == "code":
            assert cell["outputs"] == []
            exec(compile("".join(cell["source"]), cell["id"], "exec"), scope)
    assert scope["found"].verdict == "REJECT"
    assert "<iframe" in scope["found"]._repr_html_()


@pytest.mark.parametrize("page", HOW_TOS, ids=name_of)
def test_a_how_to_is_under_600_words_and_shows_its_output(page):
    """Code and output count as words. The rules of tables do not."""
    text = text_of(page)
    assert sum(any(map(str.isalnum, word)) for word in text.split()) < 600
    assert "```text" in text


def test_the_api_page_has_every_public_name():
    page = text_of(DOCS / "reference" / "api.md")
    assert set(re.findall(r"fxsim\.(?:\w+\.)*(\w+)", page)) == set(fxsim.__all__)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    """As plain Markdown. `mkdocs build --strict` checks those of the built site."""
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}
