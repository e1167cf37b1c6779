"""Running on a Dask cluster, whose workers are sent the config with its data and plugin files."""

import inspect
import io
import pickle
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from fxsim.config.config import Config
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.ownership import is_users
from fxsim.engine.plugins.base import Plugin, parameters
from fxsim.parallel.files import files_at, leaves
from fxsim.parallel.run_cache import RunCache, Work

PATIENCE = 15  # seconds, for the scheduler and its first worker
DESERTED = 120  # seconds for which a cluster may have no workers, as while they restart
MOST_BYTES = 1 << 30
MOST_UNPACKED = 4  # parcels on a worker, which may serve several clients

_PACKAGE = "fxsim-engine"
_RESUME = "With --out, the same command resumes."


class Cluster:
    """`size` follows the workers as they come and go."""

    def __init__(self, address: str, run_cache: RunCache, changes: Any) -> None:
        try:
            import distributed
        except ImportError:
            raise ConfigError(
                'A cluster needs Dask. Install it with: pip install "fxsim-engine[cluster]"'
            ) from None
        parcel = _pickled(_pack(run_cache, changes))
        try:
            self._client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConfigError(f"There is no Dask scheduler at '{address}': {error}") from None
        self._token, self._closing = uuid.uuid4().hex, threading.Event()
        self._running: dict[Any, Future[Any]] = {}  # by Dask's own futures
        self._checked: dict[str, int] = {}  # each worker's threads
        self._failure: ConfigError | None = None
        try:
            self._client.wait_for_workers(1, timeout=PATIENCE)
            self._check_workers()
        except BaseException as error:
            self._client.close()
            if isinstance(error, TimeoutError):
                raise ConfigError(
                    f"The scheduler at '{address}' has no workers. Start `dask worker`."
                ) from None
            raise
        # As a task, and not scattered, so that the scheduler can send it again when a worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._parcel = self._client.submit(bytes, parcel, key=f"fxsim-parcel-{self._token}")
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def size(self) -> int:
        return max(sum(self._checked.values()), 1)

    def _check_workers(self) -> None:
        """Dask only warns of other versions. The scheduler unpickles each task, so it needs fxsim too."""
        threads = self._client.nthreads()
        if threads.keys() - self._checked.keys():
            found = self._client.get_versions(packages=[_PACKAGE])
            ours, workers = _versions(found["client"]), found["workers"]
            for who, each in {"The scheduler": found["scheduler"], **workers}.items():
                if (theirs := _versions(each)) != ours:
                    raise ConfigError(f"{who} has {theirs}. The scheduler and every worker need {ours}.")
            threads = {worker: count for worker, count in threads.items() if worker in workers}
        self._checked = threads

    def _watch(self) -> None:
        """Dask itself would wait for ever for a worker."""
        last_seen = time.monotonic()
        while not self._closing.wait(1.0):
            try:
                self._check_workers()
            except ConfigError as error:
                self._failure = error
            except Exception:  # a lost connection is raised in several ways
                self._checked = {}
            if self._checked:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > DESERTED:
                self._failure = ConfigError(f"The cluster has had no workers for {DESERTED} s. {_RESUME}")
            for remote in list(self._running) if self._failure else ():
                if future := self._running.pop(remote, None):
                    future.set_exception(self._failure)

    def submit(self, work: Work[Any, Any], task: Any) -> Future[Any]:
        if self._failure:
            raise self._failure
        # Pickled whole, or Dask would search the task's lists and tuples for its own keys.
        job = _pickled((work, task))
        try:
            remote = self._client.submit(_work_there, self._token, self._parcel, job, pure=False)
        except Exception as error:
            raise ConfigError(f"The Dask scheduler has gone. {_RESUME}") from error
        future = self._running[remote] = Future[Any]()
        remote.add_done_callback(self._settle)
        return future

    def _settle(self, remote: Any) -> None:
        from distributed import KilledWorker

        if not (future := self._running.pop(remote, None)):
            return
        try:
            future.set_result(remote.result())
        except KilledWorker:
            future.set_exception(BrokenExecutor())
        except BaseException as error:
            lost = ConfigError(f"The Dask scheduler has gone. {_RESUME}")
            future.set_exception(lost if remote.cancelled() else error)

    def close(self) -> None:
        """Dask drops a closed client's waiting tasks, but cannot stop those that have begun."""
        self._closing.set()
        if not self._running:  # after an interruption, later parcels replace this one
            with suppress(OSError):
                self._client.run(_forget, self._token, on_error="ignore")
        self._client.close()


def _versions(found: Mapping[str, Any]) -> str:
    """Pickled code suits only one minor version of Python."""
    python, own = ".".join(found["packages"]["python"].split(".")[:2]), found["packages"][_PACKAGE]
    return f"Python {python} with {f'{_PACKAGE} {own}' if own else f'no {_PACKAGE}'}"


@dataclass(frozen=True)
class _Parcel:
    version: str
    tables: dict[str, Any]
    folder: Path
    files: Mapping[Path, bytes]
    absolute: Mapping[str, Path]  # the config's values that name files without regard to its folder


def _pack(run_cache: RunCache, changes: Any) -> _Parcel:
    config, paths, absolute = run_cache.config, set(run_cache.catalog.files), {}
    values = list(leaves([config.tables(), changes]))
    for key, value in {(key, value) for key, value in values if isinstance(value, str | Path)}:
        if found := files_at(config, key, value):
            paths.update(found)
            if Path(value).expanduser().is_absolute():
                absolute[str(value)] = Path(value).expanduser()
    for spec in (*map(config.source, range(len(config.data))), *config.series_sources()):
        if spec.feed:
            paths.update(spec.path.glob("*.parquet"))
            if Path(spec.store).expanduser().is_absolute():
                absolute[str(spec.store)] = Path(spec.store).expanduser()
    if (size := sum(path.stat().st_size for path in paths)) > MOST_BYTES:
        raise ConfigError(
            f"The config's files come to {size / 2**30:.1f} GiB, and at most {MOST_BYTES >> 30} GiB is sent to a "
            "cluster. Convert them to Parquet with `fxsim data FILE --out`, or run locally."
        )
    files = {path: path.read_bytes() for path in paths}
    return _Parcel(version(_PACKAGE), config.tables(), config.folder, files, absolute)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends the user's classes, functions and modules whole, as workers can import only what is installed."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType):
            module = inspect.getmodule(value)
            if module and getattr(module, "__file__", None) and is_users(module.__name__):
                cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)


def _pickled(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


_unpacked: dict[str, RunCache] = {}  # on a worker: by token
_lock = threading.Lock()


def _work_there(token: str, parcel: bytes, job: bytes) -> Any:
    with _lock:
        if token not in _unpacked:
            if len(_unpacked) >= MOST_UNPACKED:
                _forget(next(iter(_unpacked)))
            _unpacked[token] = _unpack(pickle.loads(parcel))
        run_cache = _unpacked[token]
    work, task = pickle.loads(job)
    return work(run_cache, task)


def _forget(token: str) -> None:
    _unpacked.pop(token, None)


def _unpack(parcel: _Parcel) -> RunCache:
    """The files keep their places relative to each other, under a folder that lasts as long as the cache."""
    if version(_PACKAGE) != parcel.version:  # a worker that has just joined gets tasks before it is checked
        raise ConfigError(
            f"A worker has {_PACKAGE} {version(_PACKAGE)}, and every one needs {parcel.version}."
        )
    root = tempfile.TemporaryDirectory(prefix="fxsim-")

    def moved(path: Path) -> Path:
        return Path(root.name, *path.parts[1:])

    def relocate(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: relocate(item) for key, item in value.items()}
        if isinstance(value, list):
            return [relocate(item) for item in value]
        if isinstance(value, Plugin):
            given = {name: getattr(value, name, None) for name in parameters(type(value))}
            return value._with(
                {name: relocate(each) for name, each in given.items() if isinstance(each, str | Path)}
            )
        if isinstance(value, str | Path) and str(value) in parcel.absolute:
            return str(moved(parcel.absolute[str(value)]))
        return value

    moved(parcel.folder).mkdir(parents=True, exist_ok=True)
    for path, content in parcel.files.items():
        moved(path).parent.mkdir(parents=True, exist_ok=True)
        moved(path).write_bytes(content)
    return RunCache(Config.from_tables(relocate(parcel.tables), moved(parcel.folder)), relocate=relocate)
