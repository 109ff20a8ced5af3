"""Nuclei from a labels array or from polygons."""

import numpy as np

from histolens.cells.nuclei import CIRCLE, CORNERS, Nuclei
from histolens.slides import Window

_STEP = 0.07
_ALONG_RAY = np.arange(0.3 + _STEP / 2, 1.6, _STEP, dtype=np.float32)
_PIXEL_VARIANCE = 1 / 12


def nuclei_of_labels(labels: np.ndarray, window: Window) -> Nuclei:
    """One unmeasured nucleus for each number above 0 in `labels`, which covers `window`.

    Its outline is found along rays that are spread evenly over its ellipse, so that the tips of a
    spindle are kept.
    """
    flat = np.flatnonzero(labels > 0)
    values = labels.ravel()[flat]
    if len(values) and values.max() > labels.size:
        numbers, owners = np.unique(values, return_inverse=True)
    else:
        present = np.bincount(values.astype(np.intp)) > 0
        numbers, owners = np.flatnonzero(present), (present.cumsum() - 1)[values]
    rows, columns = (each.astype(float) for each in np.divmod(flat, labels.shape[1]))
    areas = np.bincount(owners)
    row, column, down, both, across = (
        np.bincount(owners, each) / areas
        for each in (rows, columns, rows * rows, rows * columns, columns * columns)
    )
    # Twice the Cholesky factor of the covariance takes the unit circle to the ellipse.
    first = np.sqrt(down - row**2 + _PIXEL_VARIANCE)
    shear = (both - row * column) / first
    second = np.sqrt(across - column**2 + _PIXEL_VARIANCE - shear**2)
    axes = 2 * np.stack([first, shear, 0 * first, second], 1).reshape(-1, 2, 2)
    rays, centres = (CIRCLE @ axes).astype(np.float32), np.stack([row, column], 1)
    bordered = np.pad(labels, 1)
    at_row, at_column = (
        (rays[..., axis, None] * _ALONG_RAY + np.float32(centres[:, axis, None, None] + 1.5))
        .astype(np.int32)
        .clip(0, size - 1)
        for axis, size in enumerate(bordered.shape)
    )
    inside = bordered.take(at_row * bordered.shape[1] + at_column) == numbers[:, None, None]
    lengths = _ALONG_RAY[0] + _STEP * (inside.sum(2, keepdims=True) - 0.5)
    scale = window.downsample
    centres = (centres + np.add((window.top, window.left), 0.5)) * scale - 0.5
    return Nuclei.unmeasured(centres, rays * lengths * scale, areas * scale**2)


def nuclei_of_polygons(polygons: np.ndarray) -> Nuclei:
    """One unmeasured nucleus for each shapely polygon, with (x, y) from the image's corner."""
    import shapely

    polygons = polygons[shapely.area(polygons) > 0]
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    in_pieces = shapely.get_num_geometries(polygons) > 1
    whole = np.where(in_pieces, shapely.convex_hull(polygons), shapely.get_geometry(polygons, 0))
    rings = shapely.get_exterior_ring(whole)
    corners = np.empty((len(rings), CORNERS, 2), np.float32)
    for corner in range(CORNERS):
        points = shapely.line_interpolate_point(rings, corner / CORNERS, normalized=True)
        corners[:, corner] = shapely.get_coordinates(points) - centres
    return Nuclei.unmeasured(centres[:, ::-1] - 0.5, corners[..., ::-1], shapely.area(polygons))
