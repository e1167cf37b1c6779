"""Reports in Chromium: at desktop and phone widths, in print, in the dark theme and by keyboard."""

import shutil
from contextlib import contextmanager

import pytest
from support import random_bars

import fxsim

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

SYMBOL, SLEEVE, COST = "</script><i>A</i>", '<a href="#top">S</a>', "<b>fee</b><!--"
DESKTOP = {"viewport": {"width": 1200, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
A4_TEXT = 186 / 25.4 * 96  # pixels between the margins

RANGE = "([name, axis]) => document.querySelector(`[data-name='${name}'] .chart`)._fullLayout[axis].range"
RIGHT_EDGE = """() => Math.max(...[...document.querySelectorAll("td, .main-svg, select, dd, pre")]
    .map((each) => each.getBoundingClientRect().right))"""
OVERPRINTS = """() => [...document.querySelectorAll(".hm")].flatMap((map) => {
    const boxes = [...map.querySelectorAll("text")].map((each) => each.getBoundingClientRect());
    const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return boxes.filter((a) => boxes.some((b) => meet(a, b)));
}).length"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    data = {SYMBOL: random_bars(1, 300), "B": random_bars(2, 300, level=7_000.0)}
    sleeves = [fxsim.SmaCross(3, 12, name=SLEEVE), fxsim.BuyHold(name="hold")]
    config = fxsim.configure(data, sleeves, costs=fxsim.Fee(name=COST, bps=1), market="us_equity")
    grid = {"sleeves.0.fast": range(2, 12), "sleeves.0.slow": [20, 30]}
    arms = [{"name": "a b", "set": {"sleeves.0.fast": 2}}]
    found = {
        "run": fxsim.run(config),
        "sweep": fxsim.sweep(config, grid, rank="total_return", workers=1),
        "study": fxsim.study(
            {"arms": arms, "validate": {"test": "3m", "resamples": 500}}, config=config, workers=1
        ),
    }
    return {name: fxsim.report(each, folder / f"{name}.html") for name, each in found.items()}


@pytest.fixture(scope="module")
def opened(reports):
    """Opens a report offline. An error, or a request that the page's policy blocks, fails the test."""

    @contextmanager
    def open_page(name, **device):
        with browser.new_context(offline=True, **device) as context:
            page, problems = context.new_page(), []
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            page.set_default_timeout(90_000)
            page.goto(reports[name].as_uri())
            page.wait_for_selector('main[aria-busy="false"]')
            yield page
        assert not problems

    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        yield open_page


@pytest.fixture(scope="module")
def desktop(opened):
    with opened("run", **DESKTOP) as page:
        yield page


def axis(page, chart, name="xaxis"):
    return page.evaluate(RANGE, [chart, name])


def test_every_chart_is_drawn_with_names_as_text(desktop):
    assert desktop.locator(".js-plotly-plot").count() == desktop.locator(".chart").count() > 10
    assert SYMBOL in desktop.locator("#chart-weights .chart").text_content()
    assert COST in desktop.locator("#chart-gross_to_net .chart").text_content()
    assert SLEEVE in desktop.locator("#chart-pnl .legend").text_content()
    assert desktop.locator("main i, .chart a, .legend a, .modebar, .stacked").count() == 0


def test_charts_zoom_together_and_the_y_axis_follows(desktop):
    plot = desktop.locator("#chart-equity .nsewdrag")
    plot.scroll_into_view_if_needed()
    box, whole, (low, high) = plot.bounding_box(), axis(desktop, "equity"), axis(desktop, "equity", "yaxis")
    desktop.mouse.move(box["x"] + 500, box["y"] + 100)
    desktop.mouse.down()
    desktop.mouse.move(box["x"] + 560, box["y"] + 100, steps=3)
    desktop.mouse.up()
    zoomed = axis(desktop, "equity")
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    assert all(axis(desktop, name) == zoomed for name in ("drawdown", "pnl", "exposure", "weights", "trades"))
    near_low, near_high = axis(desktop, "equity", "yaxis")
    assert near_high - near_low < 0.7 * (high - low)
    desktop.get_by_role("button", name="All", exact=True).click()
    assert axis(desktop, "equity") == whole


def test_a_hover_gives_one_date_for_all_the_lines(desktop):
    desktop.locator("#chart-equity .nsewdrag").hover(force=True)
    label = desktop.locator("#chart-equity .hoverlayer .legend").text_content()
    assert label.count("2024-") == 1 and "Book" in label and "Equal-weight" in label


def test_the_keyboard_sorts_trades_and_reaches_their_chart_and_menu(desktop):
    table = desktop.locator("figure", has_text="Each trade")
    heading = table.get_by_role("button", name="Net P&L")
    for _ in range(2):  # the highest first, and then the lowest
        heading.press("Enter")
    amounts = [
        float(each.replace(",", "")) for each in table.locator('[data-label="Net P&L"]').all_text_contents()
    ]
    assert amounts == sorted(amounts) and len(amounts) > table.locator("tbody tr:visible").count() == 15
    entry, _, symbol = table.locator("tbody tr").first.locator("td").all_text_contents()[:3]
    table.locator("tbody a").first.press("Enter")
    menu, (start, end) = desktop.locator("#chart-trades select"), axis(desktop, "trades")
    assert menu.input_value() == symbol and start[:10] < entry[:10] < end[:10]
    for _ in range(2):  # past the button that saves the chart
        desktop.keyboard.press("Tab")
    desktop.keyboard.press("ArrowUp" if menu.evaluate("(menu) => menu.selectedIndex") else "ArrowDown")
    assert menu.input_value() != symbol
    assert (axis(desktop, "trades", "yaxis")[0] > 1_000) == (menu.input_value() == "B")


def test_the_dark_theme_reaches_the_charts_but_not_the_paper(desktop):
    def brightness(selector, name):
        colour = desktop.locator(selector).first.evaluate(f"(each) => getComputedStyle(each).{name}")
        return sum(map(int, colour[4:-1].split(","))) / 3

    desktop.emulate_media(color_scheme="dark")
    desktop.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert brightness("body", "backgroundColor") < 40 and brightness(".xtick text", "fill") > 200
    desktop.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert brightness("body", "backgroundColor") == 255 and brightness(".xtick text", "fill") < 60
    desktop.evaluate("dispatchEvent(new Event('afterprint'))")


def test_a_phone_shows_everything_within_its_width_and_a_swipe_scrolls(opened):
    with opened("run", **PHONE) as page:
        assert page.evaluate(RIGHT_EDGE) <= 390 and page.evaluate(OVERPRINTS) == 0
        menu, legend = (
            page.locator(f"#chart-trades {each}").bounding_box() for each in ("select", ".legend")
        )
        assert menu["y"] + menu["height"] <= legend["y"]
        page.evaluate("document.getElementById('chart-equity').scrollIntoView()")
        before, whole = page.evaluate("scrollY"), axis(page, "equity")
        touch, middle = (
            page.context.new_cdp_session(page),
            page.locator("#chart-equity .chart").bounding_box()["y"] + 250,
        )
        for kind, step in (("touchStart", 0), *(("touchMove", k) for k in range(1, 6))):
            point = {"x": 200 + 10 * step, "y": middle - 40 * step}
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert page.evaluate("scrollY") > before + 50 and axis(page, "equity") == whole
    with opened("sweep", **PHONE) as page:
        assert page.evaluate(RIGHT_EDGE) <= 390 and page.evaluate(OVERPRINTS) == 0


def test_an_arm_is_a_link_and_prints_unfolded_within_a4(opened):
    with opened("study", **DESKTOP) as page:
        folded = page.locator(".part .js-plotly-plot")
        assert folded.count() == 0
        page.evaluate(f"""addEventListener("beforeprint", () => window.printed = [
            document.querySelectorAll(".part .js-plotly-plot").length,
            ({RIGHT_EDGE})() - document.querySelector("main").offsetLeft,
        ])""")
        assert page.pdf(format="A4").startswith(b"%PDF")
        drawn, width = page.evaluate("printed")
        assert drawn == page.locator(".part .chart").count() > 3 and width <= A4_TEXT + 1
        assert page.locator("details[open]").count() == 0
        page.get_by_role("link", name="a b").first.click()
        assert folded.first.is_visible()
