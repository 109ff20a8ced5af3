"""An output folder, in which a run replaces only what an earlier run made."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from histolens.batch.outputs.naming import Names
from histolens.batch.outputs.record import PRIVATE_FOLDER, REPORT_TASK, BatchRecord, OutputRecord
from histolens.batch.recipe import Recipe, short_hash
from histolens.common.errors import HistoLensError, cause_of, too_long
from histolens.common.files import delete_file, patiently, write_bytes

_LONGEST_PRIVATE = 60
"""Characters that the path of a staged output usually adds to the folder's."""


def staged_path(stem: Path, ending: str) -> Path:
    """Where an output waits, whole, until `OutputFolder.place` gives it its name."""
    return stem.with_name(stem.name + ending)


def keep_recipe(recipe: Recipe, out: Path) -> Path:
    """Store `recipe` in an output folder, under a name of its own that no later run replaces."""
    content = recipe.to_bytes()
    path = out / PRIVATE_FOLDER / "recipes" / f"{short_hash(content.decode())}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, content, durable=False)
    return path


class OutputFolder:
    """Outputs are written to a hidden staging folder, recorded, and only then moved into view.

    So a run that is killed leaves no file that looks finished, and none that it cannot account for.
    """

    def __init__(self, path: Path, task: str, staging: Path) -> None:
        self.path = path
        self.staging = staging
        self.record = BatchRecord(path)
        self.names = Names(entry.base for entry in self.record if entry.task == task)

    @classmethod
    @contextmanager
    def open(cls, path: Path, task: str) -> Iterator["OutputFolder"]:
        """Create the folder if need be, and keep other runs out of it."""
        if problem := too_long(path, _LONGEST_PRIVATE):
            raise HistoLensError(f"Cannot use {path} as the output folder: {problem}.")
        private = path / PRIVATE_FOLDER
        lock = FileLock(private / "lock", blocking=False)
        try:
            (private / "previews").mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise HistoLensError(
                f"Another run is writing to {path}. Wait for it, or choose another folder."
            ) from error
        except OSError as error:
            cause = "it is a file" if path.is_file() else cause_of(error)
            raise HistoLensError(f"Cannot use {path} as the output folder: {cause}.") from error
        try:
            staging = private / "staging" / secrets.token_hex(4)
            shutil.rmtree(staging.parent, ignore_errors=True)
            staging.mkdir(parents=True)
            yield cls(path, task, staging)
        finally:
            shutil.rmtree(private / "staging", ignore_errors=True)
            lock.release()

    def picture(self, entry: OutputRecord) -> str | None:
        """The before-and-after picture that was placed with an entry, as the `src` of an image."""
        with suppress(OSError, UnicodeError):
            return self._picture_path(entry).read_text("ascii")
        return None

    def _picture_path(self, entry: OutputRecord) -> Path:
        return self.path / PRIVATE_FOLDER / "previews" / short_hash(entry.task, entry.base)

    def place(self, entry: OutputRecord, stem: Path, picture: str | None = None) -> OutputRecord:
        """Move the outputs staged at `stem` into view, in place of that input's earlier ones.

        The entry that is returned has another base if a file of the user's was in the way.
        """
        earlier = self.record.get(entry.task, entry.source)
        replaced = earlier.untouched_outputs(self.path) if earlier else []
        placed = entry
        while any(
            os.path.lexists(self.path / name) and self.path / name not in replaced
            for name in placed.names
        ):
            placed = entry.model_copy(update={"base": self.names.claim(entry.base)})
        for path in (self.path / name for name in placed.names):
            if problem := too_long(path):
                raise HistoLensError(f"Could not write {path}: {problem}.")
        (self.path / placed.names[0]).parent.mkdir(parents=True, exist_ok=True)
        if picture:
            self._picture_path(placed).write_text(picture, "ascii")
        for path in replaced:
            delete_file(path)
        self.record.append(placed)
        for ending, name in zip(placed.outputs, placed.names, strict=True):
            patiently(partial(staged_path(stem, ending).replace, self.path / name))
        return placed

    def remove_reports(self) -> list[Path]:
        """Delete the reports of earlier runs. Returns those that another program holds open."""
        held = []
        for entry in self.record:
            for path in entry.untouched_outputs(self.path) if entry.task == REPORT_TASK else ():
                try:
                    path.unlink(missing_ok=True)
                except OSError:
                    held.append(path)
        return held

    def discard(self, stem: Path) -> None:
        """Free the space of outputs that were staged for an input that then failed."""
        for path in self.staging.glob(f"{stem.name}[._]*"):
            with suppress(OSError):
                path.unlink()
