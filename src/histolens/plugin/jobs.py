"""Background work in which the newest request wins."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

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
    dropped: bool = False
    reported_at: float = 0.0


class Runner(QObject):
    """Runs one job at a time off the GUI thread, and keeps only the newest one waiting.

    Results and signals arrive on the GUI thread, and never after the parent is destroyed.
    """

    busy_changed = Signal(bool)
    progressed = Signal(float, str)
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        _mailbox()
        # The running request, then the waiting one.
        self._requests: list[_Request] = []

    @property
    def busy(self) -> bool:
        """Whether a result is still to come."""
        return any(not request.dropped for request in self._requests)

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

    def relay(self, callback: Callable[..., None]) -> Callable[..., None]:
        """Wrap `callback` for a job to call with partial results. It runs on the GUI thread."""

        def post(*values: Any) -> None:
            for request in self._requests[:1]:
                self._post(request, partial(callback, *values))

        return post

    def _start(self) -> None:
        threading.Thread(target=self._work, args=self._requests[:1], name="histolens-job").start()

    def _work(self, request: _Request) -> None:
        result, problem = None, None
        try:
            result = request.job(partial(self._report, request))
        except Cancelled:
            problem = "Cancelled."
        except Exception as error:
            problem = describe(error)
            if not isinstance(error, HistoLensError | OSError | MemoryError):
                logging.getLogger("histolens").exception("A background job failed")
        if threading.main_thread().is_alive():
            call_soon(partial(self._finish, request, result, problem))

    def _report(self, request: _Request, fraction: float, message: str) -> None:
        if not self._wanted(request) or not threading.main_thread().is_alive():
            raise Cancelled
        if time.monotonic() - request.reported_at > _SECONDS_BETWEEN_REPORTS:
            request.reported_at = time.monotonic()
            self._post(request, lambda: self.progressed.emit(float(fraction), message))

    def _post(self, request: _Request, call: Callable[[], None]) -> None:
        call_soon(lambda: call() if self._wanted(request) else None)

    def _finish(self, request: _Request, result: Any, problem: str | None) -> None:
        del self._requests[0]
        if self._requests and isalive(self):
            self._start()
        if not self._wanted(request):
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

    def _wanted(self, request: _Request) -> bool:
        # Asked each time: a slot on `destroyed` crashes Qt if the garbage collector gets it first.
        return not request.dropped and isalive(self)

    def _drop(self) -> None:
        del self._requests[1:]
        for request in self._requests:
            request.dropped = True
