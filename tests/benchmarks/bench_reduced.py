"""Reduced slides.

Each slide is exported in the ordinary way, and again with `keep=` the built-in detector's ROIs and
the default margin. OpenSlide reads both files back, and every ROI pixel is compared at full
resolution. The target is a breast slide that is at least 2.5 times smaller. "Packing alone" keeps
the whole slide, and so shows what the tighter coding of the same pixels contributes. The two small
slides are stored without loss. Times are CPU time, without the detection.
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openslide

import histolens as hl
from histolens.slides.geometry import resampled_mask
from tests.benchmarks.harness import cpu_time, duration, table, verdict
from tests.data import DATA

SLIDES = ("breast-lobular-carcinoma.tiff", "tcga-cr-7395-01a-01-ts1.svs", "CMU-1-Small-Region.svs")
TARGET = 2.5


def changed_pixels(slide, found, *paths):
    changed = compared = 0
    with openslide.OpenSlide(paths[0]) as usual, openslide.OpenSlide(paths[1]) as reduced:
        for tile in slide.window().tiles(512):
            if (rois := resampled_mask(found.mask, found.window, tile)).any():
                place = (tile.left, tile.top), 0, tile.shape[::-1]
                first, second = (np.asarray(scan.read_region(*place)) for scan in (usual, reduced))
                changed += np.count_nonzero((first != second).any(axis=2) & rois)
                compared += np.count_nonzero(rois)
    return f"{changed:,} of {compared:,}"


def row(folder, name):
    slide = hl.open_image(DATA / "slides" / name)
    found, tissue = hl.detect_rois(slide), hl.map_tissue(slide)
    grid = slide.window(8)
    whole = SimpleNamespace(mask=np.ones(grid.shape, bool), window=grid, image_shape=slide.shape)
    paths = [folder / f"{kind}.tif" for kind in ("usual", "reduced", "packed")]
    seconds = [
        cpu_time(hl.write_image, path, slide, keep=keep)[0]
        for path, keep in zip(paths, (None, found, whole), strict=True)
    ]
    usual, reduced, packed = (path.stat().st_size / 1e6 for path in paths)
    met = f", {verdict(usual / reduced >= TARGET)}" * (name == SLIDES[0])
    return (
        name,
        f"{found.mask.sum() * found.window.downsample**2 / tissue.area_px:.0%}",
        f"{usual:.1f} MB, {duration(seconds[0])}",
        f"{reduced:.1f} MB, {duration(seconds[1])}",
        f"{usual / reduced:.2f}×{met}",
        f"{usual / packed:.2f}×",
        changed_pixels(slide, found, *paths[:2]),
    )


def run():
    header = ["Slide", "ROI share of tissue", "Ordinary", "Reduced", "Smaller by", "Packing alone"]
    with tempfile.TemporaryDirectory() as folder:
        rows = [row(Path(folder), name) for name in SLIDES]
    yield table("Size", [*header, "ROI pixels changed"], rows)
