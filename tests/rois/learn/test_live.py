from dataclasses import replace

import cv2
import numpy as np
import pytest

from histolens import open_image
from histolens.rois import Detector, GroundTruth, LiveLearner
from tests.rois.detectors import dice, phantom, trained
from tests.rois.fields import Field, strokes_needed

FIELD = phantom(4)
SLIDE = open_image(FIELD.image)
NOTHING = GroundTruth(SLIDE, SLIDE.window(), FIELD.roi, np.zeros_like(FIELD.roi))


def test_without_strokes_it_is_the_detector():
    found = LiveLearner(trained(), SLIDE).update(NOTHING)
    assert np.array_equal(found.mask, trained().detect(SLIDE).mask)


@pytest.mark.parametrize("features", ["standard", "published"])
def test_a_few_strokes_teach_the_opposite_of_the_detector(features):
    learner = LiveLearner(Detector.builtin(features), SLIDE)
    section = cv2.blur(FIELD.concentrations.sum(axis=2), (9, 9)) > 0.02
    stroma = Field(FIELD.image, section & ~FIELD.roi, np.ones_like(FIELD.roi))

    def propose(strokes):
        return learner.update(replace(NOTHING, labels=stroma.roi, known=strokes)).mask

    assert strokes_needed(stroma, propose, learner.update(NOTHING).mask, most=20) <= 10


def test_a_stroke_that_agrees_leaves_a_good_proposal_alone():
    stroke = np.zeros_like(FIELD.roi)
    stroke[200:206] = FIELD.roi[200:206]
    found = LiveLearner(trained(), SLIDE).update(replace(NOTHING, known=stroke))
    assert dice(found.mask, trained().detect(SLIDE).mask) > 0.95


def test_rejecting_one_roi_leaves_distant_ones():
    field = phantom(6, (541, 1700))
    slide, stroke = open_image(field.image), np.zeros_like(field.roi)
    stroke[200:208, :300] = field.roi[200:208, :300]
    before = Detector.builtin().detect(slide).mask
    truth = GroundTruth(slide, slide.window(), ~stroke, stroke)
    after = LiveLearner(Detector.builtin(), slide).update(truth).mask
    assert after[stroke].mean() < 0.05 < before[stroke].mean()
    assert dice(after[:, 1100:], before[:, 1100:]) > 0.85


def test_a_fully_marked_field_is_reproduced_and_undone_strokes_are_forgotten():
    learner = LiveLearner(Detector.builtin(), SLIDE)
    before = learner.update(NOTHING).mask
    assert dice(learner.update(replace(NOTHING, known=~NOTHING.known)).mask, FIELD.roi) > 0.93
    assert np.array_equal(learner.update(NOTHING).mask, before)


@pytest.mark.parametrize("shape", [(3, 3), (70, 90)])
def test_a_stroke_on_bare_glass_marks_nothing(shape):
    slide, marks = open_image(np.full((*shape, 3), 255, np.uint8)), np.ones(shape, bool)
    learner = LiveLearner(Detector.builtin(), slide)
    assert not learner.update(GroundTruth(slide, slide.window(), marks, marks)).mask.any()
