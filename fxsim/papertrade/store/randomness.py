"""The state of the generators that code can draw on without owning one: Python's, NumPy's, numba's and torch's."""

import json
import random
import sys

import numpy as np
from numba import _helperlib

from fxsim.papertrade.store.packing import Arrays

# numba keeps one of each for every thread.
_NUMBA = {"numba.random": _helperlib.rnd_get_py_state_ptr, "numba.numpy": _helperlib.rnd_get_np_state_ptr}


def save_generators() -> Arrays:
    states = {
        "random": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
        **{name: _helperlib.rnd_get_state(address()) for name, address in _NUMBA.items()},
    }
    saved = {"json": np.frombuffer(json.dumps(states, default=np.ndarray.tolist).encode(), np.uint8)}
    if torch := sys.modules.get("torch"):
        saved["torch"] = torch.get_rng_state().numpy()
    return saved


def load_generators(saved: Arrays) -> None:
    states = json.loads(saved["json"].tobytes())
    version, words, spare = states["random"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(states["numpy"])
    for name, address in _NUMBA.items():
        _helperlib.rnd_set_state(address(), tuple(states[name]))
    if "torch" in saved and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.from_numpy(saved["torch"]))
