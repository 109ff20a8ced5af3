"""The annotated sets of nuclei, and which of their patients and organs never train."""

import csv
from dataclasses import dataclass

import cv2
import numpy as np

from tests.data import DATA

HELD_OUT = {
    "tnbc": {"patient03", "patient10"},
    "nuinsseg": {"cardia", "lung", "mouse_muscle", "peritoneum", "tongue"},
}
"""Only these two sets train, because of their licence. All of any other set is held out."""


@dataclass(frozen=True)
class AnnotatedField:
    source: str
    file: str
    pixel_size_um: float

    def _path(self, folder, suffix):
        return (DATA / "nuclei" / self.source / folder / self.file).with_suffix(suffix)

    @property
    def rgb(self):
        return cv2.imread(self._path("images", ".jpg"), cv2.IMREAD_COLOR_RGB)

    @property
    def labels(self):
        return cv2.imread(self._path("masks", ".png"), cv2.IMREAD_UNCHANGED).astype(np.int32)

    @property
    def points(self):
        """The row and column of each marked cell, and its class."""
        rows = _rows(self._path("points", ".csv"))
        places = np.array([(float(row["y"]), float(row["x"])) for row in rows]).reshape(-1, 2)
        return places, np.array([row["class"] for row in rows])


def annotated_fields(source, training=False):
    held_out = HELD_OUT.get(source)
    return [
        AnnotatedField(source, row["file"], float(row["pixel_size_um"]))
        for row in _rows(DATA / "nuclei" / source / "index.csv")
        if training == (held_out is not None and row["group"] not in held_out)
    ]


def _rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))
