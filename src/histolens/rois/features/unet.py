"""A U-Net made of the first three stages of ResNet-18 and a light decoder, in PyTorch."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from histolens.rois.features.model_files import IMAGENET

_DECODER_WIDTHS = (64, 32)


def best_device() -> torch.device:
    """A GPU if there is one."""
    found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return found or torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16, which then halves the time."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


class ResidualBlock(nn.Module):
    """ResNet's basic block, with the names that timm gives its layers."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _normalized(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = _normalized(outputs, outputs, 3)
        self.downsample = nn.Sequential(*_normalized(inputs, outputs, 1, 2) if stride > 1 else ())

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        """The block's output."""
        change = self.bn2(self.conv2(self.bn1(self.conv1(planes)).relu_()))
        return change.add_(self.downsample(planes)).relu_()


class UNet(nn.Module):
    """Gives the log odds of each class at half the size of its input."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _normalized(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(ResidualBlock(inputs, outputs), ResidualBlock(outputs, outputs))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256))
        )
        wide, narrow = _DECODER_WIDTHS
        self.sides = nn.ModuleList(
            nn.Sequential(*_normalized(*widths, 1))
            for widths in ((256, wide), (128, wide), (64, narrow), (64, narrow))
        )
        self.merges = nn.ModuleList(
            nn.Sequential(*_normalized(inputs, narrow, 3), nn.ReLU(inplace=True))
            for inputs in (wide, narrow)
        )
        self.head = nn.Conv2d(narrow, classes, 1)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        """From (count, 3, rows, columns), standardized, with sides that are multiples of 16."""
        half = self.bn1(self.conv1(rgb)).relu_()
        quarter = self.layer1(functional.max_pool2d(half, 3, 2, 1))
        eighth = self.layer2(quarter)
        planes = self.sides[0](self.layer3(eighth))
        skips = eighth, quarter, half
        for side, skip, merge in zip(self.sides[1:], skips, (*self.merges, None), strict=True):
            planes = functional.interpolate(planes, scale_factor=2, mode="bilinear")
            planes = planes.add_(side(skip)).relu_()
            planes = merge(planes) if merge else planes
        return self.head(planes)

    def start_from(self, resnet: dict[str, Any]) -> Self:
        """Take the encoder's weights from those of a whole ResNet-18."""
        encoder = ("conv1", "bn1", "layer")
        own = self.state_dict()
        self.load_state_dict(own | {key: resnet[key] for key in own if key.startswith(encoder)})
        return self

    def fused(self) -> Self:
        """Fold each batch normalization into the convolution before it. It can no longer train."""
        for module in list(self.eval().modules()):
            for (name, first), (next_name, second) in pairwise(list(module.named_children())):
                if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                    setattr(module, name, fuse_conv_bn_eval(first, second))
                    setattr(module, next_name, nn.Identity())
        return self


def standardized(rgb: np.ndarray, device: torch.device) -> torch.Tensor:
    """The input for images (count, rows, columns, 3) whose values run from 0 to 255."""
    mean, spread = 255 * torch.tensor(IMAGENET, device=device)
    return (
        torch.from_numpy(rgb).to(device, torch.float32).sub(mean).div_(spread).permute(0, 3, 1, 2)
    )


def _normalized(inputs: int, outputs: int, side: int, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False),
        nn.BatchNorm2d(outputs),
    ]
