"""Files as scanners and other programs write them."""

import os
import struct
from contextlib import suppress

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

APERIO = "Aperio Image Library v12\r\n1x1 (128x128) JPEG/RGB Q=90|AppMag = 20|MPP = 0.4990"
PATIENT = "Jane Roe 1950-01-01"


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second)


def shrunk(rgb, factor):
    rows, columns = (size // factor for size in rgb.shape[:2])
    whole_squares = rgb[: rows * factor, : columns * factor]
    return cv2.resize(whole_squares, (columns, rows), interpolation=cv2.INTER_AREA)


def write_pyramid(path, rgb, factors=(1, 4), append=False, **options):
    options = {"tile": (128, 128), "compression": "zlib", "metadata": None} | options
    with tifffile.TiffWriter(path, append=append) as writer:
        for factor in factors:
            writer.write(shrunk(rgb, factor), subfiletype=int(factor > 1), **options)
    return path


def write_svs(path, rgb, **options):
    """With a thumbnail, a label and a patient's name, and JPEG that is not YCbCr."""
    plain = {"metadata": None, "description": f"{APERIO}|Patient = {PATIENT}"}
    jpeg = {"compression": "jpeg", "compressionargs": {"level": 95, "outcolorspace": "RGB"}}
    tiled = plain | jpeg | {"tile": (128, 128), "photometric": "rgb"} | options
    with tifffile.TiffWriter(path) as writer:
        writer.write(rgb, **tiled)
        writer.write(shrunk(rgb, 8), **plain)
        writer.write(shrunk(rgb, 4), **tiled)
        label = "Aperio Image Library v12\r\nlabel 40x40"
        writer.write(rgb[:40, :40], subfiletype=1, metadata=None, description=label)
    return path


def write_scn(path, rgb, top, left, **options):
    """A Leica slide, which places its scan within a larger, empty frame. Pixels are 0.5 µm."""
    rows, columns = rgb.shape[:2]
    description = f"""<?xml version="1.0"?>
<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection name="c" uuid="u" sizeX="2000000" sizeY="1500000"><barcode>YQ==</barcode>
<image name="i" uuid="v"><creationDate>2020-01-01T00:00:00Z</creationDate>
<device model="m" version="1"/><pixels sizeX="{columns}" sizeY="{rows}">
<dimension sizeX="{columns}" sizeY="{rows}" r="0" ifd="0"/>
<dimension sizeX="{columns // 4}" sizeY="{rows // 4}" r="1" ifd="1"/></pixels>
<view sizeX="{columns * 500}" sizeY="{rows * 500}" offsetX="{left * 500}" offsetY="{top * 500}"/>
<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
<illuminationSettings><numericalAperture>0.4</numericalAperture>
<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
</image></collection></scn>"""
    size = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
    return write_pyramid(path, rgb, description=description, **size, **options)


def set_tags(path, page=0, **values):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in values.items():
            is_number = isinstance(value, int) and value > 65_535
            tiff.pages[page].tags[name].overwrite(value, dtype="I" if is_number else None)


def tile_places(path, page=0):
    with tifffile.TiffFile(path) as tiff:
        return list(tiff.pages[page].dataoffsets), list(tiff.pages[page].databytecounts)


def corrupt_tile(path, index, start=0.5):
    """Zero a third of a tile, as a bad disk sector would."""
    offsets, lengths = tile_places(path)
    with path.open("r+b") as file:
        file.seek(offsets[index] + int(start * lengths[index]))
        file.write(bytes(lengths[index] // 3))


def wide_gamut_profile():
    """sRGB's own profile with the primaries of Adobe RGB, as wide as a scanner's."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.6097, 0.3111, 0.0195),
        b"gXYZ": (0.2053, 0.6257, 0.0609),
        b"bXYZ": (0.1492, 0.0632, 0.7446),
    }
    for name, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(name) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


def save(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def write_scenes(path, scenes, sizes=None):
    with tifffile.TiffWriter(path) as writer:
        for scene, size in zip(scenes, sizes or [0.5] * len(scenes), strict=True):
            writer.write(scene, metadata={"PhysicalSizeX": size, "PhysicalSizeY": size})
    return path


def write_czi(path, scenes, channels=1, compression=None):
    """The scenes lie side by side, away from the origin. Pixels are 0.5 µm."""
    czi = pytest.importorskip("pylibCZIrw.czi", reason="only libCZI writes CZI files")
    with czi.create_czi(str(path), compression_options=compression) as document:
        for index, scene in enumerate(scenes):
            place = 1000 * index - 700, 30 * index + 11
            for channel in range(channels):
                bgr = np.ascontiguousarray(scene[..., ::-1])
                document.write(bgr, location=place, plane={"C": channel}, scene=index)
        document.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6)
    return path


def link(path, target):
    """Whether a symbolic link could be made. Windows needs a privilege, and Wine 8 makes none."""
    with suppress(*[OSError] * (os.name == "nt")):
        path.symlink_to(target)
    return path.is_symlink()
