from dataclasses import replace
from itertools import groupby

import cv2
import numpy as np
import pytest

from histolens import Cancelled, HistoLensError, Window, open_image, train_detector
from histolens.common.progress import no_progress
from histolens.rois import Detector, Example, GroundTruth, TrainingSet, evaluate, train_on_examples
from histolens.rois.attention.energy import ErrorCosts, MezarisEnergy
from histolens.rois.attention.regions import Regions
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.examples import examples_from_arrays
from histolens.rois.learn import samples
from histolens.rois.learn.tuning import REGIONS_STAGE, WEIGHTS_STAGE
from histolens.slides.geometry import resampled_mask
from tests.data import needs_data
from tests.rois.detectors import dice, example, phantom, trained
from tests.rois.fields import load_fields, train


def test_a_trained_detector_finds_the_rois_of_a_new_field():
    field = phantom(4)
    assert dice(trained().detect(field.image).mask, field.roi) > 0.9
    figures = trained().held_out
    assert figures.groups == 3
    assert figures.dice > 0.85 > figures.dice_of_everything
    assert "3 held-out patients" in figures.describe()


def test_it_learns_what_the_user_means():
    detector = train_on_examples([example(0, invert=True)])
    assert dice(detector.detect(phantom(4).image).mask, ~phantom(4).roi) > 0.85


def test_a_field_can_be_all_roi_or_have_none():
    field = phantom(5, (768, 768))
    for inside in (True, False):
        windows = Window(0, 0, 768, 768).tiles(64)
        pure = next(each for each in windows if (field.roi[each.slices] == inside).all())
        assert (trained().detect(field.image, pure).mask == inside).mean() > 0.97


@pytest.mark.parametrize("width", [1, 8])
def test_strokes_are_enough_and_the_rest_of_the_mask_is_ignored(width):
    field = phantom(0)
    strokes = np.zeros_like(field.roi)
    for row in 90, 201, 300:
        strokes[row : row + width] = True
    detector = train_detector([field.image], [field.roi == strokes], [strokes])
    assert dice(detector.detect(field.image).mask, field.roi) > 0.8


def test_an_area_of_a_slide_trains_on_its_own_grid(monkeypatch):
    monkeypatch.setattr(samples, "_PIECE", 64)
    field = phantom(5, (768, 768))
    window = Window(30, 41, 150, 180, 4.0)
    roi = field.roi[2::4, 2::4][window.slices]
    truth = GroundTruth(open_image(field.image), window, roi, np.ones_like(roi))
    detector = train_on_examples([Example("area", lambda: truth)])
    assert dice(detector.detect(field.image).mask, field.roi) > 0.92


def test_too_few_patients_give_a_reason_and_no_figure():
    detector = train_on_examples([example(seed, "ab"[seed % 2]) for seed in range(3)], "published")
    assert detector.held_out is None
    assert "3 or more patients" in detector.held_out_note


def test_held_out_figures_do_not_reward_learning_patients_by_heart():
    examples = [
        example(0, "a"),
        example(1, "b", invert=True),
        example(2, "c"),
        example(3, "d", True),
    ]
    assert train_on_examples(examples).held_out.balanced_error > 0.4


def test_the_previous_detector_is_judged_only_on_patients_it_never_saw():
    unseen = [example(seed, group) for seed, group in zip((4, 5, 6), "xyz", strict=True)]
    figures = train_on_examples(unseen, "published", Detector.builtin()).held_out
    masks = [Detector.builtin().detect(phantom(seed).image).mask for seed in (4, 5, 6)]
    expected = dice(np.vstack(masks), np.vstack([phantom(seed).roi for seed in (4, 5, 6)]))
    assert figures.previous_dice == pytest.approx(expected, abs=0.01)
    assert "previous detector" in figures.describe()

    figures = train_on_examples([*unseen, example(0, "a")], "published", trained()).held_out
    assert figures.previous_dice == trained().held_out.dice
    assert "its own earlier test" in figures.describe()


def test_a_detector_is_not_judged_by_its_own_accepted_proposals():
    def accepted(seed):
        truth = example(seed).load()
        truth = replace(truth, labels=Detector.builtin().detect(truth.slide).labels)
        return Example(f"accepted {seed}", lambda: truth, from_proposal=True)

    proposals = [accepted(seed) for seed in range(3)]
    figures = train_on_examples(proposals, "published", Detector.builtin()).held_out
    assert figures.previous_dice is None and "cannot be judged" in figures.describe()

    by_hand = [example(seed) for seed in (4, 5, 6)]
    alone, mixed = (
        train_on_examples(each, "published", Detector.builtin()).held_out
        for each in (by_hand, by_hand + proposals)
    )
    assert mixed.previous_dice == pytest.approx(alone.previous_dice) and not alone.compared_dice
    assert f"by hand alone: Dice {mixed.compared_dice:.2f}" in mixed.describe()


def test_the_search_enlarges_images_whose_detail_is_too_fine():
    def shrunk(seed):
        field = phantom(seed, (640, 640))
        image = cv2.resize(field.image, None, fx=0.2, fy=0.2, interpolation=cv2.INTER_AREA)
        return image, field.roi[2::5, 2::5]

    images, masks = zip(*map(shrunk, range(4)), strict=True)
    detector = train_detector(images, masks)
    assert [network.source.zoom for network in detector.networks] == [0.5, 1]
    assert [network.source.zoom for network in trained().networks] == [1]


def test_the_papers_maps_are_inputs_of_the_network():
    image, detector = phantom(4).image, trained()
    tiling = detector.tiling(image, None, no_progress)
    maps = tiling.bottom_up.maps(tiling.cells)
    flat = replace(maps, values={name: 0 * values for name, values in maps.values.items()})
    seeing, blind = (tiling.learned(tiling.bottom_up, each, no_progress) for each in (maps, flat))
    assert np.abs(seeing - blind).max() > 0.01


def test_a_magnification_stands_in_for_the_pixel_size():
    detector = train_on_examples([replace(example(0), magnification=20)])
    scan = open_image(phantom(4).image.repeat(2, 0).repeat(2, 1))
    scan.magnification = 40
    found = detector.detect(scan)
    assert (detector.pixel_size_um, detector.grid(scan), found.warnings) == (0.5, 8, ())
    assert dice(found.mask[::2, ::2], phantom(4).roi) > 0.9


@pytest.mark.parametrize("size", [0.25, 1.0])
def test_a_detector_without_a_pixel_size_asks_for_it_and_then_adapts(size):
    detector, image = train_on_examples([example(0)]), phantom(4).image
    same = open_image(image, pixel_size_um=size)
    assert "Give the detector their pixel size" in detector.detect(same).warnings[0]
    told = Detector.from_bytes(detector.with_pixel_size(size).to_bytes(), "saved")
    assert np.array_equal(told.detect(same).mask, detector.detect(image).mask)
    assert told.grid(open_image(image, pixel_size_um=size / 2)) == 8
    assert told.identity != detector.identity and not told.detect(same).warnings


def test_strokes_train_but_are_never_tested_on():
    fields = [phantom(seed) for seed in range(4)]
    examples = examples_from_arrays(
        [f.image for f in fields], [f.roi for f in fields], None, "abcd"
    )
    examples[0] = replace(examples[0], finished=False)
    assert train_on_examples(examples).held_out.groups == 3
    examples[1] = replace(examples[1], finished=False)
    assert train_on_examples(examples).held_out is None
    with pytest.raises(HistoLensError, match="this has 2"):
        evaluate(examples)


def test_a_subset_trains_as_if_the_rest_did_not_exist():
    honest = TrainingSet.measure([example(0), example(1)]).train([0])
    assert honest == TrainingSet.measure([example(0), example(1, invert=True)]).train([0])


def test_what_is_kept_of_the_examples_has_a_fixed_budget():
    examples = [Example(f"image {at}", list, f"patient {at % 40}") for at in range(5001)]
    for count in 1, 50, 500, 5000:
        sides = samples.crop_sides(examples[:count])
        more = samples.crop_sides(examples[: count + 1])
        assert sum(side > 0 == before for before, side in zip(sides, more, strict=False)) <= 1
        assert 0 < sum(side**2 for side in sides) <= samples.MAX_CROP_CELLS
        assert len({at % 40 for at, side in enumerate(sides) if side}) == min(count, 40)


def mezaris(detector, settings, fields):
    total = 0
    for field in fields:
        found = detector.with_settings(settings).detect(field.image).small
        whole = Window.whole(field.roi.shape)
        truth = [resampled_mask(mask, whole, found.window) for mask in (field.roi, field.known)]
        labels = np.unique(found.regions, return_inverse=True)[1].reshape(found.window.shape)
        total += MezarisEnergy(*truth, found.window.downsample)(Regions(labels))
    return total


def villegas(detector, settings, fields):
    detect = detector.with_settings(settings).detect
    return sum(
        ErrorCosts.of(field.roi, field.known).villegas_marichal(detect(field.image).mask)
        for field in fields
    )


@needs_data
def test_both_searches_lower_their_energy_on_real_fields():
    energies, fractions = [], []
    fields = load_fields("glas", 12)
    detector = train(
        fields,
        "published",
        on_energy=lambda *point: energies.append(point),
        progress=lambda fraction, _: fractions.append(fraction),
    )
    stages = {
        name: [at[1] for at in points] for name, points in groupby(energies, lambda at: at[0])
    }
    assert list(stages) == [REGIONS_STAGE, WEIGHTS_STAGE]
    assert all(values[-1] < values[0] for values in stages.values())
    # The search reports its lowest energy so far, so measure what it returned as well.
    start, tuned = DetectionSettings.default("published"), detector.settings
    equal_weights = tuned.changed(weights=start.weights)
    assert mezaris(detector, tuned, fields) < mezaris(detector, start, fields)
    assert villegas(detector, tuned, fields) < villegas(detector, equal_weights, fields)
    assert (np.diff(fractions) > -1e-9).all() and fractions[-1] <= 1


@needs_data
@pytest.mark.parametrize("first", [0, 3])
def test_three_patients_do_not_mislead_the_search(first):
    fields = list({field.group: field for field in load_fields("glas", 2)}.values())[first:][:3]
    detector = train(fields)
    untuned = villegas(detector, DetectionSettings(), fields)
    assert villegas(detector, detector.settings, fields) <= 1.1 * untuned


@needs_data
def test_real_glands_are_found_in_unseen_patients():
    assert train(load_fields("glas", 5)).held_out.balanced_error < 0.3


@pytest.mark.parametrize("when", ["Measuring the tissue", "Learning", "Pattern search"])
def test_training_can_be_cancelled(when):
    def cancel(fraction, message):
        if message == when:
            raise Cancelled

    with pytest.raises(Cancelled):
        train_on_examples([example(seed) for seed in range(3)], progress=cancel)


IMAGE, ROI = phantom(0).image, phantom(0).roi


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "nothing to train on"),
        ((IMAGE, ROI), "list of images"),
        (([IMAGE], [ROI, ROI]), "masks has 2"),
        (([IMAGE], [ROI.T]), "Mask 1 has the shape"),
        (([IMAGE], [np.where(ROI, 255, 128)]), "other than yes and no"),
        (([IMAGE], [ROI], [ROI]), "marked as Not ROI"),
        (([IMAGE], [ROI & False]), "marked as ROI"),
        (([IMAGE], [ROI], [ROI & False]), "marked as ROI"),
        (([IMAGE], [ROI], None, None, "best"), "must be one of"),
    ],
)
def test_unusable_ground_truth_is_refused(arguments, message):
    with pytest.raises(HistoLensError, match=message):
        train_detector(*arguments)


def test_masks_of_0_and_255_are_booleans():
    expected = train_detector([IMAGE], [ROI], features="published")
    assert train_detector([IMAGE], [ROI * np.uint8(255)], features="published") == expected
