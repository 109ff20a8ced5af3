"""The settings of figures and of training tiles."""

from histolens.common.parameter import Choice, Parameter, Switch

FIGURE_SUFFIXES = (".png", ".tif", ".tiff", ".pdf")

PANELS = Choice(
    "panels",
    "Panels",
    "The pictures of the area, side by side. The first has the outlines.",
    {
        "original": "Original",
        "stains": "Stains",
        "normalized": "Normalized",
        "saliency": "Saliency",
    },
    default="original",
)
WIDTH = Parameter(
    "width_mm",
    "Width",
    "The width in print. One column of a journal is about 85 mm, and two are about 180 mm.",
    low=40,
    high=1000,
    unit="mm",
    default=180.0,
    decimals=1,
    step=5,
    remembered_as="figure width",
)
DPI = Parameter("dpi", "Resolution", "Dots per inch in print.", low=50, high=1200, unit="dpi")
USUAL_DPI = (300, 450, 600, 900, 1200)
RESOLUTION = Choice(
    "dpi",
    DPI.label,
    "Full resolution takes as many dots per inch as it needs to hold each pixel, from 300 to 1200.",
    {None: "Full resolution", **{dpi: f"{dpi} dpi" for dpi in (150, 300, 600, 1200)}},
    remembered_as="figure dpi",
)
OUTLINES = Switch("outlines", "Outlines", "Draw the ROIs in their classes' colours.", default=True)
TINT = Switch("tint", "Tint", "Also colour the inside of the ROIs faintly.")
LEGEND = Switch("legend", "Legend", "Name the classes below the pictures.", default=True)
SCALE_BAR = Switch(
    "scale_bar", "Scale bar", "In µm or mm, or in pixels if their size is unknown.", default=True
)

TILE_PIXEL_SIZE = Parameter(
    "pixel_size_um",
    "Pixel size",
    "The width of one pixel of the tiles: about 0.25 at 40× and 0.5 at 20×.",
    low=0.1,
    high=32,
    unit="µm",
    decimals=3,
    step=0.25,
    blank="as each image",
    remembered_as="tile pixel size",
)
TILE_SIDE = Parameter("side", "Tile side", "The width and height of a tile.", 32, 4096, unit="px")
USUAL_TILE_SIDE = Choice(
    TILE_SIDE.name,
    TILE_SIDE.label,
    TILE_SIDE.help,
    {side: f"{side} pixels" for side in (128, 224, 256, 512, 1024, 2048)},
    default=512,
    remembered_as="tile side",
)
FILE_NAMES = Switch(
    "file_names",
    "List the images' file names",
    "Name each tile's image in the table. File names often identify patients.",
)
