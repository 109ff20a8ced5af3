from copy import copy
from dataclasses import replace
from unittest import mock

import pytest

from histolens import open_image
from histolens.rois import Example, GroundTruth, TrainingCache, train_on_examples
from histolens.rois.learn import fitting, training
from tests.rois.detectors import dice, phantom


def example(seed, group=None, image=None, known=True):
    field = phantom(seed, (160, 192))
    slide = open_image(field.image if image is None else image, pixel_size_um=0.5)
    truth = GroundTruth(slide, slide.window(), field.roi, field.roi | known)
    return Example(f"phantom {seed}", lambda: truth, group or f"patient {seed}")


FIVE = [example(seed) for seed in range(5)]


@pytest.fixture(scope="module")
def filled():
    train_on_examples(FIVE, cache=(cache := TrainingCache()))
    return cache


@pytest.fixture
def cache(filled):
    return TrainingCache(dict(filled.images), copy(filled.folds))


def spy(module, name):
    return mock.patch.object(module, name, wraps=getattr(module, name))


def test_one_more_image_is_all_that_is_measured_and_no_fold_is_fitted_again(cache):
    with spy(training, "sample_example") as measure, spy(fitting, "fit_network") as fit:
        detector = train_on_examples([*FIVE[:2], example(5), *FIVE[2:]], cache=cache)
    assert (measure.call_count, fit.call_count) == (1, len(detector.networks))
    assert detector.held_out.groups == 6
    assert dice(detector.detect(phantom(7).image).mask, phantom(7).roi) > 0.88


CHANGES = {
    "labels": example(4, known=False),
    "pixels": example(4, image=phantom(4, (160, 192)).image[::-1]),
    "patient": replace(FIVE[4], group="patient 0"),
    "another image": example(6),
}


@pytest.mark.parametrize("last", CHANGES.values(), ids=CHANGES)
def test_nothing_stale_is_used(cache, last):
    examples = [*FIVE[:4], last]
    assert train_on_examples(examples, cache=cache) == train_on_examples(examples)
    assert len(cache.images) == 5


def test_a_new_image_is_tested_by_networks_that_never_saw_its_patient(cache):
    images = list(cache.images.values())
    for image in images:
        parts = cache.folds.split([*images, new := replace(image, key=b"new")])
        assert cache.folds.networks
        assert [sum(each is image or each is new for each in part) for part in parts].count(2) == 1
