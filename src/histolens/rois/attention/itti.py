"""Bottom-up attention: the conspicuity maps of Itti, Koch and Niebur (IEEE TPAMI, 1998).

The input is level 2 of their pyramid, that is a field at a quarter of its size. So their centres
2, 3 and 4 are levels 0, 1 and 2 here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import cv2
import numpy as np

from histolens.common.threads import thread_map
from histolens.rois.map_grids import aligned
from histolens.slides import Window
from histolens.slides.resampling import halved

ITTI_HALO = 256
"""How far the maps look around a pixel."""
ITTI_ALIGNMENT = 64
"""A padded tile must start at a multiple of this, so that its pyramid is the whole image's."""
CONSPICUITIES = ("intensity", "colour", "orientation")

CENTRES = (0, 1, 2)
SURROUND_STEPS = (3, 4)
ANGLES = (0, 45, 90, 135)
GABOR_RADIUS, GABOR_SIGMA, GABOR_WAVELENGTH = 2, 1.2, 4.0
MIN_HUE_INTENSITY = 0.1
MIN_PEAK = 1 / 255
"""N(·) stretches a map to its range. A fainter map than this holds only rounding errors."""

_MAP_LEVEL = CENTRES[-1]
_CENTRE_HALO = 2**_MAP_LEVEL * (GABOR_RADIUS + 1)
_BINOMIAL = np.array([1, 3, 3, 1], np.float32) / 8

_Place: TypeAlias = tuple[slice, slice]


@dataclass(frozen=True)
class IttiNormalizers:
    """The factor that N(·) comes to at each of its uses, which depends on the whole image."""

    features: np.ndarray
    angles: np.ndarray
    conspicuities: np.ndarray


def fit_itti(tiles: Iterable[np.ndarray]) -> IttiNormalizers:
    """The normalizers of an image, from uint8 RGB tiles that sample it."""
    return _fit(list(thread_map(feature_maps, tiles)))


def itti_maps(
    rgb: np.ndarray, normalizers: IttiNormalizers | None = None, part: Window | None = None
) -> dict[str, np.ndarray]:
    """The three `CONSPICUITIES` and their mean, "itti": float32, 0 to 1, over `rgb` or a `part`.

    Without `normalizers`, they are fitted to that.
    """
    whole = Window.whole(rgb.shape)
    part = part or whole
    near = aligned(part.padded(_CENTRE_HALO), 2**_MAP_LEVEL).clipped(whole)
    features = feature_maps(rgb, near)
    normalizers = normalizers or _fit([features])
    channels = _across_scales(features, normalizers.features)
    coarse = _conspicuities(channels, normalizers.angles) * normalizers.conspicuities[:, None, None]
    # Only a tile that the fit did not sample can pass the fitted peak.
    np.minimum(coarse, 1, out=coarse)
    named = zip((*CONSPICUITIES, "itti"), (*coarse, coarse.mean(axis=0)), strict=True)
    return {name: _expand(values, _MAP_LEVEL, part.slices_in(near)) for name, values in named}


def feature_maps(rgb: np.ndarray, part: Window | None = None) -> np.ndarray:
    """The 42 centre-surround maps: (7 channels, 6 pairs of scales, rows / 4, columns / 4).

    The channels are intensity, red-green, blue-yellow and the four `ANGLES`. With a `part`, the
    rest of `rgb` serves only as its surround, which is much less work.
    """
    part = part or Window.whole(rgb.shape)
    places = [part.at(2**centre).slices for centre in CENTRES]
    pyramids = [gaussian_pyramid(plane) for plane in _channels(rgb)]
    for pyramid in pyramids:
        pyramid[: len(CENTRES)] = [level[at] for level, at in zip(pyramid, places, strict=False)]
    pyramids += [[gabor_energy(level, angle) for level in pyramids[0]] for angle in ANGLES]
    return np.array([_centre_surround(each, places) for each in pyramids])


def peak_promotion(samples: Sequence[np.ndarray]) -> float:
    """N(·) as a factor: scale the map to a peak of 1, then multiply by (1 - m)².

    m is the mean of the other local maxima, so a map with one strong peak is promoted over a map
    with many. `samples` are pieces of one map.
    """
    peaks = np.concatenate([_local_maxima(sample) for sample in samples])
    top = max(float(sample.max()) for sample in samples)
    if top < MIN_PEAK:
        return 0.0
    others = peaks[peaks > 0.1 * top]
    mean_of_others = (float(others.sum()) - top) / (len(others) - 1) if len(others) > 1 else 0.0
    return (1 - mean_of_others / top) ** 2 / top


def gaussian_pyramid(plane: np.ndarray) -> list[np.ndarray]:
    """Levels of half the size each. The even kernel keeps a cell over the four that it replaces."""
    levels = [plane]
    for _ in range(CENTRES[-1] + SURROUND_STEPS[-1]):
        blurred = cv2.sepFilter2D(
            levels[-1], -1, _BINOMIAL, _BINOMIAL, anchor=(1, 1), borderType=cv2.BORDER_REFLECT
        )
        levels.append(np.ascontiguousarray(blurred[::2, ::2]))
    return levels


def gabor_energy(plane: np.ndarray, angle: float) -> np.ndarray:
    """The strength of stripes that lie at `angle` degrees, anticlockwise from horizontal."""
    even, odd = (
        cv2.filter2D(plane, -1, kernel, borderType=cv2.BORDER_REFLECT) for kernel in _gabor(angle)
    )
    # Not cv2.magnitude, whose last digit depends on where the arrays lie in memory.
    return np.sqrt(cv2.accumulateSquare(odd, even * even))


@cache
def _gabor(angle: float) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.mgrid[-GABOR_RADIUS : GABOR_RADIUS + 1, -GABOR_RADIUS : GABOR_RADIUS + 1]
    envelope = np.exp(-(rows**2 + columns**2) / (2 * GABOR_SIGMA**2))
    envelope /= envelope.sum()
    across = rows * np.cos(np.radians(angle)) + columns * np.sin(np.radians(angle))
    wave = np.exp(2j * np.pi * across / GABOR_WAVELENGTH)
    kernel = envelope * (wave - (envelope * wave).sum())  # blind to plain brightness
    return kernel.real.astype(np.float32), kernel.imag.astype(np.float32)


def _channels(rgb: np.ndarray) -> list[np.ndarray]:
    """Intensity, red minus green and blue minus yellow, from broadly tuned channels free of it."""
    # Whole numbers, which stop at 0 as the tuned channels do, are several times quicker.
    red, green, blue = (plane.astype(np.uint16) for plane in cv2.split(rgb))
    total = red + green + blue
    tuned_red, tuned_green, tuned_blue = (
        cv2.subtract(3 * own, total) for own in (red, green, blue)
    )
    tuned_yellow = 2 * cv2.subtract(np.minimum(red, green), blue)
    intensity = total / np.float32(3 * 255)
    scale = (intensity > MIN_HUE_INTENSITY) / (2 * 255 * intensity.clip(MIN_HUE_INTENSITY, 1))
    pairs = (tuned_red, tuned_green), (tuned_blue, tuned_yellow)
    return [intensity, *(np.subtract(*pair, dtype=np.float32) * scale for pair in pairs)]


def _centre_surround(pyramid: list[np.ndarray], places: list[_Place]) -> list[np.ndarray]:
    """The centres of `pyramid` cover only their `places`."""
    maps = []
    for centre in CENTRES:
        for step in SURROUND_STEPS:
            surround = _expand(pyramid[centre + step], step, places[centre])
            maps.append(_shrink(cv2.absdiff(pyramid[centre], surround), _MAP_LEVEL - centre))
    return maps


def _expand(plane: np.ndarray, levels: int, place: _Place) -> np.ndarray:
    # By a whole factor and then cropped, so that a pixel does not depend on the image's size.
    factor, (rows, columns) = 2**levels, place
    wanted = Window(rows.start, columns.start, rows.stop, columns.stop)
    near = wanted.at(factor).padded(1).clipped(Window(0, 0, plane.shape[0], plane.shape[1], factor))
    larger = cv2.resize(plane[near.slices], None, fx=factor, fy=factor)
    return larger[wanted.slices_in(near.at(1))]


def _shrink(plane: np.ndarray, levels: int) -> np.ndarray:
    factor = 2**levels
    rows, columns = plane.shape
    if rows % factor or columns % factor:
        margins = 0, -rows % factor, 0, -columns % factor
        plane = cv2.copyMakeBorder(plane, *margins, cv2.BORDER_REPLICATE)
    return halved(plane, levels)


def _local_maxima(plane: np.ndarray) -> np.ndarray:
    return plane[plane >= cv2.dilate(plane, None)]


def _across_scales(features: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return np.einsum("csij,cs->cij", features, factors)


def _conspicuities(channels: np.ndarray, angle_factors: np.ndarray) -> np.ndarray:
    orientation = np.einsum("aij,a->ij", channels[3:], angle_factors)
    return np.array([channels[0], channels[1] + channels[2], orientation])


def _factors(stacks: Sequence[np.ndarray]) -> np.ndarray:
    """N(·) for each map of a stack, of which `stacks` holds one piece per tile."""
    shape = stacks[0].shape[:-2]
    factors = [peak_promotion([stack[index] for stack in stacks]) for index in np.ndindex(shape)]
    return np.array(factors, np.float32).reshape(shape)


def _fit(features: Sequence[np.ndarray]) -> IttiNormalizers:
    feature_factors = _factors(features)
    channels = [_across_scales(tile, feature_factors) for tile in features]
    angle_factors = _factors([tile[3:] for tile in channels])
    conspicuities = [_conspicuities(tile, angle_factors) for tile in channels]
    return IttiNormalizers(feature_factors, angle_factors, _factors(conspicuities))
