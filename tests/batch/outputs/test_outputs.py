"""Nothing is overwritten that a run did not make, and nothing is made twice."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import histolens as hl
from histolens.batch import run_batch
from histolens.batch.outputs.folder import OutputFolder
from histolens.batch.outputs.naming import Names, folded, preferred_bases
from histolens.batch.outputs.record import BatchRecord
from histolens.common.errors import longest_path
from tests.batch.cohorts import (
    cohort,
    field,
    outputs,
    pixels,
    recipe,
    reference,
    rows,
    save,
    visible_files,
)


def normalize(inputs, out, **choices):
    return run_batch("normalize", inputs, out, recipe(**choices))


def redone(summary):
    return {outcome.file for outcome in summary.outcomes if not outcome.skipped}


@given(st.lists(st.from_regex(r"(d/|D/)?(a|A|é|e\u0301)(_2|_png|_jpg)?\.(png|jpg|ome\.tif)\Z")))
def test_bases_differ_on_every_disk(names):
    handed_out = Names([])
    bases = [handed_out.claim(base) for base in preferred_bases(names)]
    assert len({folded(base) for base in bases}) == len(names)
    assert [Path(base).parent for base in bases] == [Path(name).parent for name in names]


def test_namesakes_each_get_their_own_output(tmp_path, out):
    cohort(tmp_path / "one", "a.png", "a.jpg", "a_png.bmp")
    save(tmp_path / "two" / "a.png", field(3))
    inputs = [*sorted((tmp_path / "one").iterdir()), tmp_path / "two" / "a.png"]
    table = rows(normalize(inputs, out).table)
    assert len({row["output"].lower() for row in table.values()}) == 4
    for path, row in zip(inputs, table.values(), strict=True):
        np.testing.assert_array_equal(pixels(out / row["output"]), hl.normalize(path, reference()))


def test_another_folder_with_the_same_names_does_not_replace_outputs(images, tmp_path, out):
    normalize([images], out)
    first = outputs(out)
    normalize([save(tmp_path / "other" / "a.png", field(3)).parent], out)
    assert outputs(out).items() > first.items()


@pytest.mark.parametrize("inside", [".", "results", "sub"])
def test_outputs_among_the_inputs(images, inside):
    originals = visible_files(images)
    for _ in range(2):
        for task in ("normalize", "separate", "detect"):
            summary = run_batch(task, [images], images / inside, recipe())
            assert sorted(rows(summary.table)) == sorted(originals)
    assert not redone(summary)
    assert visible_files(images).items() >= originals.items()


def test_a_glob_that_catches_outputs_and_clutter(tmp_path):
    cohort(tmp_path, "a.png", "b.jpg")
    (tmp_path / "Thumbs.db").write_bytes(b"junk")
    for _ in range(2):
        summary = normalize([path for path in tmp_path.iterdir() if path.is_file()], tmp_path)
        assert {(each.file, *each.outputs) for each in summary.outcomes} == {
            ("a.png", "a_normalized.png"),
            ("b.jpg", "b_normalized.png"),
        }


def test_outputs_can_be_the_inputs_of_another_task(images, out):
    normalize([images], out)
    assert len(run_batch("detect", [out], out).outcomes) == 3


def test_hidden_files_are_not_images(images, out):
    cohort(images, "._a.png", ".cache/d.png")
    (images / "Thumbs.db").write_bytes(b"junk")
    assert [each.file for each in normalize([images], out).outcomes] == [
        "a.png",
        "b.jpg",
        "sub/c.png",
    ]


def test_the_users_files_stay(images, out):
    (out / "b.png").mkdir(parents=True)
    for name in ("a.png", "report.csv"):
        (out / name).write_text("mine")
    for strength in (1, 0.5):
        summary = normalize([images], out, strength=strength)
        assert summary.table.name == "report_2.csv"
        assert set(outputs(out)) == {"a.png", "a_2.png", "b_2.png", "sub/c.png"}
    assert (out / "a.png").read_text("utf-8") == (out / "report.csv").read_text("utf-8") == "mine"
    (out / "report.csv").unlink()
    assert normalize([images], out).table.name == "report.csv"
    assert not list(out.glob("report_2*"))


def test_an_output_that_the_user_edited_stays(images, out):
    normalize([images], out)
    edited = save(out / "a.png", field(3)).read_bytes()
    assert redone(normalize([images], out)) == {"a.png"}
    assert (out / "a.png").read_bytes() == edited
    assert not redone(normalize([images], out))


def test_a_rerun_redoes_only_what_changed(images, out):
    first = rows(normalize([images], out).table)
    written = (out / "b.png").stat().st_mtime_ns
    os.utime(images / "b.jpg")
    again = normalize([images], out, densities=False)
    assert not redone(again)
    assert rows(again.table) == first

    before = (images / "a.png").stat()
    save(images / "a.png", field(3))
    os.utime(images / "a.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    (out / "sub" / "c.png").unlink()
    assert redone(normalize([images], out)) == {"a.png", "sub/c.png"}
    np.testing.assert_array_equal(pixels(out / "a.png"), hl.normalize(field(3), reference()))
    assert (out / "b.png").stat().st_mtime_ns == written

    assert len(redone(normalize([images], out, field_format="tiff"))) == 3
    assert set(outputs(out)) == {"a.tif", "b.tif", "sub/c.tif"}


def test_a_new_namesake_renames_nothing(images, out):
    normalize([images], out)
    first = outputs(out)
    save(images / "a.jpg", field(3))
    assert redone(normalize([images], out)) == {"a.jpg"}
    assert outputs(out).items() > first.items()


def test_folders_can_move(images, out, tmp_path):
    normalize([images], out)
    moved = shutil.copytree(out, tmp_path / "deeper" / "out", copy_function=shutil.copyfile)
    assert not redone(normalize([images], moved))
    assert not redone(normalize([images.rename(tmp_path / "renamed")], moved))
    assert not redone(normalize([tmp_path / "renamed"], moved))


def test_the_record_stays_short_and_survives_a_torn_line(images, out):
    for strength in (1, 0.9, 0.8):
        normalize([images], out, strength=strength)
    record = out / ".histolens" / "record.jsonl"
    record.write_bytes(record.read_bytes() + b'{"format": "HistoLens ba')
    assert not redone(normalize([images], out, strength=0.8))
    assert len(record.read_text("utf-8").splitlines()) <= 5


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "newer HistoLens"), ({"base": "../in/a"}, "outside")],
)
def test_a_record_that_cannot_be_trusted_is_refused(images, out, change, message):
    normalize([images], out)
    record = out / ".histolens" / "record.jsonl"
    record.write_text(json.dumps(json.loads(record.read_text("utf-8").splitlines()[0]) | change))
    with pytest.raises(hl.HistoLensError, match=message):
        normalize([images], out)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_stop_while_an_output_is_replaced_leaves_no_stray(images, out, monkeypatch, recorded):
    normalize([images], out)
    append = BatchRecord.append

    def stop(record, entry):
        if recorded:
            append(record, entry)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BatchRecord, "append", stop)
        normalize([images], out, strength=0.5)
    normalize([images], out, strength=0.5)
    assert set(visible_files(out)) == {"a.png", "b.png", "sub/c.png", "report.csv", "report.html"}


def test_killed_runs_resume(tmp_path, out):
    images = cohort(tmp_path / "in", *(f"{number}.png" for number in range(60)))
    recipe().save(tmp_path / "recipe.json")
    command = ["-m", "histolens", "normalize", images, "--recipe", tmp_path / "recipe.json"]
    for enough in (3, 20):
        with subprocess.Popen([sys.executable, *command, "--out", out]) as child:
            while child.poll() is None and len(list(out.glob("*.png"))) < enough:
                time.sleep(0.002)
            child.kill()
    finished = {path.name for path in out.glob("*.png")}
    assert len(finished) >= 20
    assert not redone(normalize([images], out)) & finished
    normalize([images], tmp_path / "clean")
    assert outputs(out) == outputs(tmp_path / "clean")
    assert not list(out.rglob("*.partial"))


def test_a_cancelled_run_reports_and_resumes(tmp_path, out):
    images = cohort(tmp_path / "in", *(f"{number}.png" for number in range(80)))

    def cancel(fraction, message):
        if fraction > 0.05:
            raise hl.Cancelled

    with pytest.raises(hl.Cancelled):
        run_batch("normalize", [images], out, recipe(), progress=cancel)
    unfinished = {file for file, row in rows(out / "report.csv").items() if not row["output"]}
    assert 0 < len(unfinished) == 80 - len(outputs(out)) < 80
    assert redone(normalize([images], out)) == unfinished


def test_two_runs_do_not_share_a_folder(images, out):
    with OutputFolder.open(out, "detect"), pytest.raises(hl.HistoLensError, match="Another run"):
        normalize([images], out)


def test_odd_names(tmp_path, out):
    longest = min(255, longest_path() - len(str(out)) - 1)
    names = ["é ü #1.PNG", ".png".rjust(longest, "x"), "50%_[a].png", "a.b.c.png"]
    if sys.platform == "linux":
        names.append(os.fsdecode(b"caf\xe9.png"))
    images = cohort(tmp_path / "in", *names)
    assert not normalize([images], out).failed
    assert not redone(normalize([images], out))
    assert len(run_batch("separate", [images], out).failed) == 1, "only the name that is too long"
