"""The tunable numbers of measurements."""

from histolens.common.parameter import Parameter

POSITIVE_THRESHOLD = Parameter(
    "threshold",
    "Positive above",
    "A pixel counts as positive for a stain if its optical density is above this.",
    0,
    2,
    unit="OD",
)
DEFAULT_POSITIVE_THRESHOLD = 0.2
