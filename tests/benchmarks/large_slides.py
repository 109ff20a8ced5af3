"""Large pyramidal slides made in seconds from real tiles, for benchmarks and tests.

Tissue is a mosaic of the tiles of real fields. Each distinct tile of each level is encoded once
and listed many times, so a slide of 100,000² pixels takes a few tens of megabytes on disk while
costing a reader as much to decode as a real one. Coarse levels are true reductions.
"""

import functools
import itertools

import cv2
import imagecodecs
import numpy as np
import tifffile

from histolens.slides import open_image
from histolens.slides.phantom import he_phantom
from tests.data import DATA

TILE = 256
STEP = 4
GLASS = -1


def real_fields():
    """Frames of one scanner, or phantoms where the real images are absent."""
    paths = sorted(DATA.glob("scanner-pairs/mitos/*_aperio.png"))
    return [open_image(path).read() for path in paths] or [
        he_phantom((1024, 1024), seed).image for seed in range(2)
    ]


def large_slide(path, side, fields=None, *, tissue=0.5, pixel_size_um=0.5):
    """Write a slide that OpenSlide opens, and return its path.

    `side` is one number or (rows, columns). `fields` are RGB arrays of at least 256² pixels, of
    which the top-left 1024² is used. `tissue` is the share of the slide that is not glass.
    """
    shape = (side, side) if isinstance(side, int) else side
    blocks = [_block(field) for field in (real_fields() if fields is None else fields)]
    layout = _layout(shape, len(blocks), tissue)
    glass = np.random.default_rng(0).normal(243, 0.8, blocks[0].shape).round().astype(np.uint8)
    blocks.append(glass)
    shapes = [shape]
    while max(shapes[-1]) > 2048:
        shapes.append(tuple(-(-size // STEP) for size in shapes[-1]))
    _write_directories(path, shapes, pixel_size_um)
    with open(path, "ab") as file:  # noqa: PTH123
        places = [
            _append_level(file, level, STEP**index, blocks, layout)
            for index, level in enumerate(shapes)
        ]
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for page, level in zip(list(tiff.pages), places, strict=True):
            offsets, lengths = zip(*level, strict=True)
            page.tags["TileOffsets"].overwrite(offsets, dtype="Q")
            page.tags["TileByteCounts"].overwrite(lengths, dtype="Q")
    return path


def _block(field):
    """A square of STEP × STEP tiles, mirrored out to that size if the field is smaller."""
    part = field[: STEP * TILE, : STEP * TILE, :3]
    return np.pad(part, [(0, STEP * TILE - size) for size in part.shape[:2]] + [(0, 0)], "reflect")


def _layout(shape, count, tissue):
    """Which block lies where: tissue in one rounded piece, and glass around it."""
    rows, columns = (-(-size // (STEP * TILE)) for size in shape)
    down, across = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    radius = np.hypot(down, across) * (1 + 0.12 * np.sin(3 * np.arctan2(down, across) + 1))
    chosen = np.random.default_rng(0).integers(count, size=(rows, columns))
    return np.where(radius <= np.quantile(radius, tissue), chosen, GLASS)


def _write_directories(path, shapes, pixel_size_um):
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for index, (rows, columns) in enumerate(shapes):
            writer.write(
                itertools.repeat(b"", -(-rows // TILE) * -(-columns // TILE)),
                shape=(rows, columns, 3),
                dtype="uint8",
                tile=(TILE, TILE),
                compression="jpeg",
                subfiletype=int(index > 0),
                resolution=(1e4 / pixel_size_um / STEP**index,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def _append_level(file, shape, downsample, blocks, layout):
    """The offset and length of each tile."""
    side = STEP * TILE // downsample
    shrunk = [cv2.resize(block, (side, side), interpolation=cv2.INTER_AREA) for block in blocks]
    across = max(1, TILE // side)
    layout = np.pad(layout, (0, across), constant_values=GLASS)

    @functools.cache
    def place(names, top, left):
        mosaic = np.vstack([np.hstack([shrunk[name] for name in row]) for row in names])
        tile = np.ascontiguousarray(mosaic[top : top + TILE, left : left + TILE])
        content = imagecodecs.jpeg8_encode(tile, 80, subsampling="420")
        file.write(content)
        return file.tell() - len(content), len(content)

    places = []
    for top, left in itertools.product(range(0, shape[0], TILE), range(0, shape[1], TILE)):
        names = layout[top // side : top // side + across, left // side : left // side + across]
        places.append(place(tuple(map(tuple, names.tolist())), top % side, left % side))
    return places
