"""The tissue of a project's images, kept on disk so that a comparison need not open them again."""

from contextlib import suppress
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from histolens import tissue
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_folder import ProjectFolder
from histolens.annotations.study.result_cache import cache_folder, cache_key
from histolens.common.errors import HistoLensError
from histolens.common.files import atomic_path
from histolens.slides.geometry import Window, resampled_mask


class TissueMask(NamedTuple):
    """`TissueMap.tissue`, and the grid that it is on."""

    mask: np.ndarray
    grid: Window

    def within(self, window: Window) -> np.ndarray:
        """The mask on any other grid."""
        return resampled_mask(self.mask, self.grid, window)


def cached_tissue(project: ProjectFolder, entry: Entry) -> TissueMask:
    """The tissue of one image, which is mapped only if it is not in the cache."""
    path = cache_folder("tissue") / f"{cache_key(entry.fingerprint, entry.pixel_size_um)}.npz"
    with (
        suppress(OSError, BadZipFile, EOFError, KeyError, ValueError),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as saved,
    ):
        grid = Window.whole(entry.shape, float(saved["downsample"]))
        mask = np.unpackbits(saved["packed"], count=grid.size).reshape(grid.shape)
        return TissueMask(mask.view(bool), grid)
    with project.open_image(entry) as slide:
        mapped = tissue.map_tissue(slide)
        found = TissueMask(mapped.tissue, mapped.window)
    with suppress(HistoLensError, OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path, durable=False) as partial, partial.open("wb") as new:
            np.savez(new, packed=np.packbits(found.mask), downsample=found.grid.downsample)
    return found
