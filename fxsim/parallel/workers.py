"""One way to share out trials, folds and seeds: on threads, processes or a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import chain, islice
from pickle import PicklingError
from typing import Any, Self

from fxsim.engine.base.errors import ConfigError, PluginError
from fxsim.engine.kernels.checks import whole_number
from fxsim.engine.running.simulation import History, Simulation
from fxsim.parallel.run_cache import Result, RunCache, Task, Work

BEAT = 0.1  # seconds that a wait may hold off Ctrl-C, where waits do


class WorkerDied(PluginError):
    def __init__(self) -> None:
        super().__init__("A worker process died, as it does when a plugin crashes or memory runs out.")


class Workers:
    """`count` defaults to every core. A cluster is also sent the files that `changes` name."""

    def __init__(
        self, run_cache: RunCache, count: int | None = None, cluster: str | None = None, changes: Any = ()
    ) -> None:
        self.run_cache = run_cache
        self._count = _cores() if count is None else whole_number("workers", count, least=1)
        self._pools: dict[bool, Threads | Processes] = {}
        self.cluster = None
        if cluster is not None:
            from fxsim.parallel.cluster import Cluster

            self.cluster = Cluster(cluster, run_cache, changes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (*self._pools.values(), *filter(None, [self.cluster])):
            pool.close()

    @property
    def size(self) -> int:
        return self.cluster.size if self.cluster else self._count

    def map(
        self,
        work: Work[Task, Result],
        tasks: Iterable[Task],
        *,
        native: bool,
        if_fatal: Callable[[Task], Result] | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, as they finish. Only a few tasks are drawn ahead.

        `native` work lets go of the GIL, so threads will do. `if_fatal` gives the result of a task that kills
        its process.
        """
        tasks = iter(tasks)
        first = list(islice(tasks, 2))
        tasks = chain(first, tasks)
        if not self.cluster and (self._count == 1 or len(first) < 2):
            yield from ((task, work(self.run_cache, task)) for task in tasks)
            return
        running: dict[Future[Result], Task] = {}
        while True:
            for task in islice(tasks, max(2 * self.size - len(running), 0)):
                running[self._submit(work, task, native)] = task
            if not running:
                return
            done = wait(running, BEAT, FIRST_COMPLETED).done
            if any(isinstance(future.exception(), BrokenExecutor) for future in done):
                yield from self._one_by_one(work, running, if_fatal)
                running = {}
                continue
            for future in done:
                yield running.pop(future), future.result()

    def _submit(self, work: Work[Task, Result], task: Task, native: bool) -> Future[Result]:
        if not self.cluster and native not in self._pools:
            self._pools[native] = (Threads if native else Processes)(self.run_cache, self._count)
        try:
            return (self.cluster or self._pools[native]).submit(work, task)
        except BrokenExecutor as error:
            broken = Future[Result]()
            broken.set_exception(error)
            return broken

    def _one_by_one(
        self,
        work: Work[Task, Result],
        running: dict[Future[Result], Task],
        if_fatal: Callable[[Task], Result] | None,
    ) -> Iterator[tuple[Task, Result]]:
        """A death breaks the whole pool, so the task that caused it is found by running each alone."""
        wait(running)
        self._drop_processes()
        for future, task in running.items():
            if isinstance(future.exception(), BrokenExecutor):
                future = self._submit(work, task, False)
            if not isinstance(future.exception(), BrokenExecutor):
                yield task, future.result()
            elif if_fatal:
                self._drop_processes()
                yield task, if_fatal(task)
            else:
                raise WorkerDied

    def _drop_processes(self) -> None:
        if False in self._pools:
            self._pools.pop(False).close()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Stopped(BaseException):
    """Ends a thread's task when its pool closes. It is no failure of the trial."""


_thread = threading.local()  # has a `pool` on the threads of one


def run_through(simulation: Simulation, history: History) -> None:
    """Run to the end of the data, or until the thread's pool closes."""
    pool: Threads | None = getattr(_thread, "pool", None)
    if pool:
        pool.running[threading.get_ident()] = simulation
    for batch in history():
        simulation.run(batch, deliver=False)
        if pool and pool.closing:
            raise Stopped
        if simulation.ruined:
            return


class Threads:
    def __init__(self, run_cache: RunCache, size: int) -> None:
        self.closing = False
        self._run_cache = run_cache
        self.running: dict[int, Simulation] = {}
        self._busy: set[Future[Any]] = set()
        self._executor = ThreadPoolExecutor(size, initializer=lambda: setattr(_thread, "pool", self))

    def submit(self, work: Work[Any, Any], task: Any) -> Future[Any]:
        future = self._executor.submit(work, self._run_cache, task)
        self._busy.add(future)
        future.add_done_callback(self._busy.discard)
        return future

    def close(self) -> None:
        """Stop at once, dropping what is unfinished."""
        self.closing = True
        self._executor.shutdown(wait=False, cancel_futures=True)
        while self._busy:
            for simulation in list(self.running.values()):
                simulation.interrupt()
            time.sleep(0.001)


class Processes:
    """loky's workers take classes from a script or a notebook, and need no `__main__` guard."""

    def __init__(self, run_cache: RunCache, size: int) -> None:
        from multiprocessing import Pipe

        from cloudpickle import dumps
        from loky import ProcessPoolExecutor

        try:
            dumps(run_cache)
        except (PicklingError, TypeError) as error:
            raise ConfigError(
                f"The config cannot be sent to other processes: {error}. Open such things in the plugin's "
                "methods, or use one core with workers=1."
            ) from error
        threads = str(max(_cores() // size, 1))
        env = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
        env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e18"  # or a worker is restarted for holding 300 MB of data
        self._pipe = Pipe(duplex=False)  # only this process has the writing end, which closes when it dies
        self._executor = ProcessPoolExecutor(
            size, initializer=_start_worker, initargs=(run_cache, self._pipe[0]), env=env
        )

    def submit(self, work: Work[Any, Any], task: Any) -> Future[Any]:
        future: Future[Any] = self._executor.submit(_work_here, work, task)
        return future

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


_run_caches: list[RunCache] = []  # a worker process has one


def _start_worker(run_cache: RunCache, from_parent: Any) -> None:
    _run_caches.append(run_cache)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it, and stops the workers
    os.dup2(2, 1)  # what plugins print must stay out of the result
    threading.Thread(target=_exit_with_parent, args=(from_parent,), daemon=True).start()


def _exit_with_parent(from_parent: Any) -> None:
    """Wait for the pipe to close. The parent's id would not do: on Windows it outlasts the parent."""
    with suppress(EOFError, OSError):
        from_parent.recv_bytes()
    os._exit(1)


def _work_here(work: Work[Task, Result], task: Task) -> Result:
    return work(_run_caches[0], task)
