"""Features from a pretrained vision transformer. Only this module needs the `deep` extra."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from cachetools import LRUCache, cached

from histolens.common.errors import Cancelled, HistoLensError
from histolens.common.progress import Progress, stage
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features.model_folders import local_folder, short_name
from histolens.rois.features.standard import Features
from histolens.rois.roi_parameters import deep_missing
from histolens.slides import Window

DEPTHS = (0.25, 0.5, 0.75, 1.0)
"""Tokens are taken at these shares of the way through the model."""

_CHUNK, _OVERLAP = 32, 2
_FILES = ["*.json", "*.safetensors"]
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


@dataclass(frozen=True)
class Backbone:
    """A loaded model, and the colours that it expects."""

    model: Any
    mean: np.ndarray
    spread: np.ndarray

    def tokens(self, rgb: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """The features (count, rows, columns) of an image that is cut into `shape` patches."""
        import torch

        side = self.model.config.patch_size
        resized = cv2.resize(rgb, (shape[1] * side, shape[0] * side), interpolation=cv2.INTER_AREA)
        pixels = torch.from_numpy((resized / np.float32(255) - self.mean) / self.spread)
        with torch.inference_mode():
            states = self.model(
                pixels.permute(2, 0, 1)[None].to(self.model.device),
                output_hidden_states=True,
                interpolate_pos_encoding=True,
            ).hidden_states
            # Class and register tokens come first.
            chosen = [states[round(depth * (len(states) - 1))] for depth in DEPTHS]
            stacked = torch.stack([state[0, -math.prod(shape) :] for state in chosen], dim=1)
            normalized = torch.nn.functional.layer_norm(stacked, stacked.shape[-1:])
            return normalized.flatten(1).T.reshape(-1, *shape).half().cpu().numpy()


def deep_features(
    name: str, patch: int, detector_input: DetectorInput, area: Window, progress: Progress
) -> Features:
    """The tokens of at least `area`, one for each `patch` pixels, as on the whole slide."""
    backbone = load_backbone(name, stage(progress, 0, 0))
    whole = detector_input.slide.window(detector_input.scale * patch)
    window = area.at(whole.downsample).padded(1).clipped(whole)
    planes = np.empty((len(DEPTHS) * backbone.model.config.hidden_size, *window.shape), np.float16)
    chunks = [chunk for chunk in _chunks(whole) if chunk.clipped(window).size]
    for done, chunk in enumerate(chunks):
        progress(done / len(chunks), "Running the pretrained model")
        seen, part = chunk.padded(_OVERLAP).clipped(whole), chunk.clipped(window)
        tokens = backbone.tokens(detector_input.read(seen.at(detector_input.scale)), seen.shape)
        planes[:, *part.slices_in(window)] = tokens[:, *part.slices_in(seen)]
    return Features(window, [planes])


@cached(LRUCache(1), key=lambda name, progress: name)
def load_backbone(name: str, progress: Progress) -> Backbone:
    """A model by hub name or folder, on a GPU if there is one. No code of its own is run."""
    if reason := deep_missing():
        raise HistoLensError(reason)
    progress(0, f"Loading {short_name(name)}")
    import torch
    from transformers import AutoModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    folder = local_folder(name) or _download(name, progress)
    try:
        model = AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        )
        if torch.accelerator.is_available():
            model.to(torch.accelerator.current_accelerator())
        backbone = Backbone(model.eval(), *_expected_colours(folder))
        backbone.tokens(np.zeros((2, 3, 3), np.uint8), (2, 3))
    except Exception as error:  # Each kind of model has its own way of not being the right kind.
        cause = str(error).partition("\n")[0]
        raise HistoLensError(
            f"{name} is not a vision transformer that HistoLens can use. It must be like DINOv2 or "
            f"ViT, with safetensors weights. ({cause})"
        ) from error
    return backbone


def _expected_colours(folder: Path) -> list[np.ndarray]:
    file = folder / "preprocessor_config.json"
    stated = json.loads(file.read_bytes()) if file.exists() else {}
    return [np.array(stated.get(key, usual), np.float32) for key, usual in _IMAGENET.items()]


def _download(name: str, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class Reporter(tqdm):
        def display(self, *_: Any, **__: Any) -> None:
            """Progress goes to the caller, not to a terminal."""

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.unit == "B" and self.total:
                progress(0, f"Downloading {name}: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB")

    try:
        return _cached(name) or Path(
            snapshot_download(name, allow_patterns=_FILES, tqdm_class=Reporter)
        )
    except Cancelled:
        raise
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise HistoLensError(
            f"Could not download the model {name}, and there is no such folder. "
            "Check the name and the internet connection."
        ) from error


def _cached(name: str) -> Path | None:
    """A finished download, which works offline and does not change under a trained detector."""
    from huggingface_hub import try_to_load_from_cache

    files = [try_to_load_from_cache(name, file) for file in ("config.json", "model.safetensors")]
    return Path(str(files[0])).parent if all(isinstance(file, str) for file in files) else None


def _chunks(whole: Window) -> Iterator[Window]:
    """Equal parts of a slide. A token depends on all of its chunk, so they never move."""
    rows, columns = (
        np.linspace(0, size, math.ceil(size / _CHUNK) + 1).astype(int).tolist()
        for size in whole.shape
    )
    for top, bottom in pairwise(rows):
        for left, right in pairwise(columns):
            yield Window(top, left, bottom, right, whole.downsample)
