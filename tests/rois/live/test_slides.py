"""Live learning and kept maps on an image that is worked through in tiles."""

import numpy as np
import pytest

import histolens as hl
from histolens.common.progress import no_progress
from histolens.rois import LiveLearner, Strokes, tiling
from histolens.rois.live import kept_blocks
from histolens.rois.live.kept_blocks import KeptBlocks
from histolens.slides import Window
from tests.rois.detectors import dice, phantom

FIELD = phantom(5, (1000, 1500))
MARKS = np.full(FIELD.roi.shape, -1)
MARKS[300:316] = ~FIELD.roi[300:316]


@pytest.fixture
def in_tiles(monkeypatch):
    def start():
        monkeypatch.setattr(tiling, "MAX_WHOLE_CELLS", 100**2)
        monkeypatch.setattr(tiling, "TILE", 160)

    return start


def test_strokes_teach_all_of_a_slide_without_seams_and_the_view_first(in_tiles):
    whole = hl.detect_rois(FIELD.image, strokes=MARKS)
    in_tiles()
    learner, parts = LiveLearner(hl.Detector.builtin(), FIELD.image), []
    view = Window(600, 1000, 900, 1400)
    found = learner.detect(
        learner.strokes(MARKS), on_partial=lambda *part: parts.append(part), view=view
    )
    assert len(parts) > 4 and parts[0][0] == view
    assert (parts[0][1] == found.labels[view.slices]).mean() > 0.9999
    assert (found.labels == whole.labels).mean() > 0.9999
    assert dice(found.mask[view.slices], FIELD.roi[view.slices]) < 0.2


@pytest.mark.parametrize("features", ["standard", "published"])
def test_other_settings_apply_exactly_without_new_maps(in_tiles, monkeypatch, features):
    in_tiles()
    detector = hl.Detector.builtin(features)
    moved = detector.settings.changed(threshold=0.4, smoothing=12, region_size=50)
    expected = detector.with_settings(moved).detect(FIELD.image)
    learner = LiveLearner(detector, FIELD.image)
    learner.detect(Strokes())
    monkeypatch.delattr(tiling.Tiling, "maps")
    assert (learner.detect(Strokes(), moved).labels == expected.labels).mean() > 0.9995


def test_blocks_are_computed_once_and_read_back_from_the_file(monkeypatch):
    monkeypatch.setattr(kept_blocks, "MAX_MEMORY", 100)
    random, grid = np.random.default_rng(0), Window(0, 0, 93, 141)
    values, asked = random.random((*grid.shape, 2), np.float32), []

    def compute(window, _):
        asked.append(window)
        return values[window.slices]

    kept = KeptBlocks(grid, (np.float32, (2,)), compute, 5)
    for _ in range(30):
        (top, bottom), (left, right) = (sorted(random.choice(n + 1, 2, False)) for n in grid.shape)
        window = Window(top, left, bottom, right)
        assert np.array_equal(kept.read(window, no_progress), values[window.slices])
        count = len(asked)
        kept.read(window, no_progress)
        assert len(asked) == count
