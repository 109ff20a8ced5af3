"""Concentrations for fixed vectors: (βMᵀM + λ·diag α) ĉ = βMᵀŷ, which is eq. 15 for all stains.

In the right basis this falls apart into independent modes. Each is a mix of the three optical
densities, smoothed by one short filter, and each stain is a mix of the modes.
"""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from histolens.slides.slide import TileOperation
from histolens.stains.smoothing import Smoother
from histolens.stains.vectors import completed
from histolens.tissue.density import White, density_table, for_each_strip

DISPLAY_MAX_DENSITY = 2.0
"""The optical density of code 255 in the 8-bit planes for display."""

_Store = Callable[[slice, list[np.ndarray], list[np.ndarray]], None]
"""Takes the rows of a strip, with its smoothed modes and its optical densities."""


class Separator:
    """The per-pixel passes of one model. `smoothness` is each α/β, or zeros for none."""

    def __init__(
        self, vectors: np.ndarray, white: White, smoothness: np.ndarray, tolerance: float
    ) -> None:
        self._tables = np.ascontiguousarray(density_table(white).T)
        self._residual = completed(vectors)[2] * (len(vectors) == 2)
        self._tolerance = tolerance
        whitening = np.linalg.inv(np.linalg.cholesky(vectors @ vectors.T))
        self._stiffness, rotation = np.linalg.eigh(whitening * smoothness @ whitening.T)
        self._from_modes = whitening.T @ rotation
        self._to_modes = self._from_modes.T @ vectors
        self._smoothers = [Smoother.of(stiffness, tolerance) for stiffness in self._stiffness]
        self._halo = max(smoother.radius for smoother in self._smoothers)

    def concentrations(self) -> TileOperation:
        """To float32 (rows, columns, stains), in log10 optical density."""

        def separate(rgb: np.ndarray, downsample: float) -> np.ndarray:
            result = np.empty((*rgb.shape[:2], len(self._from_modes)), np.float32)

            def store(rows: slice, modes: list[np.ndarray], _: list[np.ndarray]) -> None:
                cv2.merge([_mix(modes, weights) for weights in self._from_modes], result[rows])

            self._run(rgb, downsample, store)
            return result

        return TileOperation(separate, self._halo)

    def codes(self) -> TileOperation:
        """To uint8 (rows, columns, stains + 1), with each plane contiguous in memory."""
        scale = 255 / DISPLAY_MAX_DENSITY

        def separate(rgb: np.ndarray, downsample: float) -> np.ndarray:
            planes = np.empty((len(self._from_modes) + 1, *rgb.shape[:2]), np.uint8)

            def store(rows: slice, modes: list[np.ndarray], density: list[np.ndarray]) -> None:
                for plane, weights in zip(planes, self._from_modes, strict=False):
                    cv2.convertScaleAbs(_positive(_mix(modes, weights)), plane[rows], scale)
                cv2.convertScaleAbs(_mix(density, self._residual), planes[-1, rows], scale)

            self._run(rgb, downsample, store)
            return planes.transpose(1, 2, 0)

        return TileOperation(separate, self._halo)

    def picture(self, stain: int, vector: np.ndarray) -> TileOperation:
        """To uint8 RGB: one stain alone under white light (eq. 20)."""
        absorption = -math.log(10) * np.maximum(vector, 0)

        def paint(rgb: np.ndarray, downsample: float) -> np.ndarray:
            result = np.empty(rgb.shape, np.uint8)

            def store(rows: slice, modes: list[np.ndarray], _: list[np.ndarray]) -> None:
                amount = _positive(_mix(modes, self._from_modes[stain]))
                light = cv2.exp(cv2.merge([amount * channel for channel in absorption.tolist()]))
                cv2.convertScaleAbs(light, result[rows], 255)

            self._run(rgb, downsample, store)
            return result

        return TileOperation(paint, self._halo)

    def _run(self, rgb: np.ndarray, downsample: float, store: _Store) -> None:
        smoothers = self._smoothers
        if downsample > 1:
            # λ grows with the fourth power of frequency, so this is the same blur on the slide.
            reach = math.ceil(self._halo / downsample)
            smoothers = [
                Smoother.of(stiffness / downsample**4, self._tolerance, reach)
                for stiffness in self._stiffness
            ]
        halo = max(smoother.radius for smoother in smoothers)

        def work(rows: slice) -> None:
            top = max(rows.start - halo, 0)
            inner = slice(rows.start - top, rows.stop - top)
            channels = cv2.split(rgb[top : rows.stop + halo])
            density = [cv2.LUT(*pair) for pair in zip(channels, self._tables, strict=True)]
            modes = [
                smooth(_mix(density, weights))[inner]
                for smooth, weights in zip(smoothers, self._to_modes, strict=True)
            ]
            store(rows, modes, [plane[inner] for plane in density])

        if rgb.size:
            for_each_strip(rgb.shape, work, min_rows=max(12 * halo, 1))


def _mix(planes: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """The weighted sum of two or three float32 planes."""
    total = cv2.addWeighted(planes[0], weights[0], planes[1], weights[1], 0)
    return cv2.scaleAdd(planes[2], weights[2], total, total) if len(planes) == 3 else total


def _positive(plane: np.ndarray) -> np.ndarray:
    return cv2.threshold(plane, 0, 0, cv2.THRESH_TOZERO, plane)[1]
