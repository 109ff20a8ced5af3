"""Transforms from any layer to the pixels of the current image, for napari's File menu."""

from dataclasses import dataclass
from typing import Any

import napari
import numpy as np
from napari.layers import Image
from napari.utils.transforms import CompositeAffine

from histolens.plugin import reader
from histolens.plugin.display.layers import ROLE_KEY
from histolens.plugin.session import Session

_PLACING = ("scale", "translate", "rotate", "shear")
CENTRE_OF_CORNER = np.array([[0, 1, -0.5], [1, 0, -0.5], [0, 0, 1]])
"""From the (x, y) of outlines, which count pixel edges, to napari's (row, column) of centres."""


@dataclass(frozen=True)
class Frame:
    """An image layer, with the fields of `Slide` that `Outlines.on` needs."""

    layer: Image
    name: str
    shape: tuple[int, int]
    offset: tuple[int, int]
    pixel_size_um: float | None


def current_frame(name: str | None = None) -> Frame | None:
    """The image layer of this name, or else that of the widgets, or else the top image layer."""
    viewer = napari.current_viewer()
    layers = list(reversed(viewer.layers)) if viewer else []
    images = [layer for layer in layers if isinstance(layer, Image)]
    if name is not None:
        images = [layer for layer in images if layer.name == name]
    # Starting a session would hide layers, so ask it only if its own layers show that it exists.
    elif any(ROLE_KEY in layer.metadata for layer in layers):
        images = [layer for layer in images if layer is Session.of(viewer).source]
    images = sorted((x for x in images if x.ndim == 2), key=lambda x: not (x.visible and x.rgb))
    if not images:
        return None
    layer, source = images[0], reader.source_of(images[0])
    rows, columns = map(int, layer.level_shapes[0][:2])
    offset = source.slide.offset if source else (0, 0)
    return Frame(layer, layer.name, (rows, columns), offset, reader.pixel_size_of(layer))


def pixels_of_cells(meta: dict[str, Any], frame: Frame | None) -> np.ndarray:
    """The 3×3 map from (x, y) on a layer with these settings to (x, y) on the image."""
    cells = _to_world({name: meta[name] for name in _PLACING if name in meta}, meta.get("affine"))
    unit = (meta.get("units") or [None])[-1]
    if frame:
        image = frame.layer
        settings = {name: getattr(image, name) for name in _PLACING}
        pixels = _to_world(settings, image.affine.affine_matrix)
        if _is_length(unit) and _is_length(image.units[-1]):
            pixels[:2] *= (1 * image.units[-1]).to(unit).magnitude
    elif _is_length(unit):
        # Lengths say nothing of an absent image's pixels, so take them to be the layer's own.
        pixels = np.diag([*np.abs(meta["scale"]), 1])
    else:
        pixels = np.eye(3)
    return np.linalg.solve(pixels @ CENTRE_OF_CORNER, cells @ CENTRE_OF_CORNER).round(9)


def _to_world(settings: dict[str, Any], affine: Any) -> np.ndarray:
    matrix = CompositeAffine(ndim=2, **settings).affine_matrix
    return matrix if affine is None else np.asarray(affine) @ matrix


def _is_length(unit: Any) -> bool:
    return hasattr(unit, "is_compatible_with") and unit.is_compatible_with("µm")
