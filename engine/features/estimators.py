"""Calling a user's estimator: any object with `fit(x, y)` and `predict(x)`, as scikit-learn's have."""

import copy
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64

SEED = 0  # for each `random_state` that was left unset


def checked_estimator(model: Any) -> Any:
    if isinstance(model, type):
        raise ValueError(f"Give an estimator and not its class, as in {model.__name__}().")
    if not all(callable(getattr(model, name, None)) for name in ("fit", "predict")):
        raise ValueError("An estimator has the methods `fit(x, y)` and `predict(x)`.")
    return model


def described(model: Any) -> str:
    """Its repr, without the address that Python's default has, since other processes compare it."""
    text = repr(model)
    return f"{type(model).__name__}()" if text == object.__repr__(model) else text


def fitted_copy(model: Any, x: F64, y: F64) -> Any:
    """A fresh copy, fitted. It gets copies of the rows too, as it may keep or change them."""
    try:
        fresh = _fresh(model)
        fresh.fit(x.copy(), y.copy())
    except Exception as error:
        raise _failure(model, "fit", x, error) from error
    return fresh


def predictions(fitted: Any, x: F64) -> F64:
    """A finite number for each row."""
    try:
        values = np.asarray(fitted.predict(x), np.float64)
    except Exception as error:
        raise _failure(fitted, "predict", x, error) from error
    if values.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(
            f"{type(fitted).__name__}.predict must give one number for each of its {len(x):,} rows, and gave "
            f"the shape {values.shape}."
        )
    if bad := len(x) - np.count_nonzero(np.isfinite(values)):
        raise ValueError(
            f"{type(fitted).__name__}.predict gave NaN or infinity for {bad:,} of {len(x):,} rows. "
            "Every feature and label that it was given is finite."
        )
    return values.reshape(-1)


def _fresh(model: Any) -> Any:
    """scikit-learn's clone forgets an earlier fit, from which a warm start would go on."""
    fresh = copy.deepcopy(model.__sklearn_clone__() if hasattr(model, "__sklearn_clone__") else model)
    if hasattr(fresh, "get_params") and hasattr(fresh, "set_params"):
        unset = [name for name, value in fresh.get_params().items() if value is None]
        if seeds := {name: SEED for name in unset if name.rpartition("__")[2] == "random_state"}:
            fresh.set_params(**seeds)
    return fresh


def _failure(model: Any, method: str, x: F64, error: Exception) -> Exception:
    """It keeps the traceback, so that the user's own line is quoted."""
    text = f"{type(model).__name__}.{method}, given {len(x):,} rows, raised {type(error).__name__}: {error}"
    return ValueError(text).with_traceback(error.__traceback__)
