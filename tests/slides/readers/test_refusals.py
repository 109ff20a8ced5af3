"""Whatever cannot be used is refused with its cause, and never with another kind of error."""

import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from PIL import Image

from histolens import HistoLensError
from histolens.slides import Window, open_image, read_mask_image, write_image
from tests.data import DATA, needs_data
from tests.slides.files import (
    corrupt_tile,
    save,
    set_tags,
    write_pyramid,
    write_scn,
    write_svs,
)

WRITERS = {
    **{f"a.{suffix}": save for suffix in ("png", "jpg", "bmp", "webp", "jp2", "tif")},
    "lzw.tif": lambda path, rgb: save(path, rgb, compression="tiff_lzw"),
    "tiled.tif": write_pyramid,
    "a.ome.tif": lambda path, rgb: tifffile.imwrite(path, rgb, tile=(64, 64), compression="jpeg"),
    "a.svs": write_svs,
    "a.scn": lambda path, rgb: write_scn(path, rgb, 100, 100, compression="jpeg"),
}


def refused(image, cause):
    with pytest.raises(HistoLensError, match=cause):
        open_image(image)


def glowing(picture):
    """Blue nuclei and green fibres on black."""
    nuclei, fibres = picture[..., 0] < 110, picture[..., 1] > 200
    return (np.dstack([0 * nuclei, 190 * fibres, 220 * nuclei]) + 9).astype(np.uint8)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((50, 60), "greyscale"),
        ((50, 60, 1), "greyscale"),
        ((50, 60, 2), "greyscale"),
        ((1, 50, 60), "greyscale"),
        ((50, 60, 7), "fluorescence.*7 channels"),
        ((5, 50, 60), "stack of 5"),
        ((2, 50, 60, 3), "stack of 2"),
        ((4, 2, 50, 60), "stack of 8"),
        ((0, 60, 3), "empty"),
        ((7,), "not a picture"),
    ],
)
def test_arrays_of_the_wrong_shape(shape, cause):
    refused(np.full(shape, 200, np.uint8), cause)


def test_things_that_are_not_images(tmp_path, picture):
    for thing in (None, 3, [], [[1, 2], [3, 4]]):
        refused(thing, "must be an array")
    refused(picture > 100, "not colours")
    refused([picture, picture], "stack of 2")
    refused(tmp_path, "is a folder")
    refused(tmp_path / "gone.png", "Could not read.*gone.png")
    for name, cause in [("a.txt", "not an image"), ("a.svs", "not a .svs"), ("a.dcm", "DICOM")]:
        (tmp_path / name).write_text("<html>Please sign in</html>")
        refused(tmp_path / name, cause)
    refused(save(tmp_path / "a.mrxs", picture, format="JPEG"), "needs its folder a")


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
def test_greyscale_files(tmp_path, picture, suffix):
    refused(save(tmp_path / f"a.{suffix}", picture[..., 0]), f"a.{suffix} is a greyscale")


@pytest.mark.parametrize("mode", ["LA", "I;16", "1", "P"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_other_kinds_of_greyscale(tmp_path, picture, suffix, mode):
    Image.fromarray(picture[..., 0]).convert(mode).save(tmp_path / f"a.{suffix}")
    refused(tmp_path / f"a.{suffix}", "greyscale")


def test_stacks(tmp_path, picture):
    more = [Image.fromarray(~picture), Image.fromarray(picture)]
    for suffix in ("png", "tif", "webp"):
        path = save(tmp_path / f"a.{suffix}", picture, save_all=True, append_images=more)
        refused(path, "stack of 3")
    tifffile.imwrite(tmp_path / "z.ome.tif", np.stack([picture] * 4), metadata={"axes": "ZYXS"})
    refused(tmp_path / "z.ome.tif", "stack of 4")
    for _ in range(2):
        tifffile.imwrite(tmp_path / "appended.tif", picture, append=True)
    refused(tmp_path / "appended.tif", "stack of 2")


def test_fluorescence(tmp_path, picture):
    dark = glowing(picture)
    channels = np.moveaxis(dark, -1, 0)
    refused(channels, "fluorescence")
    refused(save(tmp_path / "a.png", dark), "fluorescence")
    refused(write_pyramid(tmp_path / "a.tif", dark), "fluorescence")
    for count in (2, 3, 5):
        planes = np.resize(channels, (count, *dark.shape[:2])) * np.uint16(16)
        tifffile.imwrite(
            tmp_path / "a.ome.tif", planes, photometric="minisblack", metadata={"axes": "CYX"}
        )
        refused(tmp_path / "a.ome.tif", "fluorescence")


@needs_data
def test_a_real_fluorescence_scan():
    refused(DATA / "slides" / "fluorescence-TRITC.ndpi", "fluorescence.*TRITC")


def test_tissue_seen_through_an_eyepiece_is_not_fluorescence(tmp_path, picture):
    rows, columns = np.ogrid[-75:75, -105:106]
    photograph = picture * (np.hypot(rows, columns) < 50)[..., None]
    assert np.array_equal(open_image(save(tmp_path / "a.png", photograph)).read(), photograph)


@pytest.mark.parametrize("name", WRITERS)
def test_empty_and_truncated_files(tmp_path, picture, name):
    path = tmp_path / name
    WRITERS[name](path, picture)
    content = path.read_bytes()
    for length in (5, 30, len(content) // 3, len(content) * 3 // 4):
        path.write_bytes(content[:length])
        refused(path, f"{name}.*truncated")
    path.write_bytes(b"")
    refused(path, f"{name} is empty")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_random_damage_gives_pixels_or_a_message(tmp_path, picture, name):
    path = tmp_path / name
    WRITERS[name](path, picture)
    content = np.fromfile(path, np.uint8)
    random = np.random.default_rng(0)
    for trial in range(60):
        damaged = content.copy()
        damaged[random.integers(0, (300, len(content))[trial % 2], 3)] = random.integers(0, 256, 3)
        damaged.tofile(path)
        with suppress(HistoLensError):
            slide = open_image(path)
            rgb = slide.read(Window(0, 0, 200, 200))
            assert (rgb.shape, rgb.dtype) == ((200, 200, 3), np.uint8)
        with suppress(HistoLensError):
            assert read_mask_image(path).ndim == 2


def test_a_jpeg_with_a_hole_in_it(tmp_path, field):
    content = np.fromfile(save(tmp_path / "a.jpg", field), np.uint8)
    content[20_000:24_096] = 0
    content.tofile(tmp_path / "a.jpg")
    refused(tmp_path / "a.jpg", "damaged")


def test_a_jpeg_with_harmless_padding_opens(tmp_path, picture):
    path = save(tmp_path / "a.jpg", picture)
    expected = open_image(path).read()
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) + b"trailer")
    assert np.array_equal(open_image(path).read(), expected)


@pytest.mark.parametrize(("side", "cause"), [(2**31 - 1, "impossible"), (60_000, "500 megapixels")])
def test_a_header_that_claims_too_much(tmp_path, picture, side, cause):
    png = bytearray(save(tmp_path / "a.png", picture).read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    (tmp_path / "a.png").write_bytes(png)
    set_tags(save(tmp_path / "a.tif", picture), ImageWidth=side, ImageLength=side)
    for name in ("a.png", "a.tif"):
        refused(tmp_path / name, f"claims a size of {side:,}.*{cause}")
        with pytest.raises(HistoLensError, match=cause):
            read_mask_image(tmp_path / name)


def test_a_tiled_header_that_claims_more_than_it_holds(tmp_path, picture):
    set_tags(
        write_pyramid(tmp_path / "a.tif", picture, [1]), ImageWidth=900_000, ImageLength=900_000
    )
    refused(tmp_path / "a.tif", "claims 900,000")
    set_tags(write_pyramid(tmp_path / "a.tif", picture, [1]), TileWidth=16_000, TileLength=16_000)
    refused(tmp_path / "a.tif", "tiles of an impossible size")
    with pytest.raises(HistoLensError, match="tiles of an impossible size"):
        read_mask_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("name", "start"),
    [("tiled.tif", 0), ("tiled.tif", 0.5), ("a.svs", 0), ("a.svs", 0.5), ("a.scn", 0)],
)
def test_a_corrupt_tile_is_reported_and_spoils_nothing_else(tmp_path, field, name, start):
    path = tmp_path / name
    WRITERS[name](path, field)
    elsewhere = Window(0, 640, 700, 901)
    expected = open_image(path).read(elsewhere)
    corrupt_tile(path, 9, start)
    slide = open_image(path)
    for _ in range(2):
        with pytest.raises(HistoLensError, match=r"corrupt tile at x = \d+, y = \d+"):
            slide.read()
        assert np.array_equal(slide.read(elsewhere), expected)
    with pytest.raises(HistoLensError, match="corrupt tile"):
        write_image(tmp_path / "out.tif", slide)
    assert list(tmp_path.iterdir()) == [path]


def test_a_slide_that_is_replaced_or_removed_while_open(tmp_path, field):
    slide = open_image(write_pyramid(tmp_path / "a.tif", field))
    write_pyramid(tmp_path / "a.tif", field[::-1, 1:])
    with pytest.raises(HistoLensError, match="changed since it was opened"):
        slide.read()
    slide.path.unlink()
    with pytest.raises(HistoLensError, match="Could not read"):
        slide.read()
