"""Nuclei by a watershed, in the manner of QuPath's positive cell detection with its defaults."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import disk, local_maxima, reconstruction
from skimage.segmentation import watershed

from histolens.stains.sets import H_DAB, H_E
from histolens.stains.vectors import unmixing
from histolens.tissue.white import estimate_white

PIXEL_UM, BACKGROUND_UM, SIGMA_UM = 0.5, 8, 1.5
AREAS_UM2, THRESHOLD, POSITIVE = (10, 400), 0.1, 0.2


def watershed_cells(rgb, pixel_size_um, immunostain):
    """Labels at the size of `rgb`, and each nucleus's centre and whether it is positive."""
    zoom = pixel_size_um / PIXEL_UM
    small = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    density = -np.log10(np.maximum(small, 1, dtype=np.float32) / np.float32(estimate_white(small)))
    matrix = unmixing(np.array((H_DAB if immunostain else H_E).vectors)).astype(np.float32)
    hematoxylin, second, _ = cv2.split(cv2.transform(density, matrix))
    nuclear = hematoxylin + second if immunostain else hematoxylin
    eroded = cv2.erode(nuclear, disk(round(BACKGROUND_UM / PIXEL_UM)))
    nuclear = nuclear - reconstruction(eroded, nuclear)
    blobs = -cv2.Laplacian(cv2.GaussianBlur(nuclear, None, SIGMA_UM / PIXEL_UM), -1)
    pieces = watershed(-blobs, ndimage.label(local_maxima(blobs))[0], mask=blobs > 0)
    mask = ndimage.binary_fill_holes((_means(nuclear, pieces) > THRESHOLD)[pieces] & (pieces > 0))
    distance = cv2.GaussianBlur(cv2.distanceTransform(mask.view("u1"), cv2.DIST_L2, 5), None, 1)
    labels = watershed(-distance, ndimage.label(local_maxima(distance))[0], mask=mask)
    areas = np.bincount(labels.ravel()) * PIXEL_UM**2
    kept = (areas >= AREAS_UM2[0]) & (areas <= AREAS_UM2[1]) & (_means(nuclear, labels) > THRESHOLD)
    kept[0] = False
    centres = np.stack([_means(axis, labels)[kept] for axis in np.indices(labels.shape)], 1)
    positive = _means(second, labels)[kept] > POSITIVE
    labels = (kept.cumsum() * kept).astype(np.int32)[labels]
    full = cv2.resize(labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return full, (centres + 0.5) / zoom - 0.5, positive


def _means(plane, labels):
    return np.bincount(labels.ravel(), plane.ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
