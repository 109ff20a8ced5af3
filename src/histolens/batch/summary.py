"""What came of a run, file by file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from histolens.batch.outputs.record import OutputRecord
from histolens.common.wording import counted

Status: TypeAlias = Literal["ok", "warning", "failed"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result for one input: its outputs, or why it failed."""

    file: str
    """Its path within the folder that it was found in."""
    entry: OutputRecord | None = None
    problem: str = ""
    """Why there is no entry."""
    skipped: bool = False
    """Its outputs were already there, from the same input and settings."""
    patient: str | None = None
    """Its group in its project, or in a table of groups."""

    @property
    def status(self) -> Status:
        """As in report.csv."""
        if self.entry is None:
            return "failed"
        return "warning" if self.entry.findings.warnings else "ok"

    @property
    def message(self) -> str:
        """The failure or the warnings, if any."""
        return " ".join(self.entry.findings.warnings) if self.entry else self.problem

    @property
    def line(self) -> str:
        """The message, with the file's name before it unless it starts so."""
        folder, _, name = self.file.rpartition("/")
        if self.message.startswith(f"{name} "):
            return f"{folder}/{self.message}" if folder else self.message
        return f"{self.file}: {self.message}"

    @property
    def outputs(self) -> list[str]:
        """Paths within the output folder, the main one first."""
        return self.entry.names if self.entry else []


@dataclass(frozen=True)
class Summary:
    """The result of a run: an outcome for each input, and the paths of the reports."""

    outcomes: list[Outcome]
    notes: list[str]
    table: Path
    """report.csv, or the name that it got because that file is the user's own, or is open."""
    page: Path

    @property
    def failed(self) -> list[Outcome]:
        """The inputs that have no outputs."""
        return [outcome for outcome in self.outcomes if outcome.entry is None]


def tally(outcomes: list[Outcome]) -> str:
    """One sentence, such as "12 images: 10 ok, 1 with a warning, 1 failed."."""
    statuses = [outcome.status for outcome in outcomes]
    words = {"ok": "ok", "warning": "with a warning", "failed": "failed"}
    counts = [f"{statuses.count(key):,} {word}" for key, word in words.items() if key in statuses]
    sentence = f"{counted(len(outcomes), 'image')}: {', '.join(counts)}."
    if skipped := sum(outcome.skipped for outcome in outcomes):
        sentence += f" Skipped {skipped:,} finished earlier."
    return sentence
