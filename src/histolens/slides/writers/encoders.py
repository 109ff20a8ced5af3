"""Whole pictures as the bytes of a file."""

import struct
import zlib

import imagecodecs
import numpy as np
import simplejpeg

from histolens.common.errors import HistoLensError

_JPEG_MAX_SIDE = 65_500
_PNG_UP_FILTER = 2
_PNG_RGB = 2


def encode_png(rgb: np.ndarray, pixel_size_um: float | None = None) -> bytes:
    """A PNG file. Put together here because libdeflate is far quicker than any PNG library."""
    rows, columns = rgb.shape[:2]
    lines = np.empty((rows, 1 + 3 * columns), np.uint8)
    lines[:, 0] = _PNG_UP_FILTER
    samples = rgb.reshape(rows, -1)
    lines[0, 1:] = samples[0]
    np.subtract(samples[1:], samples[:-1], out=lines[1:, 1:])
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", columns, rows, 8, _PNG_RGB, 0, 0, 0))]
    if pixel_size_um:
        per_metre = round(1e6 / pixel_size_um)
        chunks.append((b"pHYs", struct.pack(">IIB", per_metre, per_metre, 1)))
    chunks += [(b"IDAT", deflate(lines)), (b"IEND", b"")]
    parts = [b"\x89PNG\r\n\x1a\n"]
    for kind, content in chunks:
        checksum = zlib.crc32(content, zlib.crc32(kind))
        parts += [len(content).to_bytes(4), kind, content, checksum.to_bytes(4)]
    return b"".join(parts)


def deflate(samples: np.ndarray) -> bytes:
    """Higher levels take twice as long and gain next to nothing on the noise of a camera."""
    return imagecodecs.deflate_encode(samples, level=1)  # type: ignore[arg-type, return-value]


def encode_jpeg(rgb: np.ndarray, pixel_size_um: float | None = None) -> bytes:
    """A JPEG file of high quality, with colour at full resolution."""
    if max(rgb.shape) > _JPEG_MAX_SIDE:
        raise HistoLensError(f"JPEG cannot hold more than {_JPEG_MAX_SIDE:,} pixels a side.")
    content = simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 95, fastdct=False)
    per_centimetre = round(1e4 / pixel_size_um) if pixel_size_um else 0
    if not 0 < per_centimetre < 1 << 16:
        return content
    # The density of the JFIF header, which always follows the start of the file.
    return content[:13] + struct.pack(">BHH", 2, per_centimetre, per_centimetre) + content[18:]
