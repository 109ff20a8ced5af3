"""A neural network with one hidden layer, stored as plain numbers."""

import base64
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from histolens.common.blas import one_blas_thread
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.stored import Frozen
from histolens.rois.features.standard import Features
from histolens.rois.maps import with_none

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
_CERTAIN = 40


def probabilities(logits: np.ndarray) -> np.ndarray:
    """The probability of each class (classes, ...), from its log odds against none of them."""
    highest = np.maximum(logits.max(axis=0), 0)
    odds = np.exp(np.maximum(logits - highest, -_CERTAIN))
    return odds / (odds.sum(axis=0) + np.exp(-highest))


class Source(Frozen):
    """What a network sees."""

    kind: Literal["texture", "attention", "tokens"] = "texture"
    """The standard features, those and the paper's four maps, or a pretrained model's tokens."""
    zoom: float = Field(default=1, ge=0.25, le=8)
    """The width of its pixels, in the detector's."""


class Network(Frozen):
    """The log odds of the classes are V · relu(features · W + b) + c."""

    source: Source = Field(default_factory=Source)
    vote: float = Field(default=1, gt=0, le=100)
    """How much it counts among a detector's networks."""
    inputs: int = Field(ge=1)
    hidden: int = Field(ge=1, le=128)
    outputs: int = Field(default=1, ge=1)
    weights: str = Field(repr=False)
    """W (inputs × hidden), b, V (outputs × hidden) and c, as little-endian float32 in base64."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self._numbers) != _size(self.inputs, self.hidden, self.outputs):
            raise ValueError("the network has the wrong number of weights")
        if not (np.abs(self._numbers) < _MAX_WEIGHT).all():
            raise ValueError("the network has impossible weights")
        return self

    @property
    def _numbers(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.weights), "<f4")

    def logits(self, features: Features) -> np.ndarray:
        """The log odds (classes, rows, columns) over `features.window`."""
        if features.count != self.inputs:
            raise HistoLensError("This detector was trained on other features. Train it again.")
        first, bias, second, offset = _layers(self._numbers, self.hidden, self.outputs)
        with one_blas_thread():
            hidden = features.projected(first, bias)
            logits = np.tensordot(second, np.maximum(hidden, 0, out=hidden), (1, 2))
        return logits + offset[:, None, None]


def fit_network(
    samples: np.ndarray,
    allowed: np.ndarray,
    weights: np.ndarray,
    noise: ArrayLike,
    progress: Progress,
    effort: float = 1,
) -> Network:
    """Learn by Adam. Samples are drawn in proportion to `weights`.

    `allowed` is boolean (samples, 1 + classes): the labels that each sample may have.
    Dropout, and `noise` on the standardized features, keep it from learning patients by heart.
    `effort` is a factor on the most steps that it may take.
    """
    random = np.random.default_rng(0)
    count, outputs = samples.shape[1], allowed.shape[1] - 1
    most = round(effort * _MAX_STEP_INPUTS) // count
    steps = max(min(_EPOCHS * len(samples) // _BATCH, most), _MIN_STEPS)
    batches = random.choice(len(samples), (steps, _BATCH), p=weights / weights.sum())
    some = samples[batches[:16].ravel()].astype(np.float32)
    mean, spread = some.mean(axis=0), some.std(axis=0) + _LEAST_SPREAD
    jitter = random.standard_normal((_NOISE_ROWS, count), np.float32)
    jitter = jitter * np.asarray(noise, np.float32) - mean / spread
    kept = (random.random((_NOISE_ROWS, HIDDEN)) > _DROPOUT) / np.float32(1 - _DROPOUT)

    numbers = np.zeros(_size(count, HIDDEN, outputs), np.float32)
    first, bias, second, offset = layers = _layers(numbers, HIDDEN, outputs)
    for layer in first, second.T:
        layer[:] = random.normal(0, 0.5 / len(layer) ** 0.5, layer.shape)
    momentum, power = np.zeros((2, len(numbers)), np.float32)
    for step, batch in enumerate(batches, 1):
        start = random.integers(_NOISE_ROWS - _BATCH)
        rows = slice(start, start + _BATCH)
        inputs = samples[batch].astype(np.float32) / spread + jitter[rows]
        gradient = _gradient(layers, inputs, kept[rows], allowed[batch].T)
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient * gradient - power)
        rate = 0.1 / count**0.5 * min(step / _WARM_UP, 1 - (step - 1) / steps)
        numbers -= rate * (momentum / (np.sqrt(power / (1 - 0.99**step)) + 1e-8) + _DECAY * numbers)
        if step % 50 == 0:
            progress(step / steps, "Learning")
    unseen = ~allowed[:, 1:].any(axis=0)
    second[unseen], offset[unseen] = 0, -10 * _CERTAIN
    first /= spread[:, None]
    bias -= mean @ first
    encoded = base64.b64encode(numbers.astype("<f4").tobytes()).decode()
    return Network(inputs=count, hidden=HIDDEN, outputs=outputs, weights=encoded)


def _size(inputs: int, hidden: int, outputs: int) -> int:
    return (inputs + 1) * hidden + (hidden + 1) * outputs


def _layers(numbers: np.ndarray, hidden: int, outputs: int) -> list[np.ndarray]:
    """Views of W, b, V and c."""
    rows = numbers[:-outputs].reshape(-1, hidden)
    return [rows[: -outputs - 1], rows[-outputs - 1], rows[-outputs:], numbers[-outputs:]]


def _gradient(
    layers: list[np.ndarray], inputs: np.ndarray, kept: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """The gradient of the mean of -log P(an allowed label), in the order of the stored weights."""
    first, bias, second, offset = layers
    hidden = inputs @ first + bias
    passed = (hidden > 0) * kept
    hidden *= passed
    predicted = probabilities(second @ hidden.T + offset[:, None])
    wanted = allowed * (with_none(predicted) + np.float32(1e-20))
    error = (predicted - wanted[1:] / wanted.sum(axis=0)) / len(inputs)
    blame = error.T @ second * passed
    parts = inputs.T @ blame, blame.sum(axis=0), error @ hidden, error.sum(axis=1)
    return np.concatenate([np.ravel(part) for part in parts])
