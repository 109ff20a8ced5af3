"""Distances that were measured on an image."""

import math
import secrets
from typing import Annotated, ClassVar

from pydantic import Field

from histolens.common.errors import HistoLensError
from histolens.common.stored import Frozen, Stored

MAX_RULERS = 200

_Place = Annotated[float, Field(ge=0, le=1e9)]


class Ruler(Frozen):
    """A straight line. Its ends are (row, column) in pixels, from the image's top left corner.

    >>> ruler = Ruler(start=(0, 0), end=(3000, 4000))
    >>> ruler.reading(0.25), ruler.reading(0.01), ruler.reading(None)
    ('1.25 mm', '50.0 µm', '5,000 px')
    """

    id: str = Field(default_factory=lambda: secrets.token_hex(8), max_length=64)
    start: tuple[_Place, _Place]
    end: tuple[_Place, _Place]

    def reading(self, pixel_size_um: float | None) -> str:
        """The length in µm or mm, or in pixels if their size is unknown."""
        pixels = math.dist(self.start, self.end)
        if pixel_size_um is None:
            return f"{pixels:,.0f} px"
        length = pixels * pixel_size_um
        if round(length) >= 1000:
            return f"{length / 1000:.2f} mm"
        return f"{length:.0f} µm" if length >= 99.95 else f"{length:.1f} µm"


class Rulers(Stored):
    """An image's rulers. A ruler that is moved gets a new id, so copies merge in any order."""

    FORMAT: ClassVar[str] = "rulers"
    VERSION: ClassVar[int] = 2
    CHECKSUM_SINCE: ClassVar[int | None] = 2

    lines: tuple[Ruler, ...] = ()
    removed: tuple[str, ...] = ()
    """The ids of deleted rulers, which an older copy must not bring back."""

    def joined(self, other: "Rulers") -> "Rulers":
        """What either has added, less what either has removed."""
        removed = {*self.removed, *other.removed}
        kept = {line.id: line for line in (*self.lines, *other.lines) if line.id not in removed}
        return Rulers(lines=tuple(kept.values()), removed=tuple(sorted(removed)))

    def with_line(self, line: Ruler) -> "Rulers":
        """These and one more."""
        if len(self.lines) >= MAX_RULERS:
            raise HistoLensError(f"An image holds at most {MAX_RULERS} rulers. Delete one first.")
        return self.joined(Rulers(lines=(line,)))

    def without(self, line: Ruler) -> "Rulers":
        """These, with one deleted."""
        return self.joined(Rulers(removed=(line.id,)))

    def back_to(self, earlier: "Rulers") -> "Rulers":
        """The lines of `earlier` again. Those that were deleted since return under new ids."""
        now, then = ({(x.start, x.end): x for x in each.lines} for each in (self, earlier))
        lines = tuple(Ruler(start=start, end=end) for start, end in then.keys() - now.keys())
        removed = tuple(now[ends].id for ends in now.keys() - then.keys())
        return self.joined(Rulers(lines=lines, removed=removed))
