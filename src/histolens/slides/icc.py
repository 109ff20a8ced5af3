"""Embedded ICC profiles, applied as pixels are decoded so that every part sees the same sRGB."""

import io
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeAlias

import cv2
import numpy as np

Conversion: TypeAlias = Callable[[np.ndarray], np.ndarray]

_STRIP_PIXELS = 1 << 17


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """8-bit RGB or CMYK in sRGB; unchanged where there is no profile that fits them."""
    convert = _conversion(profile, pixels.shape[2]) if profile else None
    return convert(pixels) if convert else pixels


def changes_colours(profile: bytes | None) -> bool:
    """Whether `to_srgb` alters RGB pixels that have this profile."""
    return bool(profile and _conversion(profile, 3))


def is_broken(profile: bytes) -> bool:
    """Whether a profile describes neither RGB nor CMYK colours."""
    return not any(_transform(profile, mode) for mode in ("RGB", "CMYK"))


@lru_cache(maxsize=4)
def _transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(source))
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", intent, ImageCms.Flags.NOCACHE
        )
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None


@lru_cache(maxsize=2)
def _conversion(profile: bytes, channels: int) -> Conversion | None:
    mode = "CMYK" if channels == 4 else "RGB"
    if (transform := _transform(profile, mode)) is None:
        # Other viewers also show the stored colours when a profile is broken.
        return None
    convert = partial(_transformed, transform, mode)
    if mode == "CMYK":
        return convert
    steps = np.arange(0, 256, 15, dtype=np.uint8)
    probe = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(1, -1, 3)
    is_srgb = cv2.absdiff(convert(probe), probe).max() <= 1
    return None if is_srgb else _ColourMemory(convert)


def _transformed(transform: Any, mode: str, pixels: np.ndarray) -> np.ndarray:
    from PIL import Image

    picture = Image.frombytes(mode, pixels.shape[1::-1], np.ascontiguousarray(pixels).data)
    return np.asarray(transform.apply(picture))


class _ColourMemory:
    """A lookup table of converted colours, filled on demand. Tissue has few, so it saves time."""

    def __init__(self, convert: Conversion) -> None:
        self._convert = convert
        # Packed RGBA by packed RGB. Zero is not yet known, and its pages take no memory.
        self._table = np.zeros(1 << 24, "<u4")

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        result = np.empty(rgb.shape, np.uint8)
        rows = max(1, _STRIP_PIXELS // rgb.shape[1])
        for top in range(0, len(rgb), rows):
            colours = _packed(rgb[top : top + rows]) & 0xFFFFFF
            converted = self._table.take(colours)
            if not converted.all():
                unknown = converted == 0
                new = colours[unknown]
                learned = _packed(self._convert(_unpacked(new[None])))[0]
                converted[unknown] = self._table[new] = learned
            result[top : top + rows] = _unpacked(converted)
        return result


def _packed(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0]


def _unpacked(colours: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(colours.view(np.uint8).reshape(*colours.shape, 4), cv2.COLOR_RGBA2RGB)
