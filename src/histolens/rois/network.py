"""A neural network with one hidden layer, stored as plain numbers."""

import base64
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from histolens.common.blas import one_blas_thread
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.stored import Frozen
from histolens.rois.features.standard import Features

HIDDEN = 64

_BATCH = 256
_MIN_STEPS, _MAX_STEP_INPUTS = 250, 450_000
_EPOCHS = 4
_WARM_UP = 30
_DECAY = 0.1
_DROPOUT = 0.2
_NOISE_ROWS = 2048
_LEAST_SPREAD = 1e-3
_MAX_WEIGHT = 1e9


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Probabilities from log odds."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


class Network(Frozen):
    """The log odds of ROI are relu(features · W + b) · v + c."""

    inputs: int = Field(ge=1)
    hidden: int = Field(ge=1, le=128)
    weights: str = Field(repr=False)
    """W (inputs × hidden), b, v and c, as little-endian float32 in base64."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self._numbers) != (self.inputs + 2) * self.hidden + 1:
            raise ValueError("the network has the wrong number of weights")
        if not (np.abs(self._numbers) < _MAX_WEIGHT).all():
            raise ValueError("the network has impossible weights")
        return self

    @property
    def _numbers(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.weights), "<f4")

    def logits(self, features: Features) -> np.ndarray:
        """The log odds over `features.window`."""
        if features.count != self.inputs:
            raise HistoLensError("This detector was trained on other features. Train it again.")
        first, bias, second, offset = _layers(self._numbers, self.hidden)
        with one_blas_thread():
            hidden = features.projected(first, bias)
            return np.tensordot(np.maximum(hidden, 0, out=hidden), second, 1) + offset


def fit_network(
    samples: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    noise: ArrayLike,
    progress: Progress,
) -> Network:
    """Learn `targets`, from 0 to 1, by Adam. Samples are drawn in proportion to `weights`.

    Dropout, and `noise` on the standardized features, keep it from learning patients by heart.
    """
    random = np.random.default_rng(0)
    count = samples.shape[1]
    steps = max(min(_EPOCHS * len(samples) // _BATCH, _MAX_STEP_INPUTS // count), _MIN_STEPS)
    batches = random.choice(len(samples), (steps, _BATCH), p=weights / weights.sum())
    some = samples[batches[:16].ravel()].astype(np.float32)
    mean, spread = some.mean(axis=0), some.std(axis=0) + _LEAST_SPREAD
    jitter = random.standard_normal((_NOISE_ROWS, count), np.float32)
    jitter = jitter * np.asarray(noise, np.float32) - mean / spread
    kept = (random.random((_NOISE_ROWS, HIDDEN)) > _DROPOUT) / np.float32(1 - _DROPOUT)

    numbers = np.zeros((count + 2) * HIDDEN + 1, np.float32)
    first, bias, second, _ = layers = _layers(numbers, HIDDEN)
    for layer in first, second:
        layer[:] = random.normal(0, 0.5 / len(layer) ** 0.5, layer.shape)
    momentum, power = np.zeros((2, len(numbers)), np.float32)
    for step, batch in enumerate(batches, 1):
        start = random.integers(_NOISE_ROWS - _BATCH)
        rows = slice(start, start + _BATCH)
        inputs = samples[batch].astype(np.float32) / spread + jitter[rows]
        gradient = _gradient(layers, inputs, kept[rows], targets[batch])
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient * gradient - power)
        rate = 0.1 / count**0.5 * min(step / _WARM_UP, 1 - (step - 1) / steps)
        numbers -= rate * (momentum / (np.sqrt(power / (1 - 0.99**step)) + 1e-8) + _DECAY * numbers)
        if step % 50 == 0:
            progress(step / steps, "Learning")
    first /= spread[:, None]
    bias -= mean @ first
    encoded = base64.b64encode(numbers.astype("<f4").tobytes()).decode()
    return Network(inputs=count, hidden=HIDDEN, weights=encoded)


def _layers(numbers: np.ndarray, hidden: int) -> list[np.ndarray]:
    """Views of W, b, v and c."""
    rows = numbers[:-1].reshape(-1, hidden)
    return [rows[:-2], rows[-2], rows[-1], numbers[-1:]]


def _gradient(
    layers: list[np.ndarray], inputs: np.ndarray, kept: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The gradient of the mean cross-entropy, in the order of the stored weights."""
    first, bias, second, offset = layers
    hidden = inputs @ first + bias
    passed = (hidden > 0) * kept
    hidden *= passed
    error = (sigmoid(hidden @ second + offset) - targets) / len(targets)
    blame = np.outer(error, second) * passed
    parts = inputs.T @ blame, blame.sum(axis=0), error @ hidden, error.sum()
    return np.concatenate([np.ravel(part) for part in parts])
