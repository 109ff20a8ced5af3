"""A detector's maps of any part of an image, after what the strokes on it teach."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from histolens.common.progress import Progress, stage
from histolens.rois.decision import Decider
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.live.appearance import BLOCK, Appearance
from histolens.rois.live.belief import Belief
from histolens.rois.live.kept_blocks import KeptBlocks
from histolens.rois.live.kept_maps import KeptMaps
from histolens.rois.live.stroke_regression import Correction, Patches, diffused
from histolens.rois.live.strokes import MarkedPatches, Strokes
from histolens.rois.live.trust import TRAINED, TRAINED_ON_CLASSES, UNTRAINED
from histolens.rois.map_grids import PATCH, regrid, regrid_planes
from histolens.rois.maps import Maps
from histolens.rois.tiling import Tiling
from histolens.slides import Window
from histolens.tissue.unscanned import disc

MAX_CONTEXT_BLOCKS = 36
"""Self-training reads all of an image up to this size, and otherwise the blocks near the marks."""
_CLEAR, _CLEAR_CELLS = 0.88, 5
_STRAY_SHARE = 0.1


@dataclass(frozen=True)
class _Taught:
    correction: Correction
    labels: np.ndarray
    """Those that are detected or marked. Any other stays impossible."""
    shifts: KeptBlocks
    solid: list[int]
    """The classes that only strokes have taught, none of which ran over a clear space."""


class CorrectedMaps:
    """Keeps the detector's maps, the appearance of the tissue, and the latest correction."""

    def __init__(self, tiling: Tiling, is_trained: bool) -> None:
        """`tiling` is that of the whole image."""
        self._tiling, self._is_trained = tiling, is_trained
        self._grid = tiling.detector_input.slide.window(tiling.detector_input.scale * PATCH)
        self._maps, self._appearance = KeptMaps(tiling), Appearance(tiling.detector_input)
        self._key: object = None
        self._belief: Belief | None = None
        self._taught: _Taught | None = None

    @property
    def is_changed(self) -> bool:
        """Whether the maps are other than the detector's."""
        return self._belief is not None

    @property
    def is_local(self) -> bool:
        """Whether there is a correction that ends at a distance."""
        taught = self._taught
        return taught is not None and taught.correction.reach < np.inf

    def learn(self, strokes: Strokes, settings: DetectionSettings, progress: Progress) -> bool:
        """Replace the correction. False if these strokes teach the same as the last ones."""
        own = self._tiling.classes
        classes, names = strokes.matched(own)
        marks = strokes.marks(self._grid, len(classes))
        opinion = settings.gains(own) if self._tiling.learned else settings
        key = classes, names, opinion, marks.places.tobytes(), marks.shares.tobytes()
        if key == self._key:
            return False
        belief = Belief(classes, tuple(classes.index(name) + 1 for name in names), settings)
        taught = None
        if len(marked := np.unique(marks.labels)) > 1:
            belief = replace(belief, new=tuple({*marked.tolist()} - {0, *belief.detected}))
        if len(marked):
            taught = self._fit(marks, belief, progress)
        is_plain = taught is None and classes == own == tuple(names)
        self._key, self._belief, self._taught = key, None if is_plain else belief, taught
        return True

    def decider(self, cells: Window, progress: Progress) -> Decider:
        """What applies settings to the corrected maps in `cells`."""
        middle = 0.3 if self._taught else 1
        plain = self._tiling.decider(self._maps.read(cells, stage(progress, 0, middle)))
        if self._belief is None:
            return plain
        scores = self._belief.of(plain)
        if taught := self._taught:

            def wanted(block: Window) -> bool:
                return taught.correction.touches(block) and self._maps.is_wanted(block)

            patches = cells.at(self._grid.downsample).clipped(self._grid)
            shifts = taught.shifts.read(patches, stage(progress, middle, 1), wanted)
            if shifts.any():
                if not self.is_local:
                    shifts = diffused(shifts, self._appearance.read(patches, progress, wanted))
                scores[taught.labels] *= taught.correction.kept
                scores[taught.labels] += regrid_planes(np.moveaxis(shifts, 2, 0), patches, cells)
                np.maximum(scores, 0, out=scores)
                if taught.solid:
                    clear = self._clear_spaces(plain.maps)
                    scores[0] += scores[taught.solid].sum(axis=0) * clear
                    scores[taught.solid] *= ~clear
                scores /= np.maximum(scores.sum(axis=0), 1e-6)
        maps = plain.maps.with_learned(scores[1:])
        return Decider(maps, plain.means, self._belief.classes, is_corrected=True)

    def _fit(self, marks: MarkedPatches, belief: Belief, progress: Progress) -> _Taught:
        labels = np.union1d([0, *belief.detected], marks.labels)
        trust = TRAINED if len(belief.detected) == 1 else TRAINED_ON_CLASSES
        trust = trust if self._is_trained and not belief.new else UNTRAINED
        corners = np.unique(marks.places // BLOCK, axis=0) * BLOCK
        marked = [
            Window(top, left, top + BLOCK, left + BLOCK, self._grid.downsample).clipped(self._grid)
            for top, left in corners.tolist()
        ]
        is_local = not np.ptp(marks.labels)
        context = [] if is_local else self._context(marked)
        self._maps.fill([*marked, *context], stage(progress, 0, 0.3))
        self._appearance.fill([*marked, *context], stage(progress, 0.3, 1))
        progress = stage(progress, 1, 1)

        def patches_in(window: Window) -> Patches:
            cells = window.at(self._tiling.cells.downsample).clipped(self._tiling.cells)
            maps = self._maps.read(cells, progress)
            scores = regrid_planes(belief.of(self._tiling.decider(maps))[labels], cells, window)
            is_tissue = regrid(maps.eligible, cells, window) > 0.5
            is_clear = regrid(self._clear_spaces(maps), cells, window) > 0.5
            appearance = self._appearance.read(window, progress)
            return Patches.of(window, appearance, scores, is_tissue, is_clear)

        rows = [np.flatnonzero(marks.in_block(block)) for block in marked]
        at_marks = Patches.joined(
            patches_in(block).at(marks.places[inside])
            for block, inside in zip(marked, rows, strict=True)
        )
        order = np.concatenate(rows)
        shares, support = marks.shares[order][:, labels], marks.support[order]
        if is_local:
            correction = Correction.local(at_marks, shares, trust)
        else:
            detected = np.isin(labels, belief.detected)
            tissue = [patches_in(block) for block in context]
            correction = Correction.fit(at_marks, shares, support, tissue, detected, trust)
        record = np.dtype((np.float32, (len(labels),)))
        compute = partial(_shifts, correction, self._appearance)
        shifts = KeptBlocks(self._grid, record, compute, BLOCK)
        # With no Not ROI to go by, a lumen would be given to whichever class is paler.
        untaught = [] if not belief.new else belief.new if self._is_trained else labels[1:].tolist()
        on_clear = np.bincount(marks.labels[order], at_marks.is_clear, labels.max() + 1)
        counts = np.bincount(marks.labels, minlength=len(on_clear))
        solid = [label for label in untaught if on_clear[label] <= _STRAY_SHARE * counts[label]]
        return _Taught(correction, labels, shifts, solid)

    def _clear_spaces(self, maps: Maps) -> np.ndarray:
        """Boolean: lumina, fat and clefts that are wider than a few nuclei."""
        bright = maps.grey > _CLEAR * np.mean(self._tiling.detector_input.stains.white)
        return cv2.morphologyEx(bright.view(np.uint8), cv2.MORPH_OPEN, disc(_CLEAR_CELLS)) > 0

    def _context(self, marked: list[Window]) -> list[Window]:
        """The blocks of tissue that self-training learns from."""
        if self._grid.size <= MAX_CONTEXT_BLOCKS * BLOCK**2:
            return [self._grid]
        near = {
            part
            for block in marked
            for part in block.padded(BLOCK).clipped(self._grid).tiles(BLOCK)
        }
        return sorted(filter(self._maps.is_wanted, near), key=hash)[:MAX_CONTEXT_BLOCKS]


def _shifts(
    correction: Correction, appearance: Appearance, patches: Window, progress: Progress
) -> np.ndarray:
    return correction.shifts(patches, appearance.read(patches, progress))
