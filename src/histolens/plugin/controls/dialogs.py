"""Questions to the user. File dialogs start where the user last was."""

import re
from contextlib import suppress
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QInputDialog, QWidget

from histolens.common.errors import HistoLensError
from histolens.common.files import safe_name
from histolens.plugin.preferences import recall, remember
from histolens.slides import Slide, scene_name
from histolens.slides.pixel_size import PIXEL_SIZE
from histolens.slides.readers.formats import IMAGE_SUFFIXES

IMAGE_PATTERNS = " ".join(f"*{suffix}" for suffix in IMAGE_SUFFIXES)
IMAGE_FILTER = f"Fields and slides ({IMAGE_PATTERNS});;All files (*)"
TABLE_FILTER = "Tables (*.csv *.tsv *.txt *.xlsx);;All files (*)"
_FIELD_FORMATS = "PNG (*.png);;TIFF (*.tif *.tiff);;OME-TIFF (*.ome.tif);;JPEG (*.jpg *.jpeg)"
SLIDE_FORMATS = "Pyramidal TIFF (*.tif *.tiff);;OME-TIFF (*.ome.tif)"


def ask_files(parent: QWidget, title: str, filters: str) -> list[Path]:
    """Let the user choose files to open."""
    names, _ = QFileDialog.getOpenFileNames(parent, title, _last_folder(), filters)
    return [_visited(name) for name in names]


def ask_file(parent: QWidget, title: str, filters: str) -> Path | None:
    """Let the user choose one file to open."""
    name, _ = QFileDialog.getOpenFileName(parent, title, _last_folder(), filters)
    return _visited(name) if name else None


def ask_folder(parent: QWidget, title: str) -> Path | None:
    """Let the user choose a folder."""
    name = QFileDialog.getExistingDirectory(parent, title, _last_folder())
    return _visited(name) if name else None


def ask_project_folder(parent: QWidget, *, is_new: bool) -> Path | None:
    """Let the user choose the folder of a project, or one to start a project in."""
    new = "Make or choose a folder for the new project"
    return ask_folder(parent, new if is_new else "Choose the project's folder")


def ask_save_path(parent: QWidget, title: str, suggestion: str, filters: str) -> Path | None:
    """Let the user name a file to write. A name typed without a suffix gets the chosen one."""
    start = str(Path(_last_folder()) / safe_name(suggestion))
    while True:
        name, chosen = QFileDialog.getSaveFileName(parent, title, start, filters)
        if not name:
            return None
        if chosen.startswith("OME") and not name.lower().endswith((".ome.tif", ".ome.tiff")):
            name = re.sub(r"\.(tiff?|png)$", "", name, flags=re.IGNORECASE)
        if name.lower().endswith(tuple(_suffixes(filters))):
            return _visited(name)
        start = name + (_suffixes(chosen) or _suffixes(filters))[0]
        # The dialog has not asked about replacing a file of the completed name, so show it again.
        if not Path(start).exists():
            return _visited(start)


def ask_image_path(parent: QWidget, title: str, slide: Slide, kind: str) -> Path | None:
    """Let the user name a picture made from `slide`, in a format that can hold it."""
    filters = _FIELD_FORMATS if slide.is_field else SLIDE_FORMATS
    return ask_save_path(parent, title, f"{stem_of(slide)}_{kind}{_suffixes(filters)[0]}", filters)


def ask_pixel_size(parent: QWidget, current: float | None) -> float | None:
    """Let the user type a pixel size in µm. What is not one is asked for again, never altered."""
    text, demand = f"{current:g}" if current else "", "In µm:"
    while True:
        question = f"{PIXEL_SIZE.help}\n{demand}"
        text, accepted = QInputDialog.getText(parent, PIXEL_SIZE.label, question, text=text)
        if not accepted:
            return None
        with suppress(ValueError, HistoLensError):
            return PIXEL_SIZE.check(float(re.sub(r"[µμu]m\s*$", "", text).replace(",", ".")))
        demand = f"Type a number of µm from {PIXEL_SIZE.low:g} to {PIXEL_SIZE.high:g}:"


def stem_of(slide: Slide) -> str:
    """The start of the name of a file made from `slide`."""
    return (
        Path(scene_name(slide.path.name, slide.scene)).stem if slide.path else safe_name(slide.name)
    )


def _suffixes(filters: str) -> list[str]:
    return [word.split(")")[0][1:] for word in filters.replace("(", " ").split() if "*." in word]


def _last_folder() -> str:
    # The working folder of a launcher is nowhere that a user knows.
    return recall("folder", str(Path.home()))


def _visited(name: str) -> Path:
    remember("folder", str(Path(name).parent))
    return Path(name)
