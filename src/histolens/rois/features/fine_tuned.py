"""A fine-tuned U-Net as a detector stores it, and its log odds over any part of an image."""

import base64
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import cv2
import numpy as np
from pydantic import Field

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.stored import Frozen
from histolens.rois.detector_input import DetectorInput
from histolens.rois.map_grids import aligned, even_parts, regrid_planes
from histolens.rois.roi_parameters import require_deep
from histolens.slides import Window

ENCODER = "timm/resnet18.a1_in1k"
STRIDE, OUTPUT_STRIDE = 16, 2
"""In the U-Net's pixels: the spacing of its coarsest level, and that of its log odds."""

_HALO, _MIRRORED, _BLOCK = 80, 16, 1024

Read: TypeAlias = Callable[[Window], np.ndarray]


class FineTuned(Frozen):
    """A U-Net with all its weights, so that detection downloads nothing."""

    zoom: float = Field(ge=0.25, le=16)
    """The width of its pixels, in the detector's."""
    outputs: int = Field(ge=1)
    weights: str = Field(repr=False)
    """The parameters of a fused `UNet`, in order, as little-endian float16 in base64."""

    def logits(
        self, detector_input: DetectorInput, cells: Window, progress: Progress
    ) -> np.ndarray:
        """The log odds (classes, rows, columns) over `cells`."""
        whole = detector_input.slide.window(detector_input.scale * self.zoom)
        return self.logits_of(
            lambda window: white_balanced(detector_input, window), whole, cells, progress
        )

    def logits_of(self, read: Read, whole: Window, cells: Window, progress: Progress) -> np.ndarray:
        """Likewise for an image that covers `whole`, and that `read` mirrors beyond it."""
        predict = _predictor(self.weights, self.outputs)
        bounds = aligned(whole.padded(_MIRRORED), STRIDE)
        area = aligned(cells.at(whole.downsample).padded(OUTPUT_STRIDE), STRIDE).clipped(bounds)
        grid = area.at(area.downsample * OUTPUT_STRIDE)
        found = np.empty((self.outputs, *grid.shape), np.float32)
        blocks = _blocks(area)
        for done, block in enumerate(blocks):
            progress(done / len(blocks), "Running the U-Net")
            seen, part = block.padded(_HALO).clipped(bounds), block.at(grid.downsample)
            inner = part.slices_in(seen.at(grid.downsample))
            found[:, *part.slices_in(grid)] = predict(read(seen))[:, *inner]
        return regrid_planes(found, grid, cells)


def white_balanced(detector_input: DetectorInput, window: Window) -> np.ndarray:
    """uint8 RGB in which the image's glass is white."""
    gains = 255 / np.asarray(detector_input.stains.white, np.float64)
    return cv2.transform(detector_input.read(window), np.diag(gains))


def _blocks(area: Window) -> list[Window]:
    coarse = area.at(area.downsample * STRIDE)
    return [part.at(area.downsample) for part in even_parts(coarse, _BLOCK // STRIDE)]


@lru_cache(2)
def _predictor(weights: str, outputs: int) -> Callable[[np.ndarray], np.ndarray]:
    require_deep()
    import torch

    from histolens.rois.features.unet import UNet, best_device, has_fast_bfloat16, standardized

    model, device = UNet(outputs).fused(), best_device()
    try:
        numbers = np.frombuffer(base64.b64decode(weights), "<f2").astype(np.float32)
    except ValueError:
        numbers = np.empty(0, np.float32)
    if len(numbers) != sum(map(torch.numel, model.parameters())) or not np.isfinite(numbers).all():
        raise HistoLensError("This detector is damaged: its U-Net has the wrong weights.")
    torch.nn.utils.vector_to_parameters(torch.from_numpy(numbers), model.parameters())
    precision = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
    model.to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def predict(rgb: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return model(standardized(rgb[None], device).to(precision))[0].float().cpu().numpy()

    return predict
