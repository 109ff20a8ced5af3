import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from histolens.rois.examples import MAX_FOLDS, grouped_folds
from histolens.rois.metrics import Agreement
from tests.rois.attention.test_energy import blobs, row


def compare(truth, marked):
    return Agreement.of(row(marked)[0], *row(truth))


@given(st.integers(0, 1000))
def test_pooled_pixel_measures_equal_scikit_learns(seed):
    mask, roi, known = (blobs(seed + shift, sigma=1) for shift in range(3))
    pooled = Agreement.of(mask[:9], roi[:9], known[:9]) + Agreement.of(mask[9:], roi[9:], known[9:])
    pair = roi[known], mask[known]
    assert pooled.dice == pytest.approx(metrics.f1_score(*pair))
    assert pooled.sensitivity == pytest.approx(metrics.recall_score(*pair))
    assert pooled.specificity == pytest.approx(metrics.recall_score(*pair, pos_label=False))
    assert pooled.balanced_error == pytest.approx(1 - metrics.balanced_accuracy_score(*pair))


@pytest.mark.parametrize(
    ("truth", "marked", "sensitivity", "meaningless"),
    [
        ("##########..##", "#######.....##", 1, 0),
        ("##########..##", "######......##", 0.5, 1),
        ("##########..##", "####.#####....", 0.5, 2),
        ("##########..##", "##############", 1, 0),
        ("###....???", "###..#..#.", 1, 1),
    ],
)
def test_region_measures_worked_out_on_paper(truth, marked, sensitivity, meaningless):
    agreement = compare(truth, marked)
    assert agreement.region_sensitivity == sensitivity
    assert agreement.meaningless_regions == meaningless


def test_an_image_without_rois_has_no_sensitivity():
    right = compare("....", "....")
    assert (right.dice, right.specificity, right.decibels) == (1, 1, 0)
    assert math.isnan(right.sensitivity) and math.isnan(right.region_sensitivity)
    assert compare("....", ".#..").dice == 0


def test_decibels_are_averaged_over_images():
    pooled = compare("." * 10, "#" * 10) + compare("." * 1000, "#" * 1000)
    assert pooled.decibels == pytest.approx(-20)


@given(st.lists(st.none() | st.sampled_from("abcdefghijklmn"), max_size=60))
def test_folds_hold_each_example_once_and_never_split_a_group(groups):
    folds = grouped_folds(groups)
    named = set(groups) - {None}
    assert sorted(index for fold in folds for index in fold) == list(range(len(groups)))
    assert all(folds) and len(folds) == min(MAX_FOLDS, len(named) + groups.count(None))
    for group in named:
        assert sum(any(groups[index] == group for index in fold) for fold in folds) == 1
