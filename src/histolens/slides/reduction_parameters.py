"""The margin of a reduced slide, and the words by which such a slide is known."""

import re
from pathlib import Path

from histolens.common.parameter import Parameter

MARGIN = Parameter(
    "margin_um",
    "Margin",
    "How far around each ROI full quality is kept. Without a pixel size, 1 µm is 2 pixels.",
    low=0,
    high=500,
    unit="µm",
    default=30.0,
    decimals=1,
    step=10,
    remembered_as="reduced slide margin",
)
ASSUMED_PIXEL_UM = 0.5

REDUCED_MARK = "HistoLens reduced slide"
REDUCED_DESCRIPTION = (
    f"{REDUCED_MARK}, format version 1. Only the regions of interest and a margin have full "
    "quality. Elsewhere detail was removed: do not measure or diagnose there."
)
REDUCED_NOTE = "This is a reduced slide: it is blurred outside its ROIs, so do not measure there."


def reduced_path(path: Path) -> Path:
    """`path`, with a name that says that the slide is reduced."""
    if re.search(r"(?<![a-z])reduced", path.name, re.IGNORECASE):
        return path
    return path.with_name(re.sub(r"(?i)(\.ome)?\.\w+$", r"_reduced\g<0>", path.name))
