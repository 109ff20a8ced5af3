"""Ordinary pictures, which are decoded whole: PNG, JPEG, BMP, WebP, JPEG 2000 and HEIC."""

import pkgutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from histolens.slides import checks
from histolens.slides.levels import DeferredLevel
from histolens.slides.pixels import Encoding, encoding_of
from histolens.slides.pyramid import Pyramid
from histolens.slides.reduction_parameters import REDUCED_MARK

_SIGNATURES = {
    b"\x89PNG": "PIL.PngImagePlugin.PngImageFile",
    b"\xff\xd8\xff": "PIL.JpegImagePlugin.JpegImageFile",
    b"BM": "PIL.BmpImagePlugin.BmpImageFile",
    b"RIFF": "PIL.WebPImagePlugin.WebPImageFile",
    b"\0\0\0\x0cjP": "PIL.Jpeg2KImagePlugin.Jpeg2KImageFile",
}
_HEIF = "pillow_heif.HeifImageFile"
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_ORIENTATION = 274


def picture_kind(start: bytes) -> str | None:
    """The name of Pillow's class for the format that starts with these bytes."""
    if start[4:].startswith(_HEIF_BRANDS):
        return _HEIF
    return next((kind for magic, kind in _SIGNATURES.items() if start.startswith(magic)), None)


def read_header(path: Path, kind: str) -> Any:
    """The undecoded Pillow image, within our own size limit, which is above Pillow's."""
    picture = pkgutil.resolve_name(kind)(path)
    try:
        checks.check_size(path.name, picture.height, picture.width, untiled=True)
        # A phone's HEIC names its primary image. The others are by-products of it.
        if kind != _HEIF and getattr(picture, "n_frames", 1) > 1:
            raise checks.stack(path.name, picture.n_frames)
    except BaseException:
        picture.close()
        raise
    return picture


def orientation_of(picture: Any) -> int:
    """The EXIF orientation. Asking a PNG that has none would decode it to look further."""
    return picture.getexif().get(_ORIENTATION, 1) if "exif" in picture.info else 1


def open_picture(path: Path, kind: str, as_stored: bool) -> Pyramid:
    """Read the header. The pixels are decoded when they are first needed."""
    with read_header(path, kind) as picture:
        if picture.mode in ("1", "L", "LA", "I", "I;16", "F") or _has_grey_palette(picture):
            raise checks.greyscale(path.name)
        shape = picture.height, picture.width
        decode = partial(_decode, path, kind, as_stored)
        level = DeferredLevel(shape, decode, orientation_of(picture))
        dpi = picture.info.get("dpi", (0, 0))
        # Pillow gives None for a profile that it cannot unpack.
        profile = (picture.info["icc_profile"] or b"") if "icc_profile" in picture.info else None
    slide = Pyramid(path.name, [level])
    slide.profile = profile
    slide.is_reduced = REDUCED_MARK in str(picture.info.get("comment"))
    slide.pixel_size_um = checks.pixel_size_from_dpi(*map(float, dpi))
    return slide


def _has_grey_palette(picture: Any) -> bool:
    if picture.mode != "P" or picture.palette.rawmode not in (None, "RGB"):
        return False
    entries = picture.palette.palette
    return bool(entries[0::3] == entries[1::3] == entries[2::3])


def _decode(path: Path, kind: str, as_stored: bool) -> np.ndarray:
    with read_header(path, kind) as picture:
        profile = None if as_stored else picture.info.get("icc_profile")
        if picture.mode == "CMYK":
            return Encoding("CMYK", profile=profile).to_rgb(np.asarray(picture))
        samples = colour_samples(picture, path)
    return encoding_of(samples, profile).to_rgb(samples)


def colour_samples(picture: Any, path: Path) -> np.ndarray:
    """The RGB or RGBA samples as they are stored, from the best decoder for the format."""
    if picture.format == "JPEG" and picture.mode == "RGB":
        from histolens.slides.readers.jpeg import decode_jpeg

        return decode_jpeg(path.read_bytes(), path.name, may_be_padded=True)
    if picture.format in ("PNG", "JPEG2000"):
        import imagecodecs

        # Pillow would cut these to 8 bits, which leaves 12-bit data nearly black.
        decode = imagecodecs.png_decode if picture.format == "PNG" else imagecodecs.jpeg2k_decode
        return decode(path.read_bytes())
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGBA"))
