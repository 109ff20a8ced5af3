"""The settings of cell counting, with their ranges and meanings."""

from histolens.common.parameter import Parameter, Switch

POSITIVE_THRESHOLD = Parameter(
    "threshold",
    "Positive above",
    "A nucleus is positive if the mean optical density of its chromogen is above this.",
    0.02,
    2.0,
    unit="OD",
    logarithmic=True,
)
ONE_THRESHOLD = Switch(
    "one_threshold",
    "Same threshold for all images",
    "Fix this threshold for the whole study. Otherwise each image has its own.",
)
HOT_SPOT_AREA = Parameter(
    "hot_spot_mm2",
    "Hot spot size",
    "The hot spot is a circle of this area. Without one, it is a circle of 500 cells.",
    0.005,
    10,
    unit="mm²",
    decimals=3,
    step=0.1,
    blank="500 cells",
)
