"""Background work: a `Runner` for previews and reading, and a `WriteQueue` for writes."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from napari.utils.notifications import show_error
from qtpy.compat import isalive
from qtpy.QtCore import QCoreApplication, QObject, Qt, Signal, Slot

from histolens.common.errors import Cancelled, HistoLensError, describe
from histolens.common.progress import Progress

Result = TypeVar("Result")

_SECONDS_BETWEEN_REPORTS = 0.05


class _Mailbox(QObject):
    """Runs calls from any thread on the GUI thread. It outlives every widget."""

    posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QCoreApplication.instance().thread())
        self.posted.connect(self._run, Qt.ConnectionType.QueuedConnection)
        QCoreApplication.instance().aboutToQuit.connect(_finish_writes)

    @Slot(object)
    def _run(self, call: Callable[[], None]) -> None:
        call()


_mailbox = cache(_Mailbox)


def call_soon(call: Callable[[], None]) -> None:
    """Run `call` on the GUI thread, in a later turn of its event loop."""
    _mailbox().posted.emit(call)


@dataclass
class _Request:
    job: Callable[[Progress], Any]
    on_result: Callable[[Any], None] | None
    is_cancelled: bool = False
    reported_at: float = 0.0


class Worker(QObject):
    """Runs one job at a time off the GUI thread.

    Results and signals arrive on the GUI thread, and never after the parent is destroyed.
    """

    busy_changed = Signal(bool)
    progressed = Signal(float, str)
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        _mailbox()
        # The running request, then those that wait.
        self._requests: list[_Request] = []

    @property
    def busy(self) -> bool:
        """Whether a result is still to come."""
        return any(map(self._is_heard, self._requests))

    def cancel(self) -> None:
        """Stop the running job at its next progress report."""
        for request in self._requests[:1]:
            request.is_cancelled = True

    def _work(self, request: _Request) -> None:
        result, problem = None, None
        try:
            result = request.job(partial(self._report, request))
        except Exception as error:
            problem = describe(error)
        if threading.main_thread().is_alive():
            call_soon(partial(self._finish, request, result, problem))

    def _report(self, request: _Request, fraction: float, message: str) -> None:
        if self._must_stop(request):
            raise Cancelled
        is_due = time.monotonic() - request.reported_at > _SECONDS_BETWEEN_REPORTS
        if is_due and threading.main_thread().is_alive():
            request.reported_at = time.monotonic()
            self._post(request, lambda: self.progressed.emit(float(fraction), message))

    def _post(self, request: _Request, call: Callable[[], Any]) -> None:
        call_soon(lambda: call() if self._is_heard(request) else None)

    def _finish(self, request: _Request, result: Any, problem: str | None) -> None:
        if not self._is_heard(request):
            return
        if not self.busy:
            self.busy_changed.emit(False)
        if problem is not None:
            self.failed.emit(problem)
        elif request.on_result is not None:
            try:
                request.on_result(result)
            except HistoLensError as error:
                self.failed.emit(str(error))

    def _must_stop(self, request: _Request) -> bool:
        return request.is_cancelled

    def _is_heard(self, request: _Request) -> bool:
        # Asked each time: a slot on `destroyed` crashes Qt if the garbage collector gets it first.
        return isalive(self)


class Runner(Worker):
    """Keeps only the newest job waiting, and stops when its parent goes. Not for writes."""

    def submit(
        self,
        job: Callable[[Progress], Result],
        on_result: Callable[[Result], None] | None = None,
        *,
        interrupt: bool = True,
    ) -> None:
        """Run `job(progress)`, in place of any job that is waiting.

        The running job is cancelled and its result dropped, unless `interrupt` is off. A slider
        turns it off, so that results keep arriving while it is dragged.
        """
        was_busy = self.busy
        if interrupt:
            self._drop()
        self._requests[1:] = [_Request(job, on_result)]
        if len(self._requests) == 1:
            self._start()
        if not was_busy:
            self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Stop the running job at its next progress report, and drop every result."""
        if self.busy:
            self._drop()
            self.busy_changed.emit(False)

    def relay(self, callback: Callable[..., object]) -> Callable[..., None]:
        """Wrap `callback` for a job to call with partial results. It runs on the GUI thread."""

        def post(*values: Any) -> None:
            for request in self._requests[:1]:
                self._post(request, partial(callback, *values))

        return post

    def _start(self) -> None:
        threading.Thread(target=self._work, args=self._requests[:1], name="histolens-job").start()

    def _finish(self, request: _Request, result: Any, problem: str | None) -> None:
        del self._requests[0]
        if self._requests and isalive(self):
            self._start()
        super()._finish(request, result, problem)

    def _must_stop(self, request: _Request) -> bool:
        return not (self._is_heard(request) and threading.main_thread().is_alive())

    def _is_heard(self, request: _Request) -> bool:
        return not request.is_cancelled and super()._is_heard(request)

    def _drop(self) -> None:
        del self._requests[1:]
        super().cancel()


class _WriteThread(threading.Thread):
    """The program waits for these before it quits."""


def _finish_writes() -> None:
    # While Python shuts down, its thread pools refuse work, so waiting until then is too late.
    for thread in threading.enumerate():
        if isinstance(thread, _WriteThread):
            thread.join()


class WriteQueue(Worker):
    """Runs every job, in order, even after its parent or the window has been closed.

    `cancel` stops only the running job. A failure that no widget shows goes to napari's pop-up.
    """

    _last: _WriteThread | None = None

    def submit(
        self, job: Callable[[Progress], Result], on_result: Callable[[Result], None] | None = None
    ) -> None:
        """Run `job(progress)` after all the jobs before it, however they end."""
        request, earlier = _Request(job, on_result), self._last

        # Each thread waits for the one before, so the queue advances without Qt's event loop.
        def work() -> None:
            if earlier is not None:
                earlier.join()
            self._work(request)

        self._requests.append(request)
        thread = _WriteThread(target=work, name="histolens-job", daemon=False)
        thread.start()
        self._last = thread
        if len(self._requests) == 1:
            self.busy_changed.emit(True)

    def wait(self, progress: Progress) -> None:
        """Block a job of another worker until everything submitted so far has been written."""
        last = self._last
        while last is not None and last.is_alive():
            progress(0, "Waiting for earlier changes to be saved…")
            last.join(_SECONDS_BETWEEN_REPORTS)

    def _finish(self, request: _Request, result: Any, problem: str | None) -> None:
        del self._requests[0]
        if problem is not None and not self._has_listener():
            show_error(problem)
        super()._finish(request, result, problem)

    def _has_listener(self) -> bool:
        meta = Worker.staticMetaObject
        failed = meta.method(meta.indexOfSignal("failed(QString)"))
        return isalive(self) and self.isSignalConnected(failed)
