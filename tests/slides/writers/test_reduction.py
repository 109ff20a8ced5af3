"""A reduced slide has the ordinary export's pixels near its ROIs, and says what it is."""

from types import SimpleNamespace

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import histolens as hl
from histolens.annotations import State
from histolens.slides.geometry import resampled_mask
from histolens.slides.writers import tiff_writing
from histolens.slides.writers.reduction import Reduction
from tests.slides.files import PATIENT, difference, write_svs
from tests.slides.writers.test_writing import BLUR, planes, read_level


@pytest.fixture(scope="module")
def scan(tmp_path_factory, field):
    """Tissue on the left, and bare glass with one speck on the right."""
    pixels = np.full((1203, 3101, 3), 240, np.uint8)
    pixels[:, :1500] = np.tile(field, (2, 3, 1))[:1203, :1500]
    pixels[700:708, 2800:2808] = 150, 90, 170
    return hl.open_image(write_svs(tmp_path_factory.mktemp("scan") / "scan.svs", pixels))


@pytest.fixture(scope="module")
def rois(scan):
    mask = np.zeros(scan.shape, bool)
    mask[450:601, 403:700] = mask[-3:, :5] = mask[1023, 1024] = True
    return mask


@pytest.mark.parametrize("lossy", [False, True])
def test_openslide_reads_the_same_pixels_in_the_margin(tmp_path, monkeypatch, scan, rois, lossy):
    if lossy:
        monkeypatch.setattr(tiff_writing, "MAX_LOSSLESS_SCAN_PIXELS", 0)
    whole, small = tmp_path / "whole.tif", tmp_path / "small.tif"
    hl.write_image(whole, scan)
    hl.write_image(small, scan, keep=rois, margin_um=20)
    distance = ndimage.distance_transform_edt(~rois) * scan.pixel_size_um
    with openslide.OpenSlide(whole) as first, openslide.OpenSlide(small) as second:
        assert first.level_dimensions == second.level_dimensions
        assert "reduced" in second.properties["openslide.comment"]
        assert "openslide.comment" not in first.properties
        for level in (1, 0):
            usual, reduced = read_level(first, level), read_level(second, level)
            near = resampled_mask(distance <= 20, scan.window(), scan.window(4**level))
            assert np.array_equal(usual[near], reduced[near])
    assert 0.5 < difference(usual, reduced)[distance > 40].mean() < 8
    assert reduced[704, 2804, 1] < 170, "a lone cell on the glass is still there"
    assert np.array_equal(tifffile.imread(small), reduced)
    assert np.array_equal(hl.open_image(small).read(), reduced)
    assert whole.stat().st_size > 2 * small.stat().st_size
    assert PATIENT.encode() not in small.read_bytes()


@given(
    st.integers(0, 10_000),
    st.sampled_from([1, 2.5, 4, 13.3]),
    st.sampled_from([0, 3, 8, 30.5]),
    st.sampled_from([1, 4]),
)
def test_the_kept_blocks_hold_the_margin_and_little_more(seed, grid, margin, level):
    slide = hl.open_image(np.zeros((190, 230, 3), np.uint8), pixel_size_um=1)
    mask = np.zeros(slide.window(grid).shape, bool)
    mask[tuple(np.random.default_rng(seed).integers(0, np.subtract(mask.shape, 1), (3, 2)).T)] = 1
    found = SimpleNamespace(mask=mask, window=slide.window(grid), image_shape=slide.shape)
    reduction, window = Reduction.of(found, slide, margin), slide.window(level)
    kept = reduction.kept(window)
    for tile in window.tiles(32):
        assert np.array_equal(reduction.kept(tile), kept[tile.slices])
    distance = ndimage.distance_transform_edt(~resampled_mask(mask, found.window, slide.window()))
    kept = resampled_mask(kept, window, slide.window())
    assert kept[distance <= margin].all()
    assert distance[kept].max() <= margin + 2 * 2**0.5 * 8 * level + 2


def test_labels_a_mask_and_an_operation_give_the_same_file(tmp_path, scan, rois):
    labels = hl.Annotation(scan.shape)
    labels.mark(labels.window, rois, State.ROI)
    hl.write_image(tmp_path / "labels.tif", scan, BLUR, keep=labels)
    hl.write_image(tmp_path / "mask.tif", scan, BLUR, keep=rois * 7)
    assert (tmp_path / "labels.tif").read_bytes() == (tmp_path / "mask.tif").read_bytes()
    blurred = scan.apply(BLUR, scan.window())
    assert np.array_equal(hl.open_image(tmp_path / "mask.tif").read()[rois], blurred[rois])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "ome.tif"])
def test_it_and_its_copies_say_so_when_opened(tmp_path, field, suffix):
    image = hl.open_image(field[:201, :303], pixel_size_um=2)
    mask = np.zeros(image.shape, bool)
    mask[20:60, 30:90] = True
    whole, small, copy = (tmp_path / f"{name}.{suffix}" for name in ("a", "b", "c"))
    hl.write_image(whole, image)
    hl.write_image(small, image, keep=mask)
    hl.write_image(copy, small, BLUR)
    usual, reduced = hl.open_image(whole), hl.open_image(small)
    assert not usual.is_reduced and not usual.notes
    assert "reduced" in reduced.notes[0] and hl.open_image(copy).is_reduced
    assert reduced.pixel_size_um == pytest.approx(2)
    assert np.array_equal(usual.read()[mask], reduced.read()[mask])
    assert small.stat().st_size < whole.stat().st_size


def test_what_readers_dispute_keeps_its_quality(tmp_path, field):
    image, labels = field[:200, :300], hl.Annotation((200, 300))

    def dispute(cells, _):
        cells.states[40:80, 40:80] = State.DISPUTED

    tile = labels.snapshot.rewritten_tile((0, 0), labels.snapshot.window_of((0, 0)), dispute)
    labels.snapshot = labels.snapshot.with_tiles({(0, 0): tile})
    hl.write_image(tmp_path / "a.tif", image, keep=labels, margin_um=0)
    same = (hl.open_image(tmp_path / "a.tif").read() == image).all(axis=2)
    assert same[40:80, 40:80].all() and same[100:].mean() < 0.5


def test_a_reduced_ome_pyramid_says_so(tmp_path, scan, rois):
    hl.write_image(tmp_path / "a.ome.tif", scan, keep=rois)
    again = hl.open_image(tmp_path / "a.ome.tif")
    assert again.is_reduced and again.downsamples == (1, 4)


def test_refusals_name_the_cause_and_leave_no_file(tmp_path, scan, rois):
    for cause, options in {
        "no ROIs": {"keep": hl.Annotation(scan.shape)},
        "nothing would keep": {"keep": rois & False},
        "for an image of 3,101 × 1,202": {"keep": rois[1:]},
        "takes a Detection": {"keep": "rois.geojson"},
        "Margin": {"keep": rois, "margin_um": -1},
        "Only colour": {"keep": rois, "operation": planes(2)},
    }.items():
        with pytest.raises(hl.HistoLensError, match=cause):
            hl.write_image(tmp_path / "a.tif", scan, **options)
    assert not list(tmp_path.iterdir())
