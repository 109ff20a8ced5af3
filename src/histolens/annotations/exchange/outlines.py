"""Classified regions in the full-resolution pixels of an image."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np

from histolens.annotations.exchange.filling import fill
from histolens.annotations.exchange.polygons import Polygons, scale_then_shift
from histolens.annotations.exchange.tracing import trace, trace_labels
from histolens.annotations.labels.runs import ROW, Runs
from histolens.common.errors import HistoLensError
from histolens.common.wording import counted, listed
from histolens.slides.geometry import Window

Colour: TypeAlias = tuple[int, int, int]

ROI_CLASS = "ROI"
IGNORED_CLASS = "Ignore*"
ROI_COLOUR: Colour = (0, 200, 120)
MAX_MASK_PIXELS = 2**31
_OVERHANG = 0.2

# "_2" is the CAMELYON16 name, and "Exclusion" its later one.
_EXCLUSIONS = frozenset({"_2", "exclusion", "exclusions", "exclude", "not roi"})
OBJECT_ENDINGS = {
    "annotation": "",
    "detection": " (detections)",
    "tile": " (tiles)",
    "cell": " (cells)",
    "tmaCore": " (TMA cores)",
}
"""What follows the class of each type of QuPath object, to keep it apart from the annotations."""


class ImageGeometry(Protocol):
    """The attributes of a `Slide` that are needed to place outlines on it."""

    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def offset(self) -> tuple[int, int]: ...


def rgb_of(text: str) -> Colour:
    """The colour that is written as "#rrggbb"."""
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def hex_of(colour: Colour) -> str:
    """A colour as "#rrggbb"."""
    return f"#{bytes(colour).hex()}"


def hex_colours(colours: Mapping[str, Colour | None]) -> dict[str, str | None]:
    """Classes in the form that a `ClassList` takes."""
    return {name: hex_of(colour) if colour else None for name, colour in colours.items()}


def label_class(value: int) -> str:
    """The class of one value of a label image."""
    return f"Label {value}"


def is_exclusion(name: str) -> bool:
    """Whether a class marks what is left out of the other classes."""
    return name.casefold() in _EXCLUSIONS or is_ignored(name)


def is_ignored(name: str) -> bool:
    """Whether QuPath leaves a class out of its measurements, as it does `Ignore*` and `Region*`."""
    return name.endswith("*")


def object_type(name: str) -> str:
    """The type of QuPath object that a class holds."""
    return next(kind for kind, ending in reversed(OBJECT_ENDINGS.items()) if name.endswith(ending))


@dataclass(frozen=True, eq=False)
class Outlines:
    """The regions of an annotation file. `len()` counts them; one may have holes and islands."""

    polygons: Polygons
    class_of_region: np.ndarray
    """For each region, the index of its class in `classes`."""
    colours: Mapping[str, Colour | None]
    """The colour of each class, where there is one."""
    shape: tuple[int, int] | None = None
    """The rows and columns of the image, where they are known."""
    points: int = 0
    lines: int = 0
    remarks: tuple[str, ...] = ()
    in_scanner_frame: bool = False
    """Coordinates count from the scanner's own origin, not from the corner of its bounds."""

    @classmethod
    def of_runs(cls, runs: Runs, downsample: float, shape: tuple[int, int]) -> "Outlines":
        """The ROIs on a grid of `downsample` over an image of `shape`."""
        polygons = trace(runs).transformed(scale_then_shift(downsample))
        # The last cells of a coarse grid reach past the edge of the image.
        np.minimum(polygons.vertices, shape[::-1], out=polygons.vertices)
        return cls(polygons, np.zeros(len(polygons), int), {ROI_CLASS: ROI_COLOUR}, shape)

    @classmethod
    def of_mask(cls, mask: np.ndarray) -> "Outlines":
        """The ROIs of a two-valued mask, or a class for each label if there are several."""
        if is_binary(mask):
            return cls.of_runs(Runs.of_mask(mask != 0), 1, mask.shape)
        polygons, labels = trace_labels(mask)
        values, class_of_region = np.unique(labels, return_inverse=True)
        names = [label_class(value) for value in values.tolist()]
        return cls(polygons, class_of_region, dict.fromkeys(names), mask.shape)

    @classmethod
    def of_labels(cls, labels: np.ndarray, colours: Mapping[str, Colour | None]) -> "Outlines":
        """The regions of a mask in which 0 is no class, and k the k-th of `colours`."""
        polygons, numbers = trace_labels(labels)
        return cls(polygons, numbers.astype(int) - 1, colours, labels.shape)

    def __len__(self) -> int:
        return len(self.polygons)

    def __repr__(self) -> str:
        return f"<Outlines: {counted(len(self), 'region')} ({listed(self.classes)})>"

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return tuple(self.colours)

    @property
    def roi_classes(self) -> tuple[str, ...]:
        """The classes that count as ROI unless others are chosen: annotations, not exclusions."""
        drawn = (name for name in self.colours if object_type(name) == "annotation")
        return tuple(name for name in drawn if not is_exclusion(name))

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know: whatever in the file was left out or changed."""
        kinds = ((self.points, "point"), (self.lines, "line"))
        left_out = " and ".join(counted(count, noun) for count, noun in kinds if count)
        return (f"Left out, for having no area: {left_out}.",) * bool(left_out) + self.remarks

    def counts(self) -> dict[str, int]:
        """The number of regions in each class."""
        counts = np.bincount(self.class_of_region, minlength=len(self.colours))
        return dict(zip(self.colours, counts.tolist(), strict=True))

    def runs(self, window: Window, classes: Iterable[str] | None = None) -> Runs:
        """The cells of `window` whose centres lie in `classes` (default: `roi_classes`)."""
        if isinstance(classes, str):
            classes = [classes]
        chosen = set(self.roi_classes if classes is None else classes)
        if unknown := sorted(chosen - self.colours.keys()):
            raise HistoLensError(
                f"There is no class {listed(unknown)}. The classes are: {listed(self.classes, 20)}."
            )
        wanted = np.array([name in chosen for name in self.colours], bool)[self.class_of_region]
        polygons = self.polygons if wanted.all() else self.polygons.select(np.flatnonzero(wanted))
        return fill(polygons, window)

    def to_mask(
        self, shape: tuple[int, ...], classes: Iterable[str] | None = None, downsample: float = 1
    ) -> np.ndarray:
        """A boolean mask of `classes` (default: `roi_classes`) on an image of `shape`.

        `shape` is the (rows, columns) at full resolution, and the mask is `downsample` times
        smaller, rounded up. A cell is true if its centre lies in a region.

        >>> import numpy as np
        >>> import histolens as hl
        >>> mask = np.zeros((40, 60), bool)
        >>> mask[10:20, 10:30] = True
        >>> small = Outlines.of_mask(mask).to_mask(mask.shape, downsample=2)
        >>> small.shape, int(small.sum())
        ((20, 30), 50)
        """
        window = Window.whole(shape, downsample)
        if window.size > MAX_MASK_PIXELS or max(window.shape) >= ROW:
            raise HistoLensError(
                f"A mask of {window.right:,} × {window.bottom:,} pixels is too large to hold in "
                "memory. Give a downsample."
            )
        return self.runs(window, classes).mask(window)

    def to_labels(self, window: Window, classes: Iterable[str] | None = None) -> np.ndarray:
        """Each cell's class among `classes` (default: all), counted from 1. See `painted`.

        >>> import numpy as np
        >>> import histolens as hl
        >>> hl.write_annotations("a.geojson", np.array([[0, 1, 2]]), classes=["Tumor", "Stroma"])
        >>> outlines = hl.read_annotations("a.geojson")
        >>> outlines.to_labels(hl.Window.whole((1, 3)), ["Stroma", "Tumor"]).tolist()
        [[0, 2, 1]]
        """
        names = self.classes if classes is None else classes
        return painted([self.runs(window, name) for name in names], window)

    def transformed(self, matrix: np.ndarray) -> "Outlines":
        """The outlines after a 3×3 affine map of (x, y, 1)."""
        return replace(self, polygons=self.polygons.transformed(matrix))

    def on(self, slide: ImageGeometry) -> "Outlines":
        """The outlines in the pixels of `slide`, allowing for its scanner's bounds offset.

        The result's `notes` warn if the outlines seem to belong to another image.

        >>> import numpy as np
        >>> import histolens as hl
        >>> mask = np.zeros((40, 60), bool)
        >>> mask[10:20, 10:30] = True
        >>> slide = hl.open_image(np.zeros((80, 90, 3), np.uint8))
        >>> Outlines.of_mask(mask).on(slide).notes
        ('The file is for an image of 60 × 40 pixels, but The image has 90 × 80.',)
        """
        row, column = slide.offset
        placed, remarks = self, self.remarks
        shifted = self.transformed(scale_then_shift(1, -column, -row))
        if self.in_scanner_frame:
            placed = shifted
        elif self._outside(slide.shape) and not shifted._outside(slide.shape):
            placed = shifted
            remarks += ("The outlines count from the scanner's origin, so they were moved.",)
        if self.shape and self.shape != slide.shape:
            remarks += (
                f"The file is for an image of {self.shape[1]:,} × {self.shape[0]:,} pixels, but "
                f"{slide.name} has {slide.shape[1]:,} × {slide.shape[0]:,}.",
            )
        if outside := placed._outside(slide.shape):
            remarks += (
                f"Beyond the edge of {slide.name}: {outside:,} of {counted(len(self), 'region')}. "
                "Is the file for another image?",
            )
        return replace(placed, shape=slide.shape, remarks=remarks, in_scanner_frame=False)

    def _outside(self, shape: tuple[int, int]) -> int:
        """How many regions miss an image, or overhang it by more than a hand would."""
        lowest, highest = (corner / shape[::-1] for corner in self.polygons.bounds())
        beyond = (highest <= 0) | (lowest >= 1) | (lowest < -_OVERHANG) | (highest > 1 + _OVERHANG)
        return int(beyond.any(axis=1).sum())


def painted(runs_of_classes: Sequence[Runs], window: Window) -> np.ndarray:
    """The number of each cell's class, from 1. Where classes overlap, the smaller one shows."""
    labels = np.zeros(window.shape, np.min_scalar_type(len(runs_of_classes)))
    for index in largest_first(runs_of_classes):
        np.copyto(labels, index + 1, where=runs_of_classes[index].mask(window))
    return labels


def largest_first(runs_of_classes: Sequence[Runs]) -> list[int]:
    """The order in which to paint classes, so that a small one inside a large one shows."""
    return np.argsort([-runs.area for runs in runs_of_classes], stable=True).tolist()


def is_binary(mask: np.ndarray) -> bool:
    """Whether a mask is 0/1 or 0/255, as opposed to a label image."""
    if mask.dtype == bool:
        return True
    top = mask.max()
    return top in (0, 1, 255) and np.count_nonzero(mask) == np.count_nonzero(mask == (top or 1))
