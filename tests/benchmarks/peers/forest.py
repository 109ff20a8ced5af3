"""The baseline for ROI detection: the kind of pixel classifier in QuPath and ilastik."""

import cv2
import numpy as np
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from histolens.common.threads import core_count

SAMPLES = 30_000


def filters(image):
    half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return multiscale_basic_features(half, sigma_min=1, sigma_max=16, channel_axis=-1)


def fitted_to(mask, shape):
    resized = cv2.resize(mask.view(np.uint8), shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return resized.view(mask.dtype)


def sample(features, roi, known, count):
    """Up to `count` known pixels of one image, and their classes."""
    places = np.flatnonzero(fitted_to(known, features.shape))
    places = np.random.default_rng(0).permutation(places)[:count]
    values = features.reshape(-1, features.shape[2])[places]
    return values, fitted_to(roi, features.shape).ravel()[places]


def fit(samples):
    values, classes = map(np.concatenate, zip(*samples, strict=True))
    forest = RandomForestClassifier(50, max_depth=14, n_jobs=core_count(), random_state=0)
    return forest.fit(values, classes)


def train(fields):
    count = SAMPLES // len(fields)
    return fit([sample(filters(field.image), field.roi, field.known, count) for field in fields])


def predict(forest, features, shape):
    marked = forest.predict(features.reshape(-1, features.shape[2]))
    return fitted_to(marked.reshape(features.shape[:2]), shape)


def detect(forest, image):
    return predict(forest, filters(image), image.shape)
