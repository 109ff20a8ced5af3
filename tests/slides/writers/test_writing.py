"""What is written is read back by other programs, and is whole or absent."""

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from histolens import Cancelled, HistoLensError
from histolens.slides import TileOperation, open_image, output_suffix, write_image
from tests.benchmarks.large_slides import large_slide
from tests.slides.files import (
    PATIENT,
    difference,
    save,
    shrunk,
    wide_gamut_profile,
    write_pyramid,
    write_svs,
)

BLUR = TileOperation(lambda rgb, _: cv2.blur(rgb, (9, 9)), halo=4)


def planes(count):
    return TileOperation(lambda rgb, _: rgb[..., :count] / np.float32(7))


def read_level(scan, level):
    return np.asarray(scan.read_region((0, 0), level, scan.level_dimensions[level]))[..., :3]


@pytest.fixture(scope="module")
def scan(tmp_path_factory, field):
    path = tmp_path_factory.mktemp("scan") / "scan.svs"
    return open_image(write_svs(path, np.tile(field, (2, 3, 1))[:1203, :2101]))


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["png", "TIF", "ome.tiff"]))
def test_fields_are_lossless(tmp_path, rows, columns, suffix):
    rgb = np.random.default_rng(rows).integers(0, 256, (rows, columns, 4), np.uint8)[..., :3]
    write_image(tmp_path / f"é 1.{suffix}", rgb)
    with Image.open(tmp_path / f"é 1.{suffix}") as written:
        assert np.array_equal(written, rgb)
    with Image.open(tmp_path / f"é 1.{suffix}") as written:
        written.verify()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "ome.tif"])
@pytest.mark.parametrize("size", [0.2527, 4.0, None])
def test_the_pixel_size_is_kept(tmp_path, picture, suffix, size):
    write_image(tmp_path / f"a.{suffix}", open_image(picture, pixel_size_um=size))
    written = open_image(tmp_path / f"a.{suffix}")
    assert written.pixel_size_um == (size and pytest.approx(size, rel=1e-4))
    assert difference(written.read(), picture).mean() < 3


def test_a_large_field_is_worked_in_blocks_without_seams(tmp_path, field):
    large = np.tile(field, (3, 3, 1))
    write_image(tmp_path / "a.png", large, BLUR)
    assert np.array_equal(Image.open(tmp_path / "a.png"), cv2.blur(large, (9, 9)))


def test_openslide_reads_back_every_level(tmp_path, scan):
    write_image(tmp_path / "a.tif", scan, BLUR)
    written, expected = openslide.OpenSlide(tmp_path / "a.tif"), cv2.blur(scan.read(), (9, 9))
    assert written.level_dimensions == ((2101, 1203), (526, 301))
    assert float(written.properties["openslide.mpp-x"]) == pytest.approx(0.499)
    assert np.array_equal(read_level(written, 0), expected)
    edged = np.pad(expected, [(0, 1), (0, 3), (0, 0)], "edge")
    assert np.array_equal(read_level(written, 1), shrunk(edged, 4))


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_a_large_scan_is_a_jpeg_pyramid(tmp_path, field, name):
    source = open_image(large_slide(tmp_path / "in.tif", (2100, 8300), [field]))
    write_image(tmp_path / name, source)
    written = open_image(tmp_path / name)
    assert (written.downsamples, written.pixel_size_um) == ((1, 4, 16), 0.5)
    assert (tmp_path / name).stat().st_size < source.window().size / 2
    pixels = source.read()
    for factor in (1, 4, 16):
        expected = shrunk(pixels, factor)
        level = written.read(written.window(factor))[: len(expected), : expected.shape[1]]
        assert cv2.absdiff(level, expected).mean() < 4
    if name == "a.tif":
        assert np.array_equal(
            read_level(openslide.OpenSlide(written.path), 2), written.read(written.window(16))
        )


def test_ome_tiff_as_an_option(tmp_path, scan):
    write_image(tmp_path / "a.tif", scan, ome=True)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (pixels["PhysicalSizeX"], len(tiff.series[0].levels)) == (0.499, 2)
        assert np.array_equal(tiff.asarray(), scan.read())


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("is_scan", [False, True])
def test_measurements_are_named_float_channels(tmp_path, scan, picture, count, is_scan):
    source, names = scan if is_scan else open_image(picture), ["Hématoxyline", "<E>", "a&b"][:count]
    write_image(tmp_path / "a.tif", source, planes(count), channel_names=names)
    expected = source.apply(planes(count), source.window())
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert np.array_equal(tiff.asarray(), np.moveaxis(expected, -1, 0).squeeze())
        assert 'Name="Hématoxyline"' in tiff.ome_metadata
        coarsest = tiff.series[0].levels[-1].asarray().reshape(count, -1)
    assert coarsest.mean(axis=1) == pytest.approx(expected.mean(axis=(0, 1), dtype=float), rel=1e-3)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.png"])
def test_nothing_that_identifies_the_patient_is_copied(tmp_path, scan, name):
    assert PATIENT.encode() in scan.path.read_bytes()
    write_image(tmp_path / name, scan)
    content = (tmp_path / name).read_bytes()
    assert not any(word.encode() in content for word in (PATIENT, "Aperio", scan.name))
    if name != "a.png":
        assert len(tifffile.TiffFile(tmp_path / name).series) == 1


def test_a_profile_is_applied_once(tmp_path, field):
    source = open_image(write_pyramid(tmp_path / "in.tif", field, iccprofile=wide_gamut_profile()))
    write_image(tmp_path / "a.tif", source)
    assert np.array_equal(open_image(tmp_path / "a.tif").read(), source.read())


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_a_cancelled_export_leaves_what_was_there(tmp_path, scan, name):
    (tmp_path / name).write_bytes(b"earlier")

    def cancel(fraction, message):
        visible = [path.name for path in tmp_path.iterdir() if not path.name.startswith(".")]
        assert visible == [name]
        if fraction > 0.3:
            raise Cancelled

    with pytest.raises(Cancelled):
        write_image(tmp_path / name, scan, progress=cancel)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_what_cannot_be_written(tmp_path, picture):
    original = save(tmp_path / "a.png", picture)
    for name, options, cause in [
        ("a.png", {}, "is the original"),
        ("b.svs", {}, "end its name in"),
        ("b.png", {"ome": True}, "OME-TIFF"),
        ("b.png", {"operation": planes(3)}, "only TIFF"),
        ("missing/b.tif", {}, "Could not write"),
    ]:
        with pytest.raises(HistoLensError, match=cause):
            write_image(tmp_path / name, original, **options)
    with pytest.raises(HistoLensError, match="too large for that format"):
        write_image(tmp_path / "b.png", np.broadcast_to(np.uint8(9), (30_000, 30_000, 3)))
    assert list(tmp_path.iterdir()) == [original]


def test_output_suffix(tmp_path, scan, picture):
    images = scan, picture, save(tmp_path / "a.jpg", picture), save(tmp_path / "a.TIFF", picture)
    assert [output_suffix(open_image(image)) for image in images] == [
        ".tif",
        ".png",
        ".png",
        ".tif",
    ]


@pytest.mark.parametrize("fits", [True, False])
def test_a_pyramid_is_classic_tiff_or_else_ome_bigtiff(tmp_path, field, monkeypatch, fits):
    """The two forms in which QuPath sees every level."""
    if not fits:
        monkeypatch.setattr("histolens.slides.writers.tiff_writing.MAX_CLASSIC_BYTES", 100_000)
    rgb = np.tile(field, (2, 2, 1))
    tifffile.imwrite(tmp_path / "scan.tif", rgb, tile=(256, 256))
    write_image(tmp_path / "out.tif", open_image(tmp_path / "scan.tif", pixel_size_um=0.5))
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert (tiff.is_bigtiff, tiff.is_ome) == (not fits, not fits)
        assert len(tiff.pages.first.subifds or ()) == (not fits)
        assert [level.shape for level in tiff.series[0].levels] == [rgb.shape, (350, 451, 3)]
        assert np.array_equal(tiff.asarray(), rgb)
    assert open_image(tmp_path / "out.tif").pixel_size_um == 0.5


def test_a_jpeg_pyramid_has_its_colours_in_other_readers(tmp_path, field, monkeypatch):
    monkeypatch.setattr("histolens.slides.writers.tiff_writing.MAX_LOSSLESS_SCAN_PIXELS", 1)
    tifffile.imwrite(tmp_path / "scan.tif", field, tile=(256, 256))
    write_image(path := tmp_path / "out.tif", tmp_path / "scan.tif")
    ours = open_image(path).read()
    assert difference(ours, field).mean() < 3
    with tifffile.TiffFile(path) as tiff, Image.open(path) as through_libtiff:
        # Bio-Formats 7 gets the colours wrong if this tag says 1, 1.
        assert "YCbCrSubSampling" not in tiff.pages.first.tags
        assert difference(tiff.asarray(), ours).max() <= 1
        assert difference(np.asarray(through_libtiff.convert("RGB")), ours).max() <= 1
