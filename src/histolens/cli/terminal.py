"""What goes to standard error: progress, and the details of unexpected errors."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from histolens.common.errors import LOG
from histolens.common.faults import fault_details
from histolens.common.progress import Progress

_SECONDS_BETWEEN_LINES = 5
_MOST_FAULTS = 3


class _FaultList(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.details: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := record.exc_info[1]):
            self.details[fault_details(error)] = None
        if sys.flags.dev_mode or not record.exc_info:
            print(self.format(record), file=sys.stderr)


@contextmanager
def details_of_faults() -> Iterator[None]:
    """End a command with the details of its unexpected errors. `python -X dev` adds their text."""
    faults = _FaultList()
    LOG.addHandler(faults)
    try:
        yield
    finally:
        LOG.removeHandler(faults)
        for details in list(faults.details)[:_MOST_FAULTS]:
            advice = "To report it, copy these details. They name no image, patient or folder."
            print(f"\n{advice}\n\n{details}", file=sys.stderr)


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A progress callback: a bar in a terminal, and a line now and then in a log."""
    with ExitStack() as stack:
        # A job queue stops a run with SIGTERM. Like Ctrl+C, that should leave a report.
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield stack.enter_context(_bar()) if sys.stderr.isatty() else _logged()


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    text = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.BarColumn(), bars.TaskProgressColumn(), text)
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        bar = display.add_task("", total=1)
        yield lambda fraction, message: display.update(bar, completed=fraction, description=message)


def _logged() -> Progress:
    last = time.monotonic()

    def log(fraction: float, message: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"{fraction:4.0%} {message}", file=sys.stderr)

    return log
