"""Where the panels of a figure go, in its own pixels, and how long its scale bar is."""

import math
from dataclasses import dataclass

from histolens.common.errors import HistoLensError
from histolens.exports.export_parameters import USUAL_DPI
from histolens.slides import Window

MM_PER_INCH = 25.4
MAX_FIGURE_PIXELS = 100_000_000
LINE_MM = 4.6
"""The height of a line of text."""

_GAP_MM = 1.5
_LEAST_PANEL_MM = 24
_BEST_SHAPE = 0.6
"""Height over width, of a figure that sits well on a page."""
_OVERVIEW_DPI = 600
_BAR_SHARE = 0.25


@dataclass(frozen=True)
class FigureLayout:
    """`count` panels of `area` in rows, each under its title if there are several."""

    area: Window
    count: int
    width_mm: float
    dpi: float

    @classmethod
    def of(cls, area: Window, count: int, width_mm: float, dpi: float | None) -> "FigureLayout":
        """Without `dpi`, the lowest usual one that holds each pixel of the area, if any does."""
        tried = [cls(area, count, width_mm, each) for each in ([dpi] if dpi else USUAL_DPI)]
        possible = [each for each in tried if math.prod(each.shape) <= MAX_FIGURE_PIXELS]
        if not possible:
            rows, columns = tried[0].shape
            raise HistoLensError(
                f"The figure would have {columns:,} × {rows:,} pixels, over the limit of "
                f"{MAX_FIGURE_PIXELS // 10**6} megapixels. Choose a smaller width or resolution."
            )
        whole = [each for each in possible if each.downsample <= 1]
        layout = whole[0] if whole else min(possible, key=lambda e: abs(e.dpi - _OVERVIEW_DPI))
        if layout.panel_shape[0] < layout.pixels(2 * LINE_MM):
            raise HistoLensError("That area is too flat for a figure. Choose a taller one.")
        return layout

    def pixels(self, mm: float) -> int:
        """A length in print, in pixels of the figure."""
        return round(mm / MM_PER_INCH * self.dpi)

    @property
    def columns(self) -> int:
        """Panels in a row: few empty places, and then a good shape."""
        tallness = self.area.shape[0] / self.area.shape[1]

        def fault(columns: int) -> float:
            rows = math.ceil(self.count / columns)
            shape = abs(math.log(rows * tallness / columns / _BEST_SHAPE))
            return shape + 3 * (1 - self.count / (rows * columns))

        most = max(1, min(self.count, int(self.width_mm / (_LEAST_PANEL_MM + _GAP_MM))))
        return min(range(1, most + 1), key=fault)

    @property
    def panel_shape(self) -> tuple[int, int]:
        """The rows and columns of one panel."""
        gaps = (self.columns - 1) * self.pixels(_GAP_MM)
        columns = (self.pixels(self.width_mm) - gaps) // self.columns
        return max(1, round(columns * self.area.shape[0] / self.area.shape[1])), columns

    @property
    def downsample(self) -> float:
        """Pixels of the image for each pixel of the figure."""
        return self.area.shape[1] / self.panel_shape[1]

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the figure, without its legend."""
        return self.corner(self.count - 1)[0] + self.panel_shape[0], self.pixels(self.width_mm)

    def corner(self, number: int) -> tuple[int, int]:
        """The top and left of a panel, counting from 0."""
        row, column = divmod(number, self.columns)
        (height, width), gap = self.panel_shape, self.pixels(_GAP_MM)
        title = self.pixels(LINE_MM) * (self.count > 1)
        return title + row * (title + height + gap), column * (width + gap)


def scale_bar_for(columns: float, pixel_size_um: float | None) -> tuple[float, str]:
    """The length in image pixels and the label of a round bar for an area that is `columns` wide.

    >>> scale_bar_for(1000, 0.5), scale_bar_for(30_000, 1.0), scale_bar_for(1000, None)
    ((200.0, '100 µm'), (5000.0, '5 mm'), (200.0, '200 pixels'))
    """
    most = _BAR_SHARE * columns * (pixel_size_um or 1)
    power = 10.0 ** math.floor(math.log10(most))
    length = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= most)
    if not pixel_size_um:
        return length, f"{length:,g} pixel{'s' * (length != 1)}"
    return length / pixel_size_um, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
