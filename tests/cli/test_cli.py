import os
import re
import shlex
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import numpy as np
import pytest

import histolens as hl
from histolens.batch import Recipe
from histolens.cli import main
from histolens.cli.parser import COMMANDS
from histolens.slides.phantom import he_phantom
from histolens.stains import StainSettings, fit_reference
from tests.batch.cohorts import cohort, field, outputs, pixels, recipe, reference, rows, save
from tests.cli.command_reference import PAGE, expected_page


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return cohort(tmp_path / "study", "a.png", "b.jpg", "sub/c.png")


@pytest.fixture
def truth(tmp_path):
    for seed in range(6):
        phantom = he_phantom((224, 224), seed)
        save(tmp_path / "truth" / "images" / f"{seed}.png", phantom.image)
        save(tmp_path / "truth" / "masks" / f"{seed}.png", phantom.roi)
    groups = "".join(f"{seed},patient {seed}\n" for seed in range(6))
    (tmp_path / "truth" / "index.csv").write_text(f"stem,group\n{groups}")
    return tmp_path / "truth"


def run(line):
    try:
        return main(shlex.split(line))
    except SystemExit as stop:
        return stop.code or 0


def test_the_page_lists_the_real_commands_and_options():
    page = PAGE.read_text("utf-8")
    assert page == expected_page(), "run python -m tests.cli.command_reference"
    assert set(re.findall(r"\| `histolens (\w+)", page)) == set(COMMANDS)


def test_the_pages_examples_run(truth, tmp_path):
    for line in re.findall(r"^histolens (.*)", PAGE.read_text("utf-8"), re.MULTILINE):
        assert run(line) == 0, line
    detector = hl.Detector.load("glands.json")
    assert detector.is_trained
    detector = detector.with_settings(detector.settings.changed(threshold=0.4))
    expected = detector.detect("normalized/a.png").mask
    np.testing.assert_array_equal(pixels(tmp_path / "rois" / "a_rois.png") > 0, expected)
    assert "Dice" in (tmp_path / "evaluation" / "evaluation.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_nothing_heavy_and_suits_any_console(command):
    line = [sys.executable, "-X", "importtime", "-m", "histolens", *command.split(), "--help"]
    done = subprocess.run(line, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert done.stdout.startswith(b"usage: histolens")
    assert not re.search(rb"\| +(numpy|pydantic|napari|cv2|rich)\b", done.stderr)


def test_version(capsys):
    assert run("--version") == 0
    assert capsys.readouterr().out == f"histolens {version('napari-histolens')}\n"


@pytest.mark.parametrize(
    "given", ["study/b.jpg", "profile.json", "study/b.jpg --reference study/sub"]
)
def test_references(tmp_path, given):
    reference().save("profile.json")
    assert run(f"normalize study/a.png --reference {given} --out out") == 0
    pooled = ["study/b.jpg", "study/sub/c.png"]
    expected = hl.normalize(field(), fit_reference(pooled) if " " in given else given)
    np.testing.assert_array_equal(pixels(tmp_path / "out" / "a.png"), expected)


def test_options_override_a_recipe(tmp_path):
    recipe(strength=0.5, stains=StainSettings(beta=3, gamma=2)).save("recipe.json")
    line = (
        "normalize study/a.png --recipe recipe.json --out out study/b.jpg --beta auto --alpha 5 9"
    )
    assert run(line) == 0
    assert set(outputs(tmp_path / "out")) == {"a.png", "b.png"}
    used = Recipe.load(next((tmp_path / "out" / ".histolens" / "recipes").iterdir()))
    assert (used.strength, used.stains) == (0.5, StainSettings(stains="H&E", alpha=(5, 9), gamma=2))


def test_a_bad_file_gives_a_summary_and_status_1(study, tmp_path, capsys):
    (study / "bad.png").write_text("not a picture")
    assert run("separate study --out out") == 1
    printed = capsys.readouterr()
    assert "4 images" in printed.out
    assert "failed: bad.png" in printed.err
    assert rows(tmp_path / "out" / "report.csv")["a.png"]["output"] == "a_hematoxylin.png"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("sperate study", 1, "-m histolens separate"),
        ("separate study", 2, "--out"),
        ("separate nowhere --out out", 1, "nowhere does not exist"),
        ("separate empty --out out", 1, "No images"),
        ("separate study --out notes.txt", 1, "it is a file"),
        ("separate study --out result.png", 1, "names a folder"),
        ("separate study --out out --beta 0", 2, "must be between"),
        ("separate study --out out --beta nan", 2, "must be between"),
        ("separate study --out out --beta 1,5", 2, "not a number"),
        ("separate study --out out --alpha 1 2 3", 1, "each of the 2 stains"),
        ("separate study --out out --recipe notes.txt", 1, "not a HistoLens recipe"),
        ("normalize study --out out", 1, "Give --reference"),
        ("normalize study --out out --reference glass.png", 1, "cannot be the reference"),
        ("normalize study --out out --reference gone.png", 1, "gone.png does not exist"),
        ("detect study --out out --detector notes.txt", 1, "not a HistoLens detector"),
        ("detect study --out out --detector empty", 1, "not a project"),
        ("detect study --out out --features published --learned-weight 1", 1, "no learned map"),
        ("train study --out out", 1, "masks"),
        ("train study --out notes.txt", 1, "will not be replaced"),
        ("evaluate nowhere --out out", 1, "nowhere"),
    ],
)
def test_mistakes_get_a_sentence(tmp_path, capsys, line, status, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("mine")
    save(tmp_path / "glass.png", np.full((64, 64, 3), 243, np.uint8))
    assert run(line) == status
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_project_is_trained_and_then_detects_with_its_detector(truth, tmp_path):
    project = hl.Project.create(tmp_path / "project")
    project.import_masks(truth)
    assert run("train project") == 0
    hl.write_image(tmp_path / "new.png", pixels(truth / "images" / "0.png")[::-1])
    project.add([tmp_path / "new.png"])
    assert run("detect project --out out") == 0
    detector = hl.Project.open(tmp_path / "project").detector()
    assert detector.is_trained
    expected = detector.detect(tmp_path / "new.png").mask
    np.testing.assert_array_equal(pixels(tmp_path / "out" / "new_rois.png") > 0, expected)
    finished = project.annotation(project.entries[0]).to_mask()
    np.testing.assert_array_equal(pixels(tmp_path / "out" / "0_rois.png") > 0, finished)


def test_files_go_to_the_viewer(monkeypatch):
    opened = []
    monkeypatch.setattr("histolens.plugin.launch.open_viewer", opened.extend)
    assert run("study/a.png study/b.jpg") == 0
    assert [path.name for path in opened] == ["a.png", "b.jpg"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals to send")
def test_a_stop_signal_leaves_a_report(study, tmp_path):
    cohort(study, *(f"{number}.png" for number in range(200)))
    line = [sys.executable, "-m", "histolens", "separate", "study", "--out", "out"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not any((tmp_path / "out").glob("*.png")):
            time.sleep(0.005)
        child.send_signal(signal.SIGTERM)
        assert child.stderr.read().endswith("Stopped.\n")
    assert child.returncode == 130
    assert len(rows(tmp_path / "out" / "report.csv")) == 203


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_table_of_groups_reaches_the_areas_of_whole_slides(
    truth, tmp_path, monkeypatch, capsys, command
):
    hl.Project.create(tmp_path / "project").import_masks(truth)
    monkeypatch.setattr("histolens.annotations.project.entries.MAX_FIELD_PIXELS", 100)
    monkeypatch.setattr("histolens.annotations.project.ground_truth.MAX_AREA_SIDE", 200)
    (tmp_path / "groups.csv").write_text(
        "slide,patient\n" + "".join(f"{n}.png,P{n // 2}\n" for n in range(6))
    )
    given = []

    def stop(examples, *_, **__):
        given.extend(examples)
        raise hl.Cancelled

    monkeypatch.setattr(hl.rois, "train_on_examples" if command == "train" else command, stop)
    run(f"{command} project --groups groups.csv --out out")
    assert len(given) == 24
    assert all(example.group == f"P{int(example.image.stem) // 2}" for example in given)
    assert "6 of 6 images in 3 groups" in capsys.readouterr().out
