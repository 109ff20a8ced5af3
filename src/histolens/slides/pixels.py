"""From samples as they are stored to 8-bit sRGB on white."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from histolens.slides.icc import to_srgb

WHITE = 255


def full_scale(samples: np.ndarray) -> int:
    """The value just above white: cameras put 10, 12 or 14 bits in 16 without saying so.

    A brightfield image always has something near white, so its brightest sample tells.
    """
    if samples.dtype == np.uint8:
        return 256
    if samples.dtype.kind == "f":
        # Filters overshoot a little, which must not be taken for two more bits.
        peak = float(np.max(samples, where=np.isfinite(samples), initial=0)) / 1.5
        if peak <= 1:
            return 1
    else:
        peak = float(samples.max())
    return next((1 << bits for bits in (8, 10, 12, 14, 16, 32) if peak < 1 << bits), 1 << 64)


def to_bytes(samples: np.ndarray, scale: int) -> np.ndarray:
    """Samples from 0 to `scale` as uint8. Missing values become white."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype.kind == "f":
        factor = {1: 255.0, 256: 1.0}.get(scale)
        values = samples.astype(np.float32)
        values = np.rint(values * factor) if factor else values * (256 / scale)
        return np.fmin(values, WHITE).clip(0).astype(np.uint8)
    # A shift undoes both ways of widening 8 bits: by shifting, and by stretching to full scale.
    shifted = samples >> (scale.bit_length() - 9)
    return (shifted.clip(0) if samples.dtype.kind == "i" else shifted).clip(None, 255).astype("u1")


@dataclass(frozen=True, eq=False)
class Encoding:
    """What the samples of one image mean."""

    model: Literal["RGB", "RGBX", "premultiplied", "CMYK"] = "RGB"
    """A fourth sample of RGB is opacity; that of RGBX is ignored."""
    scale: int = 256
    profile: bytes | None = None
    palette: np.ndarray | None = None

    def to_rgb(self, samples: np.ndarray) -> np.ndarray:
        """(rows, columns, samples) as uint8 sRGB. Plain RGB is returned as it is."""
        if self.palette is not None:
            samples = self.palette[samples[..., 0]]
        if self.model == "CMYK":
            return _from_cmyk(to_bytes(samples[..., :4], self.scale), self.profile)
        if samples.shape[2] == 3 or self.model == "RGBX":
            return to_srgb(to_bytes(samples[..., :3], self.scale), self.profile)
        if samples.dtype == np.uint8:
            rgb, opacity = cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB), cv2.extractChannel(samples, 3)
        else:
            rgb, alpha = to_bytes(samples[..., :3], self.scale), samples[..., 3]
            # Twelve-bit colours may come with sixteen-bit opacity.
            least = 1 if alpha.dtype.kind == "f" else self.scale
            opacity = to_bytes(alpha, max(full_scale(alpha), least))
        rgb = to_srgb(rgb, self.profile)
        if opacity.min() == WHITE:
            return rgb
        if self.model == "premultiplied":
            return cv2.add(rgb, cv2.merge([~opacity] * 3))
        return ~cv2.multiply(~rgb, cv2.merge([opacity] * 3), scale=1 / 255)


def _from_cmyk(inks: np.ndarray, profile: bytes | None) -> np.ndarray:
    converted = to_srgb(inks, profile)
    if converted.shape[2] == 3:
        return converted
    return cv2.multiply(~inks[..., :3], cv2.merge([~inks[..., 3]] * 3), scale=1 / 255)


def encoding_of(samples: np.ndarray, profile: bytes | None = None) -> Encoding:
    """The encoding of RGB(A) samples that come with no description."""
    model: Literal["RGB", "RGBX"] = "RGB" if has_opacity([samples]) else "RGBX"
    return Encoding(model, full_scale(samples[..., :3]), profile)


def has_opacity(parts: Iterable[np.ndarray]) -> bool:
    """Whether the fourth sample of an image is in use. Some programs leave it zero throughout."""
    return any(part[..., 3:4].any() for part in parts)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn stored pixels as their EXIF or TIFF orientation says."""
    if orientation not in range(2, 9):
        return pixels
    turned = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(turned[::rows, ::columns])
