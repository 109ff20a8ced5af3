from dataclasses import replace

import numpy as np
import pytest

import histolens as hl
from histolens.desktop.add_ons import DEEP
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.detection.train import scale_question
from histolens.rois.metrics import HeldOut
from histolens.rois.roi_parameters import FEATURE_SETS
from histolens.slides.phantom import he_phantom
from tests.rois.detectors import class_example, dice


@pytest.fixture
def project(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for seed in range(3):
        phantom = he_phantom((224, 256), seed)
        mask = np.dstack([phantom.roi * np.uint8(255)] * 3)
        hl.write_image(tmp_path / "data" / "images" / f"{seed}.png", phantom.image)
        hl.write_image(tmp_path / "data" / "masks" / f"{seed}.png", mask)
    project = hl.Project.create(tmp_path / "project")
    project.import_masks(tmp_path / "data")
    return project


@pytest.fixture
def widget(user):
    widget = user.dock(DetectionWidget)
    widget.tabs.setCurrentIndex(2)
    return widget


def choose_features(user, widget, name):
    choices = widget.training.features.controls["features"].editor
    choices.native.setCurrentText(FEATURE_SETS[name])
    user.settle()


def test_train_compare_go_back_save_and_load(session, user, widget, project, tmp_path):
    panel = widget.training
    with pytest.raises(AssertionError, match="ground truth first"):
        user.click(panel, "Train")
    session.project.value = project
    user.click(panel, "Train")
    trained = session.detector.value
    assert trained.is_trained and project.detector().identity == trained.identity
    assert f"Dice {trained.held_out.dice:.2f}" in panel.description.text()
    assert (
        f"previous detector: Dice {trained.held_out.previous_dice:.2f}" in panel.description.text()
    )
    plotted = [list(plot.lines[0][1]) for plot in panel.plots if not plot.isHidden()]
    assert len(panel.energies) == 2
    assert plotted == [values for values in panel.energies.values() if values[-1] < values[0]]

    user.choose_in_dialog(tmp_path / "mine.json")
    user.click(panel, "Save…")
    user.click(panel, "Go back")
    assert session.detector.value == project.detector() == hl.Detector.builtin()
    user.click(panel, "Load…")
    assert session.detector.value.identity == trained.identity
    user.choose_in_dialog(project.folder / "project.json")
    user.click(panel, "Load…")
    assert "not a HistoLens detector" in panel.status.text()
    assert session.detector.value.identity == trained.identity


def test_training_again_measures_nothing_that_is_unchanged(session, user, widget, project):
    session.project.value = project
    user.click(widget.training, "Train")
    first = session.detector.value
    user.monkeypatch.delattr("histolens.rois.learn.training.sample_example")
    user.click(widget.training, "Train")
    assert session.detector.value is not first
    assert session.detector.value.networks == first.networks


def test_a_detector_without_a_scale_asks_for_it(viewer, session, user, widget, project, tmp_path):
    session.project.value = project
    user.click(widget.training, "Train")
    field = he_phantom((224, 256), 4)
    viewer.add_image(field.image.repeat(2, 0).repeat(2, 1), rgb=True)
    user.settle()
    assert widget.scale_question.isHidden()
    session.set_pixel_size(0.25)
    user.settle()
    assert not widget.scale_question.isHidden()
    user.monkeypatch.setattr(scale_question, "ask_pixel_size", lambda *_: 0.5)
    user.click(widget.scale_question, "Type it…")
    assert widget.scale_question.isHidden() and project.detector().pixel_size_um == 0.5
    assert dice(widget.detecting.proposals.detection.mask[::2, ::2], field.roi) > 0.9


def test_evaluate_shows_each_class_and_the_confusion_matrix(session, user, widget, project):
    names = ("<b>Tumor", "Stroma", "Blood")
    examples = [replace(class_example(seed, str(seed)), classes=names) for seed in range(3)]
    user.monkeypatch.setattr(hl.Project, "examples", lambda *_: examples)
    session.project.value = project
    choose_features(user, widget, "published")
    user.click(widget, "Evaluate")
    text = widget.evaluation.table.text()
    rows = (widget.evaluation.report.parent / "evaluation-classes.csv").read_text("utf-8")
    stroma = float(rows.splitlines()[2].split(",")[2])
    assert f"2 Stroma</td><td align=right>{stroma:.3f}" in text and "1 &lt;b&gt;Tumor" in text


def test_cancelled_training_changes_nothing(session, user, widget, project):
    session.project.value = project
    user.click(widget.training, "Train", wait=False)
    user.click(widget.training.status.cancel_button)
    assert session.detector.value == hl.Detector.builtin() and project.detector() is None
    assert widget.training.start_button.isEnabled()


def test_a_project_or_a_recipe_brings_its_detector(session, user, widget, project):
    published = hl.Detector.builtin("published")
    project.set_detector(published)
    session.project.value = project
    user.settle()
    assert session.detector.value == published
    assert widget.detecting.sliders.weights["learned"].isHidden()
    strict = published.with_settings(published.settings.changed(threshold=0.9))
    session.detector.value = strict
    assert widget.detecting.sliders.settings["threshold"].value() == 0.9


def test_evaluate_shows_the_table_and_writes_the_report(session, user, widget, project):
    session.project.value = project
    choose_features(user, widget, "published")
    assert session.detector.value == hl.Detector.builtin("published")
    user.click(widget, "Evaluate")
    panel = widget.evaluation
    dice = (panel.report.parent / "evaluation.csv").read_text("utf-8").splitlines()[1].split(",")[4]
    assert panel.report.parent.parent == project.folder and "“published”" in panel.report.read_text(
        "utf-8"
    )
    assert f"{float(dice):.3f}" in panel.table.text() and "too good" in panel.status.text()

    project.update({entry.id: {"group": "one patient"} for entry in project.entries})
    user.click(widget, "Evaluate")
    assert "at least 3 patients" in panel.status.text() and panel.table.isHidden()


def test_a_folder_that_holds_no_model_gives_a_message(session, user, widget, project, tmp_path):
    if not DEEP.is_installed:
        pytest.skip("needs the deep extra")
    session.project.value = project
    choose_features(user, widget, "deep")
    user.choose_in_dialog(tmp_path / "data")
    user.click(widget.training, "Folder…")
    user.click(widget.training, "Train")
    assert str(tmp_path / "data") in widget.training.status.text()
    assert "Unexpected" not in widget.training.status.text()
    assert not session.detector.value.is_trained


@pytest.mark.parametrize(
    ("previous", "everything", "words"),
    [(0.76, 0.5, "worse than the previous"), (0.5, 0.71, "no better than"), (0.5, 0.5, "")],
)
def test_a_bad_result_is_said_in_words(session, user, widget, project, previous, everything, words):
    tested = HeldOut(
        groups=3,
        grouped=True,
        dice=0.62,
        balanced_error=0.4,
        dice_of_everything=everything,
        previous_dice=previous,
    )
    trained = hl.Detector.builtin().model_copy(update={"held_out": tested, "trained_on": ("a",)})
    user.monkeypatch.setattr("histolens.rois.train_on_examples", lambda *_, **__: trained)
    session.project.value = project
    user.click(widget.training, "Train")
    doubt = widget.training.status.text().partition("uses this detector.")[2]
    assert words in doubt and bool(doubt) == bool(words)
    elsewhere = tested.model_copy(update={"previous_on_same_images": False})
    trained = trained.model_copy(update={"held_out": elsewhere})
    user.click(widget.training, "Train")
    assert "worse" not in widget.training.status.text()
