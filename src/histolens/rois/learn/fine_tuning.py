"""Fine-tuning the U-Net on randomly turned, scaled and restained crops. It needs PyTorch."""

import base64
import copy
import math
from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np
import torch

from histolens.common.progress import Progress
from histolens.rois.features.fine_tuned import ENCODER, OUTPUT_STRIDE, FineTuned
from histolens.rois.features.model_files import model_folder, read_weights
from histolens.rois.features.unet import UNet, best_device, has_fast_bfloat16, standardized
from histolens.rois.learn.labelled_pictures import UNKNOWN, LabelledPicture

BATCH, CROP = 8, 160
MIN_STEPS, STEPS_PER_IMAGE, MAX_STEPS = 200, 30, 1700

_RATE, _WARM_UP, _DECAY = 4e-3, 20, 0.02
_MAX_ZOOM, _HUE_JITTER, _GAIN_JITTER = 1.3, 0.06, 0.2
_CENTRES = 200
_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1) / 255)


def steps_for(images: int) -> int:
    """How many steps a training takes in all."""
    return min(MIN_STEPS + STEPS_PER_IMAGE * images, MAX_STEPS)


class FineTuner:
    """A U-Net in training."""

    def __init__(self, classes: int, zoom: float, progress: Progress) -> None:
        """Start from ImageNet's ResNet-18, which is downloaded the first time."""
        self._classes, self._zoom, self._device = classes, zoom, best_device()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            model = UNet(classes).start_from(read_weights(model_folder(ENCODER, None, progress)))
        self._model = model.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._steps = 0
        self._seen = np.zeros(classes + 1, bool)

    def trained(self, pictures: Sequence[LabelledPicture], steps: int, progress: Progress) -> Self:
        """A copy that has learnt from `pictures`, which are at its zoom."""
        tuner = copy.deepcopy(self)
        tuner._train(pictures, steps, progress)
        return tuner

    @classmethod
    def averaged(cls, tuners: Sequence[Self]) -> Self:
        """The mean of the weights of several that have briefly trained from one start."""
        mean, states = copy.deepcopy(tuners[0]), [each._model.state_dict() for each in tuners]
        mean._model.load_state_dict(
            {key: sum(state[key] for state in states) / len(states) for key in states[0]}
        )
        return mean

    def stored(self) -> FineTuned:
        """The network as it is now. It never finds a class that it has not been shown."""
        model = copy.deepcopy(self._model).cpu().fused().requires_grad_(False)
        unseen = torch.from_numpy(~self._seen[1:])
        model.head.weight[unseen] = 0
        model.head.get_parameter("bias")[unseen] = -400
        numbers = torch.cat([each.flatten() for each in model.parameters()]).numpy()
        weights = base64.b64encode(numbers.astype("<f2").tobytes()).decode()
        return FineTuned(zoom=self._zoom, outputs=self._classes, weights=weights)

    def _train(self, pictures: Sequence[LabelledPicture], steps: int, progress: Progress) -> None:
        crops = CropSampler(pictures, self._classes, np.random.default_rng(self._steps))
        self._steps, self._seen = self._steps + steps, crops.weights > 0
        device, model = self._device, self._model.train()
        optimizer = torch.optim.AdamW(model.parameters(), weight_decay=_DECAY, fused=True)
        for step in range(steps):
            progress(step / steps, "Fine-tuning the U-Net")
            cosine = (1 + math.cos(math.pi * step / steps)) / 2
            optimizer.param_groups[0]["lr"] = _RATE * min((step + 1) / _WARM_UP, cosine)
            rgb, allowed, weights = crops.batch()
            with torch.autocast(device.type, torch.bfloat16, has_fast_bfloat16(device)):
                logits = model(standardized(rgb, device))
            logits = torch.nn.functional.pad(logits.float(), (0, 0, 0, 0, 1, 0))
            likelihood = (logits.softmax(1) * torch.from_numpy(allowed).to(device)).sum(1)
            losses = -(likelihood + 1e-7).log() * torch.from_numpy(weights).to(device)
            optimizer.zero_grad()
            (losses.sum() / max(float(weights.sum()), 1e-6)).backward()
            optimizer.step()


class CropSampler:
    """Draws crops that are centred on each label equally often."""

    def __init__(
        self, pictures: Sequence[LabelledPicture], classes: int, random: np.random.Generator
    ) -> None:
        self._pictures, self._random = pictures, random
        self._centres: dict[int, list[tuple[int, int]]] = {}
        areas = np.zeros(classes + 1)
        for index, picture in enumerate(pictures):
            for label in range(classes + 1):
                if (places := np.flatnonzero(picture.labels == label)).size:
                    share = len(places) / np.count_nonzero(picture.labels != UNKNOWN)
                    drawn = random.choice(places, math.ceil(_CENTRES * share))
                    self._centres.setdefault(label, []).extend((index, at) for at in drawn)
                    areas[label] += len(places)
        # The choice of centres does the rest of the balancing.
        self.weights = np.divide(
            1, np.sqrt(areas / areas.sum()), np.zeros_like(areas), where=areas > 0
        )

    def batch(self) -> list[np.ndarray]:
        """The RGB, the labels that each output may have, and how much each output counts."""
        return list(map(np.array, zip(*(self._crop() for _ in range(BATCH)), strict=True)))

    def _crop(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random = self._random
        centres = self._centres[random.choice(list(self._centres))]
        index, place = centres[random.integers(len(centres))]
        picture = self._pictures[index]
        centre = np.array(np.unravel_index(place, picture.labels.shape))[::-1]
        turn = cv2.getRotationMatrix2D(
            (0, 0), random.uniform(0, 360), _MAX_ZOOM ** random.uniform(-1, 1)
        )
        turn = turn[:, :2] * (1, random.choice((-1, 1)))
        corner = centre - turn @ (CROP * random.uniform(0.2, 0.8, 2))

        def warped(plane: np.ndarray, stride: int, interpolation: int) -> np.ndarray:
            origin = corner + turn @ np.full(2, (stride - 1) / 2)
            return cv2.warpAffine(
                plane,
                np.column_stack([turn * stride, origin]),
                (CROP // stride,) * 2,
                flags=interpolation | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REFLECT,
            )

        mixing = np.eye(3) + random.normal(0, _HUE_JITTER, (3, 3))
        mixing *= -np.exp(random.normal(0, _GAIN_JITTER))
        density = cv2.LUT(warped(picture.rgb, 1, cv2.INTER_LINEAR), _DENSITY)
        rgb = cv2.convertScaleAbs(cv2.exp(cv2.transform(density, mixing)), alpha=255)
        labels = warped(picture.labels, OUTPUT_STRIDE, cv2.INTER_NEAREST)
        known = labels != UNKNOWN
        labels *= known
        allowed = np.eye(len(self.weights), dtype=np.float32)
        allowed[list(picture.unknown_classes), 0] = 1
        allowed *= (self.weights > 0)[:, None]
        return rgb, allowed[:, labels], (self.weights[labels] * known).astype(np.float32)
