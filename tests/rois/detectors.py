"""Phantoms and detectors that several test files share. Each is made once."""

from functools import cache

import cv2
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


CLASSES = ("Tumor", "Stroma", "Blood")


@cache
def with_classes(seed, shape=(384, 448)):
    """An image and its labels: nests, the rest of the section, and two small pools of blood."""
    field = phantom(seed, shape)
    section = cv2.blur(field.concentrations.sum(axis=2), (9, 9)) > 0.02
    labels = np.where(field.roi, 1, 2 * section).astype(np.uint8)
    deep = cv2.erode((labels == 2).view(np.uint8), np.ones((41, 41)), borderValue=0)
    for row, column in np.random.default_rng(seed).permutation(np.argwhere(deep))[:2].tolist():
        cv2.circle(labels, (column, row), 18, 3, -1)
    image = field.image.copy()
    image[labels == 3] = image[labels == 3] // 4 + np.array([160, 20, 40], np.uint8)
    return image, labels


def class_example(seed, group=None):
    image, labels = with_classes(seed)
    slide = open_image(image)
    truth = GroundTruth(slide, slide.window(), labels, np.ones(slide.shape, bool))
    return Example(f"phantom {seed}", lambda: truth, group, classes=CLASSES)


@cache
def trained_on_classes(features="standard"):
    images, masks = zip(*map(with_classes, range(3)), strict=True)
    return train_detector(images, masks, None, "abc", features, classes=CLASSES)


def dice(mask, roi):
    return Agreement.of(mask, roi, np.ones_like(roi)).dice
