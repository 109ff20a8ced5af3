"""Existing ground truth: a folder of images beside a folder of masks."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from histolens import slides
from histolens.annotations.exchange.mask_classes import (
    IGNORED,
    MASK_FOLDER,
    MASK_WORD,
    MaskClasses,
    class_table_in,
    stated_classes,
)
from histolens.annotations.exchange.mask_files import check_mask_size, evident_ignore_value
from histolens.annotations.exchange.mask_labels import read_labels
from histolens.annotations.exchange.outlines import ROI_CLASS, Colour
from histolens.annotations.labels.classes import folded
from histolens.annotations.project.groups import GroupRow, NoGroupColumnsError, read_groups
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress
from histolens.common.spreadsheets import TABLE_SUFFIXES
from histolens.common.threads import thread_map
from histolens.common.wording import counted, listed

_IMAGE_FOLDER = re.compile(r"images?|imgs?", re.IGNORECASE)
_MASK_ENDING = re.compile(rf"[ _.-]({MASK_WORD})$")
_TABLE_STEMS = ("index", "groups")


@dataclass(frozen=True)
class MaskPair:
    """An image and its mask."""

    name: str
    """The image's path within the folder."""
    image: Path
    mask: Path
    group: str | None = None
    magnification: float | None = None
    ignore: int | None = None
    """The value in this mask that says neither ROI nor Not ROI."""
    on_white: bool = False
    """The masks of its folder are drawn on white, so that a plain white one is empty."""
    classes: MaskClasses | None = None
    """What its values mean. Without that, all but the background is ROI."""

    @property
    def colours(self) -> Mapping[str, Colour | None]:
        """Its classes, in order."""
        return self.classes.colours if self.classes else {ROI_CLASS: None}

    def decode(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Its labels, where k is the k-th of `colours`, and the ignored pixels."""
        if self.classes is None:
            return decode_mask(self.mask, shape, self.ignore, self.on_white)
        labels = self.classes.decode(self.mask)
        check_mask_size(self.mask, labels.shape, shape)
        return labels.clip(0).astype(np.uint8), labels == IGNORED


@dataclass(frozen=True)
class MaskFolder:
    """The pairs that were found, and what the user should know about the rest."""

    pairs: list[MaskPair]
    notes: list[str]

    @property
    def colours(self) -> dict[str, Colour | None]:
        """The classes of all masks, in order."""
        classes: dict[str, tuple[str, Colour | None]] = {}
        for pair in self.pairs:
            for name, colour in pair.colours.items():
                classes.setdefault(folded(name), (name, colour))
        return dict(classes.values())


def pair_masks(
    folder: PathLike, ignore: int | None = None, progress: Progress = no_progress
) -> MaskFolder:
    """Pair images with masks by name, and take their groups from `index.csv` if there is one.

    Masks are in `masks/` beside `images/`, or next to their images as `NAME_mask.png`. Without an
    `ignore` value, it is 128 in masks of 0, 128 and 255, and 255 in masks of small labels.
    A `classes.csv` says instead what each value means.
    """
    folder = Path(folder)
    notes: list[str] = []
    matched = _match(folder, notes)
    if not matched:
        raise HistoLensError(
            f"{folder.name} has no images with masks. Put them, under the same names, in folders "
            f"called “images” and “masks”. {' '.join(notes)}".strip()
        )
    rows = _group_rows(folder, list(matched), notes)
    named = _named_classes(folder, list(matched.values()), ignore)
    masks = [mask for mask in matched.values() if mask not in named]
    surveys = _survey(masks, False, progress)
    grounds = Counter(survey.on_white for survey in surveys)
    on_white = grounds[True] > 0 and grounds[False] == 0
    if on_white:
        notes.append("The masks are drawn on white, which is read as Not ROI.")
        surveys = _survey(masks, True, progress)
    ignores = [ignore] * len(masks)
    if ignore is None:
        ignores = _ignore_values([survey.values for survey in surveys], notes)
    ignore_of = dict(zip(masks, ignores, strict=True))
    pairs = [
        MaskPair(
            image.relative_to(folder).as_posix(),
            image,
            mask,
            row.group if row else None,
            row.magnification if row else None,
            ignore_of.get(mask),
            on_white,
            named.get(mask),
        )
        for (image, mask), row in zip(matched.items(), rows, strict=True)
    ]
    return MaskFolder(pairs, notes)


def decode_mask(
    path: PathLike, shape: tuple[int, ...], ignore: int | None = None, on_white: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The ROI and the ignored pixels of a mask for an image of `shape`.

    Every label but the background is ROI, except `ignore` and negative labels.
    """
    stated_classes(Path(path))  # A damaged list of classes is an error, never one class.
    labels = read_labels(path, on_white).labels
    check_mask_size(path, labels.shape, shape)
    ignored = labels < 0 if ignore is None else (labels < 0) | (labels == ignore)
    return (labels > 0) & ~ignored, ignored


def _named_classes(
    folder: Path, masks: Sequence[Path], ignore: int | None
) -> dict[Path, MaskClasses]:
    """The classes of each mask that has any: its own, or those of the nearest table."""
    tables = cache(class_table_in)
    found = {}
    for mask in masks:
        stated = None
        # `MaskPair.decode` reports a bad file, so that it fails alone.
        with suppress(HistoLensError):
            stated = stated_classes(mask)
        places = (place for place in mask.parents if place.is_relative_to(folder))
        if classes := stated or next(filter(None, map(tables, places)), None):
            names = {**classes.names, **({} if ignore is None else {ignore: "ignore"})}
            found[mask] = replace(classes, names=names)
    return found


def _match(folder: Path, notes: list[str]) -> dict[Path, Path]:
    """The mask of each image that has exactly one."""
    images: dict[PurePosixPath, list[Path]] = defaultdict(list)
    masks: list[tuple[PurePosixPath, Path]] = []
    for path, relative in slides.find_images([folder]):
        *parents, name = map(folded, relative.parts)
        places = [
            p for p in parents if not (_IMAGE_FOLDER.fullmatch(p) or MASK_FOLDER.fullmatch(p))
        ]
        key = PurePosixPath(*places, _without_suffix(name))
        beside = places == parents and _MASK_ENDING.search(key.name)
        if beside or any(map(MASK_FOLDER.fullmatch, parents)):
            masks.append((key, path))
        else:
            images[key].append(path)

    masks_of: dict[Path, list[Path]] = {path: [] for paths in images.values() for path in paths}
    spare = []
    for key, mask in masks:
        owners = images.get(key) or images.get(key.parent / _MASK_ENDING.sub("", key.name), [])
        if len(owners) > 1:
            # Of a.jpg and a.png, only a mask such as a.jpg.png says which it is for.
            owners = [image for image in owners if folded(image.name) == folded(mask.stem)]
        if len(owners) == 1:
            masks_of[owners[0]].append(mask)
        else:
            spare.append(mask)
    for problem, paths in (
        ("No mask for", [image for image, found in masks_of.items() if not found]),
        ("More than one mask for", [image for image, found in masks_of.items() if found[1:]]),
        ("No one image for the mask", spare),
    ):
        if paths:
            notes.append(f"{problem} {listed([path.name for path in paths])}: left out.")
    return {image: found[0] for image, found in masks_of.items() if len(found) == 1}


def _without_suffix(name: str) -> str:
    """The name without its image extensions, even in "field.jpg.png" and "field.ome.tif"."""
    while (path := PurePosixPath(name)).suffix in (*slides.IMAGE_SUFFIXES, ".ome"):
        name = path.stem
    return name


def _group_rows(folder: Path, images: list[Path], notes: list[str]) -> list[GroupRow | None]:
    tables = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in TABLE_SUFFIXES]
    for path in tables:
        if path.stem.lower() in _TABLE_STEMS:
            try:
                table = read_groups(path)
            except NoGroupColumnsError as error:
                notes.append(f"No groups were read: {error}")
                continue
            rows = table.match(images)
            notes.append(table.summary(rows))
            return rows
    return [None] * len(images)


def _ignore_values(found: list[frozenset[int]], notes: list[str]) -> list[int | None]:
    """Each mask's ignore value. For a mask that holds only that value, the others decide."""
    if any(map(len, found)) and not any(0 in values for values in found):
        notes.append("No mask has any background (0), so all their pixels are ROI.")
    labels = [values - {0} for values in found]
    plain = list(map(evident_ignore_value, labels))
    in_use = set(plain)
    ignores = [
        min(values) if len(values) == 1 and values <= in_use else value
        for values, value in zip(labels, plain, strict=True)
    ]
    for value, count in Counter(filter(None, ignores)).items():
        notes.append(f"The value {value} is ignored in {counted(count, 'mask')}.")
    return ignores


class _Survey(NamedTuple):
    values: frozenset[int]
    on_white: bool | None


def _survey(masks: list[Path], on_white: bool, progress: Progress) -> list[_Survey]:
    def survey(mask: Path) -> _Survey:
        try:
            read = read_labels(mask, on_white)
        except HistoLensError:
            # `decode_mask` reports it, so that a bad file fails alone.
            return _Survey(frozenset(), None)
        return _Survey(frozenset(np.unique(read.labels).tolist()), read.on_white)

    found: list[_Survey] = []
    for each in thread_map(survey, masks):
        progress(len(found) / len(masks), "Reading the masks")
        found.append(each)
    return found
