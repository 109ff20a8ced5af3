"""Values over a whole slide, which are computed when first needed and then kept."""

import tempfile
import weakref
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import DTypeLike

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, stage
from histolens.rois.covering import covering
from histolens.rois.map_grids import enclosing
from histolens.slides import Window

MAX_MEMORY = 2**27
"""Past this many bytes, the values move to a temporary file that has no name."""
_MOST_BLOCKS = 12


class KeptBlocks:
    """An array over `grid` that is filled in square blocks. It is for one thread at a time."""

    def __init__(
        self,
        grid: Window,
        dtype: DTypeLike,
        compute: Callable[[Window, Progress], np.ndarray],
        side: int,
    ) -> None:
        """A block has `side` cells each way, and `compute` gives the values in several."""
        self._grid, self._dtype, self._compute = grid, np.dtype(dtype), compute
        self._side = side
        self._starts: dict[Window, int] = {}
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def read(
        self, window: Window, progress: Progress, wanted: Callable[[Window], bool] | None = None
    ) -> np.ndarray:
        """The values in `window`. They are 0 in blocks that are not `wanted`."""
        blocks = [block for block in self._under(window) if not wanted or wanted(block)]
        self._fill(blocks, progress)
        values = np.zeros(window.shape, self._dtype)
        for block in blocks:
            self._file.seek(self._starts[block])
            kept = np.frombuffer(self._file.read(block.size * self._dtype.itemsize), self._dtype)
            part = block.clipped(window)
            kept = kept.reshape(block.shape + self._dtype.shape)
            values[part.slices_in(window)] = kept[part.slices_in(block)]
        return values

    def _under(self, window: Window) -> list[Window]:
        """The whole blocks that `window` touches."""
        whole = window.at(self._grid.downsample * self._side).at(self._grid.downsample)
        return list(whole.clipped(self._grid).tiles(self._side))

    def fill(self, windows: Iterable[Window], progress: Progress) -> None:
        """Compute their missing blocks, many at a time, since each call needs a wide margin."""
        self._fill({block for window in windows for block in self._under(window)}, progress)

    def _fill(self, blocks: Iterable[Window], progress: Progress) -> None:
        if not (missing := [block for block in blocks if block not in self._starts]):
            return
        step = self._grid.downsample * self._side
        bounds = enclosing(missing).at(step)
        is_missing = np.zeros(bounds.shape, bool)
        for block in missing:
            is_missing[block.at(step).slices_in(bounds)] = True
        parts = covering(is_missing, bounds, 1, _MOST_BLOCKS)
        for done, part in enumerate(parts):
            area = part.at(self._grid.downsample).clipped(self._grid)
            report = stage(progress, done / len(parts), (done + 1) / len(parts))
            self.keep(area, self._compute(area, report))

    def keep(self, area: Window, values: np.ndarray) -> None:
        """Take the values of some whole blocks. Those that are known stay as they are."""
        values = values.astype(self._dtype.base, copy=False)
        try:
            for block in self._under(area):
                if block not in self._starts:
                    start = self._file.seek(0, 2)
                    self._file.write(values[block.slices_in(area)].tobytes())
                    self._file.flush()
                    self._starts[block] = start
        except OSError as error:
            raise HistoLensError(
                f"The maps of this slide could not be kept in {tempfile.gettempdir()}: "
                f"{error.strerror}. Free some space there, and detect again."
            ) from error
