"""Watching a paper session: a dashboard in a terminal, and lines elsewhere. Both only read the journal."""

import math
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from fxsim.cli import panels
from fxsim.cli.summary import PrintableConsole
from fxsim.cli.terminal import one_line, say
from fxsim.papertrade.pace import MAX, Controls
from fxsim.papertrade.status import read_status
from fxsim.papertrade.store.journal import Journal

FRAME_SECONDS = 0.25
LOG_SECONDS = 1.0
CHART_ROWS = 4
SPEEDS = (1, 10, 60, 600, 3600, 21_600, 86_400, 604_800, 2_592_000, MAX)
KEYS = "space pause  s step  + faster  - slower  q stop"
_BLOCKS = " ▁▂▃▄▅▆▇█"


def press(key: str, controls: Controls) -> None:
    if key in " p":
        controls.paused = not controls.paused
    elif key in "sn":
        controls.steps += controls.paused
        controls.paused = True
    elif key in "+=":
        controls.speed = min((speed for speed in SPEEDS if speed > controls.speed), default=MAX)
    elif key in "-_":
        controls.speed = max((speed for speed in SPEEDS if speed < controls.speed), default=controls.speed)
    elif key == "q":
        controls.stop = True


def frame(journal: Journal, controls: Controls, width: int, height: int) -> RenderableType:
    status = read_status(journal)
    if controls.paused:
        clock = "PAUSED"
    elif controls.speed == MAX:
        clock = "speed max"
    else:
        clock = f"speed {controls.speed:,.10g}, lag {panels.span(status['behind'])}"
    figures = panels.headline(status)
    head = [
        Text.assemble((f" {clock} ", "reverse"), "  ", (KEYS, "dim"), no_wrap=True),
        Text(figures if len(figures) <= width else figures.replace("   drawdown", "\ndrawdown"), "bold"),
    ]
    rows = math.ceil(len(panels.sections(status, 1)) / 2)
    room = height - 3 - 3 * rows  # each part has a gap, a title and a heading
    if room - CHART_ROWS >= 3 * rows:
        head.append(chart([*journal.equity_curve(width - 16), status["equity"]], width))
        room -= CHART_ROWS
    parts = [
        Group("", Text(title, "bold cyan"), body)
        for title, body in panels.sections(status, max(room // rows, 2), narrow=width < 100).items()
    ]
    grid = Table.grid(Column(ratio=1), Column(ratio=1), padding=(0, 2), expand=True)
    for at in range(0, len(parts), 2):
        grid.add_row(*parts[at : at + 2])
    return Group(*head, grid)


def chart(curve: Sequence[float], width: int) -> Text:
    low, high = min(curve), max(curve)
    heights = [1 + round((value - low) / (high - low or 1) * (8 * CHART_ROWS - 1)) for value in curve]
    text = Text(no_wrap=True)
    for row in reversed(range(CHART_ROWS)):
        label = {CHART_ROWS - 1: f"{high:,.0f}", 0: f"{low:,.0f}"}.get(row, "")
        text.append(f"{label:>13} ", "dim")
        text.append("".join(_BLOCKS[min(max(each - 8 * row, 0), 8)] for each in heights[-width:]), "cyan")
        text.append("\n" if row else "")
    return text


def has_terminal() -> bool:
    """A job in the background has none: touching its terminal would suspend it."""
    if not sys.stderr.isatty():
        return False
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except (AttributeError, OSError):  # there is no job control
        return True


@contextmanager
def dashboard(folder: Path, controls: Controls) -> Iterator[None]:
    console = PrintableConsole(stderr=True)
    with _keyboard() as keys, Live(console=console, screen=True, auto_refresh=False) as live:

        def draw(journal: Journal, done: threading.Event) -> None:
            while not done.is_set():
                live.update(frame(journal, controls, console.width, console.height), refresh=True)
                for key in keys(FRAME_SECONDS):
                    press(key.lower(), controls)

        with _beside(draw, folder):
            yield


@contextmanager
def log_lines(folder: Path) -> Iterator[None]:
    """At most once a second: new fills, feed events and the book's figures."""
    with closing(Journal(folder)) as journal, journal.one_moment():
        seen, after = read_status(journal), journal.last_id()

    def tell(journal: Journal) -> None:
        nonlocal seen, after
        with journal.one_moment():
            status, last = read_status(journal), journal.last_id()
        lines = [panels.event_line(event) for event in journal.feed_events(20, after, last)]
        if count := status["fills"] - seen["fills"]:
            lines += map(panels.fill_line, status["latest_fills"][-count:])
        if status["steps"] != seen["steps"]:
            lines.append(panels.headline(status))
        seen, after = status, last
        for line in lines:
            say(one_line(line), err=True)

    def log(journal: Journal, done: threading.Event) -> None:
        while not done.wait(LOG_SECONDS):
            tell(journal)
        tell(journal)

    with _beside(log, folder):
        yield


@contextmanager
def _beside(watch: Callable[[Journal, threading.Event], None], folder: Path) -> Iterator[None]:
    """Runs `watch` on a thread, which gives way to the session at once."""
    done, interval = threading.Event(), sys.getswitchinterval()

    def run() -> None:
        with closing(Journal(folder)) as journal:
            watch(journal, done)

    thread = threading.Thread(target=run, daemon=True, name="fxsim-watch")
    sys.setswitchinterval(1e-4)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)


@contextmanager
def _keyboard() -> Iterator[Callable[[float], str]]:
    """Gives a function that waits for keys. They come from the terminal itself: standard input may be a feed."""
    with ExitStack() as stack:
        try:
            import termios
            import tty

            terminal = os.open("/dev/tty", os.O_RDONLY)
            stack.callback(os.close, terminal)
            stack.callback(termios.tcsetattr, terminal, termios.TCSAFLUSH, termios.tcgetattr(terminal))
            tty.setcbreak(terminal)
        except (ImportError, OSError):
            terminal = -1

        def keys(seconds: float) -> str:
            if terminal >= 0 and select.select([terminal], [], [], seconds)[0]:
                if typed := os.read(terminal, 32):
                    return typed.decode(errors="ignore")
            elif terminal >= 0:
                return ""
            threading.Event().wait(seconds)
            return ""

        yield keys
