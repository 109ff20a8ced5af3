"""The record of finished outputs, which lets a rerun skip them and tell them from other files."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Self, TypeAlias

from pydantic import Field, model_validator

from histolens.common.errors import HistoLensError
from histolens.common.files import patiently, write_bytes
from histolens.common.stored import Frozen, Stored
from histolens.slides import fingerprint

PRIVATE_FOLDER = ".histolens"
REPORT_TASK = "report"
"""The reports are recorded like any output, under this task."""

Colour: TypeAlias = tuple[float, float, float]


class ImageFacts(Frozen):
    """What was learnt about one image, for the reports."""

    staining: str = ""
    """The stain set that it was taken to have."""
    labels: str = ""
    """For an image of a project, what its ROIs rest on, such as "corrected"."""
    warnings: tuple[str, ...] = ()
    figures: dict[str, float] = Field(default_factory=dict)
    """By their columns in report.csv."""
    doubt: float = 0
    """Higher for a result that deserves a look sooner."""
    before: Colour | None = None
    """The mean RGB colour of the tissue, if there is any."""
    after: Colour | None = None


class OutputRecord(Stored):
    """One finished piece of work: a line of the record."""

    FORMAT = "batch record"
    VERSION = 2

    task: str
    source: str
    """The input's path, relative to the output folder."""
    content: str = ""
    """The input's fingerprint."""
    treatment: str = ""
    """A hash of every setting that shaped the outputs."""
    base: str = ""
    """What the outputs' paths start with."""
    outputs: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of each output, by the ending after `base`. The main one is first."""
    findings: ImageFacts = ImageFacts()

    @model_validator(mode="after")
    def _stay_inside(self) -> Self:
        for name in (f"{self.base}_", *self.names):
            if Path(name).anchor or ".." in Path(name).parts:
                raise ValueError(f"{name} lies outside the output folder.")
        return self

    @property
    def names(self) -> list[str]:
        """The outputs' paths in the output folder."""
        return [self.base + ending for ending in self.outputs]

    def untouched_outputs(self, folder: Path) -> list[Path]:
        """The outputs that are still as they were written. An edited one is the user's own."""
        untouched = []
        for name, written in zip(self.names, self.outputs.values(), strict=True):
            with suppress(OSError, HistoLensError):
                if fingerprint(folder / name) == written:
                    untouched.append(folder / name)
        return untouched


class BatchRecord:
    """One line for each entry, only ever appended to, so that a kill costs at most one line."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / PRIVATE_FOLDER / "record.jsonl"
        self._entries = {(entry.task, entry.source): entry for entry in self._read()}

    def __iter__(self) -> Iterator[OutputRecord]:
        return iter(self._entries.values())

    def key(self, path: Path) -> str:
        """An input's absolute `path` as the record stores it: relative to the output folder."""
        try:
            return os.path.relpath(path, self.folder).replace(os.sep, "/")
        except ValueError:  # on another Windows drive
            return path.as_posix()

    def source_path(self, entry: OutputRecord) -> Path:
        """The absolute path of an entry's input."""
        return Path(os.path.normpath(self.folder / PurePosixPath(entry.source)))

    def get(self, task: str, source: str) -> OutputRecord | None:
        """The newest entry for an input."""
        return self._entries.get((task, source))

    def relink(self, entry: OutputRecord, source: str) -> None:
        """Note that an entry's input has moved. `compact` stores the change."""
        del self._entries[entry.task, entry.source]
        self._entries[entry.task, source] = entry.model_copy(update={"source": source})

    def append(self, entry: OutputRecord) -> None:
        """Add an entry, which supersedes any other for its task and input."""
        with patiently(lambda: self._path.open("ab")) as lines:
            lines.write(entry.to_bytes() + b"\n")
        self._entries[entry.task, entry.source] = entry

    def compact(self) -> None:
        """Drop superseded and torn lines. Call it before the first `append`."""
        content = b"".join(entry.to_bytes() + b"\n" for entry in self)
        write_bytes(self._path, content, durable=bool(content))

    def _read(self) -> Iterator[OutputRecord]:
        if not self._path.is_file():
            return
        with patiently(lambda: self._path.open("rb")) as lines:
            for line in lines:
                try:
                    yield OutputRecord.from_bytes(line, str(self._path))
                except HistoLensError as error:
                    if not isinstance(error.__cause__, json.JSONDecodeError | UnicodeError):
                        raise
