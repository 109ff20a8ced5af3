import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import histolens as hl
from histolens.rois import Detector, LiveLearner, Strokes
from histolens.rois.live.strokes import MAX_MARKS
from tests.data import needs_data
from tests.rois.detectors import dice, phantom, trained
from tests.rois.fields import Field, corrections, live, load_fields, mean_dice, strokes_needed

FIELD = phantom(4)
UNMARKED = np.full(FIELD.roi.shape, -1)


def marked(where, labels):
    return np.where(where, labels, -1)


@pytest.mark.parametrize("features", ["standard", "published"])
def test_without_strokes_it_is_the_detector(features):
    for detector in trained(features), Detector.builtin(features):
        found = detector.detect(FIELD.image, strokes=UNMARKED)
        assert np.array_equal(found.labels, detector.detect(FIELD.image).labels)


@pytest.mark.parametrize("features", ["standard", "published"])
def test_a_few_strokes_teach_the_opposite_of_the_detector(features):
    section = cv2.blur(FIELD.concentrations.sum(axis=2), (9, 9)) > 0.02
    stroma = Field(FIELD.image, section & ~FIELD.roi, np.ones_like(FIELD.roi))
    assert strokes_needed(stroma, live(Detector.builtin(features), FIELD.image), most=20) <= 10


def test_a_stroke_that_agrees_leaves_a_good_proposal_alone():
    marks = UNMARKED.copy()
    marks[200:206] = FIELD.roi[200:206]
    found = trained().detect(FIELD.image, strokes=marks)
    assert dice(found.mask, trained().detect(FIELD.image).mask) > 0.95


def test_rejecting_one_roi_leaves_distant_ones():
    field = phantom(6, (541, 1700))
    stroke = np.zeros_like(field.roi)
    stroke[200:208, :300] = field.roi[200:208, :300]
    before = hl.detect_rois(field.image).mask
    after = hl.detect_rois(field.image, strokes=marked(stroke, 0)).mask
    assert (before & ~after).sum() > 2 * stroke.sum()
    assert np.array_equal(after[:, 1100:], before[:, 1100:])


def test_a_fully_marked_field_is_learned_and_undone_strokes_are_forgotten():
    learner = LiveLearner(Detector.builtin(), FIELD.image)
    before = learner.detect(Strokes()).mask
    found = learner.detect(learner.strokes(FIELD.roi.astype(int)))
    assert np.array_equal(found.mask, FIELD.roi) and dice(found.saliency > 0.5, FIELD.roi) > 0.9
    assert np.array_equal(learner.detect(Strokes()).mask, before)


@pytest.mark.parametrize("shape", [(3, 3), (70, 90)])
def test_strokes_on_bare_glass_mark_nothing_else(shape):
    marks = np.full(shape, -1)
    marks[0], marks[-1] = 1, 0
    found = hl.detect_rois(np.full((*shape, 3), 255, np.uint8), strokes=marks)
    assert np.array_equal(found.mask, marks == 1)


DABS = st.tuples(st.integers(0, 150), st.integers(0, 190), st.integers(1, 40), st.integers(0, 3))
KEPT = LiveLearner(Detector.builtin(), FIELD.image[:160, :200])


@settings(max_examples=15, deadline=None)
@given(st.lists(DABS, max_size=5))
def test_strokes_stand_and_the_result_does_not_depend_on_earlier_calls(dabs):
    marks = np.full((160, 200), -1)
    for top, left, side, label in dabs:
        marks[top : top + side, left : left + side] = label
    found = hl.detect_rois(FIELD.image[:160, :200], strokes=marks, classes=list("abc"))
    assert np.array_equal(found.labels[marks >= 0], marks[marks >= 0])
    assert set(np.unique(found.labels)) <= {0, 1, *np.unique(marks)}
    assert np.array_equal(KEPT.detect(KEPT.strokes(marks, list("abc"))).labels, found.labels)


def test_strokes_outside_a_window_teach_it():
    marks, window = UNMARKED.copy(), hl.Window(200, 40, 380, 400)
    marks[100:116] = ~FIELD.roi[100:116]
    part = hl.Detector.builtin().detect(FIELD.image, window, strokes=marks).mask
    assert (part == hl.detect_rois(FIELD.image, strokes=marks).mask[window.slices]).mean() > 0.995
    assert (part == hl.detect_rois(FIELD.image).mask[window.slices]).mean() < 0.7


def test_a_small_stroke_is_not_lost_among_large_marks():
    slide, marks = hl.open_image(np.zeros((2000, 2000, 3), np.uint8)), np.full((2000, 2000), -1)
    marks[:1500], marks[1800:1816, 800:848] = 0, 1
    sample = Strokes.of(marks, slide, [slide.window()], None).marks(slide.window(8), 1)
    assert len(sample.places) == MAX_MARKS and sample.labels.sum() >= 10


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        (UNMARKED[1:], "shape"),
        (FIELD.roi, "whole numbers"),
        (UNMARKED.astype(np.uint8), "255"),
        (UNMARKED - 1, "-2"),
        (UNMARKED / 2, "-0.5"),
        (UNMARKED * np.nan, "nan"),
        (UNMARKED + 8, "classes="),
    ],
)
def test_bad_strokes_are_refused(marks, message):
    with pytest.raises(hl.HistoLensError, match=message):
        hl.detect_rois(FIELD.image, strokes=marks)


def test_only_the_built_in_detector_takes_classes_without_names():
    marks = UNMARKED.copy()
    marks[100:110] = 2 - FIELD.roi[100:110]
    assert hl.detect_rois(FIELD.image, strokes=marks).classes == ("ROI", "Class 2")
    with pytest.raises(hl.HistoLensError, match="classes="):
        trained().detect(FIELD.image, strokes=marks)


@needs_data
def test_a_first_not_roi_stroke_does_no_harm_on_real_glands():
    for field in load_fields("glas", step=12):
        steps = corrections(field, live(Detector.builtin(), field.image), first=0)
        before, after = (mean_dice(field, next(steps)) for _ in range(2))
        assert after > before - 0.03


@pytest.mark.parametrize("painted", [-1, 0, 2, 3])
def test_a_lumen_gets_a_class_only_if_one_like_it_was_painted(painted):
    rgb = phantom(0).image.copy()
    marks = np.full(rgb.shape[:2], -1, np.int8)
    for label, inside in enumerate(
        [phantom(0).roi, ~phantom(0).roi & hl.map_tissue(rgb).tissue], 1
    ):
        depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        marks[depth > depth.max() - 8] = label
    room = hl.map_tissue(rgb).tissue & (marks < 0)
    lumina = []
    for _ in range(2):
        depth = cv2.distanceTransform(np.pad(room, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        centre = np.unravel_index(depth.argmax(), depth.shape)
        distance = np.hypot(*(np.indices(room.shape) - np.reshape(centre, (2, 1, 1))))
        rgb[distance < 40] = np.percentile(rgb, 99, axis=(0, 1))
        room &= distance > 60
        lumina.append(distance < 25)
    marks[lumina[0]] = painted
    labels = hl.detect_rois(rgb, strokes=marks).labels
    assert np.mean(labels[lumina[1]] == max(painted, 0)) > 0.95
