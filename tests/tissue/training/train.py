"""Train the network that finds ink and folds: `python -m tests.tissue.training.train [STEPS]`.

It needs torch, onnx and the real test images, and rewrites `histolens/tissue/artefacts.onnx`.
"""

import sys

import cv2
import numpy as np
import torch
from torch import nn

from histolens.tissue.ink_network import WEIGHTS, network_input
from tests.tissue.training.scenes import Scene, load_textures

BATCH, SIDE, POOL = 12, 128, 2500
WIDTHS = (12, 20, 40, 56)


def convolution(inputs, outputs, stride=1, dilation=1):
    layer = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Starts at half size, and does most of its work on the coarse levels, where that is cheap."""

    def __init__(self):
        super().__init__()
        a, b, c, d = WIDTHS
        self.down = nn.ModuleList(
            [
                convolution(3, a, 2),
                nn.Sequential(convolution(a, b, 2), convolution(b, b)),
                nn.Sequential(convolution(b, c, 2), convolution(c, c)),
                nn.Sequential(convolution(c, d, 2), convolution(d, d), convolution(d, d, 1, 2)),
            ]
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(*pair, 2, 2) for pair in ((d, c), (c, b), (b, a))
        )
        self.mix = nn.ModuleList(convolution(width, width) for width in (c, b, a))
        self.head = nn.Conv2d(a, 3, 1)

    def forward(self, planes):
        skips = []
        for layer in self.down:
            skips.append(planes := layer(planes))
        for up, mix, skip in zip(self.up, self.mix, skips[-2::-1], strict=True):
            planes = mix(up(planes) + skip)
        return self.head(planes)


def batches(rng):
    """Drawing a scene costs as much as learning from it, so each is used three times, turned."""
    textures = load_textures()
    pool = [Scene(textures, SIDE, rng) for _ in range(POOL)]
    while True:
        for at in rng.integers(POOL, size=BATCH // 3):
            pool[at] = Scene(textures, SIDE, rng)
        chosen = [pool[at] for at in rng.integers(POOL, size=BATCH)]
        planes = torch.from_numpy(np.concatenate([network_input(each.rgb) for each in chosen]))
        labels = torch.from_numpy(np.array([each.labels for each in chosen])).long()
        turns = int(rng.integers(4))
        yield planes.rot90(turns, (2, 3)), labels.rot90(turns, (1, 2))


def export(network, example, path):
    """Write ONNX that OpenCV runs on an image of any size."""
    torch.onnx.export(
        network.eval(),
        example,
        path,
        input_names=["planes"],
        dynamic_axes={"planes": {2: "rows", 3: "columns"}},
        opset_version=13,
        dynamo=False,
    )


def main(steps=22_000):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    network = UNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, steps, pct_start=0.08)
    mean = 0
    for step, (planes, labels) in zip(
        range(steps), batches(np.random.default_rng(0)), strict=False
    ):
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(planes.contiguous(memory_format=torch.channels_last))
        shares = nn.functional.avg_pool2d(
            torch.stack([labels == at for at in range(3)], 1).float(), 2
        )
        loss = nn.functional.cross_entropy(logits.float(), shares)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        mean += (loss.item() - mean) / 200
        if step % 500 == 0:
            print(f"step {step}: loss {mean:.4f}", flush=True)
    export(nn.Sequential(network, nn.Softmax(1)), planes[:1], WEIGHTS)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
