"""Reading at any resolution, from any thread, and what a slide knows about itself."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import dask.array as da
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from histolens import HistoLensError, map_tissue
from histolens.slides import TileOperation, Window, open_image
from histolens.slides.cache import TILES, TileCache
from tests.benchmarks.large_slides import large_slide
from tests.data import DATA, data_files, needs_data
from tests.slides.files import (
    difference,
    save,
    set_tags,
    shrunk,
    tile_places,
    write_pyramid,
    write_scn,
    write_svs,
)

downsamples = st.sampled_from([1, 2, 3, 4, 8]) | st.floats(0.7, 40)


@pytest.fixture(scope="module")
def slides(tmp_path_factory, field):
    folder = tmp_path_factory.mktemp("slides")
    files = write_svs(folder / "a.svs", field), write_scn(folder / "a.scn", field, 400, 800)
    return [open_image(image) for image in (field, *files)]


@given(st.integers(0, 2), downsamples, st.integers(90, 400))
def test_tiles_join_without_a_seam(slides, index, downsample, side):
    slide = slides[index]
    window = slide.window(downsample)
    whole = slide.read(window)
    assert whole.shape == (*window.shape, 3)
    for tile in window.tiles(max(3, int(side / downsample))):
        assert np.array_equal(slide.read(tile), whole[tile.slices])


@pytest.mark.parametrize("factor", [2, 3, 7, 64])
def test_whole_downsamples_are_exact_means(field, factor):
    rows, columns = (size // factor for size in field.shape[:2])
    squares = field[: rows * factor, : columns * factor].reshape(rows, factor, columns, factor, 3)
    rgb = open_image(field).read(Window(0, 0, rows, columns, factor))
    assert difference(rgb, squares.mean(axis=(1, 3))).max() <= 0.51


@pytest.mark.parametrize("downsample", [1.1, 1.5, 1.9, 2.5, 3.7, 9.3])
def test_other_downsamples_are_near_the_mean_by_area(field, downsample):
    scale = 1 / downsample
    expected = cv2.resize(field, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)[:-1, :-1]
    rgb = open_image(field).read(Window(0, 0, *expected.shape[:2], downsample))
    assert difference(rgb, expected).mean() < 2.5


@given(st.floats(0.3, 6))
def test_a_pixel_lies_where_its_window_says(downsample):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (20, 256, 3))
    slide = open_image(ramp)
    values = slide.read(slide.window(downsample))[0, :, 0]
    expected = (np.arange(len(values)) + 0.5) * downsample - 0.5
    assert difference(values, expected)[4:-4].max() <= 1.1


def test_outside_the_slide_is_white(picture):
    slide = open_image(picture)
    expected = np.pad(picture, [(5, 5), (5, 5), (0, 0)], constant_values=255)
    assert np.array_equal(slide.read(slide.window().padded(5)), expected)
    assert (slide.read(Window(500, 500, 510, 510)) == 255).all()
    assert slide.read(Window(5, 5, 5, 9)).shape == (0, 4, 3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (3, 2)])
def test_tiny_images(shape):
    slide = open_image(np.full((*shape, 3), 99, np.uint8))
    for downsample in (0.5, 1, 1.5, 4, 100_000):
        assert (slide.read(slide.window(downsample)) == 99).all()


def test_an_operation_with_a_halo_is_the_same_in_tiles(field):
    blur = TileOperation(lambda rgb, _: cv2.blur(rgb, (21, 21)), halo=10)
    slide, expected = open_image(field), cv2.blur(field, (21, 21))
    for tile in slide.window().tiles(256):
        assert np.array_equal(slide.apply(blur, tile), expected[tile.slices])


@given(st.tuples(*[st.integers(0, 300)] * 4), downsamples, st.integers(20, 99))
def test_window_geometry(corners, downsample, side):
    top, left, rows, columns = corners
    window = Window(top, left, top + rows + 1, left + columns + 1)
    covered = np.zeros(window.shape, int)
    for tile in window.tiles(side):
        covered[tile.slices_in(window)] += 1
    assert (covered == 1).all()
    assert window.clipped(window.at(downsample)) == window


def test_levels_are_found_and_label_pictures_are_not(tmp_path, field):
    svs = open_image(write_svs(tmp_path / "a.svs", field))
    assert (svs.downsamples, svs.pixel_size_um, svs.magnification) == ((1, 4), 0.499, 20)
    expected = openslide.OpenSlide(svs.path).read_region((0, 0), 1, (225, 175)).convert("RGB")
    assert np.array_equal(svs.read(Window(0, 0, 175, 225, 4)), expected)
    for factors in [(1, 2, 4), (1, 8), (1, 2, 16), (1, 3, 9)]:
        assert open_image(write_pyramid(tmp_path / "a.tif", field, factors)).downsamples == factors


def test_a_scan_is_cropped_to_its_bounds(slides, field):
    scan = slides[2]
    assert (scan.offset, scan.pixel_size_um, scan.magnification) == ((400, 800), 0.5, 20)
    assert np.array_equal(scan.read(), field)
    assert difference(scan.read(Window(0, 0, 175, 225, 4)), shrunk(field, 4)).mean() < 3


def test_a_tile_that_was_not_scanned_is_white_or_comes_from_a_finer_level(tmp_path, field):
    path = write_svs(tmp_path / "a.svs", field)
    for page in (0, 2):
        set_tags(path, page, TileByteCounts=[0, *tile_places(path, page)[1][1:]])
    slide = open_image(path)
    assert (slide.read(Window(0, 0, 128, 128)) == 255).all()
    corner = Window(0, 0, 512, 512)
    assert np.array_equal(slide.read(corner.at(4)), shrunk(slide.read(corner), 4))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (40_000, 40_000), "resolutionunit": "centimeter"}, 0.25),
        ({"resolution": (50_800, 50_800), "resolutionunit": "inch"}, 0.5),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}, 0.25),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3}}, 0.3),
        ({"ome": True, "metadata": {"PhysicalSizeX": 300, "PhysicalSizeXUnit": "nm"}}, 0.3),
        ({"description": "Aperio Image Library\n|MPP = 0,25", "metadata": None}, 0.25),
        *[({"resolution": (dpi, dpi)}, None) for dpi in (0, 1, 72, 96, 300, 600, 2400, 5e6)],
        ({"resolution": (40_000, 20_000), "resolutionunit": "centimeter"}, None),
        ({"resolution": (40_000, 40_000), "resolutionunit": "none"}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 352.8}}, None),
        ({"description": "Aperio Image Library\n|MPP = ..", "metadata": None}, None),
        ({}, None),
    ],
)
def test_stated_pixel_sizes(tmp_path, picture, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", picture, **options)
    assert open_image(tmp_path / "a.tif").pixel_size_um == pytest.approx(expected)


def test_a_typed_pixel_size_wins_and_leaves_the_original_alone(tmp_path, picture):
    slide = open_image(save(tmp_path / "a.png", picture, dpi=(96, 96)))
    assert open_image(slide) is slide
    assert open_image(slide, pixel_size_um=0.25).pixel_size_um == 0.25
    assert slide.pixel_size_um is None
    for absurd in (0, -1, 500, float("nan")):
        with pytest.raises(HistoLensError, match="Pixel size"):
            open_image(slide, pixel_size_um=absurd)


def test_a_slide_of_ten_gigapixels(tmp_path, field):
    slide = open_image(large_slide(tmp_path / "a.tif", 100_000, [field]))
    assert (slide.shape, slide.is_field) == ((100_000, 100_000), False)
    assert slide.thumbnail(300).shape == (300, 300, 3)
    window = Window(51_200, 51_200, 51_900, 52_100)
    assert difference(slide.read(window), field[:, :900]).mean() < 6
    assert 0.5 < len(map_tissue(slide).tiles(slide.window(), 2048)) / 49**2 < 0.6
    with pytest.raises(HistoLensError, match="too many to hold in memory"):
        slide.read()


def test_the_overview_of_a_slide_without_a_pyramid_is_worked_out_once(field):
    source = np.tile(field[:512, :512], (2, 2, 1))
    computed = []

    def chunk(block_id=None):
        computed.append(block_id)
        return source

    chunks = (1024,) * 9, (1024,) * 9, (3,)
    slide = open_image(da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8)))
    assert np.array_equal(slide.read(slide.window(8)), np.tile(shrunk(source, 8), (9, 9, 1)))
    TILES.clear()
    assert slide.thumbnail(100).shape == (100, 100, 3)
    assert len(computed) == 81


def test_many_threads_read_the_same_pixels(tmp_path, field):
    path = write_pyramid(tmp_path / "a.tif", field, [1], tile=(32, 32))
    windows = [Window.whole(field.shape, downsample) for downsample in (1, 2, 2.5, 3, 7) * 4]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(open_image(path).read, windows))
    for window, rgb in zip(windows, results, strict=True):
        assert np.array_equal(rgb, open_image(field).read(window))


if hasattr(os, "fork"):

    def test_a_forked_worker_reads_an_open_slide(slides):
        expected = [slide.read() for slide in slides]

        def check():
            assert all(map(np.array_equal, (slide.read() for slide in slides), expected))

        worker = multiprocessing.get_context("fork").Process(target=check)
        worker.start()
        worker.join(60)
        assert worker.exitcode == 0


def test_the_cache_is_bounded_and_keeps_what_was_used_last():
    cache = TileCache(350_000)
    for key in (1, 2, 3, 1, 4):
        cache.get(key, lambda: np.zeros(100_000, np.uint8))
    assert len(cache.get("too large", lambda: np.zeros(10**6, np.uint8))) == 10**6
    assert [key for key in (1, 2, 3, 4) if cache.find(key) is not None] == [1, 3, 4]


def test_a_tile_that_all_threads_want_is_decoded_once():
    cache, together, calls = TileCache(10_000), threading.Barrier(4), []

    def ask(_):
        together.wait()
        return cache.get("tile", lambda: calls.append(np.sort(np.random.rand(10**5))) or np.ones(1))

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(ask, range(4)))) == 4
    assert len(calls) == 1


@pytest.mark.parametrize(
    "path",
    [*data_files("slides/*.svs"), *data_files("slides/*.jpeg.tiff"), *data_files("slides/*/*.dcm")],
)
def test_real_slides_match_openslide(path):
    expected = openslide.OpenSlide(path).read_region((300, 100), 0, (800, 600)).convert("RGB")
    assert np.array_equal(open_image(path).read(Window(100, 300, 700, 1100)), expected)


@pytest.mark.parametrize("path", [*data_files("slides/*.tif*"), *data_files("fields/*.tif")])
def test_real_tiffs_match_tifffile(path):
    assert np.array_equal(open_image(path).read(), tifffile.imread(path))


@needs_data
def test_real_pixel_sizes():
    expected = {
        "CMU-1-Small-Region.svs": 0.499,
        "OS-1-detail.ome.tif": 0.2271,
        "dicom-camelyon": 28.97,
        "CMU-1-Small-Region.jpeg.tiff": None,
        "boxes.tiff": None,
    }
    sizes = {name: open_image(DATA / "slides" / name).pixel_size_um for name in expected}
    assert sizes == pytest.approx(expected, abs=0.002)


@needs_data
def test_no_real_field_is_taken_for_fluorescence():
    assert all(open_image(path).is_field for path in (DATA / "fields").glob("*.png"))
