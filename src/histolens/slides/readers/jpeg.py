"""JPEG decoding that reports corrupt data.

libjpeg paints such data grey and only warns. Pillow and imagecodecs' own JPEG decoder drop its
warnings and OpenCV prints them, but libtiff passes them on. So a JPEG is decoded as a TIFF's strip.
"""

import logging
import re
import struct
import threading
from collections.abc import Iterator
from typing import Any

import cv2
import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from histolens.slides import checks

_DAMAGE = re.compile("Premature end|Corrupt JPEG data")
# Some cameras pad their data with a few bytes. Many bytes left over mean that decoding went astray.
_PADDING = re.compile(r"data: (\d extraneous|\d+ extraneous .* 0x(?!d[0-79]))")
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE

_this_thread = threading.local()
_logger = logging.getLogger("imagecodecs")


def _hear(message: object, *args: Any, **options: Any) -> None:
    if (warnings := getattr(_this_thread, "warnings", None)) is None:
        logging.Logger.warning(_logger, message, *args, **options)
    else:
        warnings.append(str(message))


# A handler would go deaf whenever a program turns its logging down.
_logger.warning = _hear  # type: ignore[method-assign, assignment]


def decode_jpeg(content: bytes, name: str, *, may_be_padded: bool = False) -> np.ndarray:
    """The uint8 (rows, columns, 1 or 3) of a grey or colour JPEG. Damage raises `ValueError`."""
    rows, columns, photometric = _layout(content)
    checks.check_size(name, rows, columns, untiled=True)
    warnings = _this_thread.warnings = []
    try:
        strip = _as_tiff(content, rows, columns, photometric)
        samples = imagecodecs.tiff_decode(strip, asrgb=True, verbose=True)
    except imagecodecs.TiffError:
        # Such as sampling factors that TIFF does not allow. A broken header fails here too.
        samples = imagecodecs.jpeg8_decode(content)
    finally:
        _this_thread.warnings = None
    for warning in warnings:
        if _DAMAGE.search(warning) and not (may_be_padded and _PADDING.search(warning)):
            raise ValueError(warning)
    samples = samples.reshape(rows, columns, -1)
    if photometric == PHOTOMETRIC.MINISBLACK:
        return np.ascontiguousarray(samples[..., :1])
    # The last imagecodecs for Python 3.11 adds alpha.
    return cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB) if samples.shape[2] == 4 else samples


def _segments(content: bytes) -> Iterator[tuple[int, bytes]]:
    """The marker and the start of each segment before the pixels."""
    position = 0
    while (found := _MARKER.search(content, position)) and found[1][0] != _SCAN:
        yield found[1][0], content[found.end() : found.end() + 16]
        position = found.start(2) + int.from_bytes(found[2])


def _layout(content: bytes) -> tuple[int, int, PHOTOMETRIC]:
    """Rows, columns and the colour space, which is told as libjpeg tells it."""
    frame, is_jfif, adobe = b"", False, b""
    for marker, start in _segments(content):
        frame = start if marker in _FRAMES else frame
        is_jfif |= marker == _JFIF and start.startswith(b"JFIF")
        adobe = start if marker == _ADOBE and start.startswith(b"Adobe") else adobe
    if len(frame) < 9:
        raise ValueError("the JPEG has no header")
    rows, columns, channels = struct.unpack_from(">HHB", frame, 1)
    is_rgb = not is_jfif and (adobe[11:12] == b"\0" if adobe else frame[6:13:3] == b"RGB")
    colours = PHOTOMETRIC.RGB if is_rgb else PHOTOMETRIC.YCBCR
    return rows, columns, PHOTOMETRIC.MINISBLACK if channels == 1 else colours


def _as_tiff(content: bytes, rows: int, columns: int, photometric: PHOTOMETRIC) -> bytes:
    tags = {
        256: columns,
        257: rows,
        258: 8,  # BitsPerSample
        259: COMPRESSION.JPEG,
        262: photometric,
        273: 8,  # StripOffsets
        277: 1 if photometric == PHOTOMETRIC.MINISBLACK else 3,  # SamplesPerPixel
        279: len(content),  # StripByteCounts
    }
    header = struct.pack("<2sHI", b"II", 42, 8 + len(content))
    entries = (struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"".join([header, content, struct.pack("<H", len(tags)), *entries, bytes(4)])
