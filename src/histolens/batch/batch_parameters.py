"""The choices of a batch run. `histolens --help` reads them, so nothing heavy is imported."""

from dataclasses import replace
from typing import Literal, TypeAlias

from histolens.common.parameter import Choice, Parameter, Switch
from histolens.slides.pixel_size import PIXEL_SIZE

Task: TypeAlias = Literal["separate", "normalize", "detect"]
FieldFormat: TypeAlias = Literal["lossless", "png", "tiff", "jpeg"]
Sharing: TypeAlias = Literal["none", "folder", "name", "group", "all"]

TASKS = Choice(
    "task",
    "Task",
    "",
    {
        "separate": "Separate stains",
        "normalize": "Normalize colours",
        "detect": "Detect ROIs",
    },
    default="normalize",
    remembered_as="batch task",
)
FIELD_FORMATS = Choice(
    "field_format",
    "Save fields as",
    "",
    {
        "lossless": "PNG, or TIFF for a TIFF",
        "png": "PNG",
        "tiff": "TIFF",
        "jpeg": "JPEG (smaller, lossy)",
    },
    default="lossless",
    remembered_as="batch format",
)
SHARING = Choice(
    "share_fit",
    "One stain fit for",
    "Tiles of one slide that share a fit match at their edges.",
    {
        "none": "each image",
        "folder": "each folder",
        "name": "each name before _",
        "group": "each patient or slide",
        "all": "all images together",
    },
    default="none",
)
PICKS = Switch(
    "picks",
    "Use the picked glass and stains for all",
    "Otherwise they hold only for the image that is open.",
)
DENSITIES = Choice(
    "densities",
    "Optical densities",
    "",
    {None: "for fields only", True: "for whole slides too", False: "never"},
)
OME = Switch("ome", "Save everything as OME-TIFF", "")
FROM_PEN = Switch(
    "from_pen",
    "ROIs from pen",
    "Mark the tissue inside pen outlines on the glass, and use no detector.",
)
MISSING_PIXEL_SIZE = replace(
    PIXEL_SIZE,
    label="Missing pixel sizes",
    help=f"{PIXEL_SIZE.help} For images that state none.",
    decimals=4,
    step=0.05,
    blank="unknown",
)

MOST_POOLED = 32
"""A shared fit or a reference pools this many images, spread evenly over those given."""

DEFAULT_MEMORY_GB = 2.0
MEMORY = Parameter(
    "memory",
    "Memory",
    "Fewer images are worked on at once if they would need more than this.",
    low=0.25,
    high=1024,
    unit="GB",
    decimals=2,
    default=DEFAULT_MEMORY_GB,
)

OPTIONS = (FROM_PEN, SHARING, PICKS, FIELD_FORMATS, DENSITIES, OME, MISSING_PIXEL_SIZE, MEMORY)
"""The form of batch options. Those that are named like a field of `Recipe` go into the recipe."""
UNUSED_OPTIONS = {
    "separate": (FROM_PEN,),
    "normalize": (FROM_PEN, DENSITIES),
    "detect": (SHARING, PICKS, FIELD_FORMATS, DENSITIES, OME),
}
