"""Annotated real fields, and what happens to them in other laboratories and under a brush."""

import csv
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.rois import LiveLearner, train_detector
from histolens.rois.map_grids import present_labels
from histolens.rois.metrics import Agreement
from histolens.slides import open_image, read_mask_image
from tests.data import DATA

STROKE_LENGTH, STROKE_WIDTH = 50, 16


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


def corrective_stroke(field, found, label=None, random=None):
    """A short straight stroke through the deepest point of the worst error, within its class.

    It has `label` if that is missed anywhere. With `random`, it is in any error that it fits into.
    """
    truth = field.roi.view(np.uint8)
    wrong = field.known & (found != truth)
    errors = {number: wrong & (truth == number) for number in range(truth.max() + 1)}
    if label in errors and errors[label].any():
        errors = {label: errors[label]}
    depths = np.zeros(truth.shape, np.float32)
    for error in errors.values():
        depths += cv2.distanceTransform(np.pad(error, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    at = depths.argmax()
    if random and len(roomy := np.flatnonzero(depths >= STROKE_WIDTH / 2)):
        at = random.choice(roomy)
    centre, own = np.array(np.unravel_index(at, truth.shape))[::-1], truth == truth.flat[at]
    lines = []
    for angle in np.arange(4) * np.pi / 4:
        reach = (STROKE_LENGTH - STROKE_WIDTH) / 2 * np.array([np.cos(angle), np.sin(angle)])
        ends = [(centre + sign * reach).round().astype(int).tolist() for sign in (1, -1)]
        lines.append(cv2.line(np.zeros(truth.shape, np.uint8), *ends, 1, STROKE_WIDTH).view(bool))
    missed = wrong & own
    return max(lines, key=lambda line: np.count_nonzero(line & missed)) & field.known & own


def corrections(field, propose, first=None, random=None):
    """The labels before any stroke and after each. `propose` gives them from an array of marks."""
    marks = np.full(field.roi.shape, -1, np.int8)
    while True:
        yield (found := propose(marks))
        stroke = corrective_stroke(field, found, first, random)
        marks[stroke], first = field.roi[stroke], None


def live(detector, image, classes=None):
    """What `detector.detect(image, strokes=marks).labels` gives, from maps that are kept."""
    learner = LiveLearner(detector, image)
    return lambda marks: learner.detect(learner.strokes(marks, classes)).labels


def mean_dice(field, found):
    """Over the classes that the field has."""
    truth, found = field.roi.view(np.uint8) * field.known, found * field.known
    pairs = ((truth == number, found == number) for number in present_labels(truth))
    count = np.count_nonzero
    return np.mean(
        [2 * count(true & marked) / (count(true) + count(marked)) for true, marked in pairs]
    )


def strokes_needed(field, propose, most, dice=0.9):
    """How often the proposal must be corrected."""
    steps = zip(range(most), corrections(field, propose), strict=False)
    return next((count for count, found in steps if mean_dice(field, found) >= dice), most)
