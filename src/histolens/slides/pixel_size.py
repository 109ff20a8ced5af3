"""The declaration of the pixel size, which users type in when a file lacks it."""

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
