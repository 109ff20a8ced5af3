"""`Slide`, the interface to an image of any size. A field is a slide with one level."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from histolens.common.threads import single_threaded
from histolens.slides.geometry import Window
from histolens.slides.scenes import scene_path

MAX_FIELD_PIXELS = 8192 * 8192
"""Up to this size, results are whole arrays at full resolution."""

OVERVIEW_SIDE = 2048

Result = TypeVar("Result")


@dataclass(frozen=True)
class TileOperation:
    """A pure function of a padded tile, so that tiled output equals whole-image output."""

    function: Callable[[np.ndarray, float], np.ndarray]
    """From uint8 RGB and its downsample to an array with the same rows and columns."""
    halo: int = 0
    """How far the function looks around a pixel, in full-resolution pixels."""

    def run(self, slide: "Slide", window: Window) -> np.ndarray:
        """The result for a window that is already padded."""
        return self.function(slide.read(window), window.downsample)


UNCHANGED = TileOperation(lambda rgb, downsample: rgb)


class Slide(ABC):
    """A brightfield image of any size, read as 8-bit sRGB. Safe to read from many threads."""

    name: str
    path: Path | None = None
    scene: int | None = None
    """Which scene of its file this is, counting from 1, if one was asked for."""
    scene_count: int = 1
    notes: tuple[str, ...] = ()
    """What the user should know about how the file was read."""
    profile: bytes | None = None
    """The file's ICC profile."""
    shape: tuple[int, int]
    """Rows and columns at full resolution, within the scanner's bounds if it states any."""
    offset: tuple[int, int] = (0, 0)
    """Row and column of this slide's first pixel in the scanner's own frame."""
    pixel_size_um: float | None = None
    magnification: float | None = None
    downsamples: tuple[float, ...] = (1.0,)
    """The resolutions that are stored, which are the quickest to read."""
    is_tiled: bool = False
    """Whether it is stored in tiles, which are read only when they are needed."""
    is_reduced: bool = False
    """Whether its file says that detail was removed outside some ROIs."""

    def derived(self, compute: Callable[["Slide"], Result]) -> Result:
        """`compute(self)`, worked out once however many threads ask."""
        lock, results = vars(self).setdefault("_derived", (threading.RLock(), {}))
        key = compute, self.pixel_size_um
        if key not in results:
            # Pool threads may be waiting for this very result, so it cannot wait for them.
            with lock, single_threaded():
                if key not in results:
                    results[key] = compute(self)
        return results[key]

    @property
    def address(self) -> Path | None:
        """The path that opens this image again: that of its file, or of its scene in the file."""
        return None if self.path is None else scene_path(self.path, self.scene)

    @property
    def is_field(self) -> bool:
        """Whether the image is small enough to handle as one array."""
        return self.shape[0] * self.shape[1] <= MAX_FIELD_PIXELS

    @property
    def is_scan(self) -> bool:
        """Whether it is a whole slide or is stored like one, so that it is exported like one."""
        return not self.is_field or (self.is_tiled and self.path is not None)

    def window(self, downsample: float = 1.0) -> Window:
        """The whole slide at `downsample`."""
        return Window.whole(self.shape, downsample)

    @abstractmethod
    def read(self, window: Window | None = None) -> np.ndarray:
        """The pixels of `window` (default: all) as (rows, columns, 3) uint8. Do not write to it.

        Transparent and unscanned pixels, and those beyond the edge, are pure white.

        >>> import numpy as np
        >>> import histolens as hl
        >>> slide = hl.open_image(np.full((600, 800, 3), 200, np.uint8))
        >>> slide.read(hl.Window(0, 0, 100, 150, downsample=4)).shape
        (100, 150, 3)
        """

    def apply(self, operation: TileOperation, window: Window) -> np.ndarray:
        """The result of `operation` in `window`, as it would be on the whole slide.

        The result has the rows and columns of `window`, and the operation's channels and type.

        >>> import numpy as np
        >>> import histolens as hl
        >>> slide = hl.open_image(np.full((600, 800, 3), 200, np.uint8))
        >>> grey = TileOperation(lambda rgb, downsample: rgb.mean(axis=2))
        >>> slide.apply(grey, hl.Window(0, 0, 2, 1)).tolist()
        [[200.0], [200.0]]
        """
        halo = int(np.ceil(operation.halo / window.downsample))
        padded = window.padded(halo).clipped(self.window())
        return operation.run(self, padded)[window.slices_in(padded)]

    def overview(self, max_side: int) -> Window:
        """The whole slide at the finest power-of-two downsample that fits `max_side`."""
        return self.window(2.0 ** max(0, math.ceil(math.log2(max(self.shape) / max_side))))

    def thumbnail(self, max_side: int) -> np.ndarray:
        """The whole slide as uint8 RGB, shrunk if need be to `max_side` pixels on its longer side.

        >>> import numpy as np
        >>> import histolens as hl
        >>> slide = hl.open_image(np.full((600, 800, 3), 200, np.uint8))
        >>> slide.thumbnail(200).shape
        (150, 200, 3)
        """
        return self.read(self.window(max(1.0, max(self.shape) / max_side)))

    def close(self) -> None:  # noqa: B027 (only slides that hold a file have anything to do)
        """Let go of the file now, rather than when the slide is no longer referred to."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        size = f"{self.pixel_size_um:.4g} µm" if self.pixel_size_um else "unknown size"
        return f"<Slide {self.name!r}: {self.shape[1]} × {self.shape[0]} pixels of {size}>"
