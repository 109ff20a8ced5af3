"""A real Dask scheduler and workers, started here and listening on loopback only."""

import ctypes
import json
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from histolens import HistoLensError
from histolens.batch import run_batch
from histolens.batch.workers import cluster as connection
from tests.batch.cohorts import cohort, outputs, recipe, rows

# Dask serves a health page even without a dashboard, so that too is kept on loopback.
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

needs_dask = pytest.mark.skipif(
    sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"),
    reason="importing distributed waits for the clock to stand still, which Wine's never does",
)


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return processes[-1]

    try:
        contact = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", contact)
        options = ("--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
        workers = [start("worker", "--scheduler-file", contact, *options) for _ in range(2)]
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(contact.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=200)
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)
    finally:
        for process in processes:
            process.kill()
            process.wait()


@needs_dask
def test_losing_a_worker_changes_nothing_and_losing_the_scheduler_is_told(cluster, tmp_path, out):
    images = cohort(tmp_path / "in", *(f"{number % 3}/{number}.png" for number in range(48)))
    (images / "broken.png").touch()
    killed_at = []

    def killer(process):
        def progress(fraction, message):
            if fraction > 0.3 and process.poll() is None:
                process.kill()
                process.wait()
                killed_at.append(fraction)

        return progress

    options = {"scheduler": cluster.address, "progress": killer(cluster.workers[0])}
    remote = run_batch("normalize", [images], out, recipe(), **options)
    local = run_batch("normalize", [images], tmp_path / "local", recipe())
    assert killed_at[0] < 0.6
    assert len(outputs(out)) == 48
    assert outputs(out) == outputs(tmp_path / "local")
    assert rows(remote.table) == rows(local.table)

    options["progress"] = killer(cluster.scheduler)
    with pytest.raises(HistoLensError, match="Run it again"):
        run_batch("separate", [images], out, **options)
    assert any(row["status"] == "ok" for row in rows(out / "report.csv").values())


@needs_dask
def test_a_scheduler_that_does_not_answer(images, out, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(HistoLensError, match="No Dask scheduler answers"):
            run_batch("separate", [images], out, scheduler=address)
    assert not out.exists()


def test_without_the_extra(images, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(HistoLensError, match=r"-m histolens install cluster"):
        run_batch("separate", [images], out, scheduler="unused")
