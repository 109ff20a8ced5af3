"""Worker processes for a large cohort. Threads would queue for the interpreter's lock."""

import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from histolens.common.errors import HistoLensError

PROCESS_GB = 0.12
"""What a worker needs before it opens an image."""

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


@contextmanager
def process_pool(workers: int) -> Iterator[Executor]:
    """Unlike the standard library's, these workers never run the user's script again."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers, env=_ONE_THREAD, initializer=_follow_parent, initargs=(os.getpid(),)
    )
    with tempfile.TemporaryDirectory(prefix="histolens-") as folder:
        try:
            _start_deaf(pool)
            yield _ResultsByFile(pool, folder)
        except BrokenExecutor as error:
            raise HistoLensError(
                "A worker was ended by the system, perhaps for lack of memory. "
                "Run it again to go on."
            ) from error
        finally:
            pool.shutdown()


class _ResultsByFile(Executor):
    """The pool's pipe carries only a file name, which is written in one go.

    A worker killed part-way through a long message would leave the pool waiting for ever.
    """

    def __init__(self, pool: Executor, folder: str) -> None:
        self._pool, self._folder = pool, folder

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._pool.submit(_Parcel, self._folder, partial(function, *args, **kwargs))


class _Parcel:
    """Runs a job in the worker, and arrives in the parent as that job's result."""

    def __init__(self, folder: str, job: Callable[[], Any]) -> None:
        result = job()
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            pickle.dump(result, file)
        self._path = Path(file.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._path,)


def _unpack(path: Path) -> Any:
    result = pickle.loads(path.read_bytes())
    path.unlink()
    return result


def _start_deaf(pool: Executor) -> None:
    """Workers inherit a blocked Ctrl+C, which would otherwise print a traceback as they start."""
    if hasattr(signal, "pthread_sigmask"):
        # Left until the first worker starts, this would lift the block.
        resource_tracker.ensure_running()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            pool.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl+C to the parent, and do not outlive one that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Windows does not tell of a parent's death in this way.
    if os.name != "nt":
        threading.Thread(target=watch, daemon=True).start()
