"""The one number about an image that a user may have to type."""

from histolens.common.parameter import Parameter

PIXEL_SIZE = Parameter(
    "pixel_size_um",
    "Pixel size",
    "The width of one pixel on the glass: about 0.25 at 40× and 0.5 at 20×.",
    low=0.02,
    high=80.0,
    unit="µm",
    logarithmic=True,
)
