import csv
import re
from dataclasses import replace

import numpy as np
import pytest

from histolens import Cancelled, HistoLensError, open_image
from histolens.rois import Example, GroundTruth, TrainingSet, evaluate
from histolens.rois.evaluation.evaluation_report import OUTCOME_COLOURS, agreement_overlay
from histolens.rois.evaluation.scores import EVERYTHING, ITTI, METHODS, OURS, ImageScore, summarize
from histolens.rois.metrics import Agreement, ClassAgreement
from histolens.slides.phantom import he_phantom


def example(seed, name, group, magnification=None, known=True):
    phantom = he_phantom((224, 256), seed)
    slide = open_image(phantom.image)
    truth = GroundTruth(slide, slide.window(), phantom.roi, np.full(slide.shape, known))
    return Example(name, lambda: truth, group, magnification)


@pytest.fixture(scope="module")
def examples():
    return [
        example(0, "=1+1.png", "A", 10),
        example(1, "<b>.png", "<i>", 20),
        example(2, "second of A", "A", 20),
        example(3, "untouched", "D", 20, known=False),
        example(4, "nobody's", None, 20),
    ]


@pytest.fixture(scope="module")
def run(examples):
    """An evaluation, what each fold trained on and made, and the progress that it reported."""
    trained, fractions, train = [], [], TrainingSet.train

    def spy(self, indices, **options):
        trained.append((indices, train(self, indices, **options)))
        return trained[-1][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainingSet, "train", spy)
        evaluation = evaluate(examples, progress=lambda fraction, _: fractions.append(fraction))
    return evaluation, trained, fractions


def test_each_image_is_scored_by_a_detector_that_never_saw_its_patient(run, examples):
    evaluation, trained, _ = run
    assert [indices for indices, _ in trained] == [[1, 4], [0, 2, 4], [0, 1, 2]]
    assert [score.fold for score in evaluation.scores] == [1, 2, 1, 3]
    for score, index in zip(evaluation.scores, [0, 1, 2, 4], strict=True):
        truth = examples[index].read()
        mask = trained[score.fold - 1][1].detect(truth.slide).mask
        dice = 2 * (mask & truth.roi).sum() / (mask.sum() + truth.roi.sum())
        assert score.agreements[OURS].dice == pytest.approx(dice)
        share = truth.roi.mean()
        assert score.agreements[EVERYTHING].dice == pytest.approx(2 * share / (1 + share))


def test_the_summary_is_split_by_magnification_and_says_what_limits_it(run):
    evaluation, _, fractions = run
    ours = [row for row in evaluation.summary if row.method == OURS]
    assert [(row.magnification, row.agreement.images, row.groups) for row in ours] == [
        ("all", 4, 3),
        ("10×", 1, 1),
        ("20×", 3, 3),
    ]
    assert ours[0].agreement.dice == max(row.agreement.dice for row in evaluation.summary[:4])
    assert f"Dice {ours[0].agreement.dice:.2f} on 3 patients" in evaluation.describe()
    assert "1 of 4 images" in evaluation.notes[0] and "fewer than 6" in evaluation.notes[1]
    assert fractions[0] == 0 and max(fractions) == pytest.approx(1)


def test_the_report_is_self_contained_worst_first_and_keeps_names_as_text(run, tmp_path):
    evaluation = run[0]
    page = evaluation.write_report(tmp_path / "new").read_text(encoding="utf-8")
    assert "<b>" not in page and "<i>" not in page and "&lt;b&gt;.png" in page
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 5
    shown = re.findall(r"Dice ([\d.]+)</figcaption>", page)
    assert shown == sorted(f"{score.agreements[OURS].dice:.3f}" for score in evaluation.scores)

    def read(name):
        with (tmp_path / "new" / name).open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    assert [float(row["decibels"]) for row in read("evaluation.csv")] == pytest.approx(
        [row.agreement.measure("decibels") for row in evaluation.summary]
    )
    images = read("evaluation-images.csv")
    assert len(images) == 4 * len(METHODS) and images[0]["image"] == "'=1+1.png"


def test_a_report_never_replaces_an_earlier_one(run, tmp_path):
    first = run[0].write_report(tmp_path)
    first.write_text("mine")
    second = run[0].write_report(tmp_path)
    assert first.read_text() == "mine" and second.parent.parent == tmp_path
    assert (second.parent / "evaluation.csv").exists()


def test_too_few_groups_give_a_reason_and_no_number(examples):
    with pytest.raises(HistoLensError, match=r"at least 3 patients or slides, and this has 1"):
        evaluate([replace(each, group="A") for each in examples])
    with pytest.raises(HistoLensError, match="this has 2"):
        evaluate(examples[:4])


def test_it_can_be_cancelled_in_a_fold(examples):
    def cancel(fraction, message):
        if message.startswith("Fold 1 of 3"):
            raise Cancelled

    with pytest.raises(Cancelled):
        evaluate(examples, "published", cancel)


def test_the_wilcoxon_test_pairs_patients_and_not_images():
    def score(patient):
        agreements = dict.fromkeys(METHODS, ClassAgreement((Agreement(1, hit=90, missed=10),)))
        agreements[ITTI] = ClassAgreement((Agreement(1, hit=10 + patient, missed=10),))
        return ImageScore("field", f"p{patient}", None, 1, agreements, 1, "", None)

    p = {row.method: row.p_values for row in summarize([score(n % 7) for n in range(70)])}
    # All seven differences have one sign, as do 2 of the 2⁷ equally likely patterns.
    assert p[ITTI]["dice"] == pytest.approx(2 / 2**7)
    assert p[EVERYTHING]["dice"] == 1 and not p[OURS]


def test_the_overlay_shows_each_outcome_in_its_colour():
    slide = open_image(np.full((10, 70, 3), 100, np.uint8))
    true, given, known = (
        np.array([cells], np.uint8).repeat(10, 0).repeat(10, 1)
        for cells in ([1, 1, 0, 2, 0, 1, 0], [1, 0, 1, 1, 0, 1, 2], [1, 1, 1, 1, 1, 0, 1])
    )
    picture = agreement_overlay(GroundTruth(slide, slide.window(), true, known > 0, (2,)), given)
    tints = [[(100 + part) // 2 for part in colour] for colour in OUTCOME_COLOURS.values()]
    assert picture[5, 5::10].tolist() == [*tints, [100] * 3, [216] * 3, [216] * 3]
