"""Earlier states of an image's labels, each a whole copy of its file."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from histolens.common.files import write_bytes

GROUND_TRUTH = "ground truth"
AUTOSAVE = "autosave"
OTHER_WINDOW = "other window"
BEFORE_RESTORING = "before restoring"
KEPT_OF_EACH_KIND = 30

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


def keep_version(folder: Path, content: bytes, kind: str, time: datetime) -> None:
    """Add the file that was saved at `time`, and only then drop the oldest of its kind."""
    versions = list_versions(folder)
    if versions and kind == AUTOSAVE and versions[0].path.read_bytes() == content:
        return
    folder.mkdir(parents=True, exist_ok=True)
    write_bytes(folder / f"{time:{_TIME}}-{kind.replace(' ', '-')}.json", content)
    for version in [v for v in list_versions(folder) if v.kind == kind][KEPT_OF_EACH_KIND:]:
        version.path.unlink(missing_ok=True)
