"""Who set a label, when, and from what."""

import getpass
import threading
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from histolens.annotations.labels.tiles import STAMP_TYPE
from histolens.common.errors import HistoLensError
from histolens.common.stored import Frozen

MAX_STAMPS = np.iinfo(STAMP_TYPE).max + 1


class Stamp(Frozen):
    """The provenance of a cell. An unmarked one has the empty stamp."""

    annotator: str = ""
    time: datetime | None = None
    source: str = ""
    """The detector that proposed the cell, or the file that it was imported from."""


class StampTable:
    """The stamps of one annotation. It only grows, so an index stays valid through undo."""

    def __init__(self) -> None:
        self._indices = {Stamp(): 0}
        self._lock = threading.Lock()

    def all(self) -> tuple[Stamp, ...]:
        """The stamps, by index."""
        with self._lock:
            return tuple(self._indices)

    def index(self, stamp: Stamp) -> int:
        """The index of `stamp`, which is added if it is new."""
        with self._lock:
            if stamp not in self._indices and len(self._indices) == MAX_STAMPS:
                raise HistoLensError(
                    f"This image has reached the limit of {MAX_STAMPS:,} minutes of editing."
                )
            return self._indices.setdefault(stamp, len(self._indices))

    def indices(self, stamps: Sequence[Stamp]) -> np.ndarray:
        """The index here of each stamp of another table."""
        return np.array([self.index(stamp) for stamp in stamps], STAMP_TYPE)

    def now(self, annotator: str, source: str = "") -> int:
        """The index of a stamp for this minute."""
        minute = datetime.now(UTC).replace(second=0, microsecond=0)
        return self.index(Stamp(annotator=annotator, time=minute, source=source))


def login_name() -> str:
    """Who annotates, until the user types a name."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return ""
