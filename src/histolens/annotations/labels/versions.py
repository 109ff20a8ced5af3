"""Earlier states of an image's labels, each a whole copy of its file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from histolens.annotations.labels.label_files import SavedLabels
from histolens.common.errors import DamagedFileError
from histolens.common.files import delete_file, patiently, write_bytes

GROUND_TRUTH = "ground truth"
AUTOSAVE = "autosave"
OTHER_WINDOW = "other window"
BEFORE_RESTORING = "before restoring"
BEFORE_MERGING = "before merging"
MERGED_IN = "merged in"
SET_ASIDE = "set aside"
KEPT_OF_EACH_KIND = 30
LAST_SAVE = "last.json"
"""A second copy of the labels file, from which a lost one is restored."""

_TIME = "%Y%m%dT%H%M%S%fZ"


@dataclass(frozen=True)
class Version:
    """One kept copy."""

    path: Path
    time: datetime
    kind: str


def list_versions(folder: Path) -> list[Version]:
    """The versions in an image's folder, newest first."""
    versions = []
    for path in sorted(folder.glob("*.json"), reverse=True):
        time, _, kind = path.stem.partition("-")
        with suppress(ValueError):
            moment = datetime.strptime(time, _TIME).replace(tzinfo=UTC)
            versions.append(Version(path, moment, kind.replace("-", " ")))
    return versions


def good_versions(folder: Path) -> Iterator[tuple[Version, SavedLabels]]:
    """The copy of the last save and then the versions, newest first, but for damaged ones."""
    last = folder / LAST_SAVE
    found = [Version(last, saved_time(last), AUTOSAVE)] if last.exists() else []
    for version in found + list_versions(folder):
        with suppress(DamagedFileError):
            yield version, SavedLabels.read(version.path)


def last_good_version(folder: Path) -> tuple[Version, SavedLabels] | None:
    """The newest sound copy of what the labels file has held."""
    own = (pair for pair in good_versions(folder) if pair[0].kind not in (MERGED_IN, SET_ASIDE))
    return next(own, None)


def saved_time(path: Path) -> datetime:
    """When a file was last written."""
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def keep_file(folder: Path, path: Path, kind: str) -> None:
    """Add a file as it is now."""
    keep_version(folder, patiently(path.read_bytes), kind, saved_time(path))


def retire_file(folder: Path, path: Path, kind: str) -> None:
    """Move a file among the versions."""
    keep_file(folder, path, kind)
    delete_file(path)


def keep_version(folder: Path, content: bytes, kind: str, time: datetime) -> None:
    """Add the file that was saved at `time`, and only then drop the oldest of its kind."""
    versions = list_versions(folder)
    if versions and kind == AUTOSAVE and patiently(versions[0].path.read_bytes) == content:
        return
    folder.mkdir(parents=True, exist_ok=True)
    # Some drives and sync services keep times only to the second, so two files can share one.
    while (path := folder / f"{time:{_TIME}}-{kind.replace(' ', '-')}.json").exists():
        if patiently(path.read_bytes) == content:
            return
        time += timedelta(microseconds=1)
    write_bytes(path, content)
    for version in [v for v in versions if v.kind == kind][KEPT_OF_EACH_KIND - 1 :]:
        # One that is held open goes next time.
        with suppress(OSError):
            version.path.unlink()
