"""A decoder that crashes, in whichever process opens the file."""

import os
import subprocess
import sys

import pytest

from tests.batch.cohorts import cohort, reference, rows

CRASHING_DECODER = """
import os, sys

def crash(event, arguments):
    if event == "open" and str(arguments[0]).endswith("bad.tif"):
        frame = sys._getframe()
        while frame := frame.f_back:
            if frame.f_code.co_name in ("open_image", "read_header"):
                os._exit(139)

sys.addaudithook(crash)
"""


@pytest.fixture
def run(tmp_path):
    cohort(tmp_path / "in", "a.png", "bad.tif", "c.png")
    reference().save(tmp_path / "profile.json")
    (tmp_path / "sitecustomize.py").write_text(CRASHING_DECODER)
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    return lambda options: subprocess.run(
        [sys.executable, "-m", "histolens", "normalize", "in", "--out", "out", *options.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    "options", ["--reference auto", "--reference profile.json --share-fit all"]
)
def test_a_file_that_crashes_a_decoder_fails_alone(run, tmp_path, options):
    done = run(options)
    assert done.returncode == 1
    assert "failed: bad.tif: Working on it crashed" in done.stderr
    made = {name: row["output"] for name, row in rows(tmp_path / "out" / "report.csv").items()}
    assert made == {"a.png": "a.png", "bad.tif": "", "c.png": "c.png"}


def test_a_reference_that_crashes_a_decoder_is_named(run):
    done = run("--reference in")
    assert (done.returncode, done.stdout) == (1, "")
    assert "bad.tif cannot be the reference" in done.stderr
