"""Jobs in worker processes on this machine, so that a decoder that crashes cannot end the caller.

Each worker has its own pipes, so it is known which job a dead worker had. The pools of the standard
library and of loky share one queue: there a death fails every job, or leaves the pool waiting.
"""

import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, BinaryIO, TypeAlias

from histolens.common.errors import HistoLensError
from histolens.common.threads import core_count

_Worker: TypeAlias = subprocess.Popen[bytes]

_standing_by: ContextVar[list[_Worker] | None] = ContextVar("standing_by", default=None)


class WorkerDiedError(HistoLensError):
    """The process that had a job ended before it gave a result."""


@contextmanager
def standby() -> Iterator[None]:
    """Start a worker now, so that it loads while the caller prepares.

    The pools that are opened in the block pass their workers on from one to the next, because
    starting one takes seconds on Windows.
    """
    if _standing_by.get() is not None:
        yield
        return
    spare = [_start_worker()]
    token = _standing_by.set(spare)
    try:
        yield
    finally:
        _standing_by.reset(token)
        for worker in spare:
            _end(worker)


class ProcessPool(ThreadPoolExecutor):
    """Up to `workers` processes, started as they are needed and ended on leaving the `with` block.

    A job whose worker dies is tried once more, in a new one, and then raises `WorkerDiedError`.
    Workers never run the user's script again. `on_report` is called, in a thread, with the
    arguments of each `report` that a job makes.
    """

    def __init__(self, workers: int, on_report: Callable[..., object] = lambda *_: None) -> None:
        super().__init__(workers, "histolens-batch")
        self.workers = workers
        self._on_report, self._cores_each = on_report, max(core_count() // workers, 1)
        self._spare = _standing_by.get()
        self._idle = [self._spare.pop() for _ in self._spare[:workers]][::-1] if self._spare else []
        self._busy: set[_Worker] = set()
        self._closed = False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._with_retry, partial(function, *args, **kwargs))

    def _with_retry(self, job: Callable[[], Any]) -> Any:
        # The system may have ended the worker for a cause that was not this job.
        with suppress(WorkerDiedError):
            return self._in_worker(job, fresh=False)
        return self._in_worker(job, fresh=True)

    def _in_worker(self, job: Callable[[], Any], *, fresh: bool) -> Any:
        if self._closed:
            raise WorkerDiedError("The run was stopped.")
        try:
            # The worker that was used last, so that slides in turn fill only one tile cache.
            worker = _start_worker() if fresh else self._idle.pop()
        except IndexError:
            worker = _start_worker()
        self._busy.add(worker)
        assert worker.stdin and worker.stdout
        try:
            if self._closed:
                raise EOFError
            _send(worker.stdin, (self._cores_each, job))
            while (message := pickle.load(worker.stdout))[0] == "report":
                self._on_report(*message[1])
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self._busy.remove(worker)
            _end(worker)
            raise WorkerDiedError(
                "Working on it crashed twice. It may be damaged, or need more memory than is free."
            ) from error
        self._busy.remove(worker)
        self._idle.append(worker)
        if message[0] == "error":
            raise message[1]
        return message[1]

    def __exit__(self, *_: object) -> None:
        self._closed = True
        for worker in self._busy.copy():
            worker.kill()
        self.shutdown(cancel_futures=True)
        if self._spare is not None:
            self._spare += self._idle
            self._idle = []
        for worker in (*self._idle, *self._busy):
            _end(worker)


def _end(worker: _Worker) -> None:
    # Closing the pipe of a dead worker fails if part of a job is still in it.
    with suppress(OSError), worker:
        worker.kill()


def _start_worker() -> _Worker:
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # A window that was started without a console has no stream to hand down.
        stderr=None if sys.__stderr__ else subprocess.DEVNULL,
        env=os.environ | settings,
        # Away from the terminal, so that Ctrl+C reaches only the parent.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _send(pipe: Any, message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


@cache
def _to_parent() -> BinaryIO:
    """The worker's standard output, which is taken over so that printing cannot disturb it."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return pipe


def report(*values: object) -> None:
    """From a job in a worker, call the pool's `on_report`."""
    _send(_to_parent(), ("report", values))


def serve() -> None:
    """The life of a worker. Its pipes close when the parent dies, and that ends it too."""
    pipe = _to_parent()
    import cv2

    # Loaded now rather than with the first job, while the parent is still getting ready.
    importlib.import_module("histolens.batch.image_job")
    with suppress(EOFError, OSError):
        while True:
            cores, job = pickle.load(sys.stdin.buffer)
            cv2.setNumThreads(cores)
            try:
                answer = "result", job()
            except Exception as error:
                answer = "error", error
            _send(pipe, answer)
    os._exit(0)
