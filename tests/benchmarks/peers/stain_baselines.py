"""The usual methods, written from their papers with none of HistoLens's code."""

import warnings

import cv2
import numpy as np
from sklearn.decomposition import DictionaryLearning

from tests.stains.restaining import unit

RUIFROK = unit(np.array([(0.644211, 0.716556, 0.266844), (0.092789, 0.954111, 0.283111)]))


def density(rgb):
    return -np.log10(np.maximum(rgb.reshape(-1, 3), 1) / 255)


def concentrations(rgb, vectors):
    return density(rgb) @ np.linalg.pinv(vectors)


def hematoxylin_first(vectors):
    return unit(vectors[np.argsort(-unit(vectors)[:, 0])])


def ruifrok(rgb):
    return RUIFROK


def macenko(rgb):
    stained = density(rgb)
    stained = stained[(stained > 0.15 / np.log(10)).all(1)]
    plane = np.linalg.eigh(np.cov(stained.T))[1].T[[2, 1]]
    plane[0] *= np.sign(plane[0].sum())
    depth, along = plane @ stained.T
    angles = np.percentile(np.arctan2(along, depth), (1, 99))
    return hematoxylin_first(np.column_stack([np.cos(angles), np.sin(angles)]) @ plane)


def vahadane(rgb):
    """Sparse non-negative dictionary learning (λ = 0.1) on a sample of the tissue."""
    tissue = cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB)[..., 0].ravel() < 0.9 * 255
    sample = np.random.default_rng(0).choice(density(rgb)[tissue], 300) * np.log(10)
    learner = DictionaryLearning(
        2,
        alpha=0.1,
        max_iter=12,
        fit_algorithm="cd",
        positive_code=True,
        positive_dict=True,
        transform_algorithm="lasso_cd",
        dict_init=RUIFROK.copy(),
        code_init=np.zeros((len(sample), 2)),
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return hematoxylin_first(learner.fit(sample).components_)


def stain_normalizer(estimate, reference):
    """Swap the vectors and match each stain's 99th percentile."""
    target = estimate(reference)
    depth = np.percentile(concentrations(reference, target), 99, axis=0)

    def normalize(rgb):
        amounts = concentrations(rgb, estimate(rgb))
        amounts *= depth / np.percentile(amounts, 99, axis=0)
        light = 255 * 10 ** -(amounts @ target)
        return np.rint(light).clip(0, 255).astype(np.uint8).reshape(rgb.shape)

    return normalize


def reinhard_normalizer(reference, exact=True):
    """Match the mean and spread of each Lab channel, in float32 if `exact` and else in 8 bits."""

    def to_lab(rgb):
        return cv2.cvtColor(rgb * np.float32(1 / 255) if exact else rgb, cv2.COLOR_RGB2LAB)

    target_mean, target_spread = cv2.meanStdDev(to_lab(reference))

    def normalize(rgb):
        lab = to_lab(rgb)
        mean, spread = cv2.meanStdDev(lab)
        gain = target_spread / spread
        matched = cv2.transform(lab, np.hstack([np.diagflat(gain), target_mean - gain * mean]))
        result = cv2.cvtColor(matched, cv2.COLOR_LAB2RGB)
        return cv2.convertScaleAbs(result, alpha=255) if exact else result

    return normalize
