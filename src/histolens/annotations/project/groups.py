"""Which patient or slide each image comes from, read from a table as people save it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from histolens.annotations.labels.classes import folded
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.spreadsheets import read_sheets
from histolens.common.wording import counted, listed
from histolens.slides.readers.formats import IMAGE_SUFFIXES

_HEADER_ROWS = 50
_MAX_MAGNIFICATION = 2000
# In order of preference. A table's "group" may well be its treatment arm, so patients come first.
_GROUP_HEADERS = ("patient", "case", "subject", "donor", "animal", "group", "specimen", "slide")
_IMAGE_HEADERS = ("path", "file", "image", "stem", "field", "name", "slide", "sample", "id")
_MAGNIFICATION_HEADERS = ("magnification", "mag", "objective")
_HEADER_ENDINGS = ("", "s", "id", "no", "nr", "number", "code", "path", "file", "filename", "name")
_UNKNOWN = frozenset(
    {"", "-", "--", "–", "?", "#n/a", "n/a", "na", "nan", "none", "null", "unknown"}
)


class NoGroupColumnsError(HistoLensError):
    """The table has no columns of images and groups."""


@dataclass(frozen=True)
class GroupRow:
    """What the table says about one image."""

    name: str
    group: str | None
    magnification: float | None
    line: int


@dataclass(frozen=True)
class GroupTable:
    """The rows of a table, and the heading of the column that gave the groups."""

    name: str
    column: str
    rows: tuple[GroupRow, ...]

    def match(self, images: Iterable[PathLike]) -> list[GroupRow | None]:
        """The row of each image, or None.

        A row may give the name with or without its suffix or folders, in any letter case.
        """
        by_stem = defaultdict(list)
        for row in self.rows:
            name = _Name.of(row.name)
            by_stem[name.key].append((name, row))
        names = list(map(_Name.of, images))
        fits = [self._best(image, by_stem[image.key]) for image in names]
        # A row that names one image exactly is not also lent to its namesake in another folder.
        taken = {row for row, is_exact in fits if is_exact}
        return [row if is_exact or row not in taken else None for row, is_exact in fits]

    def _best(
        self, image: "_Name", candidates: list[tuple["_Name", GroupRow]]
    ) -> tuple[GroupRow | None, bool]:
        """The row most like `image`, and whether no part of its name contradicts the image's."""
        if not candidates:
            return None, False
        likeness = {row: image.likeness(name) for name, row in candidates}
        best = max(likeness.values())
        first, *others = (row for row in likeness if likeness[row] == best)
        for other in others:
            if other.group != first.group:
                raise HistoLensError(
                    f"In {self.name}, rows {first.line} and {other.line} both fit {first.name} but "
                    f"give different groups ({first.group or 'none'} and {other.group or 'none'}). "
                    "Remove one, or add each image's folder to its name."
                )
        return first, best.stem and best.all_folders

    def summary(self, matches: Sequence[GroupRow | None]) -> str:
        """What `match` found, for a status line."""
        found = Counter(row.group for row in matches if row and row.group)
        text = (
            f"Column “{self.column}” of {self.name} puts {found.total():,} of "
            f"{counted(len(matches), 'image')} in {counted(len(found), 'group')}."
        )
        used = {_Name.of(row.name) for row in matches if row}
        unused = [row.name for row in self.rows if _Name.of(row.name) not in used]
        if blank := [row.name for row in matches if row and not row.group]:
            text += f" It gives none for {listed(blank, 3)}."
        return f"{text} No image is called {listed(unused)}." if unused else text


@dataclass(frozen=True)
class _Name:
    """An image's name in a normal form, so that different spellings compare equal."""

    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def of(cls, name: PathLike) -> "_Name":
        path = PurePosixPath(folded(str(name)).replace("\\", "/"))
        suffix = path.suffix if path.suffix in IMAGE_SUFFIXES else ""
        stem = path.name.removesuffix(suffix).removesuffix(".ome")
        return cls(path.parts[-2::-1], stem, suffix)

    @property
    def key(self) -> str:
        # A spreadsheet turns the name 007 into the number 7.
        return self.stem.lstrip("0") if self.stem.isdigit() else self.stem

    def likeness(self, row: "_Name") -> "_Likeness":
        same = [a == b for a, b in zip(self.folders, row.folders, strict=False)]
        shared = [*same, False].index(False)
        suffix = 2 if self.suffix == row.suffix else int(not row.suffix)
        return _Likeness(self.stem == row.stem, shared, all(same), suffix)


class _Likeness(NamedTuple):
    """How well a row's name fits an image, in order of importance."""

    stem: bool
    shared_folders: int
    all_folders: bool
    suffix: int


def read_groups(path: PathLike) -> GroupTable:
    """Read a CSV file or Excel workbook with a column of images and a column of groups.

    >>> with open("groups.csv", "w") as file:
    ...     print("image,patient", file=file)
    ...     print("a.png,P1", file=file)
    >>> [row and row.group for row in read_groups("groups.csv").match(["a.png", "b.png"])]
    ['P1', None]
    """
    name = Path(path).name
    for sheet in read_sheets(path):
        rows = enumerate(sheet, 1)
        for _, header in islice(rows, _HEADER_ROWS):
            group = _find_column(header, _GROUP_HEADERS)
            image = _find_column(header, _IMAGE_HEADERS, besides=group)
            if group is not None and image is not None:
                columns = (image, group, _find_column(header, _MAGNIFICATION_HEADERS))
                found = tuple(_read_rows(rows, header, columns, name))
                if not found:
                    raise HistoLensError(f"{name} has headings, but no images under them.")
                return GroupTable(name, header[group], found)
    raise NoGroupColumnsError(
        f"{name} needs a column headed “image” or “file”, and one headed “patient”, “slide” or "
        "“group”. A CSV file should be saved as “CSV UTF-8”."
    )


def _find_column(header: list[str], words: Sequence[str], besides: int | None = None) -> int | None:
    """The column headed by the first of `words`, alone or as in "Patient ID" or "file_name"."""
    keys = [re.sub(r"\(.*?\)|[\W_]", "", folded(cell[:100])) for cell in header]
    for word in words:
        for ending in _HEADER_ENDINGS:
            if word + ending in keys and keys.index(word + ending) != besides:
                return keys.index(word + ending)
    return None


def _read_rows(
    rows: Iterator[tuple[int, list[str]]],
    header: list[str],
    columns: tuple[int, int, int | None],
    file: str,
) -> Iterator[GroupRow]:
    spellings: dict[str, str] = {}
    for line, cells in rows:
        name, group, power = ("" if i is None or i >= len(cells) else cells[i] for i in columns)
        if any(mark in name + group + power for mark in "\r\n"):
            raise HistoLensError(
                f"Row {line} of {file} has a line break in a cell, or an unclosed quotation mark."
            )
        if not name or cells == header:
            continue
        if "\ufffd" in name + group:
            raise HistoLensError(
                f"Row {line} of {file} has letters that cannot be read. Save it as “CSV UTF-8” "
                "or as an Excel workbook."
            )
        # "P1" and "p1" must be one group, or a patient would be in both training and testing.
        known = None if folded(group) in _UNKNOWN else spellings.setdefault(folded(group), group)
        yield GroupRow(name, known, _magnification(power, f"Row {line} of {file}"), line)


def _magnification(text: str, where: str) -> float | None:
    if folded(text) in _UNKNOWN:
        return None
    try:
        power = float(folded(text).strip("x×").replace(",", "."))
    except ValueError:
        power = -1
    if not 0 <= power <= _MAX_MAGNIFICATION:
        raise HistoLensError(f"{where} has the magnification “{text}”. Write it as 20 or 20x.")
    return power or None
