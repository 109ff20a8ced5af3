"""One picture gives one result, however it arrives."""

import io
import struct
import zlib
from pathlib import Path

import dask.array as da
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import putchunk

from histolens.slides import Window, image_shape, open_image
from tests.slides.files import (
    difference,
    save,
    shrunk,
    wide_gamut_profile,
    write_pyramid,
    write_scn,
    write_svs,
)


def opaque(pixels, full=255):
    return np.dstack([pixels, np.full(pixels.shape[:2], full, pixels.dtype)])


def stretched(rgb, bits):
    return np.rint(rgb * ((2**bits - 1) / 255)).astype(np.uint16)


def planar(rgb):
    return np.moveaxis(rgb, -1, 0)


def inks(rgb):
    return np.asarray(Image.fromarray(rgb).convert("CMYK"))


SAMPLES = {
    "rgb": lambda rgb: rgb,
    "rgba": opaque,
    **{f"{bits} bits": lambda rgb, bits=bits: stretched(rgb, bits) for bits in (8, 10, 12, 14, 16)},
    **{f"shifted by {n}": lambda rgb, n=n: rgb.astype(np.uint16) << n for n in (2, 4, 8)},
    "16-bit rgba": lambda rgb: opaque(stretched(rgb, 16), 65535),
    "12-bit rgba": lambda rgb: opaque(stretched(rgb, 12), 65535),
}
TIFF_SAMPLES = SAMPLES | {
    "float to 1": lambda rgb: (rgb / 255).astype(np.float32),
    "half float": lambda rgb: (rgb / 255).astype(np.float16),
    "float rgba": lambda rgb: opaque(rgb) / 255,
    "float to 255": lambda rgb: rgb.astype(np.float32),
    "float to 65535": lambda rgb: rgb * np.float32(257),
    "signed": lambda rgb: rgb.astype(np.int64),
    "big-endian": lambda rgb: stretched(rgb, 16).astype(">u2"),
}
ARRAYS = TIFF_SAMPLES | {
    "fortran order": np.asfortranarray,
    "view of rgba": lambda rgb: opaque(rgb)[..., :3],
    "flipped twice": lambda rgb: rgb[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "channels first": planar,
    "one frame": lambda rgb: rgb[None],
    "ome-zarr axes": lambda rgb: zarr.array(planar(rgb)[None, :, None], chunks=(1, 1, 1, 64, 64)),
    "zarr": lambda rgb: zarr.array(rgb, chunks=(64, 64, 3)),
    "dask": lambda rgb: da.from_array(opaque(stretched(rgb, 12), 4095), chunks=50),
    "levels": lambda rgb: [da.from_array(rgb, chunks=50), shrunk(rgb, 2)],
}
TIFF_LAYOUTS = {
    **{name: (np.asarray, {"compression": name}) for name in ("lzw", "packbits", "zstd", "png")},
    "jpeg 2000": (np.asarray, {"compression": "jpeg2000", "compressionargs": {"reversible": True}}),
    "short strips": (np.asarray, {"rowsperstrip": 7, "compression": "zlib", "predictor": True}),
    "bigtiff": (np.asarray, {"bigtiff": True, "byteorder": ">"}),
    "packed 12 bits": (lambda rgb: stretched(rgb, 12), {"bitspersample": 12}),
    "planar": (planar, {"photometric": "rgb", "planarconfig": "separate"}),
    "planar tiles": (planar, {"photometric": "rgb", "planarconfig": "separate", "tile": (32, 48)}),
    "cmyk": (inks, {"photometric": "separated"}),
    "16-bit cmyk": (lambda rgb: stretched(inks(rgb), 16), {"photometric": "separated"}),
    "spare sample": (lambda rgb: opaque(rgb, 0), {"extrasamples": ["unspecified"]}),
    "ome": (np.asarray, {"ome": True}),
    "ome channels": (planar, {"ome": True, "photometric": "minisblack", "tile": (64, 64)}),
    "imagej": (np.asarray, {"imagej": True}),
    "imagej composite": (planar, {"imagej": True, "metadata": {"axes": "CYX"}}),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays(picture, form):
    slide = open_image(ARRAYS[form](picture))
    assert np.array_equal(slide.read(), picture)
    assert np.array_equal(slide.read(slide.window(2))[:75, :105], shrunk(picture, 2))


@pytest.mark.parametrize("form", SAMPLES)
def test_png(tmp_path, picture, form):
    path = tmp_path / "Côlon gauche 切片.PNG"
    path.write_bytes(imagecodecs.png_encode(SAMPLES[form](picture)))
    assert np.array_equal(open_image(str(path)).read(), picture)


@pytest.mark.parametrize("tile", [None, (64, 64)])
@pytest.mark.parametrize("form", TIFF_SAMPLES)
def test_tiff_samples(tmp_path, picture, form, tile):
    path = tmp_path / "Côlon gauche 切片.TIF"
    tifffile.imwrite(path, TIFF_SAMPLES[form](picture), photometric="rgb", tile=tile)
    assert np.array_equal(open_image(path).read(), picture)


@pytest.mark.parametrize("form", TIFF_LAYOUTS)
def test_tiff_layouts(tmp_path, picture, form):
    convert, options = TIFF_LAYOUTS[form]
    tifffile.imwrite(tmp_path / "a.tif", convert(picture), **options)
    assert np.array_equal(open_image(tmp_path / "a.tif").read(), picture)


@pytest.mark.parametrize("suffix", ["bmp", "webp", "jp2", "tif"])
@pytest.mark.parametrize("convert", [np.asarray, opaque])
def test_other_lossless_files(tmp_path, picture, suffix, convert):
    path = save(tmp_path / f"a.{suffix}", convert(picture), lossless=True)
    assert np.array_equal(open_image(path).read(), picture)
    assert image_shape(path) == picture.shape[:2]


@pytest.mark.parametrize("colours", [16, 256])
@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_palette(tmp_path, picture, suffix, colours):
    indexed = Image.fromarray(picture).quantize(colours)
    indexed.save(tmp_path / f"a.{suffix}")
    assert np.array_equal(open_image(tmp_path / f"a.{suffix}").read(), indexed.convert("RGB"))


def test_an_interlaced_png(tmp_path, picture):
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    lines = (row for top, left, down, across in passes for row in picture[top::down, left::across])
    with (tmp_path / "a.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        putchunk(file, b"IHDR", struct.pack(">IIBBBBB", 211, 150, 8, 2, 0, 0, 1))
        putchunk(file, b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in lines)))
        putchunk(file, b"IEND")
    assert np.array_equal(open_image(tmp_path / "a.png").read(), picture)


def test_aperio_jpeg_2000_in_luminance_and_chroma(tmp_path, picture):
    stored = np.asarray(Image.fromarray(picture).convert("YCbCr"))
    lossless = {"reversible": True, "mct": False, "codecformat": "j2k"}
    path = write_svs(tmp_path / "a.svs", stored, compression=33003, compressionargs=lossless)
    assert difference(open_image(path).read(), picture).mean() < 1.5


def test_wrongly_named_files(tmp_path, picture):
    assert np.array_equal(
        open_image(save(tmp_path / "a.jpg", picture, format="PNG")).read(), picture
    )
    path = save(tmp_path / "b.tif", picture, format="JPEG", progressive=True)
    assert np.array_equal(open_image(path).read(), Image.open(path))


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.jpg"), ("YCbCr", "a.tif")])
def test_lossy_colour_models(tmp_path, picture, mode, name):
    Image.fromarray(picture).convert(mode).save(
        tmp_path / name, **({"quality": 100} if mode == "CMYK" else {})
    )
    assert difference(open_image(tmp_path / name).read(), picture).mean() < 1


def test_jpeg_in_strips(tmp_path, field):
    tifffile.imwrite(tmp_path / "a.tif", field, compression="jpeg", rowsperstrip=48)
    assert np.array_equal(
        open_image(tmp_path / "a.tif").read(), tifffile.imread(tmp_path / "a.tif")
    )


def test_black_ink_darkens(tmp_path):
    printed = np.random.default_rng(0).integers(0, 100, (20, 30, 4), np.uint8)
    reference = Image.frombytes("CMYK", (30, 20), printed.tobytes())
    reference.save(tmp_path / "a.tif")
    assert (
        difference(open_image(tmp_path / "a.tif").read(), np.array(reference.convert("RGB"))).max()
        <= 1
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_orientation(tmp_path, picture, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = save(tmp_path / f"a.{suffix}", picture, exif=exif)
    stored = Image.open(path) if suffix == "jpg" else Image.fromarray(picture)
    stored.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(stored))
    assert np.array_equal(open_image(path).read(), expected)
    assert image_shape(path) == expected.shape[:2]


def test_a_phone_photograph_with_a_preview_is_not_a_stack(tmp_path, picture):
    preview = [Image.fromarray(shrunk(picture, 2))]
    path = save(tmp_path / "a.jpg", picture, format="MPO", save_all=True, append_images=preview)
    assert np.array_equal(open_image(path).read(), Image.open(path))


def test_transparency_lies_on_white(tmp_path, picture):
    alpha = np.broadcast_to(np.linspace(0, 255, 211).astype(np.uint8), picture.shape[:2])
    rgba = np.dstack([picture, alpha])
    expected = 255 + (picture - 255.0) * alpha[..., None] / 255
    premultiplied = np.asarray(Image.fromarray(rgba).convert("RGBa"))
    tifffile.imwrite(tmp_path / "a.tif", premultiplied, extrasamples=["assocalpha"])
    for image in (rgba, stretched(rgba, 16), save(tmp_path / "a.png", rgba), tmp_path / "a.tif"):
        rgb = open_image(image).read()
        assert difference(rgb, expected).max() <= 0.51
        assert (rgb[:, 0] == 255).all()


def test_a_transparent_palette_entry_is_white(tmp_path, picture):
    indexed = Image.fromarray(picture).quantize(8)
    indexed.save(tmp_path / "a.png", transparency=3)
    assert (open_image(tmp_path / "a.png").read()[np.asarray(indexed) == 3] == 255).all()


def test_floats_out_of_range_do_not_change_the_rest(picture):
    values = picture / 255
    values[0, :4] = np.array([np.nan, np.inf, 1.1, -0.2])[:, None]
    rgb = open_image(values).read()
    assert rgb[0, :4, 0].tolist() == [255, 255, 255, 0]
    assert np.array_equal(rgb[1:], picture[1:])


def test_an_array_is_neither_copied_nor_open_to_change(picture):
    mine = picture.copy()
    rgb = open_image(mine).read()
    assert np.shares_memory(rgb, mine)
    assert mine.flags.writeable
    assert not rgb.flags.writeable


def test_a_lazy_array_is_read_only_where_it_is_asked_for():
    computed = []

    def chunk(block_id=None):
        computed.append(block_id)
        return np.full((1000, 1000, 3), 200, np.uint8)

    chunks = (1000,) * 100, (1000,) * 100, (3,)
    slide = open_image(da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8)))
    for _ in range(2):
        assert (slide.read(Window(5100, 7100, 5900, 7900)) == 200).all()
    assert computed == [(5, 7, 0)]


WITH_PROFILE = {
    "a.png": lambda path, rgb, icc: save(path, rgb, icc_profile=icc),
    "a.jpg": lambda path, rgb, icc: save(path, rgb, icc_profile=icc),
    "a.tif": lambda path, rgb, icc: save(path, opaque(rgb), icc_profile=icc),
    "tiled.tif": lambda path, rgb, icc: write_pyramid(path, rgb, iccprofile=icc),
    "a.svs": lambda path, rgb, icc: write_svs(path, rgb, iccprofile=icc),
}


@pytest.mark.parametrize("name", WITH_PROFILE)
def test_an_embedded_profile_is_applied_as_littlecms_does(tmp_path, field, name):
    write, profile = WITH_PROFILE[name], wide_gamut_profile()
    plain = open_image(write(tmp_path / f"plain {name}", field, None))
    tagged = open_image(write(tmp_path / name, field, profile))
    for downsample in plain.downsamples:
        stored = plain.read(plain.window(downsample))
        expected = ImageCms.profileToProfile(
            Image.fromarray(stored), io.BytesIO(profile), ImageCms.createProfile("sRGB")
        )
        assert np.array_equal(tagged.read(tagged.window(downsample)), expected)
        assert difference(stored, np.asarray(expected)).mean() > 3


@pytest.mark.parametrize(
    "profile",
    [ImageCms.ImageCmsProfile(ImageCms.createProfile(space)).tobytes() for space in ("sRGB", "LAB")]
    + [b"not a profile"],
    ids=["sRGB", "not for RGB", "broken"],
)
def test_other_profiles_leave_the_colours_alone(tmp_path, picture, profile):
    path = save(tmp_path / "a.png", picture, icc_profile=profile)
    assert np.array_equal(open_image(path).read(), picture)


def test_a_relative_path_survives_a_change_of_folder(tmp_path, field, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slides = [
        open_image(write_pyramid(Path("a.tif"), field)),
        open_image(write_scn(Path("a.scn"), field, 0, 0)),
    ]
    monkeypatch.chdir(tmp_path.parent)
    for slide in slides:
        slide.close()
        assert slide.path.exists()
        assert np.array_equal(slide.read(), field)
