"""A vision transformer in timm's layout, such as UNI, Virchow2 or H-optimus-0.

Their files do not say how to build them: each card gives its own arguments to timm. The weights
do say, so they are applied directly.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

_HEAD_WIDTH, _HUGE_WIDTH, _HUGE_HEADS = 64, 1280, 16
_BLOCK_LAYERS = {"norm1", "norm2", "attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2", "ls1", "ls2"}
_OTHER_LAYERS = {"patch_embed.proj", "cls_token", "reg_token", "pos_embed", "mask_token"}
_UNUSED_LAYERS = {"norm", "fc_norm", "head"}


class TimmTransformer:
    """Gives the tokens before the first block and after each."""

    def __init__(self, weights: dict[str, Any], config: dict[str, Any], device: Any) -> None:
        for name in weights:
            layer = name.removesuffix(".weight").removesuffix(".bias").removesuffix(".gamma")
            in_block = layer.startswith("blocks.") and layer.split(".", 2)[2] in _BLOCK_LAYERS
            if not in_block and layer not in _OTHER_LAYERS | _UNUSED_LAYERS:
                raise ValueError(f"It has an unknown layer, {layer}")
        self._weights = {name: each.to(device, torch.float32) for name, each in weights.items()}
        self.width, _, self.patch, _ = weights["patch_embed.proj.weight"].shape
        self.depth = sum(name.endswith(".attn.qkv.weight") for name in weights)
        usual = _HUGE_HEADS if self.width == _HUGE_WIDTH else self.width // _HEAD_WIDTH
        self._heads = config.get("model_args", {}).get("num_heads", usual)

    def __call__(self, pixels: torch.Tensor) -> Iterator[torch.Tensor]:
        """Each is (1, tokens, width), with the class and register tokens first."""
        tokens = self._embedded(pixels)
        yield tokens
        for number in range(self.depth):
            block = f"blocks.{number}."
            for step, part in enumerate((self._attention, self._perceptron), 1):
                normalized = functional.layer_norm(
                    tokens, [self.width], *self._layer(f"{block}norm{step}"), eps=1e-6
                )
                gain = self._weights.get(f"{block}ls{step}.gamma", 1)
                tokens = tokens + gain * part(block, normalized)
            yield tokens

    def _layer(self, name: str) -> tuple[torch.Tensor, torch.Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")

    def _embedded(self, pixels: torch.Tensor) -> torch.Tensor:
        weights = self._weights
        patches = functional.conv2d(pixels, *self._layer("patch_embed.proj"), self.patch)
        prefix = torch.cat(
            [weights[key] for key in ("cls_token", "reg_token") if key in weights], 1
        )
        positions = weights["pos_embed"]
        side = math.isqrt(positions.shape[1])
        if side**2 < positions.shape[1]:
            prefix = prefix + positions[:, : prefix.shape[1]]
        grid = positions[:, -(side**2) :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        # Apple's GPUs may lack this interpolation.
        grid = functional.interpolate(grid.cpu(), patches.shape[2:], mode="bicubic", antialias=True)
        return torch.cat([prefix, (patches + grid.to(patches.device)).flatten(2).mT], 1)

    def _attention(self, block: str, tokens: torch.Tensor) -> torch.Tensor:
        packed = functional.linear(tokens, *self._layer(f"{block}attn.qkv"))
        query, key, value = packed.unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        return functional.linear(mixed.flatten(2), *self._layer(f"{block}attn.proj"))

    def _perceptron(self, block: str, tokens: torch.Tensor) -> torch.Tensor:
        hidden = functional.linear(tokens, *self._layer(f"{block}mlp.fc1"))
        matrix, bias = self._layer(f"{block}mlp.fc2")
        if hidden.shape[2] == matrix.shape[1]:
            return functional.linear(functional.gelu(hidden), matrix, bias)
        gate, values = hidden.chunk(2, 2)  # SwiGLU
        return functional.linear(functional.silu(gate) * values, matrix, bias)
