"""Annotated real fields, and what happens to them in other laboratories and under a brush."""

import csv
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.rois import train_detector
from histolens.rois.metrics import Agreement
from histolens.slides import open_image, read_mask_image
from tests.data import DATA

STROKE_LENGTH, STROKE_WIDTH = 60, 8


@dataclass(frozen=True)
class Field:
    image: np.ndarray
    roi: np.ndarray
    known: np.ndarray
    group: str | None = None

    def agreement(self, mask):
        return Agreement.of(mask, self.roi, self.known)


def load_fields(name, step=1):
    folder = DATA / "roi" / name
    with (folder / "index.csv").open(newline="") as index:
        rows = list(csv.DictReader(index))[::step]
    fields = []
    for row in rows:
        image, mask = (
            next((folder / kind).glob(f"{row['stem']}.*")) for kind in ("images", "masks")
        )
        labels = read_mask_image(mask)
        group = None if row["group"] == "unknown" else row["group"]
        fields.append(Field(open_image(image).read(), labels == 255, labels != 128, group))
    return fields


def load_classes(name):
    """Fields whose `roi` holds labels, and the names of their classes."""
    folder = DATA / "classes" / name
    with (folder / "classes.csv").open(newline="") as file:
        names = {int(row["value"]): row["name"] for row in csv.DictReader(file)}
    names = {value: name for value, name in names.items() if name not in ("background", "ignore")}
    numbers = np.zeros(256, np.uint8)
    numbers[list(names)] = range(1, len(names) + 1)
    fields = []
    with (folder / "index.csv").open(newline="") as index:
        for row in csv.DictReader(index):
            image = folder / "images" / row["file"]
            values = read_mask_image(folder / "masks" / f"{image.stem}.png")
            group = None if row["group"] == "unknown" else row["group"]
            fields.append(Field(open_image(image).read(), numbers[values], values != 255, group))
    return fields, tuple(names.values())


def columns(fields):
    """The images, masks, reviewed areas and groups, as training takes them."""
    return [
        [getattr(field, name) for field in fields] for name in ("image", "roi", "known", "group")
    ]


def train(fields, features="standard", **options):
    return train_detector(*columns(fields), features, **options)


def restained(image, seed):
    """Stain vectors some 8° away, 0.6 to 1.5 times the stain, tinted light, another gamma, JPEG."""
    random = np.random.default_rng(seed)
    stains = np.array([(0.644, 0.717, 0.267), (0.093, 0.954, 0.283)])
    residual = np.cross(*stains)
    other = np.abs(stains + random.normal(0, 0.1, (2, 3)))
    other *= random.uniform(0.6, 1.5, (2, 1)) / np.linalg.norm(other, axis=1, keepdims=True)
    change = np.linalg.solve([*stains, residual], [*other, residual])
    density = -np.log10(np.maximum(image, 1) / 255) @ change * random.uniform(0.9, 1.1)
    light = 255 * random.uniform(0.92, 1, 3)
    pixels = np.clip(light * 10**-density, 0, 255).round().astype(np.uint8)
    _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
    return np.ascontiguousarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1])


def corrective_stroke(field, mask):
    """A short straight stroke through the deepest point of the worst error, within its class."""
    errors = [field.known & (mask != field.roi) & (field.roi == side) for side in (True, False)]
    depths = [
        cv2.distanceTransform(np.pad(wrong, 1).view(np.uint8), cv2.DIST_L2, 5) for wrong in errors
    ]
    side = int(depths[1].max() > depths[0].max())
    centre = np.array(np.unravel_index(depths[side].argmax(), depths[side].shape))[::-1] - 1
    lines = []
    for angle in np.arange(4) * np.pi / 4:
        reach = STROKE_LENGTH / 2 * np.array([np.cos(angle), np.sin(angle)])
        ends = [(centre + sign * reach).round().astype(int).tolist() for sign in (1, -1)]
        lines.append(cv2.line(np.zeros(mask.shape, np.uint8), *ends, 1, STROKE_WIDTH).view(bool))
    line = max(lines, key=lambda line: np.count_nonzero(line & errors[side]))
    return line & field.known & (field.roi == (side == 0))


def strokes_needed(field, propose, mask, most, dice=0.9):
    """How often `mask` must be corrected. `propose` gives a new one from the strokes so far."""
    strokes = np.zeros_like(mask)
    for count in range(most):
        marked, wanted = mask & field.known, field.roi & field.known
        if 2 * np.count_nonzero(marked & wanted) >= dice * (marked.sum() + wanted.sum()):
            return count
        strokes |= corrective_stroke(field, mask)
        mask = np.where(strokes, field.roi, propose(strokes))
    return most
