"""A pathologist's first sitting, all by mouse, on real fields."""

import csv
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from qtpy.QtWidgets import QDockWidget
from scipy import ndimage

import histolens as hl
from histolens.annotations import State
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.normalization.normalization_widget import NormalizationWidget
from histolens.plugin.separation.separation_widget import SeparationWidget
from histolens.rois.attention.energy import ErrorCosts
from histolens.rois.learn import tuning
from histolens.rois.metrics import Agreement, ClassAgreement
from tests.data import DATA, needs_data
from tests.plugin.driving import drag

GLAS = DATA / "roi" / "glas"


def one_field_of_each_patient():
    with (GLAS / "index.csv").open() as index:
        return list({row["group"]: row["stem"] for row in csv.DictReader(index)}.values())


def glands(stem):
    return np.asarray(Image.open(GLAS / "masks" / f"{stem}.png")) == 255


def error_of(mask, stem):
    return Agreement.of(mask, glands(stem), np.ones_like(mask)).balanced_error


def energy_of(detector, masks):
    return sum(
        ErrorCosts.of(roi, np.ones_like(roi)).villegas_marichal(
            detector.detect(GLAS / "images" / name).mask
        )
        for name, roi in masks.items()
    )


def bring_forward(user, widget, tab=None):
    dock = next(d for d in widget.window().findChildren(QDockWidget) if d.isAncestorOf(widget))
    dock.raise_()
    if tab is not None:
        index = [widget.tabs.tabText(at) for at in range(widget.tabs.count())].index(tab)
        drag(widget.tabs, [widget.tabs.tabRect(index).center()])
    user.settle()


def correct_the_worst_error(user, widget, wrong, brush):
    depth = ndimage.distance_transform_edt(np.pad(wrong, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    reach = depth.max() / 2
    user.click(widget, brush)
    user.stroke((row, column - reach), (row, column), (row, column + reach))
    return row, column


@needs_data
@pytest.mark.window
def test_the_whole_loop(viewer, session, user, tmp_path):
    separation, normalization, detection = map(
        user.dock, (SeparationWidget, NormalizationWidget, DetectionWidget)
    )
    editor = LabelsEditor.of(session)
    *taught, unseen = one_field_of_each_patient()[:4]

    def open_field(widget, stem):
        user.choose_in_dialog(GLAS / "images" / f"{stem}.png")
        user.click(widget, "Open…")

    bring_forward(user, separation)
    open_field(separation, taught[0])
    source, pixels = session.source.data, np.array(session.source.data)
    user.click(separation, "Separate stains")
    hematoxylin = session.layers.get("stain 0")
    before = np.array(hematoxylin.data)
    user.drag_slider(separation.sliders.alpha[0], 0.9, steps=3)
    assert hematoxylin.visible and not np.array_equal(hematoxylin.data, before)

    bring_forward(user, normalization)
    user.choose_in_dialog(GLAS / "images" / f"{unseen}.png")
    user.click(normalization, "From files…")
    assert not np.array_equal(viewer.layers["Normalized"].data, pixels)

    bring_forward(user, detection, "Detect")
    saved, gains = {}, []
    for stem in taught:
        if stem != taught[0]:
            open_field(detection, stem)
        user.click(detection, "Detect ROIs")
        assert all(name in viewer.layers for name in ("Itti", "Entropy", "Saliency"))
        annotation, truth = editor.annotation, glands(stem)
        at_first = error_of(annotation.roi(), stem)
        for _ in range(2):
            missed = correct_the_worst_error(user, detection, truth & ~annotation.roi(), "ROI")
            added = correct_the_worst_error(user, detection, ~truth & annotation.roi(), "Not ROI")
            assert annotation.states()[missed] == State.ROI
            assert annotation.states()[added] == State.NOT_ROI
        gains.append(at_first - error_of(annotation.roi(), stem))
        user.choose_in_dialog(tmp_path)
        user.click(detection, "Save as ground truth")
        saved[f"{stem}.png"] = annotation.roi()
    assert sum(gains) > 0
    np.testing.assert_array_equal(source, pixels)

    bring_forward(user, detection, "Train")
    tune_decision = Mock(wraps=tuning.tune_decision)
    user.monkeypatch.setattr(tuning, "tune_decision", tune_decision)
    user.click(detection.training, "Train")
    project = hl.Project.open(tmp_path)
    assert [entry.name for entry in project.entries] == list(saved)
    for entry in project.entries:
        np.testing.assert_array_equal(project.annotation(entry).roi(), saved[entry.name])
    # The plot shows the lowest error so far, so measure the saved settings on the held-out crops.
    _, errors = detection.training.energies.values()
    crops, _ = tune_decision.call_args_list[0].args
    at_start, at_end = (
        sum((c.agreement(c.decider.decide(settings).labels()) for c in crops), ClassAgreement())
        for settings in (hl.Detector.builtin().settings, project.detector().settings)
    )
    at_start, at_end = at_start.balanced_error, at_end.balanced_error
    assert errors[0] == pytest.approx(100 * at_start)
    assert at_end <= at_start and (at_end < at_start) == (errors[-1] < errors[0])
    assert "cannot be judged" in detection.training.description.text()
    assert "Go back" not in detection.training.status.text()
    assert energy_of(project.detector(), saved) < energy_of(hl.Detector.builtin(), saved)

    bring_forward(user, detection, "Detect")
    open_field(detection, unseen)
    user.click(detection, "Detect ROIs")
    found = editor.annotation.roi()
    np.testing.assert_array_equal(found, project.detector().detect(session.slide).mask)
    assert not np.array_equal(found, hl.detect_rois(session.slide).mask)
