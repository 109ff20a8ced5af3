"""Attaching GLSL filters to what draws a layer. napari has no public way to do so."""

from typing import Any

from napari.layers import Layer
from qtpy.QtWidgets import QWidget


def node_of(canvas: QWidget | None, layer: Layer) -> Any:
    """The vispy image that draws `layer` on `canvas`, or None if there is none to filter."""
    owner = canvas
    while owner is not None and not hasattr(owner, "layer_to_visual"):
        owner = owner.parentWidget()
    visual = None if owner is None else owner.layer_to_visual.get(layer)
    node = getattr(visual, "node", None)
    return node if hasattr(node, "_texture") and hasattr(node, "_get_hook") else None
