"""Whole pictures as the bytes of a file."""

import io
import struct

import cv2
import numpy as np

from histolens.common.errors import HistoLensError

_JPEG_MAX_SIDE = 65_500
_PNG_HEADER_BYTES = 33
_JFIF_HEADER_BYTES = 20


def is_rgb(pixels: np.ndarray) -> bool:
    """Whether these are 8-bit colours, and not measurements."""
    return pixels.dtype == np.uint8 and pixels.shape[2:] == (3,)


def encode_png(rgb: np.ndarray, pixel_size_um: float | None = None, comment: str = "") -> bytes:
    """A PNG file. OpenCV encodes twice as fast as Pillow, but cannot state a pixel size."""
    from PIL.PngImagePlugin import putchunk

    encoded, content = cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise HistoLensError("The image could not be encoded as PNG. Save it as TIFF.")
    file = io.BytesIO()
    file.write(content[:_PNG_HEADER_BYTES].data)
    if comment:
        putchunk(file, b"tEXt", b"comment\0" + comment.encode("ascii"))
    if pixel_size_um:
        per_metre = round(1e6 / pixel_size_um)
        putchunk(file, b"pHYs", struct.pack(">IIB", per_metre, per_metre, 1))
    file.write(content[_PNG_HEADER_BYTES:].data)
    return file.getvalue()


def encode_jpeg(rgb: np.ndarray, pixel_size_um: float | None = None, comment: str = "") -> bytes:
    """A JPEG file of high quality, with colour at full resolution."""
    if max(rgb.shape) > _JPEG_MAX_SIDE:
        raise HistoLensError(f"JPEG cannot hold more than {_JPEG_MAX_SIDE:,} pixels a side.")
    content = encode_tile(np.ascontiguousarray(rgb), 95)
    if comment:
        segment = b"\xff\xfe" + struct.pack(">H", len(comment) + 2) + comment.encode("ascii")
        content = content[:_JFIF_HEADER_BYTES] + segment + content[_JFIF_HEADER_BYTES:]
    per_centimetre = round(1e4 / pixel_size_um) if pixel_size_um else 0
    if not 0 < per_centimetre < 1 << 16:
        return content
    # The density of the JFIF header, which always follows the start of the file.
    return content[:13] + struct.pack(">BHH", 2, per_centimetre, per_centimetre) + content[18:]


def encode_tile(rgb: np.ndarray, quality: int, *, compact: bool = False) -> bytes:
    """A JPEG tile. `compact` gives the same pixels in fewer bytes, and takes twice as long."""
    import imagecodecs

    return bytes(imagecodecs.jpeg8_encode(rgb, quality, subsampling="444", optimize=compact))
