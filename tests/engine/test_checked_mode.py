"""With FXSIM_CHECKED=1, a bad index in the engine's own code raises, and results stay the same."""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from busy_book import Scenario
from support import closes, random_bars

import fxsim
from fxsim.backtesting.backtest import run
from fxsim.engine.native.jit import jit
from fxsim.engine.native.mode import CHECKED
from fxsim.engine.setup.linking import entry_point_of
from fxsim.planning.plan import Plan

in_checked_mode = pytest.mark.skipif(not CHECKED, reason="`scripts/check.py --checked` runs it")


def in_other_mode(function):
    """What a function of this file returns in a process with the switch the other way."""
    here = Path(__file__).parent
    code = f"import sys; sys.path += sys.argv[1:]; import {Path(__file__).stem} as t; print(t.{function.__name__}())"
    switch = {"FXSIM_CHECKED": "0" if CHECKED else "1"}
    command = [sys.executable, "-c", code, here, here.parent]
    return subprocess.check_output(command, env=os.environ | switch, text=True).strip()


def digest(result):
    assert len(result.fills) > 10
    return hashlib.sha256(repr((result.fills.rows(), result.equity.rows())).encode()).hexdigest()


def one_instrument():
    return digest(fxsim.backtest({"A": random_bars(0, 300)}, fxsim.SmaCross(2, 5), market="us_equity"))


def busy_books():
    return [
        digest(run(Scenario(seed, fill).config())) for seed, fill in enumerate(["next_open", "same_close"])
    ]


def test_a_run_that_has_an_arena_is_the_same_in_both_modes():
    assert in_other_mode(one_instrument) == one_instrument()


@in_checked_mode
def test_busy_books_are_the_same_in_both_modes():
    assert in_other_mode(busy_books) == str(busy_books())


def fed_simulation():
    plan = Plan(fxsim.configure(closes(A=[10, 11, 12]), fxsim.BuyHold(), market="us_equity"))
    simulation = plan.simulation()
    simulation.feed(next(iter(plan.batches())))
    return simulation


def write_past_the_end(state, clock):
    state.market.mark[len(state.market.mark)] = 0.0


def write_before_the_start(state, clock):
    state.market.mark[-clock.steps] = 0.0


@in_checked_mode
@pytest.mark.parametrize("stage", [write_past_the_end, write_before_the_start])
@pytest.mark.parametrize("holds_the_gil", [True, False])
def test_an_overrun_in_a_stage_raises(stage, holds_the_gil):
    simulation = fed_simulation()
    simulation.state.stages.trade = entry_point_of(stage).address
    with pytest.raises(IndexError), ThreadPoolExecutor(1) as other_thread:
        simulation.step(3) if holds_the_gil else other_thread.submit(simulation.step, 3).result()


@in_checked_mode
def test_an_overrun_in_the_loop_itself_raises():
    simulation = fed_simulation()
    simulation.rows.row = -1
    with pytest.raises(IndexError):
        simulation.step(3)


@in_checked_mode
def test_an_overrun_in_a_kernel_raises():
    with pytest.raises(IndexError):
        jit(lambda values: values[len(values)])(np.zeros(3))
