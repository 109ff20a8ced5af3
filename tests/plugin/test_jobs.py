import threading
import time

import pytest
from qtpy.QtCore import QCoreApplication, QEvent, QObject

from histolens.common.errors import HistoLensError
from histolens.plugin.jobs import Runner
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
    def fail(_):
        raise HistoLensError("The slide is upside down.")

    runner, heard = Runner(parent), []
    runner.failed.connect(heard.append)
    runner.submit(fail)
    runner.submit(lambda _: "next", heard.append, interrupt=False)
    settle()
    assert heard == ["The slide is upside down.", "next"]


def test_destroying_the_parent_stops_the_job(parent):
    heard = []
    Runner(parent).submit(endless, heard.append)
    parent.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    settle(timeout=30)
    assert heard == []
    assert not jobs_running()
