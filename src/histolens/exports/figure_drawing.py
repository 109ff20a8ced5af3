"""Drawing a figure with matplotlib. Lines and text stay vectors in a PDF."""

import io
import string
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path as Curve
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from PIL import Image

from histolens.exports.figure_layout import LINE_MM, MM_PER_INCH, FigureLayout
from histolens.exports.figure_panels import SALIENCY_COLOURS, ClassOutline
from histolens.slides import Window

_FONTS = ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans")
_TEXT_PT = 8
_OUTLINE_PT, _EDGE_PT = 0.8, 0.3
_TINT = 0.2
_SAME_DETAIL = 0.05
_SWATCH_MM, _RAMP_MM, _SPACE_MM = 4, 16, 1.2
_SETTINGS = threading.Lock()
"""matplotlib's settings belong to the whole process."""


@dataclass(frozen=True)
class FigureContent:
    """All that is drawn."""

    layout: FigureLayout
    shown: Window
    """The area and grid of the pictures."""
    pictures: Sequence[tuple[str, np.ndarray]]
    outlines: Sequence[ClassOutline]
    tint: bool
    legend: bool
    has_saliency: bool
    scale_bar: tuple[float, str] | None
    """Its length in pixels of the image, and its label."""
    remark: str


def encode_figure(content: FigureContent, suffix: str) -> tuple[bytes, tuple[int, int]]:
    """The bytes of a file, and its rows and columns. It holds no name, path or date."""
    file, dpi = io.BytesIO(), content.layout.dpi
    # Journals refuse Type 3 fonts. The defaults keep a user's own style out of the figure.
    style = {**matplotlib.rcParamsDefault, "pdf.fonttype": 42, "text.parse_math": False}
    del style["backend"]
    with _SETTINGS, matplotlib.rc_context(style):
        drawing = _Drawing(content)
        if suffix == ".pdf":
            metadata = {"Creator": "HistoLens", "Producer": None, "CreationDate": None}
            drawing.figure.savefig(file, format="pdf", dpi=dpi, metadata=metadata)
            return file.getvalue(), drawing.shape
        canvas = FigureCanvasAgg(drawing.figure)
        canvas.draw()
    picture = Image.fromarray(cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2RGB))
    if suffix == ".png":
        picture.save(file, "PNG", dpi=(dpi, dpi), compress_level=3)
    else:
        picture.save(file, "TIFF", dpi=(dpi, dpi), compression="tiff_lzw", tiffinfo={317: 2})
    return file.getvalue(), drawing.shape


def missing_letters(text: str) -> str:
    """The characters of `text` that no installed font has."""
    return "".join(letter for letter in dict.fromkeys(text) if _font_with(letter) is None)


@cache
def _font_with(letter: str) -> str | None:
    for name in _installed_fonts():
        face = font_manager.get_font(
            font_manager.findfont(font_manager.FontProperties(family=[name]))
        )
        if face.get_char_index(ord(letter)):
            return name
    return None


@cache
def _installed_fonts() -> list[str]:
    """Those that journals ask for come first."""
    fonts = font_manager.fontManager.ttflist
    names = {font.name for font in fonts if (font.weight, font.style) == (400, "normal")}
    # matplotlib's own fonts of last resort and for TeX show placeholders or the wrong letters.
    others = sorted(name for name in names - {*_FONTS} if not name.startswith(("Last", "cm")))
    return [name for name in _FONTS if name in names] + others


def _font(text: str, weight: str = "normal") -> Any:
    needed = {_font_with(letter) for letter in f"a{text}"}
    families = [name for name in _installed_fonts() if name in needed]
    return font_manager.FontProperties(family=families, weight=weight, size=_TEXT_PT)


class _Pixels(Artist):
    """A picture that fills whole pixels. `imshow` would need 60 bytes for each."""

    def __init__(self, rgb: np.ndarray, box: Any) -> None:
        super().__init__()
        self._rgb, self._box = rgb, box

    def draw(self, renderer: Any) -> None:
        left, bottom, width, height = self._box.bounds
        context, rgb = renderer.new_gc(), self._rgb
        size = tuple(round(side * renderer.get_image_magnification()) for side in (width, height))
        if rgb.shape[1::-1] != size:
            rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC)
        if not renderer.option_scale_image():
            left, bottom = round(left), round(bottom)
        renderer.draw_image(context, left, bottom, cv2.cvtColor(rgb[::-1], cv2.COLOR_RGB2RGBA))
        context.restore()


class _Drawing:
    """A matplotlib figure whose places are (x, y) in its pixels, from the top left."""

    def __init__(self, content: FigureContent) -> None:
        self._content, self._layout = content, content.layout
        self._mm = self._layout.dpi / MM_PER_INCH
        rows, columns = self._layout.shape
        keys = list(self._placed_keys(rows + self._mm, columns))
        if keys:
            rows = round(keys[-1][1] + LINE_MM * self._mm / 2)
        self.shape, dpi = (rows, columns), self._layout.dpi
        # A hair more, since Agg rounds the size down.
        self.figure = Figure(((columns + 1e-6) / dpi, (rows + 1e-6) / dpi), dpi)
        to_inches = Affine2D().translate(0, -rows).scale(1 / dpi, -1 / dpi)
        self._places = to_inches + self.figure.dpi_scale_trans
        for number, (title, rgb) in enumerate(content.pictures):
            self._panel(number, title, rgb)
        for key in keys:
            self._key(*key)

    def _panel(self, number: int, title: str, rgb: np.ndarray) -> None:
        (top, left), (height, width) = self._layout.corner(number), self._layout.panel_shape
        box = self._box(left, top, width, height)
        self._add(_Pixels(rgb, box))
        shown = self._content.shown
        across, down = (
            size / (cells * shown.downsample)
            for size, cells in zip((width, height), shown.shape[::-1], strict=True)
        )
        if number == 0:
            origin = np.array([shown.left, shown.top]) * shown.downsample
            to_panel = Affine2D().translate(*-origin).scale(across, down).translate(left, top)
            self._outlines(to_panel, box)
        if self._content.scale_bar:
            length, label = self._content.scale_bar
            self._scale_bar(left, top, length * across, label)
        # Without a frame, bare glass would run into the page.
        frame = self._rectangle(left, top, width, height, "none", edge="#777777", points=0.8)
        frame.set_clip_box(box)
        if self._layout.count > 1:
            middle, indent = top - LINE_MM * self._mm / 2, 3.5 * self._mm
            self._text(left, middle, string.ascii_uppercase[number], "bold")
            self._text(left + indent, middle, self._fitted(title, width - indent))

    def _outlines(self, to_panel: Any, box: Any) -> None:
        # Thinner on a small panel and on an overview, where they would hide the tissue.
        room = min(self._layout.panel_shape[1] / self._mm / 80, 2 / self._layout.downsample)
        thickness = min(1, max(0.55, room))
        for _, colour, rings in self._content.outlines:
            parts = (Curve(to_panel.transform(ring), closed=True) for ring in rings)
            curve = Curve.make_compound_path(*parts)
            # Only the inner half of each line shows, so classes that touch both keep their colour.
            for paint, points in (("white", _OUTLINE_PT + _EDGE_PT), (colour, _OUTLINE_PT)):
                fill = (colour, _TINT) if self._content.tint and paint == "white" else "none"
                line = PathPatch(curve, fc=fill, ec=paint, lw=2 * points * thickness, snap=False)
                line.set(joinstyle="round", transform=self._places)
                self._add(line)
                line.set_clip_box(box)
                line.set_clip_path(curve, self._places)

    def _scale_bar(self, left: float, top: float, length: float, label: str) -> None:
        mm = self._mm
        width, height = max(length, self._width_of(label)) + 2 * mm, 5.4 * mm
        across, down = self._quietest_corner(width, height)
        left, top = left + across, top + down
        self._rectangle(left, top, width, height, "white")
        self._text(left + width / 2, top + 2 * mm, label, align="center")
        self._rectangle(left + (width - length) / 2, top + 3.9 * mm, length, 0.7 * mm, "black")

    def _quietest_corner(self, width: float, height: float) -> tuple[float, float]:
        """Where in a panel a box hides least of the first one: by default, at the bottom right."""
        content, (rows, columns), mm = self._content, self._layout.panel_shape, self._mm
        rgb, shown = content.pictures[0][1], content.shown
        corners = [(x, y) for y in (rows - height - mm, mm) for x in (columns - width - mm, mm)]
        rings = [np.empty((0, 2)), *(ring for each in content.outlines for ring in each.rings)]
        points = np.concatenate(rings) / shown.downsample - (shown.left, shown.top)

        def hidden(corner: tuple[float, float]) -> float:
            ends = np.array([corner, np.add(corner, (width, height))]) * rgb.shape[1] / columns
            (left, top), (right, bottom) = ends.clip(0).astype(int)
            detail = rgb[top : bottom + 1, left : right + 1].std(axis=(0, 1)).mean() / 255
            return ((ends[0] <= points) & (points <= ends[1])).all(axis=1).any() + detail

        least = min(map(hidden, corners))
        return next(corner for corner in corners if hidden(corner) <= least + _SAME_DETAIL)

    def _placed_keys(self, top: float, width: float) -> Iterator[tuple[float, float, str, Any]]:
        """The left, middle, text and colour or colours of each entry of the legend."""
        content, mm = self._content, self._mm
        keys: list[tuple[str, Any]] = [(each.name, each.colour) for each in content.outlines]
        keys += [("Saliency: 0", SALIENCY_COLOURS)] * content.has_saliency
        keys = keys * content.legend + [(content.remark, None)] * bool(content.remark)
        left, middle = 0.0, top + LINE_MM * mm / 2
        for text, colour in keys:
            is_ramp = isinstance(colour, np.ndarray)
            sign = ((_RAMP_MM + 3 if is_ramp else _SWATCH_MM) + _SPACE_MM) * mm
            text = self._fitted(text, width - sign * (colour is not None))
            size = sign + self._width_of(text)
            if left and left + size > width:
                left, middle = 0.0, middle + LINE_MM * mm
            yield left, middle, text, colour
            left += size + 4 * _SPACE_MM * mm

    def _key(self, left: float, middle: float, text: str, colour: Any) -> None:
        mm, top = self._mm, middle - 1.2 * self._mm
        if isinstance(colour, str):
            fill = (colour, _TINT) if self._content.tint else "none"
            self._rectangle(
                left + mm / 4, top, (_SWATCH_MM - 0.25) * mm, 2.4 * mm, fill, colour, 1.2
            )
            left += (_SWATCH_MM + _SPACE_MM) * mm
        self._text(left, middle, text)
        if isinstance(colour, np.ndarray):
            left += self._width_of(text) + _SPACE_MM * mm
            self._add(_Pixels(colour[None], self._box(left, top, _RAMP_MM * mm, 2.4 * mm)))
            self._text(left + (_RAMP_MM + _SPACE_MM) * mm, middle, "1")

    def _box(self, left: float, top: float, width: float, height: float) -> Any:
        return TransformedBbox(Bbox.from_bounds(left, top, width, height), self._places)

    def _rectangle(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: Any,
        edge: str = "none",
        points: float = 0,
    ) -> Any:
        shape = Rectangle((x, y), width, height, fc=fill, ec=edge, lw=points, snap=False)
        shape.set_transform(self._places)
        return self._add(shape)

    def _text(
        self, x: float, y: float, text: str, weight: str = "normal", align: str = "left"
    ) -> None:
        font, baseline = _font(text, weight), y + self._mm
        self.figure.text(x, baseline, text, font=font, ha=align, transform=self._places, zorder=1)

    def _add(self, artist: Any) -> Any:
        artist.set_zorder(0)
        return self.figure.add_artist(artist)

    def _width_of(self, text: str) -> float:
        points = text_to_path.get_text_width_height_descent(text, _font(text), ismath=False)[0]
        return points / 72 * self._layout.dpi

    def _fitted(self, text: str, width: float) -> str:
        text = "".join(letter if _font_with(letter) else "?" for letter in " ".join(text.split()))
        while len(text) > 2 and self._width_of(text) > width:
            text = f"{text[:-2]}…"
        return text
