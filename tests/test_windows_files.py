"""Whole jobs among files that are held open, names that Windows forbids, and long paths."""

import os
import subprocess
import sys

import numpy as np
import pytest

import histolens as hl
from histolens import cli
from histolens.annotations import Project, State
from histolens.annotations.project.autosave import Autosaver
from histolens.annotations.project.document import Document
from histolens.annotations.readers.roster import add_reader
from histolens.annotations.study.project_export import export_project
from histolens.batch import run_batch
from histolens.common import errors, files
from histolens.slides import Window, checks
from histolens.slides.readers.opening import read_header
from tests.annotations.labels.test_annotation import fill
from tests.annotations.project.test_project import write_field
from tests.batch.cohorts import cohort, field, outputs, recipe
from tests.holding import held
from tests.slides.files import save, write_czi, write_pyramid, write_scn, write_svs

ABROAD = "Łódź 病理 Ωμέγα"


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path / "study")
    project.add([write_field(tmp_path / f"{seed}.png", seed, (60, 80)) for seed in range(5)])
    return project


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(files, "_PAUSES_SECONDS", (0.01,))


def paint(project, number=0, row=0):
    document = Document(project.open_image(project.entries[number]), project)
    document.sync()
    fill(document.annotation, Window(row, 0, row + 1, 9), State.ROI)
    document.sync()
    return document


def saved_rows(project):
    return int((project.annotation(project.entries[0]).states() == State.ROI).sum()) // 9


@pytest.mark.parametrize("readable", [True, False])
def test_a_stroke_is_saved_whichever_file_a_scanner_is_reading(project, readable):
    document = paint(project)
    for row, path in enumerate(sorted(project.folder.rglob("*.json")), 1):
        with held(path, seconds=0.1, readable=readable):
            fill(document.annotation, Window(row, 0, row + 1, 9), State.ROI)
            document.annotation.finish(document.annotation.window)
            document.sync()
        assert (document.problem or "", saved_rows(project)) == ("", row + 1), path
        document.annotation.reopen()
        document.sync()


@pytest.mark.parametrize("readable", [True, False])
def test_labels_that_stay_open_are_named_and_saved_later(project, impatient, readable):
    document, saver = paint(project), Autosaver(lambda *_: None)
    path = project.labels_path(project.entries[0].id)
    with held(path, readable=readable):
        fill(document.annotation, Window(1, 0, 2, 9), State.ROI)
        saver.request(document)
        saver.flush()
        assert f"{path.name}: Another program has it open" in document.problem
    saver.request(*saver.failed)
    saver.flush()
    assert (saver.failed, saved_rows(project)) == ([], 2)


def test_a_readers_list_that_is_held_is_not_taken_for_an_empty_one(project, impatient):
    second = add_reader(project, "Ann", "Bea")
    paint(second)
    (work_list,) = second.labels_folder.glob("*.json")
    with held(work_list), pytest.raises(hl.HistoLensError, match="Another program"):
        second.refresh()


def test_an_image_that_is_held_is_not_called_damaged(tmp_path, impatient):
    path = save(tmp_path / "a.png", field(0))
    decode = checks.decoding(path.name)(read_header(path).read)
    for use in (lambda: hl.open_image(path), decode):
        with held(path), pytest.raises(hl.HistoLensError, match="Another program has it open"):
            use()


def test_a_table_that_is_open_in_excel_is_named(project, tmp_path, impatient, capsys):
    paint(project)
    command = ["measure", str(project.folder), "--out", str(tmp_path / "out")]
    assert cli.main(command) == 0
    with held(tmp_path / "out" / "images.csv", readable=True):
        assert cli.main(command) == 1
    assert "images.csv: Another program has it open" in capsys.readouterr().err


def test_an_output_that_is_open_fails_alone_and_is_made_next_time(tmp_path, impatient):
    images, out = cohort(tmp_path / "in", "a.png", "b.png"), tmp_path / "out"
    run_batch("normalize", [images], out, recipe())
    with held(out / "a.png", readable=True):
        (failed,) = run_batch("normalize", [images], out, recipe(strength=0.5)).failed
    assert "Another program has it open" in failed.problem and failed.problem.endswith("a.png")
    assert not run_batch("normalize", [images], out, recipe(strength=0.5)).failed
    assert set(outputs(out)) == {"a.png", "b.png"}


def test_images_with_forbidden_names_each_get_their_files(project, tmp_path):
    names = ["NUL", "aux.png", "a:b?.", "A-B-", "x" * 300]
    project.update({e.id: {"name": n} for e, n in zip(project.entries, names, strict=True)})
    for number in range(len(names)):
        paint(project, number)
    export_project(project, tmp_path)
    assert not run_batch("detect", [project.folder], tmp_path / "out").failed
    for folder in ("study ROIs", "out"):
        made = [path.name for path in (tmp_path / folder).glob("*.geojson")]
        assert len({name.casefold() for name in made}) == len(names)
        assert all(files.safe_name(name[:100]) == name[:100] for name in made)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.jpg", save),
        ("a.tif", write_pyramid),
        ("a.svs", write_svs),
        ("a.scn", lambda path, rgb: write_scn(path, rgb, 100, 100)),
        ("a.czi", lambda path, rgb: write_czi(path, [rgb])),
    ],
)
def test_a_slide_opens_in_any_script_and_is_let_go_of(tmp_path, name, write):
    (tmp_path / ABROAD).mkdir()
    path = write(tmp_path / name, np.tile(field(0), (2, 2, 1)))
    with hl.open_image(path) as slide:
        expected = slide.read()
    path = path.rename(tmp_path / ABROAD / f"{ABROAD} {name}")
    with hl.open_image(path) as slide:
        np.testing.assert_array_equal(slide.read(), expected)
    path.unlink()


def test_past_the_limit_of_windows_the_length_is_given_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "longest_path", lambda: 259)
    images = cohort(tmp_path / "in", "a.png", "b" * 90 + ".png")

    def path_of(length):
        return tmp_path / ("x" * (length - len(str(tmp_path)) - 1))

    for use in (
        lambda: Project.create(path_of(150)),
        lambda: run_batch("separate", [images], path_of(230)),
        lambda: hl.write_image(f"{path_of(256)}.png", field(0)),
        lambda: hl.open_image(f"{path_of(256)}.png"),
    ):
        with pytest.raises(hl.HistoLensError, match=r"too long for this computer, by \d+ char"):
            use()
    (failed,) = run_batch("separate", [images], path_of(190)).failed
    assert "too long" in failed.problem and failed.file.startswith("bb")
    assert not list(path_of(190).glob("bb*"))

    project = Project.create(path_of(149))
    project.add([images / "a.png"])
    for view in (add_reader(project, "Ann", "Bea"), project.consensus()):
        document = paint(view)
        document.annotation.finish(document.annotation.window)
        document.sync()
    assert 240 < max(len(str(path)) for path in project.folder.rglob("*")) <= 259


@pytest.mark.parametrize("console", [True, False])
def test_a_batch_runs_with_a_western_console_or_none(tmp_path, console):
    cohort(tmp_path / ABROAD, f"{ABROAD}.png")
    (tmp_path / ABROAD / f"broken {ABROAD}.png").touch()
    python = sys.executable if console else sys.executable.replace("python.exe", "pythonw.exe")
    silence = "" if console else "sys.stdout = sys.stderr = sys.__stdout__ = sys.__stderr__ = None"
    program = f"import sys\n{silence}\nfrom histolens import cli\nsys.exit(cli.main())"
    done = subprocess.run(
        [python, "-c", program, "separate", ABROAD, "--out", f"{ABROAD} out"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=console,
    )
    assert done.returncode == 1
    assert (tmp_path / f"{ABROAD} out" / f"{ABROAD}_eosin.png").exists()
    assert not console or b"failed: broken" in done.stderr
