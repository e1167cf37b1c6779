"""The safetensors file behind models and checkpoints: arrays, a JSON header, a version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fxsim.engine.base.atomic import open_atomically, refuse_existing
from fxsim.engine.base.errors import ConfigError, DataError

Arrays = dict[str, NDArray[Any]]

# safetensors orders metadata keys at random, so a single key keeps equal contents equal byte for byte.
KEY = "fxsim"


def checksum(header: Any, arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def check_replaceable(path: Path, kind: str) -> None:
    """Only a file of this kind may be overwritten. It is known by its start, so that a damaged one may be."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(256)
        if start and rf'"{KEY}":"{{\"kind\": \"{kind}\"'.encode() not in start:
            raise ConfigError(f"{path} exists and is not an fxsim {kind}, so it is kept. Give another name.")


def write_file(path: Path, kind: str, version: int, header: Any, arrays: Arrays, *, overwrite: bool) -> None:
    """A reader sees the old file or the whole new one, never a part."""
    refuse_existing(path, overwrite)
    check_replaceable(path, kind)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    envelope = {"kind": kind, "version": version, "header": header, "sha256": checksum(header, arrays)}
    try:
        with open_atomically(path) as file:
            file.write(save(arrays, {KEY: json.dumps(envelope)}))
    except OSError as error:
        raise ConfigError(f"Cannot write the {kind} {path}: {error.strerror}.") from error


def read_file(path: Path, kind: str, version: int) -> tuple[Any, Arrays]:
    """The header and the arrays."""
    if not path.is_file():
        raise DataError(f"There is no {kind} file at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            envelope = _envelope(path, file.metadata(), kind, version)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        header, intact = envelope["header"], checksum(envelope["header"], arrays) == envelope["sha256"]
    except OSError as error:
        raise DataError(f"Cannot read the {kind} {path}: {error}.") from error
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise DataError(
            f"{path} is damaged, or is not an fxsim {kind} ({error}). Restore it, or train again."
        ) from error
    if not intact:
        raise DataError(f"{path} is damaged: it does not match its checksum. Restore it, or train again.")
    return header, arrays


def _envelope(path: Path, metadata: Mapping[str, str] | None, kind: str, version: int) -> Any:
    if not metadata or KEY not in metadata:
        raise DataError(f"{path} is another program's safetensors file, not an fxsim {kind}.")
    envelope = json.loads(metadata[KEY])
    if envelope["kind"] != kind:
        raise DataError(f"{path} is an fxsim {envelope['kind']}, not a {kind}.")
    if envelope["version"] > version:
        raise DataError(
            f"{path} has format version {envelope['version']}, and this fxsim reads up to {version}. "
            "Upgrade fxsim."
        )
    return envelope


def require_same(path: Path, saved: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Refuse a checkpoint of other training. The key "experience" is a digest of all that it has seen."""
    for name, value in current.items():
        if saved.get(name) != value:
            made = f"{name} = {saved.get(name)}, not {value}"
            made = "other data, rewards or observations" if name == "experience" else made
            raise ConfigError(
                f"{path} was made with {made}. Delete it to start afresh, or name another checkpoint."
            )
