"""What the user has decided about cells, as values that are stored."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveFloat

from histolens.cells.cell_parameters import POSITIVE_THRESHOLD
from histolens.common.stored import Frozen, Stored

Verdict = Literal["added", "removed", "positive", "negative"]
_Threshold = Annotated[float, Field(ge=POSITIVE_THRESHOLD.low, le=POSITIVE_THRESHOLD.high)]


class CellEdit(Frozen):
    """What the user said of the nucleus at one place, with enough to draw it if none is found."""

    verdict: Verdict
    centre: tuple[float, float]
    radius: PositiveFloat
    density: tuple[float, float, float]
    annotator: str = ""
    time: str = ""


class CellEdits(Stored):
    """All that the user has decided about one image's cells."""

    FORMAT: ClassVar[str] = "cell edits"
    CHECKSUM_SINCE: ClassVar[int | None] = 1

    edits: tuple[CellEdit, ...] = ()
    threshold: _Threshold | None = None

    def merged(self, base: "CellEdits", theirs: "CellEdits") -> "CellEdits":
        """`theirs`, with the changes that lead from `base` to these."""
        known, undone = {*base.edits, *theirs.edits}, set(base.edits) - set(self.edits)
        edits = [edit for edit in theirs.edits if edit not in undone]
        edits += [edit for edit in self.edits if edit not in known]
        threshold = theirs.threshold if self.threshold == base.threshold else self.threshold
        return CellEdits(edits=tuple(edits), threshold=threshold)

    def joined(self, other: "CellEdits") -> "CellEdits":
        """The edits of both, in the order in which they were made."""
        edits = sorted(dict.fromkeys((*self.edits, *other.edits)), key=lambda edit: edit.time)
        return CellEdits(edits=tuple(edits), threshold=self.threshold or other.threshold)


class CellSettings(Stored):
    """What holds for all images of a project."""

    FORMAT: ClassVar[str] = "cell settings"
    VERSION: ClassVar[int] = 2
    CHECKSUM_SINCE: ClassVar[int | None] = 2

    threshold: _Threshold | None = None
    for_one_run: bool = False
    """Whether a command's option set it, and the next run starts without it."""

    def joined(self, other: "CellSettings") -> "CellSettings":
        """These, unless only `other` fixes a threshold."""
        return other if self.threshold is None else self
