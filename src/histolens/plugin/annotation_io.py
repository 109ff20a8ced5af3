"""Annotations through napari's File menu, laid over the image that the user is looking at."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils import DirectLabelColormap
from napari.utils.notifications import show_info, show_warning

from histolens.annotations import exchange
from histolens.annotations.exchange.annotation_files import MASK_SUFFIXES
from histolens.annotations.exchange.outlines import ROI_CLASS, Colour, rgb_of
from histolens.annotations.exchange.polygons import scale_then_shift
from histolens.annotations.labels.layer_values import class_numbers
from histolens.common.errors import HistoLensError
from histolens.common.wording import counted
from histolens.plugin.display.layers import placement
from histolens.plugin.frames import CENTRE_OF_CORNER, Frame, current_frame, pixels_of_cells
from histolens.plugin.labels.layer import ANNOTATION_KEY, CLASSES_KEY
from histolens.plugin.reader import paths_of
from histolens.slides import Window
from histolens.slides.slide import MAX_FIELD_PIXELS

if TYPE_CHECKING:
    from histolens.annotations import Outlines

OPENED_KEY = "histolens_opened"

_SLIDE_LAYER_SIDE = 4096
_MAX_LAYER_CELLS = 500_000_000
_SPARE_COLOURS = ("#009e73", "#f0e442", "#0072b2", "#e69f00", "#56b4e9", "#d55e00")
"""For classes without a colour: those of Okabe and Ito that are not pink."""
_SNIFFED_BYTES = 1 << 16
_ANNOTATION_WORDS = re.compile(rb'"(coordinates|features|geometry)"|<(ASAP_)?Annotations')


@dataclass(frozen=True)
class Opened:
    """A file's exact outlines, kept in the metadata of the coarser layer that shows them."""

    name: str
    outlines: Outlines
    window: Window
    path: Path


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """napari's entry point. Other JSON and XML files are left to other plugins."""
    return _read if all(map(_holds_annotations, paths_of(path))) else None


def _holds_annotations(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED_BYTES).replace(b"\0", b"")
    except OSError:
        return False
    return ".geojson" in map(str.lower, path.suffixes[-2:]) or bool(_ANNOTATION_WORDS.search(start))


def _read(path: str | list[str]) -> list[Any]:
    return [layer for one in paths_of(path) for layer in _layer_data(one)] or [(None,)]


def _layer_data(path: Path) -> list[Any]:
    """A labels layer with a label for each class, unless the file has no regions."""
    outlines, frame = exchange.read_annotations(path), current_frame()
    placed = outlines.on(frame) if frame else outlines
    tell = show_warning if placed.notes or not placed else show_info
    tell(" ".join([f"{path.name} has {counted(len(placed), 'region')}.", *placed.notes]))
    if not placed:
        return []
    shape = placed.shape or _extent(placed.polygons.vertices)
    window = Window.whole(
        shape, 1 if _is_field(shape) else math.ceil(max(shape) / _SLIDE_LAYER_SIDE)
    )
    spare = cycle(_SPARE_COLOURS)
    colours: dict[int | None, Any] = {
        label: np.append(np.divide(colour, 255), 1) if colour else next(spare)
        for label, colour in enumerate(placed.colours.values(), 1)
    }
    step = window.downsample
    style = {
        "name": path.stem,
        "opacity": 0.4,
        "colormap": DirectLabelColormap(
            color_dict={None: next(spare), 0: "transparent", **colours}
        ),
        "features": {"class": ["", *placed.classes]},
        "metadata": {OPENED_KEY: Opened(path.name, outlines, window, path)},
        **(
            placement(frame.layer, window)
            if frame
            else {"scale": [step] * 2, "translate": [(step - 1) / 2] * 2}
        ),
    }
    return [(placed.to_labels(window), style, "labels")]


def _extent(points: np.ndarray) -> tuple[int, int]:
    """The rows and columns of the smallest image that holds these (x, y)."""
    width, height = np.ceil(points.max(axis=0)).clip(1)
    return int(height), int(width)


def write_layers(path: str, layer_data: list[Any]) -> list[str]:
    """napari's entry point, for one labels layer and perhaps the image that it lies on."""
    layers = {kind: (data, meta) for data, meta, kind in layer_data}
    image = layers["image"][1]["name"] if "image" in layers else None
    return write_labels(path, *layers["labels"], image=image)


def write_labels(path: str, data: Any, meta: dict[str, Any], image: str | None = None) -> list[str]:
    """Save a labels layer as GeoJSON or as a mask, in the full-resolution pixels of its image.

    A mask never has less detail than its layer: one with finer cells is saved cell for cell.
    """
    frame = current_frame(image)
    metadata = meta.get("metadata", {})
    snapshot = metadata.get(ANNOTATION_KEY)
    # HistoLens's own layer shows origins too, and on a slide only a window of them.
    source, classes = snapshot(data) if snapshot else None, None
    if source is None:
        labels = _plane(data[0] if meta.get("multiscale") else data)
        if snapshot:
            labels = class_numbers(labels.clip(0, 255).astype(np.uint8))
        named = _named_classes(metadata, labels)
        matrix = pixels_of_cells(meta, frame)
        shape = frame.shape if frame else _extent(_corners(labels.shape, matrix))
        as_mask = Path(path).suffix.lower() in MASK_SUFFIXES
        classes = list(named) if as_mask and named else None
        if as_mask and np.linalg.norm(matrix[:2, :2], axis=0).min() < 1 - 1e-6:
            source, frame = labels, None
        elif as_mask and _is_field(shape):
            source = _resampled(labels, matrix, shape)
        else:
            outlines = (
                exchange.Outlines.of_labels(labels, named)
                if snapshot and named
                else _outlines(labels, meta, frame)
            )
            outlines = outlines.transformed(matrix)
            classes = (classes and [name for name in classes if name in outlines.colours]) or None
            source = replace(outlines, shape=shape)
    pixel_size = frame.pixel_size_um if frame else None
    exchange.write_annotations(path, source, classes=classes, pixel_size_um=pixel_size)
    return [path]


def _named_classes(metadata: dict[str, Any], labels: np.ndarray) -> dict[str, Colour | None]:
    """Those of a copy of the labels layer or of an opened file, if they cover all its labels."""
    named: dict[str, Colour | None] = {}
    if CLASSES_KEY in metadata:
        named = {each.name: rgb_of(each.colour) for each in metadata[CLASSES_KEY]}
    elif OPENED_KEY in metadata:
        named = dict(metadata[OPENED_KEY].outlines.colours)
    return named if 0 <= labels.min() <= labels.max() <= len(named) else {}


def _is_field(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) <= MAX_FIELD_PIXELS


def _plane(data: Any) -> np.ndarray:
    if len(data.shape) != 2:
        raise HistoLensError("This labels layer is a stack. Only a single plane can be saved.")
    if math.prod(data.shape) > _MAX_LAYER_CELLS:
        raise HistoLensError(f"This labels layer is over the limit of {_MAX_LAYER_CELLS:,} pixels.")
    return np.asarray(data)


def _corners(shape: tuple[int, ...], matrix: np.ndarray) -> np.ndarray:
    return np.array([matrix[:2] @ (x, y, 1) for x in (0, shape[1]) for y in (0, shape[0])]).round(6)


def _resampled(labels: np.ndarray, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The label under the centre of each pixel of the image."""
    from scipy.ndimage import affine_transform

    backwards = CENTRE_OF_CORNER @ np.linalg.inv(CENTRE_OF_CORNER @ matrix)
    return affine_transform(labels, backwards, output_shape=shape, order=0, mode="grid-constant")


def _outlines(labels: np.ndarray, meta: dict[str, Any], frame: Frame | None) -> Outlines:
    """The outlines of a layer in its own pixels, with the names and colours that it shows."""
    opened = meta.get("metadata", {}).get(OPENED_KEY)
    if opened:
        placed = opened.outlines.on(frame) if frame else opened.outlines
        if np.array_equal(labels, placed.to_labels(opened.window)):
            return placed.transformed(scale_then_shift(1 / opened.window.downsample))
    values = [value for value in np.unique(labels).tolist() if value]
    outlines = exchange.Outlines.of_mask(labels)
    known = dict(enumerate(opened.outlines.classes, 1)) if opened else {}
    if not values or "colormap" not in meta or (outlines.classes == (ROI_CLASS,) and not known):
        return outlines
    names = [known.get(value, name) for value, name in zip(values, outlines.classes, strict=True)]
    shown = meta["colormap"].map(np.array(values, labels.dtype))[:, :3]
    colours = map(tuple, np.round(shown * 255).astype(int).tolist())
    return replace(outlines, colours=dict(zip(names, colours, strict=True)))
