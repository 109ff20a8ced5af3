"""Features from a frozen, pretrained vision transformer. They need the `deep` extra."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from cachetools import LRUCache, cached

from histolens.common.progress import Progress, stage
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features.model_files import (
    ModelPin,
    model_folder,
    read_config,
    read_weights,
    refusing,
    stated_colours,
)
from histolens.rois.features.model_folders import short_name
from histolens.rois.features.standard import Features
from histolens.rois.map_grids import even_parts
from histolens.rois.roi_parameters import require_deep
from histolens.slides import Window

DEPTHS = (0.25, 0.5, 0.75, 1.0)
"""Tokens are taken at these shares of the way through the model."""

_CHUNK, _OVERLAP = 32, 2


class Pretrained(NamedTuple):
    """A model's hub name or folder. Detectors of version 1 have no pin."""

    name: str
    pin: ModelPin | None = None


@dataclass(frozen=True)
class Backbone:
    """A loaded model, and the colours that it expects."""

    states: Callable[[Any], Iterable[Any]]
    """From pixels to the tokens before the first block and after each."""
    patch: int
    width: int
    device: Any
    mean: np.ndarray
    spread: np.ndarray

    def tokens(self, rgb: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """The features (count, rows, columns) of an image that is cut into `shape` patches."""
        import torch

        size = shape[1] * self.patch, shape[0] * self.patch
        resized = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        pixels = torch.from_numpy((resized / np.float32(255) - self.mean) / self.spread)
        with torch.inference_mode():
            states = list(self.states(pixels.permute(2, 0, 1)[None].to(self.device)))
            # Class and register tokens come first.
            chosen = [states[round(depth * (len(states) - 1))] for depth in DEPTHS]
            stacked = torch.stack([state[0, -math.prod(shape) :] for state in chosen], dim=1)
            normalized = torch.nn.functional.layer_norm(stacked, stacked.shape[-1:])
            return normalized.flatten(1).T.reshape(-1, *shape).half().cpu().numpy()


def deep_features(
    model: Pretrained, patch: int, detector_input: DetectorInput, area: Window, progress: Progress
) -> Features:
    """The tokens of at least `area`, one for each `patch` pixels, as on the whole slide."""
    backbone = load_backbone(model, stage(progress, 0, 0))
    whole = detector_input.slide.window(detector_input.scale * patch)
    window = area.at(whole.downsample).padded(1).clipped(whole)
    planes = np.empty((len(DEPTHS) * backbone.width, *window.shape), np.float16)
    # A token depends on all of its chunk, so chunks are those of the whole slide.
    chunks = [chunk for chunk in even_parts(whole, _CHUNK) if chunk.clipped(window).size]
    for done, chunk in enumerate(chunks):
        progress(done / len(chunks), "Running the pretrained model")
        seen, part = chunk.padded(_OVERLAP).clipped(whole), chunk.clipped(window)
        tokens = backbone.tokens(detector_input.read(seen.at(detector_input.scale)), seen.shape)
        planes[:, *part.slices_in(window)] = tokens[:, *part.slices_in(seen)]
    return Features(window, [planes])


@cached(LRUCache(1), key=lambda model, progress: model)
def load_backbone(model: Pretrained, progress: Progress) -> Backbone:
    """A model of transformers or timm, on a GPU if there is one. No code of its own is run."""
    require_deep()
    name, pin = model
    progress(0, f"Loading {short_name(name)}")
    from histolens.rois.features.timm_vit import TimmTransformer
    from histolens.rois.features.unet import best_device

    folder, device = model_folder(name, pin, progress), best_device()
    with refusing(name):
        colours = np.array((pin.mean, pin.spread) if pin else stated_colours(folder), np.float32)
        config = read_config(folder)
        if config.get("model_type", "timm_wrapper") == "timm_wrapper":
            timm = TimmTransformer(read_weights(folder), config, device)
            backbone = Backbone(timm, timm.patch, timm.width, device, *colours)
        else:
            backbone = Backbone(*_from_transformers(folder, device), device, *colours)
        backbone.tokens(np.zeros((2, 3, 3), np.uint8), (2, 3))
    return backbone


def _from_transformers(folder: Path, device: Any) -> tuple[Callable[[Any], Any], int, int]:
    import torch
    from transformers import AutoModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model = AutoModel.from_pretrained(folder, trust_remote_code=False, dtype=torch.float32)
    model.to(device).eval()

    def states(pixels: Any) -> Any:
        return model(pixels, output_hidden_states=True, interpolate_pos_encoding=True).hidden_states

    return states, model.config.patch_size, model.config.hidden_size
