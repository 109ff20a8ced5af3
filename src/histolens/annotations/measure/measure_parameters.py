"""The tunable numbers of measurements."""

from histolens.common.parameter import Parameter

DEFAULT_POSITIVE_THRESHOLD = 0.2
POSITIVE_THRESHOLD = Parameter(
    "threshold",
    "Positive above",
    "A pixel counts as positive for a stain if its optical density is above this.",
    0,
    2,
    unit="OD",
    default=DEFAULT_POSITIVE_THRESHOLD,
    remembered_as="positive threshold",
)
