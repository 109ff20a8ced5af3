"""Train the network that finds nuclei: `python -m tests.cells.training.train_nuclei [STEPS]`.

It needs torch, onnx and the real test images, and rewrites `histolens/cells/nuclei.onnx`.

It learns from two sets under CC BY 4.0: TNBC (Naylor et al., doi:10.5281/zenodo.1175282) and
NuInsSeg (Mahbod et al., doi:10.1038/s41597-024-03117-2).
"""

import copy
import sys

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from histolens.cells.nucleus_network import WEIGHTS
from histolens.tissue.ink_network import network_input
from tests.cells.nuclei_sets import annotated_fields
from tests.cells.training.crops import CropSource
from tests.tissue.training.train import convolution, export

BATCH, SIDE = 12, 80
WIDTHS = (16, 32, 64)
SHARES = {"tnbc": 0.35, "nuinsseg": 0.65}


class Residual(nn.Sequential):
    def __init__(self, width):
        super().__init__(convolution(width, width))

    def forward(self, planes):
        return planes + super().forward(planes)


class NucleusUNet(nn.Module):
    """Only its first and last layers touch full size, which keeps it quick."""

    def __init__(self):
        super().__init__()
        a, b, c = WIDTHS
        first = nn.Sequential(nn.Conv2d(3, a, 4, 2, 1, bias=False), nn.BatchNorm2d(a), nn.ReLU())
        self.down = nn.ModuleList(
            [
                nn.Sequential(first, Residual(a)),
                nn.Sequential(convolution(a, b, 2), Residual(b), Residual(b)),
                nn.Sequential(convolution(b, c, 2), Residual(c), Residual(c)),
            ]
        )
        self.up = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in ((c, b), (b, a)))
        self.mix = nn.ModuleList(
            nn.Sequential(convolution(width, width), Residual(width)) for width in (b, a)
        )
        self.head = nn.ConvTranspose2d(a, 2, 4, 2, 1)

    def forward(self, planes):
        skips = [planes := layer(planes) for layer in self.down]
        for up, mix in zip(self.up, self.mix, strict=True):
            skips.pop()
            planes = mix(up(planes) + skips[-1])
        return self.head(planes)


def for_opencv(network):
    """The same function with a sigmoid. OpenCV runs its head faster as a sub-pixel convolution."""
    padded = nn.functional.pad(network.head.weight, (1, 1, 1, 1))
    phases = [padded[..., row::2, column::2].flip(2, 3) for row in (0, 1) for column in (0, 1)]
    head = nn.Conv2d(WIDTHS[0], 8, 3, padding=1)
    head.weight.data = torch.stack(phases, 2).permute(1, 2, 0, 3, 4).flatten(0, 1)
    head.bias.data = network.head.bias.repeat_interleave(4)
    network = copy.deepcopy(network)
    network.head = nn.Sequential(head, nn.PixelShuffle(2), nn.Sigmoid())
    return network


def batches(rng):
    sources, chances = [], []
    for name, share in SHARES.items():
        own = [CropSource(field) for field in annotated_fields(name, training=True)]
        weights = np.sqrt([source.count + 4 for source in own])
        sources += own
        chances += list(share * weights / weights.sum())
    while True:
        crops = [sources[at].crop(SIDE, rng) for at in rng.choice(len(sources), BATCH, p=chances)]
        planes = torch.from_numpy(np.concatenate([network_input(rgb) for rgb, _ in crops]))
        targets = torch.from_numpy(np.array([each for _, each in crops])).permute(0, 3, 1, 2)
        yield planes.contiguous(memory_format=torch.channels_last), targets


def loss_of(logits, targets):
    """Cross-entropy of the foreground and of the depth, which counts more inside nuclei."""
    errors = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    inside = targets[:, 0]
    return (errors[:, 0] * (1 + 0.3 * inside) + errors[:, 1] * (2 + 3 * inside)).mean()


def main(steps=32_000):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    network = NucleusUNet().to(memory_format=torch.channels_last)
    # Muon takes matrices, so it gets flat views of the 3×3 kernels.
    kernels = [each for each in network.parameters() if each.shape[2:] == (3, 3)]
    others = [each for each in network.parameters() if each.shape[2:] != (3, 3)]
    flat = [each.detach().permute(0, 2, 3, 1).view(len(each), -1) for each in kernels]
    optimizers = [
        torch.optim.Muon(flat, 0.01, weight_decay=0.02),
        torch.optim.AdamW(others, 4e-3, weight_decay=0.01, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min(step / 100, 1 - step / steps))
        for each in optimizers
    ]
    mean = 0
    for step, (planes, targets) in zip(
        range(steps), batches(np.random.default_rng(0)), strict=False
    ):
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(planes)
        loss = loss_of(logits.float(), targets)
        network.zero_grad()
        loss.backward()
        for view, kernel in zip(flat, kernels, strict=True):
            view.grad = kernel.grad.permute(0, 2, 3, 1).reshape(view.shape)
        for each in (*optimizers, *schedules):
            each.step()
        mean += (loss.item() - mean) / min(step + 1, 200)
        if (step + 1) % 2000 == 0 or step + 1 == steps:
            print(f"step {step + 1}: loss {mean:.4f}", flush=True)
            export(for_opencv(network), planes[:1].contiguous(), WEIGHTS)
            network.train()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
