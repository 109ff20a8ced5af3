"""How each patch of an image looks, in the few numbers by which live learning compares them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from histolens.common.blas import one_blas_thread
from histolens.common.progress import Progress, no_progress
from histolens.common.threads import thread_map
from histolens.rois.detector_input import DetectorInput, sample_tiles
from histolens.rois.features.standard import Features, feature_kinds, standard_features
from histolens.rois.live.kept_blocks import KeptBlocks
from histolens.rois.map_grids import PATCH
from histolens.rois.tiling import TILE
from histolens.slides import Window
from histolens.tissue import map_tissue

COMPONENTS = 48
LEVEL_WEIGHTS = (1, 0.27, 0.2, 0.03)
"""A few strokes cannot teach what wide surroundings mean, so the wider levels count less."""
KIND_WEIGHTS = {
    "amount": 0.3,
    "energy": 2,
    "compartment": 1.3,
    "direction": 2.5,
    "outline": 1.2,
    "enclosure": 0.3,
}
"""Texture tells tissues apart better than the amount of stain, which varies within each."""
BLOCK = 32
"""In patches."""

_FITTED_PLACES = 3000
_SAMPLE_HALO = 8


class Appearance:
    """The principal components of the weighted standard features. Their variances add up to 1."""

    def __init__(self, detector_input: DetectorInput) -> None:
        self._input = detector_input
        self._blocks: KeptBlocks | None = None

    def read(
        self, patches: Window, progress: Progress, wanted: Callable[[Window], bool] | None = None
    ) -> np.ndarray:
        """(rows, columns, COMPONENTS), and 0 in blocks that are not `wanted`."""
        return self._fitted(progress).read(patches, progress, wanted).astype(np.float32)

    def fill(self, windows: Iterable[Window], progress: Progress) -> None:
        """Compute these together, which is quicker than reading one after another."""
        self._fitted(progress).fill(windows, progress)

    def _fitted(self, progress: Progress) -> KeptBlocks:
        """The components are those of all of a small image, or of a sample of a large one."""
        if self._blocks:
            return self._blocks
        grid = self._input.slide.window(self._input.scale * PATCH)
        if is_small := grid.size <= (TILE // 2) ** 2:
            sample = [standard_features(self._input, grid, progress)]
        else:
            progress(0, "Measuring the tissue")
            measure = partial(
                standard_features, self._input, progress=no_progress, halo=_SAMPLE_HALO
            )
            sample = list(thread_map(measure, _spots(self._input, grid)))
        basis = _principal_components(sample)
        record, compute = (np.float16, (COMPONENTS,)), partial(_projected, self._input, basis)
        self._blocks = KeptBlocks(grid, record, compute, BLOCK)
        if is_small:
            self._blocks.keep(grid, sample[0].projected(*basis)[grid.slices_in(sample[0].window)])
        return self._blocks


def _projected(
    detector_input: DetectorInput,
    basis: tuple[np.ndarray, np.ndarray],
    patches: Window,
    progress: Progress,
) -> np.ndarray:
    features = standard_features(detector_input, patches, progress)
    return features.projected(*basis)[patches.slices_in(features.window)]


def _spots(detector_input: DetectorInput, grid: Window) -> list[Window]:
    """Blocks that are spread over the tissue, and as full of it as can be."""
    tissue = map_tissue(detector_input.slide)

    def share(block: Window) -> float:
        return tissue.section[block.at(tissue.cells.downsample).slices].mean()

    tiles = sample_tiles(detector_input.slide, grid.downsample / 2)
    return [max(tile.at(grid.downsample).clipped(grid).tiles(BLOCK), key=share) for tile in tiles]


def _principal_components(sample: Sequence[Features]) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and bias that give them."""
    random, count = np.random.default_rng(0), _FITTED_PLACES // len(sample)
    values = np.concatenate([f.at(random.integers(f.window.size, size=count)) for f in sample])
    weights = np.take(LEVEL_WEIGHTS, sample[0].level_of_each)
    weights *= [KIND_WEIGHTS[kind] for kind in feature_kinds()]
    mean, spread = values.mean(axis=0), ((values.std(axis=0) + 1e-3) / weights).astype(np.float32)
    scaled = (values - mean) / spread
    with one_blas_thread():
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    matrix = axes[:, -COMPONENTS:] / spread[:, None] / np.sqrt(variances[-COMPONENTS:].sum() + 0.01)
    return matrix.astype(np.float32), (-mean @ matrix).astype(np.float32)
