import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from histolens import HistoLensError, Window, train_detector
from histolens.rois import Detector, LiveLearner, Strokes, TrainingSet, evaluate
from histolens.rois.decision import Decider
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.examples import KnownLabels
from histolens.rois.maps import Maps
from histolens.rois.metrics import ClassAgreement, class_masks, confusion_matrix
from tests.rois.detectors import (
    CLASSES,
    class_example,
    dice,
    trained,
    trained_on_classes,
    with_classes,
)

IMAGE, LABELS = with_classes(4)


def dice_of_each(labels, truth=LABELS):
    return [dice(labels == number, truth == number) for number in (1, 2, 3)]


def test_each_class_is_found_in_a_new_field_even_a_rare_one(tmp_path):
    trained_on_classes().save(tmp_path / "detector.json")
    detector = Detector.load(tmp_path / "detector.json")
    found = detector.detect(IMAGE)
    assert (found.classes, found.labels.dtype) == (CLASSES, np.uint8)
    assert np.array_equal(found.mask, found.labels > 0)
    assert (LABELS == 3).mean() < 0.02 and min(dice_of_each(found.labels)) > 0.8
    figures = detector.held_out
    assert figures.dice == pytest.approx(np.mean([figures.class_dice[name] for name in CLASSES]))
    assert f"Blood {figures.class_dice['Blood']:.2f}" in figures.describe()


def test_the_published_detector_gives_each_class_its_own_weights():
    images, masks = zip(*map(with_classes, range(3)), strict=True)
    masks = [np.minimum(mask, 2) for mask in masks]
    detector = train_detector(images, masks, features="published", classes=CLASSES[:2])
    tuned = detector.settings
    assert tuned.weights_of("Tumor") != tuned.weights_of("Stroma")
    alone = Detector.builtin("published").analyze(IMAGE)
    each = [
        alone.decide(tuned.changed(weights=tuned.weights_of(name), class_weights={})).small.saliency
        for name in CLASSES[:2]
    ]
    found = detector.detect(IMAGE).labels[2::4, 2::4]
    salient = np.max(each, axis=0) > 0.5
    assert (found == (np.argmax(each, axis=0) + 1) * salient).mean() > 0.9


def test_one_named_class_is_the_same_as_none():
    plain = train_detector([IMAGE], [LABELS == 1])
    named = train_detector([IMAGE], [(LABELS == 1).astype(int)], classes=["Tumor"])
    assert named == plain.model_copy(update={"classes": ("Tumor",)})


def finished_before_stroma(example, unknown):
    truth = example.load()
    truth = replace(truth, labels=truth.labels * (truth.labels != 2), unknown_classes=unknown)
    return replace(example, load=lambda: truth)


@pytest.mark.parametrize(("unknown", "is_found"), [((2,), True), ((), False)])
def test_a_class_added_later_is_unknown_in_earlier_images_not_absent(unknown, is_found):
    earlier = [finished_before_stroma(class_example(seed), unknown) for seed in range(3)]
    later = class_example(3).load()
    strokes = np.zeros_like(later.known)
    strokes[100:104] = strokes[250:254] = True
    later = replace(class_example(3), load=lambda truth=later: replace(truth, known=strokes))
    found = TrainingSet.measure([*earlier, later]).train().detect(IMAGE)
    assert (dice(found.labels == 2, LABELS == 2) > 0.8) == is_found


def test_a_class_that_was_never_marked_is_never_found():
    image, labels = with_classes(0)
    detector = train_detector([image], [labels], [labels != 3], classes=CLASSES)
    assert set(np.unique(detector.detect(IMAGE).labels)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("mask", "classes", "message"),
    [
        (LABELS, ["A", "B"], "has the value 3"),
        (LABELS - 0.5, CLASSES, r"has the value -?\d.5"),
        (LABELS, None, "name the classes"),
        (LABELS, "Tumor", "list of names"),
        (LABELS, ["A", "B", "A"], "Two classes are called A"),
        (LABELS, [], "1 to 254 classes"),
        (np.ones_like(LABELS), CLASSES, "marks of two classes"),
    ],
)
def test_unusable_classes_are_refused(mask, classes, message):
    with pytest.raises(HistoLensError, match=message):
        train_detector([IMAGE], [mask], classes=classes)


def test_examples_must_share_their_classes():
    with pytest.raises(HistoLensError, match="different classes"):
        TrainingSet.measure([class_example(0), replace(class_example(1), classes=CLASSES[::-1])])


def decided(probabilities, **settings):
    maps = Maps.blank(Window.whole(probabilities.shape[1:]), []).with_learned(probabilities)
    decider = Decider(replace(maps, eligible=~maps.eligible), {}, CLASSES)
    return decider.decide(DetectionSettings(**{"smoothing": 0, "region_size": 8} | settings))


def test_the_likeliest_label_wins_once_thresholds_are_allowed_for():
    each = np.random.default_rng(0).dirichlet(np.ones(4), (12, 12)).astype(np.float32)
    each = each.repeat(4, 0).repeat(4, 1).transpose(2, 0, 1)
    assert np.array_equal(decided(each[1:]).labels(), each.argmax(axis=0))
    favoured = decided(each[1:], class_thresholds={"Blood": 0.2}).labels()
    assert np.array_equal(favoured, (each.T * [1, 1, 1, 4]).T.argmax(axis=0))


def test_a_small_island_joins_its_surroundings_and_classes_meet_without_a_gap():
    labels = np.ones((40, 40), np.uint8)
    labels[:, 20:], labels[5:8, 5:8], labels[25:, 10:30] = 2, 3, 3
    sure = np.array([0.97 * (labels == number) + 0.005 for number in (1, 2, 3)], np.float32)
    labels[5:8, 5:8] = 1
    assert np.array_equal(decided(sure, region_size=24).labels(), labels)
    enlarged = decided(sure, region_size=24, smoothing=12).labels(Window(0, 0, 160, 160, 0.25))
    assert enlarged.all() and (enlarged[2::4, 2::4] == labels).mean() > 0.95


def stroked(*numbers):
    """A dab at the deepest point of each class."""
    known = np.zeros(LABELS.shape, np.uint8)
    for number in numbers:
        depth = cv2.distanceTransform(np.pad(number == LABELS, 1).view(np.uint8), cv2.DIST_L2, 5)
        cv2.circle(known, np.array(cv2.minMaxLoc(depth)[3]) - 1, 14, 1, -1)
    return np.where(known, LABELS.astype(int), -1)


def test_strokes_teach_classes_that_the_detector_lacks():
    found = trained().detect(IMAGE, strokes=stroked(0, 1, 2, 3), classes=CLASSES)
    assert found.classes == CLASSES and min(dice_of_each(found.labels)) > 0.5
    assert 3 not in trained().detect(IMAGE, strokes=stroked(1, 2), classes=CLASSES).labels


def test_live_learning_matches_classes_by_name():
    learner = LiveLearner(trained_on_classes(), IMAGE)
    plain = trained_on_classes().detect(IMAGE).labels
    found = learner.detect(Strokes((), ("Stroma", "Cancer"), {"Tumor": "Cancer"}))
    assert found.classes == ("Stroma", "Cancer", "Blood")
    assert (found.labels == np.array([0, 2, 1, 3])[plain]).mean() > 0.999


@given(st.integers(0, 1000))
def test_class_measures_equal_scikit_learns(seed):
    true, found, known = np.random.default_rng(seed).integers(0, 4, (3, 20, 20), np.uint8)
    known = known > 0
    pair = true[known], found[known]
    agreement = ClassAgreement.of(class_masks(found, 4), KnownLabels(true, known))
    assert agreement.dice == pytest.approx(
        metrics.f1_score(*pair, labels=[1, 2, 3], average="macro")
    )
    truth = KnownLabels(true, known)
    expected = metrics.confusion_matrix(*pair, labels=range(5))
    assert np.array_equal(confusion_matrix(found, truth, 4), expected)

    truth = replace(truth, unknown_classes=(2,))
    judged = known & ((true > 0) | (found != 2))
    pair = true[judged], found[judged]
    each = [each.dice for each in ClassAgreement.of(class_masks(found, 3), truth).classes]
    assert each == pytest.approx(metrics.f1_score(*pair, labels=[1, 2, 3], average=None))
    assert np.array_equal(confusion_matrix(found, truth, 3), metrics.confusion_matrix(*pair))


def test_the_report_has_each_class_and_the_confusion_matrix(tmp_path):
    names = ("<b>Tumor", "=Stroma", "Blood")
    examples = [replace(class_example(seed, str(seed)), classes=names) for seed in range(3)]
    evaluation = evaluate(examples, "published")
    measured = TrainingSet.measure(examples, "published")
    found = [
        measured.train(sorted({0, 1, 2} - {at})).detect(with_classes(at)[0]) for at in range(3)
    ]
    pair = np.ravel([with_classes(at)[1] for at in range(3)]), np.ravel([f.labels for f in found])
    page = evaluation.write_report(tmp_path).read_text(encoding="utf-8")
    assert "&lt;b&gt;Tumor" in page and "<b>" not in page and "Confusion matrix" in page

    def column(table, name):
        with (tmp_path / f"evaluation-{table}.csv").open(encoding="utf-8-sig") as file:
            return [row[name] for row in csv.DictReader(file)]

    expected = metrics.confusion_matrix(*pair).ravel().tolist()
    assert list(map(int, column("confusion", "area_px"))) == expected
    assert column("classes", "class") == ["<b>Tumor", "'=Stroma", "Blood"]
    expected = metrics.f1_score(*pair, labels=[1, 2, 3], average=None)
    assert list(map(float, column("classes", "dice"))) == pytest.approx(expected)
    assert f"Blood {expected[2]:.2f}" in evaluation.describe()
