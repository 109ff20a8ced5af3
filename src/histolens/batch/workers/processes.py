"""Jobs in worker processes on this machine, so that a decoder that crashes cannot end the caller.

Each worker has its own pipes, so it is known which job a dead worker had. The pools of the standard
library and of loky share one queue: there a death fails every job, or leaves the pool waiting.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any, BinaryIO

from histolens.common.errors import HistoLensError
from histolens.common.threads import core_count


class WorkerDiedError(HistoLensError):
    """The process that had a job ended before it gave a result."""


class ProcessPool(ThreadPoolExecutor):
    """Up to `workers` processes, started as they are needed and ended on leaving the `with` block.

    A job whose worker dies raises `WorkerDiedError`. Workers never run the user's script again.
    `on_report` is called, in a thread, with the arguments of each `report` that a job makes.
    """

    def __init__(self, workers: int, on_report: Callable[..., object] = lambda *_: None) -> None:
        super().__init__(workers, "histolens-batch")
        self._on_report, self._cores_each = on_report, max(core_count() // workers, 1)
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._closed = False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._in_worker, partial(function, *args, **kwargs))

    def _in_worker(self, job: Callable[[], Any]) -> Any:
        try:
            # The worker that was used last, so that slides in turn fill only one tile cache.
            worker = self._idle.pop()
        except IndexError:
            self._started.append(worker := _start_worker(self._cores_each))
        assert worker.stdin and worker.stdout
        try:
            if self._closed:
                raise EOFError
            _send(worker.stdin, job)
            while (message := pickle.load(worker.stdout))[0] == "report":
                self._on_report(*message[1])
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise WorkerDiedError(
                "A worker was ended by the system, perhaps for lack of memory. "
                "Run it again to go on."
            ) from error
        finally:
            self._idle.append(worker)
        if message[0] == "error":
            raise message[1]
        return message[1]

    def __exit__(self, *_: object) -> None:
        self._closed = True
        for worker in self._started:
            worker.kill()
        self.shutdown(cancel_futures=True)
        for worker in self._started:
            # Closing the pipe of a dead worker fails if part of a job is still in it.
            with suppress(OSError), worker:
                worker.kill()


def _start_worker(cores: int) -> subprocess.Popen[bytes]:
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "OPENCV_FOR_THREADS_NUM": str(cores),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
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
    with suppress(EOFError, OSError):
        while True:
            job = pickle.load(sys.stdin.buffer)
            try:
                answer = "result", job()
            except Exception as error:
                answer = "error", error
            _send(pipe, answer)
    os._exit(0)
