"""A drawn immunostain whose nuclei and amounts of stain are known."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from skimage.draw import ellipse

from histolens import open_image
from histolens.stains.sets import H_DAB
from histolens.stains.vectors import unit


@dataclass(frozen=True)
class Immunostain:
    rgb: np.ndarray
    labels: np.ndarray
    centres: np.ndarray
    positive: np.ndarray

    @property
    def slide(self):
        return open_image(self.rgb, pixel_size_um=0.5)

    def nearest(self, points):
        return np.hypot(*(self.centres[:, None] - points).T).argmin(1)


@cache
def immunostain(
    share=0.3,
    shape=(256, 320),
    *,
    dab=0.7,
    hematoxylin=0.45,
    counterstain=H_DAB.vectors[0],
    background=0.0,
    white=(240, 240, 240),
    seed=0,
):
    """Nuclei 7 µm wide at 0.5 µm a pixel, with a strip of glass on the right."""
    rng = np.random.default_rng(seed)
    grid = np.mgrid[14 : shape[0] - 12 : 23, 14 : shape[1] - 44 : 23].reshape(2, -1).T
    centres = grid + rng.uniform(-2, 2, grid.shape)
    labels = np.zeros(shape, np.int32)
    for number, centre in enumerate(centres, 1):
        labels[ellipse(*centre, 7.8, 6.2, shape, rng.uniform(0, np.pi))] = number
    positive = rng.permutation(len(centres)) < round(share * len(centres))
    tissue = np.arange(shape[1]) < shape[1] - 32
    varied = rng.uniform(0.8, 1.2, (2, len(centres)))
    blue = np.append(0.06, hematoxylin * varied[0] * np.where(positive, 0.5, 1))[labels] * tissue
    brown = (np.append(0, dab * varied[1] * positive)[labels] + background) * tissue
    grain = 1 + 0.4 * cv2.GaussianBlur(rng.standard_normal(shape), None, 1)
    amounts = cv2.GaussianBlur(np.dstack([blue * grain, brown * grain]), None, 0.6)
    light = white * 10 ** -(amounts @ unit([counterstain, H_DAB.vectors[1]]))
    rgb = np.rint(light + rng.normal(0, 0.7, light.shape)).clip(0, 255).astype(np.uint8)
    return Immunostain(rgb, labels, centres, positive)
