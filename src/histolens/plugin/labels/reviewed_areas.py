"""The frames of a slide's reviewed areas."""

import numpy as np
from napari.layers import Shapes

from histolens.annotations.labels.snapshot import Snapshot
from histolens.plugin.display.layers import Rank, ResultLayers

ROLE = "reviewed areas"
_FINISHED, _WAITING = "#003c1e", "#e65c00"
_EDGE_FRACTION = 0.006


def show_reviewed_areas(layers: ResultLayers, snapshot: Snapshot) -> None:
    """Frame each area: in orange until it is saved as ground truth, then in dark green."""
    if not snapshot.areas:
        layers.remove(ROLE)
        return
    layer = layers.get(ROLE)
    if layer is None:
        layer = Shapes(ndim=2, name="Reviewed areas", opacity=1, **layers.placement(snapshot.grid))
        layers.add(ROLE, layer, snapshot.grid, Rank.OUTLINE)
    layers.move(ROLE, snapshot.grid)
    layer.data = []
    areas = list(snapshot.areas)
    layer.add_rectangles(
        [np.array([[w.top, w.left], [w.bottom, w.right]]) - 0.5 for w, _ in areas],
        edge_width=[_EDGE_FRACTION * max(area.window.shape) for area in areas],
        edge_color=[_FINISHED if area.is_finished else _WAITING for area in areas],
        face_color="transparent",
    )
    layer.editable = False
