"""Which class each value of a mask stands for: stated in the file, or in a table of classes."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histolens.annotations.exchange.mask_labels import JPEG_SUFFIXES, read_labels
from histolens.annotations.exchange.outlines import Colour, hex_of, is_ignored, rgb_of
from histolens.annotations.labels.classes import MAX_ID, folded
from histolens.common.errors import HistoLensError
from histolens.common.spreadsheets import TABLE_SUFFIXES, read_sheets
from histolens.common.wording import listed
from histolens.slides.readers.mask_images import open_mask_image, read_description

FORMAT, FORMAT_VERSION = "HistoLens mask classes", 1
MASK_WORD = r"masks?|labels?|annotations?|anno|gt|ground[ _-]?truth|seg"
MASK_FOLDER = re.compile(MASK_WORD, re.IGNORECASE)
IGNORED = -1

_VALUE_HEADERS = ("value", "pixel value", "index", "id", "class id", "code", "label")
_NAME_HEADERS = ("name", "class", "class name", "label")
_COLOUR_HEADERS = ("colour", "color")
_BACKGROUND = frozenset({"background", "bg", "none", "not roi"})
_IGNORED = frozenset({"ignore", "ignored", "void", "unlabelled", "unlabeled"})


@dataclass(frozen=True)
class MaskClasses:
    """The meaning of the values of some masks. A 0 that is not listed is background."""

    source: str
    """The name of the file that states it."""
    names: Mapping[int, str]
    """By value. Background and ignored values are among them."""
    colours: Mapping[str, Colour | None]
    """The classes proper, in order."""

    def decode(self, path: Path) -> np.ndarray:
        """A mask file as int16: 0 for no class, k for the k-th of `colours`, or `IGNORED`."""
        numbers = {folded(name): number for number, name in enumerate(self.colours, 1)}
        if path.suffix.lower() in JPEG_SUFFIXES:
            if len(numbers) > 1:
                raise HistoLensError(
                    f"{path.name} is a JPEG, which blurs classes. Use PNG or TIFF."
                )
            return (read_labels(path).labels > 0).astype(np.int16)
        image, meant = open_mask_image(path), {0: 0}
        for value, name in self.names.items():
            meant[value] = numbers.get(folded(name), 0 if folded(name) in _BACKGROUND else IGNORED)
        if image.is_colour:
            meant |= {
                int(hex_of(colour)[1:], 16): number
                for number, colour in enumerate(self.colours.values(), 1)
                if colour
            }
        values = np.unique(image.labels)
        if unlisted := [value for value in values.tolist() if value not in meant]:
            shown = [f"#{value:06x}" if image.is_colour else str(value) for value in unlisted]
            raise HistoLensError(
                f"The mask {path.name} holds {listed(shown)}, which {self.source} does not list."
            )
        table = np.array([meant[value] for value in values.tolist()], np.int16)
        return table[np.searchsorted(values, image.labels)]


def description_of(colours: Mapping[str, Colour | None]) -> str:
    """The text that a mask carries whose value k is the k-th of these classes."""
    classes = [
        {"value": value, "name": name, "colour": colour and hex_of(colour)}
        for value, (name, colour) in enumerate(colours.items(), 1)
    ]
    return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, "classes": classes})


def stated_classes(path: Path) -> MaskClasses | None:
    """The classes that a mask file states itself, as those of HistoLens do."""
    text = read_description(path)
    if FORMAT not in text:
        return None
    try:
        document = json.loads(text)
        is_newer = document["format_version"] > FORMAT_VERSION
        rows = [] if is_newer else document["classes"]
        names = {int(row["value"]): str(row["name"]) for row in rows}
        colours = {str(row["name"]): row["colour"] and rgb_of(row["colour"]) for row in rows}
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise HistoLensError(f"The list of classes in {path.name} is damaged.") from error
    if is_newer:
        raise HistoLensError(f"{path.name} was saved by a newer HistoLens. Update HistoLens.")
    return MaskClasses("its list of classes", names, colours)


def classes_of_mask(path: Path) -> MaskClasses | None:
    """Those that it states or, in a folder such as `masks`, those of a table in or beside that."""
    if stated := stated_classes(path):
        return stated
    folder = path.absolute().parent
    if MASK_FOLDER.fullmatch(folder.name):
        return class_table_in(folder) or class_table_in(folder.parent)
    return None


def class_table_in(folder: Path) -> MaskClasses | None:
    """The folder's `classes.csv`, or the same as a workbook, if it has one."""
    for path in sorted(folder.iterdir()):
        if path.stem.lower() == "classes" and path.suffix.lower() in set(TABLE_SUFFIXES) - {".txt"}:
            return read_class_table(path)
    return None


def read_class_table(path: Path) -> MaskClasses:
    """Read a table with the columns `value`, `name` and perhaps `colour`."""
    for sheet in read_sheets(path):
        rows = enumerate(sheet, 1)
        for _, cells in rows:
            header = [folded(cell.replace("_", " ")) for cell in cells]
            value = _column(header, _VALUE_HEADERS)
            name = _column(header, _NAME_HEADERS, besides=value)
            if value is not None and name is not None:
                columns = value, name, _column(header, _COLOUR_HEADERS)
                return _from_rows(
                    path.name,
                    {
                        line: ["" if at is None or at >= len(row) else row[at] for at in columns]
                        for line, row in rows
                    },
                )
    raise HistoLensError(f"{path.name} needs a column headed “value” and one headed “name”.")


def _column(header: list[str], words: tuple[str, ...], besides: int | None = None) -> int | None:
    found = (header.index(word) for word in words if word in header)
    return next((column for column in found if column != besides), None)


def _from_rows(file: str, rows: Mapping[int, list[str]]) -> MaskClasses:
    names: dict[int, str] = {}
    classes: dict[str, tuple[str, Colour | None]] = {}
    for line, (text, name, colour) in rows.items():
        if not (text or name):
            continue
        where = f"Row {line} of {file}"
        if "\ufffd" in name:
            raise HistoLensError(f"{where} has letters that cannot be read. Save it as CSV UTF-8.")
        if not (re.fullmatch(r"-?\d{1,10}(\.0*)?", text) and name):
            raise HistoLensError(f"{where} needs a whole number as its value, and a name.")
        if folded(names.setdefault(int(float(text)), name)) != folded(name):
            raise HistoLensError(f"{where} gives the value {text} a second name.")
        if colour and not re.fullmatch(r"#?[0-9a-fA-F]{6}", colour):
            raise HistoLensError(f"{where} has the colour “{colour}”. Write it as #rrggbb.")
        if folded(name) not in _BACKGROUND | _IGNORED and not is_ignored(name):
            classes.setdefault(folded(name), (name, rgb_of(colour) if colour else None))
    if not 0 < len(classes) <= MAX_ID:
        raise HistoLensError(f"{file} must name 1 to {MAX_ID} classes, not {len(classes):,}.")
    return MaskClasses(file, names, dict(classes.values()))
