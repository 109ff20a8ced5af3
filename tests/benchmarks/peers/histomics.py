"""Nuclei by HistomicsTK's own pipeline. It runs in an environment of its own:

`python histomics.py FOLDER` reads each `N.npz` there, and writes `N.found.npz`.
"""

import sys
import time
from pathlib import Path

import numpy as np
from histomicstk.preprocessing.color_deconvolution import color_deconvolution, stain_color_map
from histomicstk.segmentation.nuclear import detect_nuclei_kofahi
from scipy import ndimage
from skimage.filters import threshold_otsu


def find(rgb, pixel_size_um, immunostain):
    """The defaults of its command are for 0.25 µm. Its fixed threshold is replaced by Otsu's."""
    names = ("hematoxylin", "dab" if immunostain else "eosin", "null")
    stains = color_deconvolution(rgb, np.array([stain_color_map[name] for name in names]).T).Stains
    nuclear = (stains[..., :2].min(2) if immunostain else stains[..., 0]).astype(float)
    mask = ndimage.binary_fill_holes(nuclear < threshold_otsu(nuclear))
    zoom = 0.25 / pixel_size_um
    labels = detect_nuclei_kofahi(nuclear, mask, 6 * zoom, 20 * zoom, 80 * zoom**2, 10 * zoom)
    labels = labels.astype(np.int32)
    numbers = np.unique(labels[labels > 0])
    centres = np.reshape(ndimage.center_of_mass(labels > 0, labels, numbers), (-1, 2))
    chromogen = -np.log10(np.maximum(stains[..., 1], 1) / 255)
    return labels, centres, ndimage.mean(chromogen, labels, numbers) > 0.2


if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).glob("*[0-9].npz")):
        given, start = dict(np.load(path)), time.process_time()
        found = find(given["rgb"], float(given["pixel_size_um"]), bool(given["immunostain"]))
        np.savez(path.with_suffix(".found.npz"), *found, time.process_time() - start)
