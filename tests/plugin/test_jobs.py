import subprocess
import sys
import threading
import time

import pytest
from qtpy.QtCore import QCoreApplication, QEvent, QObject

from histolens.common.errors import HistoLensError
from histolens.plugin.jobs import Runner, WriteQueue
from tests.plugin.driving import jobs_running, settle


@pytest.fixture
def parent(qapp):
    return QObject()


def held(gate, value):
    return lambda progress: gate.wait(30) and value


def endless(progress):
    while True:
        progress(0, "")
        time.sleep(0.001)


@pytest.mark.parametrize(("interrupt", "expected"), [(True, [4]), (False, [0, 4])])
def test_the_newest_job_wins(parent, interrupt, expected):
    runner, gate, results = Runner(parent), threading.Event(), []
    for value in range(5):
        runner.submit(held(gate, value), results.append, interrupt=interrupt)
    gate.set()
    settle()
    assert results == expected
    assert not runner.busy


def test_work_is_off_the_gui_thread_and_results_are_on_it(parent):
    runner, threads = Runner(parent), []
    note = runner.relay(lambda: threads.append(threading.current_thread()))
    runner.submit(
        lambda _: note() or threading.current_thread(),
        lambda worker: threads.extend([threading.current_thread(), worker]),
    )
    settle()
    assert [thread is threading.main_thread() for thread in threads] == [True, True, False]


def test_cancel_stops_the_job_quietly(parent):
    runner, heard = Runner(parent), []
    runner.failed.connect(heard.append)
    runner.submit(endless, heard.append)
    runner.cancel()
    settle()
    assert heard == []


def test_a_failure_becomes_a_message_and_the_runner_goes_on(parent):
    runner, heard = Runner(parent), []
    runner.failed.connect(heard.append)
    runner.submit(fail)
    runner.submit(lambda _: "next", heard.append, interrupt=False)
    settle()
    assert heard == ["The disk is full.", "next"]


def test_destroying_the_parent_stops_the_job(parent):
    heard = []
    Runner(parent).submit(endless, heard.append)
    parent.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    settle(timeout=30)
    assert heard == []
    assert not jobs_running()


def fail(_):
    raise HistoLensError("The disk is full.")


def test_a_queue_runs_every_job_in_order_past_a_cancel_and_a_failure(parent):
    queue, written, heard = WriteQueue(parent), [], []
    queue.failed.connect(heard.append)
    queue.busy_changed.connect(heard.append)
    queue.submit(endless, heard.append)
    queue.submit(fail)
    for value in "abc":
        queue.submit(
            lambda go, value=value: go(0, "") or written.append(value) or value, heard.append
        )
    queue.cancel()
    settle()
    assert written == ["a", "b", "c"]
    assert heard == [True, "Cancelled.", "The disk is full.", "a", "b", False, "c"]


def test_a_closed_widget_finishes_its_writes_and_their_failures_are_shown(parent, monkeypatch):
    queue, gate, written, heard, shown = WriteQueue(parent), threading.Event(), [], [], []
    monkeypatch.setattr("histolens.plugin.jobs.show_error", shown.append)
    queue.failed.connect(heard.append)
    queue.submit(lambda go: gate.wait(30) and (go(0, "") or written.append("a")), heard.append)
    queue.submit(fail)
    queue.submit(lambda _: written.append("b"), heard.append)
    parent.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gate.set()
    settle()
    assert (written, heard, shown) == (["a", "b"], [], ["The disk is full."])


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_failed_write_is_shown_once(parent, monkeypatch, is_watched):
    queue, shown = WriteQueue(parent), []
    monkeypatch.setattr("histolens.plugin.jobs.show_error", shown.append)
    if is_watched:
        queue.failed.connect(shown.append)
    queue.submit(fail)
    settle()
    assert shown == ["The disk is full."]


QUITTING = """
import time
from qtpy.QtCore import QCoreApplication, QTimer
from histolens.common.threads import thread_map
from histolens.plugin.jobs import WriteQueue

app = QCoreApplication([])
queue = WriteQueue(app)
queue.submit(lambda progress: time.sleep(0.5) or progress(1, "") or print("first"))
queue.submit(lambda _: print(*thread_map(str, ["second"])))
QTimer.singleShot(0, app.quit)
app.exec()
"""


def test_quitting_waits_for_the_writes():
    done = subprocess.run([sys.executable, "-c", QUITTING], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["first", "second"]), done.stderr
