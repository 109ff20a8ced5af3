"""What the pixels of a mask file mean: which are background, and which only blur."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from histolens.common.files import PathLike
from histolens.slides.readers.mask_images import TRANSPARENT, MaskImage, open_mask_image

JPEG_SUFFIXES = (".jpg", ".jpeg")

_NEARLY_WHITE = 250
_SOFT_LEVELS = 8
_JPEG_NOISE = 16
_EDGE, _BLOCK = np.ones((5, 5), np.uint8), np.ones((17, 17), np.uint8)
_RINGING = 0.3
"""The share of a colour's contrast that JPEG may scatter over the blocks along its edge."""


class MaskLabels(NamedTuple):
    """The labels of a mask, with 0 for the background and no blur at the edges of ROIs."""

    labels: np.ndarray
    on_white: bool | None
    """Whether its colours lie on white. None if it has no colours to tell by."""


def read_labels(path: PathLike, on_white: bool = False) -> MaskLabels:
    """Read a mask file. `on_white` says that the masks that belong with it lie on white."""
    image = open_mask_image(path)
    if Path(path).suffix.lower() in JPEG_SUFFIXES:
        return _from_jpeg(image, on_white)
    if image.palette is not None:
        return _from_palette(image.labels, image.palette, on_white)
    labels = image.labels
    if image.is_colour:
        white = _channels(labels).min(axis=-1) >= _NEARLY_WHITE
        found = _lies_on_white(white, labels == 0)
        if on_white or found:
            # Black is then a class, and needs a label other than 0.
            labels = np.where(white, 0, np.maximum(labels, 1))
        return MaskLabels(labels, found)
    if labels.dtype == np.uint8:
        counts = np.bincount(labels.ravel(), minlength=256)
        if on_white and counts[255]:
            labels, counts = 255 - labels, counts[::-1]
        # Smoothed edges leave many greys, light ones too, that together cover little.
        smoothed = np.count_nonzero(counts[1:255]) >= _SOFT_LEVELS and counts[200:255].any()
        if smoothed and counts[255] > counts[1:255].sum():
            labels = (labels > 127).astype(np.uint8) * np.uint8(255)
    return MaskLabels(labels, None)


def _channels(packed: np.ndarray) -> np.ndarray:
    return np.stack([(packed >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)


def _lies_on_white(white: np.ndarray, black: np.ndarray) -> bool | None:
    """Which of the two is the background. If both are there, white must hold most of the border."""
    if not (white.any() and black.any()):
        return True if white.any() else False if black.any() else None
    return bool(np.concatenate([white[0], white[-1], white[:, 0], white[:, -1]]).mean() > 0.5)


def _from_palette(indices: np.ndarray, palette: np.ndarray, on_white: bool) -> MaskLabels:
    """The indices, of which the background's becomes 0. Editors put any colour first."""
    used = np.bincount(indices.ravel(), minlength=len(palette)) > 0
    clear, black = used & (palette == TRANSPARENT), used & (palette == 0)
    white = used & ~clear & (_channels(palette).min(axis=-1) >= _NEARLY_WHITE)
    coloured = (used & ~(clear | black | white)).any()
    found = None
    if clear.any():
        background = clear
    else:
        if black[0] or white[0]:
            found = bool(white[0]) if coloured else None
        elif coloured:
            found = _lies_on_white(white[indices], black[indices])
        background = white if on_white or found or white[0] else black
    labels = np.arange(len(palette)).astype(indices.dtype)
    if background.any():
        labels[0] = background.argmax()
        labels[background] = 0
    return MaskLabels(labels[indices], found)


def _from_jpeg(image: MaskImage, on_white: bool) -> MaskLabels:
    """255 where a pixel is nearer to the colours around it than to the background."""
    rgb = _channels(image.labels) if image.is_colour else np.dstack([image.labels] * 3)
    darkest, brightest = rgb.min(axis=-1), rgb.max(axis=-1)
    found = None
    if (brightest - darkest > 2 * _JPEG_NOISE).any():
        plain = (darkest > 255 - _JPEG_NOISE, brightest < _JPEG_NOISE)
        found = _lies_on_white(*(cv2.erode(each.view(np.uint8), _EDGE) > 0 for each in plain))
    # JPEG keeps brightness sharp and blurs hue, so hue counts less.
    offsets = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb).astype(np.float32)
    offsets -= (255 if on_white or found else 0, 128, 128)
    offsets[..., 1:] /= 2
    contrast = np.linalg.norm(offsets, axis=-1)
    marked = contrast > (_JPEG_NOISE if image.is_colour else min(_JPEG_NOISE, contrast.max() / 2))
    nearer = contrast > cv2.dilate(contrast, _EDGE) / 2
    strong = contrast > cv2.dilate(contrast, _BLOCK) * _RINGING
    # A faint class beside a strong one is told from its ringing by being solid.
    solid = cv2.erode(marked.view(np.uint8), _EDGE)
    roi = (solid > 0) | (marked & nearer & (strong | (cv2.dilate(solid, _EDGE) > 0)))
    return MaskLabels(roi * np.uint8(255), found)
