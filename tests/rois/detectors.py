"""Phantoms and detectors that several test files share. Each is made once."""

from functools import cache

import numpy as np

from histolens.rois import Example, GroundTruth, train_detector
from histolens.rois.metrics import Agreement
from histolens.slides import open_image
from histolens.slides.phantom import he_phantom


@cache
def phantom(seed, shape=(384, 448)):
    return he_phantom(shape, seed)


def example(seed, group=None, invert=False):
    slide, roi = open_image(phantom(seed).image), phantom(seed).roi ^ invert
    truth = GroundTruth(slide, slide.window(), roi, np.ones_like(roi))
    return Example(f"phantom {seed}", lambda: truth, group)


@cache
def trained(features="standard"):
    fields = [phantom(seed) for seed in range(3)]
    slides = [open_image(field.image, pixel_size_um=0.5) for field in fields]
    return train_detector(slides, [field.roi for field in fields], None, "abc", features)


def dice(mask, roi):
    return Agreement.of(mask, roi, np.ones_like(roi)).dice
