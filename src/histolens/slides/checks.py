"""Size limits, plausibility checks and error messages that all readers share."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from histolens.common.errors import Cancelled, HistoLensError
from histolens.common.files import unreadable
from histolens.slides.pixel_size import PIXEL_SIZE

MAX_SIDE = 1_000_000
"""A whole 75 mm glass slide at 0.1 µm a pixel is shorter than this."""
MAX_UNTILED_PIXELS = 500_000_000
"""The most that is decoded in one piece."""

_LARGE_TILE_PIXELS = 2048 * 2048
_NEEDED = "HistoLens needs one brightfield colour image"

# Damage is reported in our own words. Without a handler, the decoders would print theirs as well.
for _decoder in ("tifffile", "imagecodecs"):
    logging.getLogger(_decoder).addHandler(logging.NullHandler())


def greyscale(name: str) -> HistoLensError:
    """The refusal of an image without colour."""
    return HistoLensError(f"{name} is a greyscale image. {_NEEDED}.")


def fluorescence(name: str, evidence: str) -> HistoLensError:
    """The refusal of an image that was not taken in transmitted light."""
    return HistoLensError(f"{name} looks like a fluorescence image: {evidence}. {_NEEDED}.")


def stack(name: str, planes: int) -> HistoLensError:
    """The refusal of several focal planes, time points or pages."""
    return HistoLensError(f"{name} is a stack of {planes} images. {_NEEDED}: save one on its own.")


def unsupported(name: str, kind: str, advice: str = "Export it as OME-TIFF") -> HistoLensError:
    """The refusal of a sound file that no reader here understands."""
    return HistoLensError(f"{name} is {kind}, which HistoLens cannot read. {advice}.")


def check_scene(name: str, scene: int | None, count: int) -> None:
    """Refuse the number of a scene that a file does not have."""
    if scene is not None and scene not in range(1, max(count, 1) + 1):
        raise HistoLensError(
            f"{name} has no scene {scene}: it has {max(count, 1)}, counted from 1."
        )


def damaged(name: str, detail: object) -> HistoLensError:
    """The refusal of a file that cannot be decoded."""
    return HistoLensError(
        f"{name} is damaged or truncated ({str(detail).strip().rstrip('.')}). "
        "Copy or export it again."
    )


@contextmanager
def decoding(name: str, row: float | None = None, column: float = 0) -> Iterator[None]:
    """Blame the file for any failure of a decoder: on bad bytes they raise almost anything."""
    try:
        yield
    except (HistoLensError, Cancelled, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise unreadable(Path(error.filename), error) from error
        place = "" if row is None else f"a corrupt tile at x = {column:.0f}, y = {row:.0f}: "
        raise damaged(name, place + (str(error) or type(error).__name__)) from error


def check_size(name: str, rows: int, columns: int, *, untiled: bool = False) -> None:
    """Refuse an empty or impossible size before any memory is set aside for it."""
    if min(rows, columns) < 1:
        raise HistoLensError(f"{name} is empty: it has no pixels.")
    claim = f"{name} claims a size of {columns:,} × {rows:,} pixels"
    if max(rows, columns) > MAX_SIDE:
        raise HistoLensError(f"{claim}, which is impossible: the limit is {MAX_SIDE:,} a side.")
    if untiled and rows * columns > MAX_UNTILED_PIXELS:
        raise HistoLensError(
            f"{claim} in one piece, and the limit is {MAX_UNTILED_PIXELS // 10**6} megapixels. "
            "If it is really that large, save it as a tiled TIFF."
        )


def check_tiles(name: str, tile: tuple[int, ...], shape: tuple[int, int]) -> None:
    """Refuse TIFF tiles that hold far more samples than their image of `shape` could."""
    if math.prod(tile) > 8 * max(math.prod(shape), _LARGE_TILE_PIXELS):
        raise damaged(name, "it claims tiles of an impossible size")


def check_brightfield(name: str, rgb: np.ndarray) -> None:
    """Refuse coloured light on a dark ground, judging by a sample of the pixels."""
    step = max(1, math.isqrt(rgb.shape[0] * rgb.shape[1] // 4096))
    red, green, blue = np.moveaxis(rgb[::step, ::step], -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    dimmest = np.minimum(np.minimum(red, green), blue)
    dark = brightest < 48
    if dark.mean() < 0.4 or dark.all():
        return
    # However dim it is, tissue passes some light of every colour. A fluorophore adds only its own
    # to the ground.
    ground = float(np.percentile(dimmest[dark], 25))
    greyness = np.median((dimmest[~dark] - ground) / (brightest[~dark] - ground))
    if greyness < (0.1 if _is_one_patch(~dark) else 0.25):
        raise fluorescence(name, "it is bright colour on a dark background")


def _is_one_patch(lit: np.ndarray) -> bool:
    """Whether the light fills one convex area, as it does through an eyepiece."""
    hull = cv2.convexHull(cv2.findNonZero(lit.astype(np.uint8)))
    return bool(lit.sum() > 0.9 * cv2.contourArea(hull) > 0)


def stated_pixel_size(width_um: float | None, height_um: float | None) -> float | None:
    """The pixel size that a file states, or None if no microscope could have given it."""
    if width_um is None or not PIXEL_SIZE.low <= width_um <= PIXEL_SIZE.high:
        return None
    square = height_um is None or math.isclose(width_um, height_um, rel_tol=0.05)
    # Rounded, so that 0.5 µm is still 0.5 after being stored as dots per inch.
    return round(float(width_um + (height_um or width_um)) / 2, 6) if square else None


def pixel_size_from_dpi(across: float, down: float) -> float | None:
    """The same for a resolution, which is more often that of a screen or a printer."""
    for_print = across < 1250 or (across < 10_000 and round(across) % 1200 == 0)
    if for_print or not down > 0:
        return None
    return stated_pixel_size(25_400 / across, 25_400 / down)
