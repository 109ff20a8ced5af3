import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histolens import Cancelled
from histolens.batch import run_batch
from histolens.batch.workers import processes, scheduling
from histolens.batch.workers.pace import Pace
from histolens.batch.workers.processes import ProcessPool, WorkerDiedError, report, standby
from histolens.batch.workers.scheduling import run_bounded
from histolens.slides.phantom import he_phantom
from tests.batch.cohorts import cohort, outputs, recipe
from tests.benchmarks.large_slides import large_slide


@given(st.lists(st.integers(0, 12), max_size=20), st.integers(1, 4))
def test_the_budget_and_the_slots_are_kept(costs, slots):
    active, seen = {}, []

    def work(index):
        active[index] = costs[index]
        seen.append(list(active.copy().values()))
        time.sleep(0.001)
        del active[index]
        return index

    with ThreadPoolExecutor(8) as pool:
        done = run_bounded(pool, work, enumerate(costs), list, slots=lambda: slots, budget=10)
        assert sorted(future.result() for _, future in done) == list(range(len(costs)))
    assert all(len(each) == 1 or (len(each) <= slots and sum(each) <= 10) for each in seen)


def test_jobs_that_fit_run_together():
    meeting = threading.Barrier(3, timeout=30)
    with ThreadPoolExecutor(3) as pool:
        items = [(None, 3)] * 3
        done = run_bounded(pool, lambda _: meeting.wait(), items, list, slots=lambda: 3, budget=9)
        assert sorted(future.result() for _, future in done) == [0, 1, 2]


def test_time_left_ignores_skipped_files_and_counts_a_running_slide():
    now = [0]
    pace = Pace([10**6] * 10 + [10**7], lambda: now[0])
    for index in range(10):
        pace.finish(index, skipped=index < 8)
    now[0] = 20
    assert pace.report({}) == (0.5, "10 of 11 done, about 2 min left")
    now[0] = 70
    assert pace.report({10: 0.5}) == (pytest.approx(0.75), "10 of 11 done, about 50 s left")


def test_a_local_run_opens_no_port_and_leaves_no_thread(images, out):
    fractions, sockets = [], []
    before = len(psutil.Process().net_connections("inet"))

    def watch(fraction, message):
        fractions.append(fraction)
        sockets.append(len(psutil.Process().net_connections("inet")))

    run_batch("normalize", [images], out, recipe(), progress=watch)
    assert max(sockets) <= before
    assert fractions[-1] == 1
    assert not [thread for thread in threading.enumerate() if "histolens-batch" in thread.name]


@pytest.fixture
def many(tmp_path, monkeypatch):
    """Files for two worker processes."""
    monkeypatch.setattr(scheduling, "core_count", lambda: 2)
    return cohort(tmp_path / "many", *(f"{number}.png" for number in range(100)))


STARTED = []


@pytest.fixture(autouse=True)
def noting_workers(monkeypatch):
    """Windows cannot always tell the command line of a child that is starting or ending."""

    def start(real=processes._start_worker):
        STARTED.append(worker := real())
        return worker

    STARTED.clear()
    monkeypatch.setattr(processes, "_start_worker", start)


def workers():
    return [worker for worker in STARTED if worker.poll() is None]


def test_two_processes_give_the_pixels_of_one(many, out, tmp_path):
    counts = []
    run_batch("normalize", [many], out, recipe(), progress=lambda *_: counts.append(len(workers())))
    assert (max(counts), workers()) == (2, [])
    run_batch("normalize", [many], tmp_path / "one", recipe(), memory_gb=0.25)
    assert len(outputs(out)) == 100
    assert outputs(out) == outputs(tmp_path / "one")


def test_a_killed_process_costs_no_work(many, out):
    victims = []

    def kill_one(fraction, message):
        if fraction > 0.2 and not victims:
            victims.append(workers()[0])
            victims[0].kill()

    summary = run_batch("normalize", [many], out, recipe(), progress=kill_one)
    assert (len(victims), summary.failed, len(outputs(out)), workers()) == (1, [], 100, [])


@pytest.mark.timeout(120, method="thread")
def test_a_worker_killed_while_handing_over_a_large_result_hangs_nothing():
    with ProcessPool(2) as pool:
        assert pool.submit(bytes, 2_000_000).result() == bytes(2_000_000)
        results = [pool.submit(bytes, 2_000_000) for _ in range(100)]
        results[5].result()
        for worker in workers():
            worker.kill()
        assert all(result.result() == bytes(2_000_000) for result in results)


def test_a_worker_that_dies_takes_only_its_own_job_with_it():
    with ProcessPool(2) as pool:
        sound, fatal = pool.submit(time.sleep, 0.3), pool.submit(os._exit, 1)
        assert isinstance(fatal.exception(), WorkerDiedError)
        assert sound.result() is None
        assert pool.submit(int, "3").result() == 3


def test_pools_pass_on_their_workers():
    with standby():
        (early,) = workers()
        with ProcessPool(2) as pool:
            wait([pool.submit(time.sleep, 0.2) for _ in range(2)])
        both = set(workers())
        assert len(both) == 2 and early in both
        for count in (1, 2):
            with ProcessPool(count) as pool:
                wait([pool.submit(time.sleep, 0.1) for _ in range(4)])
            assert set(workers()) == both
    assert workers() == []


def test_reports_and_errors_arrive_whatever_a_job_prints():
    reports = []
    with ProcessPool(1, lambda *values: reports.append(values)) as pool:
        pool.submit(print, "noise", flush=True)
        pool.submit(report, 3, 0.5)
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
    assert reports == [(3, 0.5)]


def test_a_slide_shows_its_progress_and_can_be_cancelled_part_way(tmp_path, out):
    slide = large_slide(tmp_path / "scan.tif", 6000, [he_phantom((512, 512)).image])

    def cancel(fraction, message):
        if 0 < fraction < 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        run_batch("separate", [slide], out, progress=cancel)
    assert (outputs(out), workers()) == ({}, [])
