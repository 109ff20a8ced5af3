"""Folds and pen outlines with known places, drawn otherwise than in training."""

from functools import cache

import cv2
import numpy as np

from histolens import map_tissue
from histolens.slides.phantom import he_phantom


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def with_fold(rgb, rng, layers=3):
    """A straight band in which the section lies `layers` deep, and that band."""
    rows, columns = np.indices(rgb.shape[:2]) - np.reshape(rgb.shape[:2], (2, 1, 1)) / 2
    turn = rng.uniform(0, np.pi)
    band = abs(rows * np.cos(turn) + columns * np.sin(turn) - rng.uniform(-40, 40)) < 22
    white = np.percentile(rgb, 99.5, axis=(0, 1))
    light = np.minimum(rgb / white, 1)
    folded = white * light * np.roll(light, (9, 17), (0, 1)) ** (layers - 1)
    return np.where(band[..., None], folded, rgb).astype(np.uint8), band


def with_outline(rgb, mask, colour, style, width=9):
    """A pen outline round `mask`: "whole", with "gaps", or "dotted"."""
    grown = cv2.dilate(mask.view(np.uint8), np.ones((width, width), np.uint8))
    cover = np.zeros(mask.shape, np.uint8)
    for line in cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        steps = np.arange(len(line))
        drawn = {"whole": steps >= 0, "gaps": steps % 300 > 35, "dotted": steps % (3 * width) == 0}
        for point in line[drawn[style], 0]:
            cv2.circle(cover, point, width // 2 + (style == "dotted"), 255, -1)
    soft = cv2.GaussianBlur(cover, (0, 0), 1)[..., None] / 255
    return np.rint(rgb * (np.array(colour) / 255) ** soft).astype(np.uint8)


@cache
def circled_overview():
    """A section at low power with a green outline, and the tissue inside it."""
    rgb = cv2.resize(he_phantom((1152, 1536)).image, (576, 432), interpolation=cv2.INTER_AREA)
    inside = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), (290, 220), 130, 1, -1) > 0
    return with_outline(rgb, inside, (20, 90, 50), "whole"), inside & map_tissue(rgb).tissue
