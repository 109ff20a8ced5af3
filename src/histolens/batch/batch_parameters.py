"""The choices of a batch run. `histolens --help` reads them, so nothing heavy is imported."""

from typing import Literal, TypeAlias

from histolens.common.parameter import Parameter

Task: TypeAlias = Literal["separate", "normalize", "detect"]
FieldFormat: TypeAlias = Literal["lossless", "png", "tiff", "jpeg"]
Sharing: TypeAlias = Literal["none", "folder", "name", "group", "all"]

TASKS: dict[Task, str] = {
    "separate": "Separate stains",
    "normalize": "Normalize colours",
    "detect": "Detect ROIs",
}
FIELD_FORMATS: dict[FieldFormat, str] = {
    "lossless": "PNG, or TIFF for a TIFF",
    "png": "PNG",
    "tiff": "TIFF",
    "jpeg": "JPEG (smaller, lossy)",
}
SHARING: dict[Sharing, str] = {
    "none": "each image",
    "folder": "each folder",
    "name": "each name before _",
    "group": "each patient or slide",
    "all": "all images together",
}

MOST_POOLED = 32
"""A shared fit or a reference pools this many images, spread evenly over those given."""

MEMORY = Parameter(
    "memory",
    "Memory",
    "Fewer images are worked on at once if they would need more than this.",
    low=0.25,
    high=1024,
    unit="GB",
)
DEFAULT_MEMORY_GB = 2.0
