"""Other processes compile some of a run's stages, and leave them in the cache."""

import sys
from dataclasses import replace

import numba
import pytest

from fxsim.engine.loop.delay import hold_back
from fxsim.engine.loop.limits import watch_limits
from fxsim.engine.loop.state import ClockState, SleeveState, State
from fxsim.engine.native import ahead
from fxsim.engine.native.entry_points import StageSpec, compile_stage


@pytest.fixture
def stages(tmp_path, monkeypatch):
    """Two that nothing has compiled, with an empty cache and a core to spare."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    numba.config.reload_config()
    monkeypatch.setattr(ahead, "_spare_cores", lambda: 1)
    monkeypatch.setattr(ahead, "START_UP", 0)
    state = replace(State._layout, name=tmp_path.name)
    yield StageSpec(watch_limits, state, ClockState._layout), StageSpec(hold_back, state, SleeveState._layout)
    monkeypatch.undo()
    numba.config.reload_config()


def loaded_from_disk(stages):
    return sorted(compile_stage(*stage).code.cache_hits for stage in stages)


def test_a_helper_compiles_its_share(stages):
    ahead.compile_ahead(stages)
    assert loaded_from_disk(stages) == [0, 1]


def test_stages_are_compiled_here_if_no_helper_can_start(stages, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nowhere/python")
    ahead.compile_ahead(stages)
    assert loaded_from_disk(stages) == [0, 0]


def test_a_little_work_starts_no_helper(stages, monkeypatch):
    monkeypatch.setattr(ahead, "START_UP", 20)
    own, others = ahead.share_out(stages, 1)
    assert (set(own), others) == (set(stages), [])
