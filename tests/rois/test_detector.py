import base64
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from histolens import Cancelled, HistoLensError, Window, map_tissue, open_image
from histolens.rois import Detector, detect_rois, mean_uncertainty
from histolens.rois.roi_parameters import THRESHOLD
from histolens.tissue import Kind
from tests.data import DATA, needs_data
from tests.rois.detectors import dice, phantom, trained
from tests.rois.fields import restained

DETECTORS = {
    "built-in": Detector.builtin,
    "published": lambda: Detector.builtin("published"),
    "trained": trained,
}
every_detector = pytest.mark.parametrize("make", DETECTORS.values(), ids=DETECTORS)
PENS = {"black": (25, 25, 28), "green": (40, 150, 110), "blue": (40, 70, 190), "red": (220, 40, 70)}


def glass(shape=(300, 400)):
    return np.random.default_rng(0).normal(241, 1.5, (*shape, 3)).round().astype(np.uint8)


def test_built_in_detector_marks_the_cell_rich_nests():
    field = phantom(5, (768, 768))
    assert dice(detect_rois(field.image).mask, field.roi) > 0.8


@every_detector
@pytest.mark.parametrize(
    "image", [glass(), np.full((99, 99, 3), 255, "u1"), np.zeros((99, 99, 3), "u1")]
)
def test_nothing_is_marked_without_tissue(make, image):
    found = make().detect(image)
    assert not found.mask.any()
    assert found.ranked() == []


def test_glass_beside_tissue_is_never_roi_but_a_lumen_can_be():
    image = glass((600, 800))
    image[:, :400] = np.tile(phantom(5, (768, 768)).image[:200, :200], (3, 2, 1))
    image[200:350, 100:250] = glass((150, 150))
    detector = Detector.builtin("published")
    everything = detector.with_settings(detector.settings.changed(threshold=THRESHOLD.low))
    mask = everything.detect(image).mask
    assert mask[200:350, 100:250].all()
    assert not mask[:, 416:].any()


@pytest.mark.parametrize("colour", PENS.values(), ids=PENS)
@pytest.mark.parametrize("on_tissue", [False, True])
def test_pen_is_not_taken_for_nuclei(colour, on_tissue):
    field = phantom(5, (768, 768))
    image = field.image if on_tissue else glass((768, 768))
    stroke = cv2.line(np.zeros((768, 768), np.float32), (50, 100), (700, 600), 1, 70)
    ink = cv2.GaussianBlur(stroke, (0, 0), 3)[..., None] * 0.85
    inked = (image * (np.array(colour) / 255) ** ink).astype(np.uint8)
    added = detect_rois(inked).mask & ~detect_rois(image).mask
    assert added[stroke > 0].mean() <= (0.03 if on_tissue else 0)


@every_detector
def test_no_pixel_of_ink_is_marked_even_at_the_lowest_threshold(make):
    stroke = cv2.line(np.zeros((512, 512), np.float32), (50, 100), (450, 380), 1, 50)
    light = (np.array(PENS["green"]) / 255) ** cv2.GaussianBlur(stroke, (0, 0), 2)[..., None]
    image = (phantom(5, (768, 768)).image[:512, :512] * light).astype(np.uint8)
    detector, ink = make(), map_tissue(image).ink
    mask = detector.analyze(image).decide(detector.settings.changed(threshold=0.01)).mask
    assert ink[stroke > 0].mean() > 0.8 and mask[~ink].mean() > 0.5
    assert not mask[ink].any()


def test_collagen_is_not_taken_for_nuclei_where_those_are_few():
    random = np.random.default_rng(0)
    nuclei = np.zeros((768, 768), np.float32)
    for row, column in np.mgrid[20:200:14, 20:200:14].reshape(2, -1).T:
        cv2.circle(nuclei, (int(column), int(row)), 5, 1, -1)
    fibres = cv2.GaussianBlur(random.normal(size=nuclei.shape), (0, 0), 6, sigmaY=1.5)
    fibres = np.clip(0.5 + 0.3 * fibres / fibres.std(), 0, 1)
    # Dense collagen takes up some hematoxylin too.
    hematoxylin = np.maximum(0.8 * nuclei, 0.3 * fibres**2)
    amounts = np.dstack([hematoxylin, 0.15 + 0.25 * random.permutation(fibres)])
    density = amounts @ [(0.644, 0.717, 0.267), (0.093, 0.954, 0.283)]
    mask = detect_rois((245 * 10**-density).astype(np.uint8)).mask
    assert mask[30:180, 30:180].mean() > 0.95
    assert mask[250:].mean() < 0.01


@needs_data
def test_real_pens_are_not_marked():
    image = open_image(DATA / "fields" / "he_slide_thumbnail_three_pens.png").read()
    red, green, blue = cv2.split(cv2.blur(image, (5, 5)).astype(int))
    mask = detect_rois(image).mask
    for pen in red < 110, green > red + 20, red > blue + 80:
        assert pen.mean() > 0.01 and mask[pen].mean() < 0.002


@needs_data
def test_serial_sections_agree_and_their_collagen_is_not_marked():
    slide = open_image(DATA / "slides" / "breast-lobular-carcinoma.tiff")
    tissue = map_tissue(slide)

    def share(top, left, bottom, right):
        area = Window(top, left, bottom, right, 16.0)
        found = Detector.builtin().detect(slide, area)
        return found.mask[tissue.labels_in(found.window) == Kind.TISSUE].mean()

    lower = share(485, 233, 839, 393), share(423, 1332, 750, 1574)
    assert abs(lower[0] - lower[1]) < 0.1 and max(lower) < 0.2
    assert share(240, 410, 270, 460) > 0.6  # the tumour in the upper core


@needs_data
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("background_only", 0, 0),
        ("pen_green_no_tissue", 0, 0),
        ("he_eosin_only_few_nuclei", 0, 0.01),
        ("he_fat_mostly_background", 0, 0.03),
        ("he_faded_warwick_source", 0.25, 1),
        ("he_overstained_haematoxylin", 0.8, 1),
    ],
)
def test_built_in_detector_on_real_fields(name, low, high):
    assert low <= detect_rois(DATA / "fields" / f"{name}.png").mask.mean() <= high


@every_detector
@settings(max_examples=8)
@given(rows=st.integers(1, 150), columns=st.integers(1, 150))
def test_results_have_the_size_of_any_field(make, rows, columns):
    found = make().detect(phantom(0).image[:rows, :columns])
    maps = [found.saliency, found.uncertainty, *found.maps.values()]
    assert {each.shape for each in [found.mask, found.regions, *maps]} == {(rows, columns)}
    assert found.mask.dtype == bool
    assert {"itti", "entropy"} <= found.maps.keys()
    assert all(each.min() >= 0 and each.max() <= 1 + 1e-6 for each in maps)


def test_published_marks_whole_regions_above_the_mean_saliency():
    detector = Detector.builtin("published")
    weights = {"intensity": 0.2, "colour": 1.0, "orientation": 0.0, "entropy": 0.6}
    analysis = detector.analyze(phantom(1).image)
    found = analysis.decide(detector.settings.changed(weights=weights))
    tissue, regions = analysis.decider.maps.eligible, found.small.regions
    total = sum(
        weight * analysis.maps[name] / analysis.maps[name][tissue].mean()
        for name, weight in weights.items()
    )
    above = [at for at in np.unique(regions) if total[regions == at].mean() > total[tissue].mean()]
    assert (found.mask[2::4, 2::4] == np.isin(regions, above) & tissue).mean() > 0.98


@every_detector
def test_sliders_give_what_a_new_detection_gives(make):
    detector, image = make(), phantom(4).image
    changed = detector.settings.changed(threshold=0.56, region_size=40, smoothing=10)
    moved = detector.analyze(image).decide(changed)
    assert np.array_equal(moved.mask, detector.with_settings(changed).detect(image).mask)
    assert not np.array_equal(moved.mask, detector.detect(image).mask)


def test_a_higher_threshold_marks_less():
    analysis = trained().analyze(phantom(4).image)
    levels = [trained().settings.changed(threshold=level) for level in (0, 0.1, 0.5, 0.9, 1)]
    areas = [analysis.decide(level).mask.mean() for level in levels]
    assert areas == sorted(set(areas), reverse=True)
    assert areas[-1] == 0


def test_no_weight_at_all_marks_nothing():
    detector = Detector.builtin()
    silent = detector.with_settings(detector.settings.changed(weights={"learned": 0}))
    assert not silent.detect(phantom(0).image).mask.any()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"threshold": 2}, "between 0 and 1"),
        ({"smoothing": float("nan")}, "finite"),
        ({"weights": {"size": 1}}, "no map called 'size'"),
    ],
)
def test_impossible_settings_are_refused(values, message):
    with pytest.raises(HistoLensError, match=message):
        Detector.builtin().settings.changed(**values)


@pytest.mark.parametrize("zoom", [0.7, 2])
def test_another_pixel_size_is_resampled(zoom):
    field = phantom(4)
    image = cv2.resize(field.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    slide = open_image(image, pixel_size_um=0.5 / zoom)
    found = trained().detect(slide)
    assert trained().grid(slide) == pytest.approx(4 * zoom)
    assert found.mask.shape == slide.shape
    assert dice(cv2.resize(found.mask.view("u1"), field.roi.shape[::-1]) > 0, field.roi) > 0.85
    assert not found.warnings


def test_doubts_about_the_pixel_size_are_stated():
    assert "pixel size is unknown" in trained().detect(phantom(4).image).warnings[0]
    with pytest.raises(HistoLensError, match="20 times as wide"):
        trained().detect(open_image(phantom(4).image, pixel_size_um=10))


@needs_data
def test_other_stains_are_stated():
    found = trained().detect(DATA / "fields" / "ihc_hdab_colon_fhl2.png")
    assert "looks like H-DAB" in found.warnings[0]


@pytest.mark.parametrize("seed", range(3))
def test_another_laboratory_gets_the_same_rois(seed):
    field = phantom(4)
    assert dice(trained().detect(restained(field.image, seed)).mask, field.roi) > 0.85


def test_ranking_lists_each_roi_with_the_weightiest_first():
    found = detect_rois(phantom(5, (768, 768)).image)
    _, _, boxes, _ = cv2.connectedComponentsWithStats(found.mask.view(np.uint8))
    areas = {Window(y, x, y + h, x + w): area for x, y, w, h, area in boxes[1:].tolist()}
    assert set(found.ranked()) == set(areas)
    assert found.ranked()[0] == max(areas, key=areas.get)


def test_a_click_gives_the_region_under_it():
    found = detect_rois(phantom(0).image)
    window, mask = found.region_at(200.5, 301)
    clicked = np.zeros_like(found.mask)
    clicked[window.slices] = mask
    assert np.array_equal(clicked, found.regions == found.regions[200, 301])
    with pytest.raises(HistoLensError, match="outside"):
        found.region_at(-1, 5)


def test_training_lowers_uncertainty():
    image = phantom(4).image
    assert 0 < mean_uncertainty(trained(), image) < mean_uncertainty(Detector.builtin(), image)
    assert mean_uncertainty(trained(), glass()) == 0


def test_detection_is_safe_in_threads():
    image = phantom(4).image
    expected = trained().detect(image).mask
    with ThreadPoolExecutor(3) as pool:
        assert all(
            np.array_equal(each.mask, expected) for each in pool.map(trained().detect, [image] * 3)
        )


def test_detection_can_be_cancelled():
    def cancel(fraction, message):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        trained().detect(phantom(4).image, progress=cancel)


@pytest.mark.parametrize("features", ["standard", "published"])
def test_a_saved_detector_is_the_same_detector(features, tmp_path):
    detector, image = trained(features), phantom(4).image
    detector.save(tmp_path / "detector.json")
    loaded = Detector.load(tmp_path / "detector.json")
    assert (loaded, loaded.identity) == (detector, detector.identity)
    assert (loaded.pixel_size_um, loaded.stains) == (0.5, ("Hematoxylin", "Eosin"))
    assert np.array_equal(loaded.detect(image).mask, detector.detect(image).mask)


def network(*numbers):
    weights = base64.b64encode(np.array(numbers, "<f4").tobytes()).decode()
    return {"networks": [{"inputs": 1, "hidden": 1, "weights": weights}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": "best"}, "must be one of"),
        ({"features": "deep"}, "names its pretrained model"),
        ({"networks": []}, "do not match"),
        ({"pixel_size_um": 0}, "pixel_size_um"),
        (network(1, 2), "wrong number"),
        (network(1, 2, 3, np.nan), "impossible weights"),
        (network(1, 2, 3, 4), "other features"),
    ],
)
def test_a_damaged_detector_is_refused(change, message):
    content = json.dumps(json.loads(trained().to_bytes()) | change).encode()
    with pytest.raises(HistoLensError, match=message):
        Detector.from_bytes(content, "detector.json").detect(phantom(0).image)


def test_standard_detection_imports_nothing_heavy(tmp_path):
    trained().with_settings(Detector.builtin().settings).save(tmp_path / "detector.json")
    program = (
        "import sys, numpy, histolens;"
        "image = numpy.full((64, 64, 3), (200, 90, 160), 'u1');"
        "histolens.Detector.load(sys.argv[1]).detect(image);"
        "print(*{'torch', 'sklearn', 'skimage', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, tmp_path / "detector.json"]
    assert subprocess.check_output(command, text=True).strip() == ""
