"""The second Ctrl-C stops a plugin that never returns, and a host's handlers are left as they were."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support import closes, script, stocks

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

ENDLESS = """
import fxsim

@fxsim.compiled
class Endless(fxsim.Sleeve):
    x: float = 1.0

    def on_bar(self, bar):
        print("looping")
        while self.x > 0:
            self.x += 1e-9 * bar.close[0]
"""
# A shell that starts the tests in the background has them ignore Ctrl-C.
FXSIM = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from fxsim.cli.main import main
main()
"""


@pytest.mark.parametrize(
    "line",
    [
        "backtest book.toml",
        "paper book.toml --speed max --out session",
        "sweep book.toml --grid sleeves.0.x=1,2 --workers 1",
        "audit book.toml",
    ],
)
def test_the_second_ctrl_c_stops_a_plugin_that_loops_for_ever(project, line):
    (project / "endless.py").write_text(ENDLESS)
    config = project / "book.toml"
    config.write_text(config.read_text().replace("buy_hold", "endless.py:Endless"))
    command = [sys.executable, "-u", "-c", FXSIM, *line.split()]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            assert any(b"looping" in printed for printed in process.stdout)
            process.send_signal(signal.SIGINT)
            time.sleep(0.5)  # or the system might merge the two signals
            process.send_signal(signal.SIGINT)
            assert process.wait(30) != 0
        finally:
            process.kill()


def press_ctrl_c(bar=None):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.05)  # another thread may take the signal


def test_a_hosts_handler_hears_the_first_ctrl_c_and_every_one_after_the_run():
    heard = []
    usual = signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    try:
        stocks(closes(A=[10, 11]), script(press_ctrl_c))
        assert len(heard) == 1
        press_ctrl_c()
        press_ctrl_c()
        assert len(heard) == 3
    finally:
        signal.signal(signal.SIGINT, usual)
