"""Figures are read back and measured, as a reader with a ruler would."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import histolens as hl
from histolens.annotations import ClassList, State
from histolens.exports import figures, roi_near, rois_by_size
from histolens.exports.figure_layout import FigureLayout, scale_bar_for
from histolens.exports.figure_panels import SALIENCY_COLOURS
from histolens.slides.phantom import he_phantom
from tests.slides.files import PATIENT, difference, write_svs

PINK = (240, 200, 220)


def blank(shape=(600, 1000), size=0.5):
    return hl.open_image(np.full((*shape, 3), PINK, np.uint8), pixel_size_um=size)


def pixels(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def having(rgb, colour):
    return np.abs(rgb.astype(int) - colour).max(axis=2) < 40


def bar_length(rgb):
    pieces = ndimage.find_objects(ndimage.label(rgb.max(axis=2) < 110)[0])
    return max(across.stop - across.start for _, across in pieces)


@pytest.fixture
def drawn(monkeypatch):
    """What the last figure was made of."""
    last, encode = SimpleNamespace(), figures.encode_figure

    def spy(content, suffix):
        last.content = content
        return encode(content, suffix)

    monkeypatch.setattr(figures, "encode_figure", spy)
    return last


@pytest.mark.parametrize("suffix", ["png", "TIF"])
@pytest.mark.parametrize(("width", "dpi"), [(85, 300), (173.4, 150)])
def test_it_has_the_stated_width_and_dpi(tmp_path, suffix, width, dpi):
    saved = hl.write_figure(tmp_path / f"a.{suffix}", blank(), width_mm=width, dpi=dpi)
    with Image.open(tmp_path / f"a.{suffix}") as picture:
        assert picture.size == saved.shape[::-1] and picture.mode == "RGB"
        assert picture.width == round(width / 25.4 * dpi)
        assert tuple(map(float, picture.info["dpi"])) == pytest.approx((dpi, dpi), abs=0.02)
    assert hl.open_image(tmp_path / f"a.{suffix}").pixel_size_um is None


def test_a_pdf_has_the_width_real_fonts_and_nothing_about_its_source(tmp_path):
    path = write_svs(tmp_path / f"{PATIENT}.svs", he_phantom((300, 400)).image)
    hl.write_figure(tmp_path / "a.pdf", path, np.eye(300, 400, dtype=bool), width_mm=127)
    content = (tmp_path / "a.pdf").read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1]) == pytest.approx(360)
    assert b"/FontFile2" in content and b"/Type3" not in content
    assert b"/Width 1500" in re.sub(rb"\s+", b" ", content)
    assert PATIENT.encode() not in content and b"Date" not in content


def test_at_one_to_one_the_pixels_are_the_image_s_own(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)
    window = hl.Window(33, 101, 433, 701)
    hl.write_figure(tmp_path / "a.png", rgb, window=window, width_mm=50.8, scale_bar=False)
    assert np.array_equal(pixels(tmp_path / "a.png")[3:-3, 3:-3], rgb[window.slices][3:-3, 3:-3])


def test_the_dpi_rises_to_hold_each_pixel_and_a_loss_is_stated(tmp_path):
    saved = hl.write_figure(tmp_path / "a.png", blank(), width_mm=50.8)
    assert (saved.dpi, saved.notes) == (600, ())
    saved = hl.write_figure(tmp_path / "a.png", blank(), width_mm=50.8, dpi=250)
    assert saved.notes == ("The area is shown at 50% of its resolution.",)


@pytest.mark.parametrize(
    ("size", "window", "label", "share"),
    [
        (0.5, None, "100 µm", 0.2),
        (0.2527, hl.Window(10, 20, 200, 320), "10 µm", 10 / 0.2527 / 300),
        (8.0, hl.Window(0, 0, 100, 200, downsample=4), "1 mm", 125 / 800),
        (None, None, "200 pixels", 0.2),
    ],
)
def test_the_scale_bar_is_as_long_as_it_says(tmp_path, drawn, size, window, label, share):
    slide = blank(size=size)
    slide.magnification = 20
    saved = hl.write_figure(tmp_path / "a.png", slide, window=window, width_mm=60, dpi=300)
    assert drawn.content.scale_bar[1] == label
    assert bar_length(pixels(tmp_path / "a.png")) == pytest.approx(share * saved.shape[1], abs=1.5)
    assert any("unknown" in note for note in saved.notes) == (size is None)


@given(st.integers(4, 1_000_000), st.floats(0.02, 80))
def test_any_bar_is_round_and_fits(columns, size):
    length, label = scale_bar_for(columns, size)
    number, unit = label.split()
    assert length * size == pytest.approx(float(number) * {"µm": 1, "mm": 1000}[unit])
    assert number.strip("0.") in "125" and 0.099 < length / columns <= 0.2501


@given(st.integers(200, 3000), st.integers(200, 3000), st.integers(1, 6), st.floats(85, 200))
def test_panels_never_overlap_or_leave_the_figure(rows, columns, count, width):
    layout = FigureLayout(hl.Window(0, 0, rows, columns), count, width, 100)
    (height, across), places = layout.panel_shape, np.zeros(layout.shape, np.uint8)
    for top, left in map(layout.corner, range(count)):
        places[top : top + height, left : left + across] += 1
    assert places.max() == 1 and places.sum() == count * height * across


@pytest.mark.parametrize(("grid", "dpi"), [(1, 300), (4, 600), (1, 200)])
def test_outlines_lie_on_the_edges_in_the_colours_of_their_classes(tmp_path, drawn, grid, dpi):
    classes = ClassList.of({"Tumor": "#ff0000", "$\\bad{ <b>": "#0000ff", "Absent": "#00ff00"})
    labels = hl.Annotation((600, 1000), grid, classes)
    for number, box in {
        1: (200, 300, 400, 500),
        2: (200, 500, 400, 1000),
        3: (0, 0, 40, 40),
    }.items():
        window = hl.Window(*box)
        labels.mark(window, np.ones(window.shape, bool), State.ROI, number)
    area, path = hl.Window(100, 100, 500, 900), tmp_path / "a.png"
    hl.write_figure(path, blank(), labels, window=area, width_mm=85, dpi=dpi, scale_bar=False)
    assert [each.name for each in drawn.content.outlines] == list(classes.names[:2])
    rgb = pixels(path)
    scale = rgb.shape[1] / 800
    panel, legend = np.split(rgb, [round(400 * scale)])
    rows, columns = np.nonzero(having(panel, (255, 0, 0)))
    box = np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1])
    assert box == pytest.approx(np.array([100, 200, 300, 400]) * scale, abs=1.5)
    middle = having(panel, (0, 0, 255))[round(200 * scale)]
    assert np.flatnonzero(middle) / scale == pytest.approx(402, abs=3) and middle.any()
    assert tuple(panel[round(200 * scale), round(300 * scale)]) == PINK
    assert having(legend, (255, 0, 0)).any() and not having(legend, (0, 255, 0)).any()


def test_the_scale_bar_keeps_off_an_outline(tmp_path):
    mask = np.zeros((600, 1000), bool)
    mask[550:570, 900:920] = True
    hl.write_figure(tmp_path / "a.png", blank(), mask, width_mm=85, legend=False, tint=True)
    rgb = pixels(tmp_path / "a.png")
    assert having(rgb[540:580, 890:930], (0, 138, 46)).any()
    assert 150 < rgb[562, 913, 0] < PINK[0] and bar_length(rgb[500:, :400]) > 190


def test_each_panel_shows_the_library_s_own_result(tmp_path, drawn):
    image, reference = he_phantom((256, 320)).image, he_phantom((256, 256), seed=1).image
    found, model, area = hl.detect_rois(image), hl.fit_stains(image), hl.Window(16, 40, 216, 300)
    kinds = ["original", "stains", "normalized", "saliency"]
    hl.write_figure(
        tmp_path / "a.png", image, found, window=area, panels=kinds, reference=reference
    )
    shown = dict(drawn.content.pictures)
    expected = {
        "Original": image,
        "Hematoxylin": hl.open_image(image).apply(model.stain_picture(0), found.window),
        "Eosin": hl.open_image(image).apply(model.stain_picture(1), found.window),
        "Normalized": hl.normalize(image, reference),
        "Saliency": SALIENCY_COLOURS[np.round(found.saliency * 255).astype(int)],
    }
    assert list(shown) == list(expected)
    layout, rgb = drawn.content.layout, pixels(tmp_path / "a.png")
    for number, (title, whole) in enumerate(expected.items()):
        assert difference(shown[title], whole[area.slices]).mean() < 1.5, title
        (top, left), (rows, columns) = layout.corner(number), layout.panel_shape
        placed = rgb[top : top + rows, left : left + columns]
        assert np.median(placed, (0, 1)) == pytest.approx(np.median(shown[title], (0, 1)), abs=12)


def test_a_figure_of_a_reduced_slide_says_so(tmp_path, drawn):
    hl.write_image(tmp_path / "small.tif", blank(), keep=np.eye(600, 1000, dtype=bool))
    saved = hl.write_figure(tmp_path / "a.png", tmp_path / "small.tif", width_mm=85, legend=False)
    assert "reduced" in drawn.content.remark and saved.shape[0] > drawn.content.layout.shape[0]


def test_a_letter_that_no_font_has_is_reported(tmp_path, caplog):
    mask = np.eye(600, 1000, dtype=np.uint8)
    saved = hl.write_figure(
        tmp_path / "a.png", blank(), mask, classes=["Ö \U000e0200"], width_mm=85
    )
    assert "No installed font has “\U000e0200”" in saved.notes[0] and not caplog.records


def test_refusals_name_the_cause_and_leave_no_file(tmp_path):
    image = he_phantom((192, 256)).image
    part = hl.Detector.builtin().detect(image, hl.Window(0, 0, 64, 64))
    for cause, options in {
        "outside": {"window": hl.Window(500, 0, 600, 100)},
        "too flat": {"window": hl.Window(0, 0, 2, 256)},
        "one or more panels": {"panels": ["eosin"]},
        "needs a reference": {"panels": "normalized"},
        "no saliency": {"panels": ["saliency"], "rois": part},
        "for an image of 9 × 8": {"rois": np.ones((8, 9), bool)},
        "Width": {"width_mm": 0},
        "Resolution": {"dpi": float("nan")},
        "100 megapixels": {"width_mm": 1000, "dpi": 1200},
    }.items():
        with pytest.raises(hl.HistoLensError, match=cause):
            hl.write_figure(tmp_path / "a.png", image, **options)
    with pytest.raises(hl.HistoLensError, match="end its name"):
        hl.write_figure(tmp_path / "a.jpg", image)
    assert not list(tmp_path.iterdir())
    hl.write_image(tmp_path / "a.png", image)
    with pytest.raises(hl.HistoLensError, match="original image"):
        hl.write_figure(tmp_path / "a.png", tmp_path / "a.png")


@given(st.integers(0, 10_000))
def test_frames_hold_the_rois_that_scipy_finds(seed):
    random = np.random.default_rng(seed)
    mask = np.kron(random.random((12, 9)) < 0.15, np.ones((60, 70), bool))
    mask[0, 0] = True
    numbers, _ = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(numbers.ravel())[1:]
    frames, whole = rois_by_size(mask), hl.Window.whole(mask.shape)
    assert len(frames) == len(areas) and all(each.clipped(whole) == each for each in frames)
    assert np.bincount(numbers[frames[0].slices].ravel())[1:].max() == areas.max()
    row, column = np.argwhere(mask)[random.integers(mask.sum())]
    own = numbers[row, column]
    assert (numbers[roi_near(mask, row, column).slices] == own).sum() == areas[own - 1]
