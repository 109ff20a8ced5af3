"""Which of a project's images are listed, and in what order."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from histolens.annotations.project.entries import Entry, Status


def natural_key(text: str) -> list[Any]:
    """A sort key under which "P2" comes before "P10"."""
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


ORDERS: dict[str, Callable[[Entry], Any]] = {
    "As added": lambda entry: 0,
    "By name": lambda entry: natural_key(entry.name),
    "By status": lambda entry: list(Status).index(entry.status),
    "By patient": lambda entry: (entry.group is None, natural_key(entry.group or "")),
    "By uncertainty": lambda entry: 1 if entry.uncertainty is None else -entry.uncertainty,
}


@dataclass(frozen=True)
class Listing:
    """An order out of `ORDERS`, and filters that an image must all pass."""

    order: str = "As added"
    statuses: frozenset[Status] = frozenset(Status)
    patient: str | None = None
    min_uncertainty: float | None = None

    def of(self, entries: Iterable[Entry]) -> tuple[Entry, ...]:
        """The listed entries, in order."""
        return tuple(sorted(filter(self._passes, entries), key=ORDERS[self.order]))

    def neighbour(self, entries: Iterable[Entry], image_id: str | None, step: int) -> Entry | None:
        """The listed entry after (1) or before (-1) an image, which need not be listed itself."""
        ordered = sorted(entries, key=ORDERS[self.order])
        row = next((row for row, entry in enumerate(ordered) if entry.id == image_id), None)
        if row is not None:
            ordered = ordered[:row][::-1] if step < 0 else ordered[row + step :]
        return next(filter(self._passes, ordered), None)

    def _passes(self, entry: Entry) -> bool:
        least, doubt = self.min_uncertainty, entry.uncertainty
        return (
            entry.status in self.statuses
            and self.patient in (None, entry.group)
            and (least is None or (doubt is not None and doubt >= least))
        )
