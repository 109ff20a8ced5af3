"""Random crops of the training nuclei, restained as other laboratories' H&E or as immunostains."""

import cv2
import numpy as np
from scipy import ndimage

from histolens.tissue.density import optical_density

PIXEL_UM = 0.5
HEMATOXYLIN, EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.15, 0.92, 0.30])
COUNTERSTAIN, DAB, AEC = np.array([[0.72, 0.6, 0.33], [0.33, 0.56, 0.76], [0.2, 0.68, 0.7]])
UNMIX = np.linalg.inv(np.array([HEMATOXYLIN, EOSIN, np.cross(HEMATOXYLIN, EOSIN)]))


def depth_in_nuclei(labels):
    """Each pixel's distance to the edge of its nucleus, as a share of the largest in it."""
    depth = np.zeros(labels.shape, np.float32)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            inside = np.pad(labels[box] == number, 1).view(np.uint8)
            distance = cv2.distanceTransform(inside, cv2.DIST_L2, 5)[1:-1, 1:-1]
            depth[box] += distance / distance.max()
    return depth


class CropSource:
    """A training field, with what its crops need."""

    def __init__(self, field):
        labels, density = field.labels, optical_density(field.rgb, (255, 255, 255))
        self.zoom = PIXEL_UM / field.pixel_size_um
        if self.zoom > 1:
            density = cv2.GaussianBlur(density, None, 0.6)
        self.floor = np.percentile(density[::2, ::2], 1, axis=(0, 1)).astype(np.float32)
        self.density = density - self.floor
        self.labels = labels.astype(np.uint16)
        self.targets = np.dstack([labels > 0, depth_in_nuclei(labels)]).astype(np.float32)
        self.count = len(np.unique(labels)) - 1
        self.inside = np.argwhere(labels[::2, ::2] > 0) * 2
        nuclear = self.density[labels > 0] if self.count else self.density.reshape(-1, 3)
        self.nuclear = np.maximum(nuclear.mean(0), 0.03)

    def crop(self, side, rng):
        """uint8 RGB (side, side, 3), and the foreground and depth as (side, side, 2)."""
        centre = rng.uniform(0, len(self.labels), 2)
        if self.count and rng.random() < 0.6:
            centre = self.inside[rng.integers(len(self.inside))][::-1] + rng.normal(0, side / 6, 2)
        zoom = self.zoom * np.exp(rng.uniform(-0.35, 0.45) + rng.normal(0, 0.07, 2))
        margin = min(0.5 * side * zoom.max(), len(self.labels) / 2)
        centre = centre.clip(margin, len(self.labels) - margin)
        angle = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn = turn * zoom * (rng.choice([-1, 1]), 1)
        warp = np.c_[turn, centre - turn @ (side / 2, side / 2)]

        def warped(planes, flags=cv2.INTER_LINEAR):
            flags |= cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(planes, warp, (side, side), None, flags, cv2.BORDER_REFLECT)

        density, targets = warped(self.density), warped(self.targets)
        if rng.random() < 0.35:
            labels = warped(self.labels, cv2.INTER_NEAREST)
            density = self._as_immunostain(density, labels, targets[..., 0], rng)
        else:
            density = self._as_other_h_and_e(density, rng)
        return _photographed(density, rng), targets

    def _as_other_h_and_e(self, density, rng):
        if rng.random() < 0.35:
            mixing = np.eye(3) * _around_one(rng, 0.2) + rng.normal(0, 0.04, (3, 3))
            return _mixed(density, mixing) + self.floor * np.float32(rng.uniform(0.3, 1.1))
        stains = np.array([HEMATOXYLIN, EOSIN, np.cross(HEMATOXYLIN, EOSIN)])
        stains[:2] += rng.normal(0, 0.08, (2, 3))
        gains = _around_one(rng, 0.15), _around_one(rng, 0.45), rng.uniform(0, 1.2)
        contrast = (0.42 * _around_one(rng, 0.35) / self.nuclear.mean()) ** rng.uniform(0.4, 1)
        density = _mixed(density, UNMIX @ (stains * np.array(gains)[:, None]) * contrast)
        return density + np.float32(stains[1] * rng.exponential(0.05))

    def _as_immunostain(self, density, labels, foreground, rng):
        side = len(labels)
        texture = np.maximum(density[..., 0] + 0.3 * density[..., 1], 0)
        texture /= self.nuclear[0] + 0.3 * self.nuclear[1]
        soft = cv2.GaussianBlur(foreground, None, rng.uniform(0.4, 1.1))
        count = int(labels.max()) + 1
        outside = rng.uniform(0.35, 1)
        own = np.exp(rng.normal(0, 0.2, count)).astype(np.float32).take(labels)
        blue = texture * (outside + (own - outside) * soft) * np.exp(rng.uniform(-2.2, -0.3))
        positive = rng.random(count) < rng.beta(0.9, 1.3)
        strengths = np.exp(rng.normal(rng.uniform(-1, 0.9), 0.6, count)).clip(0, 3.5) * positive
        strengths[0] = 0
        brown = cv2.GaussianBlur(strengths.astype(np.float32).take(labels), None, 0.8)
        grain = rng.standard_normal((side // 3, side // 3), np.float32) * rng.uniform(0, 0.5)
        grain = np.exp(cv2.resize(grain, (side, side), interpolation=cv2.INTER_CUBIC))
        brown *= grain * (texture + 0.1) ** rng.uniform(0.3, 1.3)
        brown += cv2.GaussianBlur(brown, None, 2.5) * rng.uniform(0, 0.2)
        brown += texture * (1 - soft) * rng.exponential(0.025)
        stains = np.array([COUNTERSTAIN, AEC if rng.random() < 0.1 else DAB])
        stains = np.abs(stains + rng.normal(0, 0.07, (2, 3)))
        return _mixed(cv2.merge([blue.astype(np.float32), brown.astype(np.float32)]), stains)


def _around_one(rng, spread):
    return float(np.exp(rng.normal(0, spread)))


def _mixed(planes, matrix):
    return cv2.transform(planes, np.float32(matrix.T))


def _photographed(density, rng):
    """Through another lens and camera: softer or sharper, tinted, with noise."""
    density = density + np.float32(rng.exponential(0.015) + rng.normal(0, 0.008, 3))
    light = cv2.exp(density * np.float32(-np.log(10))) * 255
    blurred = cv2.GaussianBlur(light, None, rng.uniform(0.7, 1.8))
    sharpness = rng.uniform(-1, 0) if rng.random() < 0.3 else rng.exponential(0.6)
    light += (light - blurred) * np.float32(sharpness)
    light += rng.standard_normal((*light.shape[:2], 1), np.float32) * rng.exponential(1.5)
    return light.clip(0, 255).astype(np.uint8)
