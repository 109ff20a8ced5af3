"""Finding a pretrained model's files, and making sure that they are those that trained."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat

from histolens.common.errors import Cancelled, HistoLensError
from histolens.common.progress import Progress
from histolens.common.stored import Frozen
from histolens.rois.features.model_folders import local_folder, short_name

WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin")
"""In order of preference. PyTorch reads the second kind as tensors only, and runs no code."""
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CARD_COLOURS = {
    "midnight": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "h-optimus": ((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)),
}
"""The mean and spread that a model's card gives, by the start of its name."""


class ModelPin(Frozen):
    """Exactly which weights a detector was trained with, and how colours were given to them."""

    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    revision: str | None = Field(default=None, pattern="^[0-9a-f]{40}$")
    """The commit, for a model from the hub."""
    mean: tuple[float, float, float]
    spread: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


def model_folder(name: str, pin: ModelPin | None, progress: Progress) -> Path:
    """The folder of a model, which is downloaded if it has to be. It must match any `pin`."""
    folder = local_folder(name) or _download(name, pin.revision if pin else None, progress)
    if pin and _digest(folder) != pin.sha256:
        raise HistoLensError(
            f"The weights of {short_name(name)} are not those that this detector was trained "
            "with. Put the original ones back, or train again."
        )
    return folder


def pin_of(name: str, progress: Progress) -> ModelPin:
    """The pin of a model as it is now."""
    folder = model_folder(name, None, progress)
    own_name = short_name(name).rpartition("/")[2].lower()
    on_card = [colours for start, colours in CARD_COLOURS.items() if own_name.startswith(start)]
    with refusing(name):
        mean, spread = on_card[0] if on_card else stated_colours(folder)
        revision = None if local_folder(name) else folder.name
        return ModelPin(sha256=_digest(folder), revision=revision, mean=mean, spread=spread)


def stated_colours(folder: Path) -> tuple[Any, Any]:
    """The mean and spread of RGB in the files of transformers or timm, or else ImageNet's."""
    stated = read_config(folder, "preprocessor_config.json")
    timm = read_config(folder).get("pretrained_cfg", {})
    return (
        stated.get("image_mean", timm.get("mean", IMAGENET[0])),
        stated.get("image_std", timm.get("std", IMAGENET[1])),
    )


def read_config(folder: Path, name: str = "config.json") -> dict[str, Any]:
    """A JSON file of a model, or nothing if it is absent."""
    return json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}


def read_weights(folder: Path) -> dict[str, Any]:
    """The tensors of a model, by name."""
    import torch
    from safetensors.torch import load_file

    weights: dict[str, Any] = {}
    for file in _weight_files(folder):
        is_safetensors = file.suffix == ".safetensors"
        weights |= load_file(file) if is_safetensors else torch.load(file, "cpu", weights_only=True)
    return weights


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Explain any failure to read a model, which each kind has its own way of reporting."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise HistoLensError(
            f"{name} is not a vision transformer that HistoLens can use. It must be "
            f"like ViT or DINOv2, as transformers or timm saves them. ({cause})"
        ) from error


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(kind)) for kind in WEIGHT_FILES)), [])


def _digest(folder: Path) -> str:
    files = _weight_files(folder)
    return _hashed(tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files))


@cache
def _hashed(files: tuple[tuple[Path, int, int], ...]) -> str:
    digest = hashlib.sha256()
    for path, *_ in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _download(name: str, revision: str | None, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError
    from tqdm import tqdm

    class Reporter(tqdm):
        def display(self, *_: Any, **__: Any) -> None:
            """Progress goes to the caller, not to a terminal."""

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.unit == "B" and self.total:
                progress(0, f"Downloading {name}: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB")

    def fetch(weights: str) -> Path:
        files = ["*.json", weights]
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=files, tqdm_class=Reporter)
        )

    try:
        folder = _cached(name, revision) or fetch(WEIGHT_FILES[0])
        return folder if _weight_files(folder) else fetch(WEIGHT_FILES[1])
    except Cancelled:
        raise
    except GatedRepoError as error:
        raise HistoLensError(
            f"The makers of {name} must grant you access. Ask for it at "
            f"https://huggingface.co/{name}, then run “hf auth login” on this computer and try "
            "again. Or choose a folder that holds the model."
        ) from error
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise HistoLensError(
            f"Could not download the model {name}, and there is no such folder. "
            "Check the name and the internet connection."
        ) from error


def _cached(name: str, revision: str | None) -> Path | None:
    """A finished download, which works offline."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config, str):
        return None
    files = _weight_files(Path(config).parent)
    # Each of several shards has their number at the end of its name.
    shards = int(files[0].stem.rpartition("-of-")[2]) if files and "-of-" in files[0].stem else 1
    return Path(config).parent if len(files) >= shards else None
