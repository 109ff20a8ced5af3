"""The tables of a study: a row for each image or patient, and class."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose
from typing import Any, TypeAlias

from histolens.annotations.counts.cell_classes import ALL_TISSUE
from histolens.annotations.counts.cell_exchange import stain_column
from histolens.annotations.labels.classes import LabelClass, name_of_total
from histolens.annotations.measure.cell_results import (
    CELL_COLUMNS,
    POSITIVE_COLUMNS,
    ImageCells,
    cell_row,
)
from histolens.annotations.measure.class_areas import ClassArea
from histolens.annotations.measure.image_results import DISPUTED, ImageResult
from histolens.annotations.project.entries import Entry
from histolens.annotations.study.basis import Basis
from histolens.annotations.study.listing import natural_key
from histolens.common.wording import counted, listed
from histolens.slides.reduction_parameters import REDUCED_NOTE

Row: TypeAlias = dict[str, Any]
Measured: TypeAlias = tuple[Entry, ImageResult]

_AREAS = ("area_px", "tissue_px", "area_mm2", "tissue_mm2", "percent_of_tissue")
_NO_COMMON_UNIT = "Not pooled: set the pixel size of all of this patient's images."
_NEARLY_ALL = 0.95
_BY_PIXELS = "Pooled by pixels, since the pixel size is unknown."


@dataclass(frozen=True)
class Results:
    """The measurements of a project. Rows are dictionaries, with None for what is unknown."""

    name: str
    classes: tuple[LabelClass, ...]
    measured: tuple[Measured, ...]
    readers: tuple[str, ...] = ()
    """Whose labels were measured, if the project has several readers."""
    unmerged: tuple[str, ...] = ()
    """A line for each piece of work that is left out because it waits for a repair."""

    @cached_property
    def cells(self) -> tuple[ImageCells, ...]:
        """Those of each image in which cells have been counted."""
        return tuple(result.cells for _, result in self.measured if result.cells)

    @cached_property
    def kinds(self) -> tuple[LabelClass, ...]:
        """What an image has rows for: `classes`, and all tissue once cells have been counted."""
        if not self.cells:
            return self.classes
        has_labels = any(result.classes for _, result in self.measured)
        classes = self.classes if has_labels else ()
        name = name_of_total(ALL_TISSUE.name, (each.name for each in classes))
        return (*classes, replace(ALL_TISSUE, name=name))

    @cached_property
    def stains(self) -> tuple[str, ...]:
        """Every stain that was measured in any image."""
        figures = (each for _, result in self.measured for each in result.classes.values())
        return tuple(dict.fromkeys(name for each in figures for name in each.stain_means))

    @property
    def image_columns(self) -> tuple[str, ...]:
        """The keys of each row of `images`."""
        last = ("outside_tissue_px", "pixel_size_um", "detector", "note")
        return ("image", "patient", "class", "status", *self._figure_columns, *last)

    @property
    def patient_columns(self) -> tuple[str, ...]:
        """The keys of each row of `patients`."""
        return ("patient", "class", "status", *self._figure_columns, "images", "note")

    @cached_property
    def images(self) -> list[Row]:
        """A row for each image and class, in the order of `measured` and then `kinds`."""
        return [
            _with_cells(self._image_row(*each, kind), [each], kind)
            for each in self.measured
            for kind in self.kinds
        ]

    @cached_property
    def by_patient(self) -> dict[str, list[Measured]]:
        """The images of each patient. Those without one are left out."""
        groups = defaultdict(list)
        for entry, result in self.measured:
            if entry.group:
                groups[entry.group].append((entry, result))
        return {patient: groups[patient] for patient in sorted(groups, key=natural_key)}

    @cached_property
    def patients(self) -> list[Row]:
        """A row for each patient and class, pooled by area over the images that know the class."""
        return [
            _with_cells(self._patient_row(patient, images, kind), images, kind)
            for patient, images in self.by_patient.items()
            for kind in self.kinds
        ]

    @property
    def tally(self) -> str:
        """One sentence, such as "12 images: 3 finished, 9 proposed."."""
        if self.kinds == (ALL_TISSUE,):
            return self.cell_tally
        whose = f", as read by {listed(self.readers)}" if self.readers else ""
        count = counted(len(self.measured), "image")
        return f"{count}{whose}: {_tally(self.measured) or 'none yet'}."

    @property
    def cell_tally(self) -> str:
        """One sentence, such as "9,200 cells in 11 of 12 images."."""
        count = counted(sum(each.classes[ALL_TISSUE.id].score.count for each in self.cells), "cell")
        return f"{count} in {len(self.cells):,} of {counted(len(self.measured), 'image')}."

    @property
    def notes(self) -> list[str]:
        """What is missing from the tables, and why."""
        notes = [result.problem for _, result in self.measured if result.problem][:5]
        notes += self.unmerged[:5]
        open_bases = (Basis.STROKES_ONLY, Basis.NOT_DETECTED) * (self.kinds != (ALL_TISSUE,))
        unsized = [
            e.name for e, result in self.measured if result.cells and not result.pixel_size_um
        ]
        for names, text in (
            (
                [entry.name for entry, result in self.measured if result.basis in open_bases],
                "Left out of the patients' figures until detected or finished",
            ),
            ([entry.name for entry, _ in self.measured if not entry.group], "No patient is set"),
            (
                [entry.name for entry, result in self.measured if result.is_reduced],
                "Reduced slides, whose figures are wrong wherever they are blurred",
            ),
            (
                [entry.name for entry, result in self.measured if result.disputed_px],
                "Tissue on which the readers disagree is left out until it is settled",
            ),
            (
                [e.name for e, result in self.measured if result.cells and result.cells.is_stale],
                "Left out of the patients' cells until counted again at their new pixel size",
            ),
            (
                [e.name for e, result in self.measured if result.is_scored_in_builtin_rois],
                "The built-in ROIs are cell-rich areas, not tumour, so check them or use the index "
                "of all tissue",
            ),
            (unsized, "No pixel size, so the scale was estimated from the nuclei"),
            (
                [row["patient"] for row in self.patients if _NO_COMMON_UNIT in row["note"]],
                "Not pooled until all their images have a pixel size",
            ),
        ):
            notes += [f"{text}: {listed(list(dict.fromkeys(names)), 3)}."] if names else []
        return notes

    @property
    def _figure_columns(self) -> tuple[str, ...]:
        is_scored = any(each.threshold for each in self.cells)
        cells = CELL_COLUMNS * bool(self.cells) + POSITIVE_COLUMNS * is_scored
        disputed = ("disputed_px",) * any(result.disputed_px for _, result in self.measured)
        return (*_AREAS, *disputed, *map(stain_column, self.stains), *cells)

    def _image_row(self, entry: Entry, result: ImageResult, kind: LabelClass) -> Row:
        row = dict.fromkeys(self.image_columns) | {
            "image": entry.name,
            "patient": entry.group,
            "class": kind.name,
            "status": result.status,
            "pixel_size_um": result.pixel_size_um,
            "detector": result.detector or None,
            "note": _remark(result),
        }
        if (figures := result.classes.get(kind.id)) is not None:
            row["outside_tissue_px"] = figures.outside_tissue_px
            pooled, note = _pooled([(entry, result, figures)])
            return row | pooled | {"note": f"{_remark(result)} {note}".strip()}
        if result.tissue_px is None:
            return row
        tissue = _pooled([(entry, result, ClassArea())])[0]
        note = "This class was not looked for here." if result.basis.is_pooled else ""
        note = f"{note} {REDUCED_NOTE * result.is_reduced}".strip()
        return row | {name: tissue[name] for name in ("tissue_px", "tissue_mm2")} | {"note": note}

    def _patient_row(self, patient: str, images: list[Measured], kind: LabelClass) -> Row:
        known = [
            (entry, result, result.classes[kind.id])
            for entry, result in images
            if result.basis.is_pooled and kind.id in result.classes
        ]
        figures, note = _pooled(known) if known else ({}, "")
        left_out = len(images) - len(known)
        bases = {result.status for _, result in images}
        notes = (
            f"{left_out:,} of {counted(len(images), 'image')} left out." * (left_out > 0),
            "Includes a reduced slide." * any(result.is_reduced for _, result, _ in known),
            note,
        )
        return dict.fromkeys(self.patient_columns) | {
            "patient": patient,
            "class": kind.name,
            "status": _tally(images) if len(bases) > 1 else bases.pop(),
            **figures,
            "images": len(known),
            "note": " ".join(filter(None, notes)),
        }


def _with_cells(row: Row, images: Sequence[Measured], kind: LabelClass) -> Row:
    """A row of an image or of a patient, with the cells of its class."""
    is_image, is_total = "image" in row, kind.id == ALL_TISSUE.id
    sound = [
        (entry, result)
        for entry, result in images
        if is_total or (kind.id in result.classes and (is_image or result.basis.is_pooled))
    ]
    known = [(e, r, r.cells) for e, r in sound if r.cells and kind.id in r.cells.classes]
    if not is_image:
        # The H&E beside a patient's immunostain must not swell the count that the index is of.
        is_scored = any(r.cells and r.cells.threshold for _, r in images)
        known = [
            (e, r, c) for e, r, c in known if not c.is_stale and bool(c.threshold) == is_scored
        ]
    notes = [row["note"]]
    if is_total:
        whole = [(e, r.with_disputed_tissue()) for e, r, _ in known]
        parts = [(e, r, ClassArea(area_px=r.tissue_px or 0)) for e, r in whole]
        figures, note = _pooled(parts) if parts else ({}, "")
        row |= figures | {"status": "counted" if known else "not counted"}
        row |= {} if is_image else {"images": len(known)}
        notes = [_remark(images[0][1]) if is_image else note.replace("Not pooled", "No areas")]
    if known:
        row |= cell_row([cells for *_, cells in known], kind.id)
        counted_px = sum(cells.classes[kind.id].counted_px for *_, cells in known)
        whole_px = sum(
            r.classes[kind.id].area_px if kind.id in r.classes else r.tissue_px or 0
            for _, r, _ in known
        )
        if counted_px < _NEARLY_ALL * whole_px:
            notes.append(f"Cells were counted in {100 * counted_px / whole_px:.2g}% of its area.")
        if len(known) < len(images):
            notes.append(f"Cells are from {len(known):,} of {counted(len(images), 'image')}.")
        notes += known[0][2].notes if is_image else ()
    return row | {"note": " ".join(filter(None, notes))}


def _remark(result: ImageResult) -> str:
    return f"{result.problem} {REDUCED_NOTE * result.is_reduced}".strip()


def _tally(images: Sequence[Measured]) -> str:
    counts = Counter(result.status for _, result in images)
    return ", ".join(f"{counts[basis]:,} {basis}" for basis in (*Basis, DISPUTED) if counts[basis])


def _pooled(parts: Sequence[tuple[Entry, ImageResult, ClassArea]]) -> tuple[Row, str]:
    """The sums over some images, with a note. Pixels add up only if they are of one size."""
    sizes = [result.pixel_size_um for _, result, _ in parts]
    weights = [(size / 1000) ** 2 for size in sizes if size]
    row: Row = dict.fromkeys(_AREAS)
    note, has_one_size = "", True
    if len(weights) == len(parts):
        has_one_size = all(isclose(weight, weights[0]) for weight in weights)
        row["area_mm2"], row["tissue_mm2"] = _sums(parts, weights)
    elif weights or len({entry.magnification for entry, _, _ in parts}) > 1:
        return row, _NO_COMMON_UNIT
    else:
        weights, note = [1] * len(parts), _BY_PIXELS * (len(parts) > 1)
    if has_one_size:
        row["area_px"], row["tissue_px"] = _sums(parts, [1] * len(parts))
    area, tissue = _sums(parts, weights)
    row["percent_of_tissue"] = 100 * (area / tissue) if tissue else None
    if disputed := sum(r.disputed_px * w for (_, r, _), w in zip(parts, weights, strict=True)):
        row["disputed_px"] = sum(r.disputed_px for _, r, _ in parts) if has_one_size else None
        share = 100 * disputed / (tissue + disputed)
        note = f"{note} {share:.3g}% of the tissue is disputed, and left out.".strip()
    return row | dict(_stain_means([figures for *_, figures in parts], weights)), note


def _sums(
    parts: Sequence[tuple[Entry, ImageResult, ClassArea]], weights: Sequence[float]
) -> tuple[float, float]:
    """The area of the class, and of the tissue."""
    weighted = list(zip(parts, weights, strict=True))
    return (
        sum(figures.area_px * weight for (_, _, figures), weight in weighted),
        sum((result.tissue_px or 0) * weight for (_, result, _), weight in weighted),
    )


def _stain_means(
    figures: Sequence[ClassArea], weights: Sequence[float]
) -> Iterator[tuple[str, float]]:
    amounts: defaultdict[str, float] = defaultdict(float)
    areas: defaultdict[str, float] = defaultdict(float)
    for each, weight in zip(figures, weights, strict=True):
        for stain, mean in each.stain_means.items():
            amounts[stain] += mean * each.area_px * weight
            areas[stain] += each.area_px * weight
    return ((stain_column(s), amounts[s] / area) for s, area in areas.items() if area)
