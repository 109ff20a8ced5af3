"""The file types that open. This module imports nothing heavy."""

import os
from pathlib import Path

from histolens.common.errors import HistoLensError
from histolens.common.files import patiently, unreadable

SLIDE_SUFFIXES = (
    *(".avs", ".bif", ".btf", ".czi", ".dcm", ".mrxs", ".ndpi", ".ptif", ".ptiff", ".qptiff"),
    *(".scn", ".svs", ".svslide", ".tf2", ".tf8", ".tif", ".tiff", ".vms", ".vmu"),
)
"""Files that can hold a whole slide."""

IMAGE_SUFFIXES = (
    *(".bmp", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".png", ".webp"),
    *SLIDE_SUFFIXES,
)

_AS_PICTURE = "Save it as PNG or TIFF"
_QUPATH = "Export it as OME-TIFF from its own software or from QuPath"
_SCANNER = "Export it as SVS or OME-TIFF from the scanner's software"
UNSUPPORTED = {
    suffix: (kind, advice)
    for suffixes, kind, advice in (
        (".vsi", "an Olympus (Evident) VSI slide", _QUPATH),
        (".oib .oif .oir", "an Olympus (Evident) image", _QUPATH),
        (".nd2", "a Nikon ND2 image", _QUPATH),
        (".lif .lof", "a Leica LAS image", _QUPATH),
        (".zvi .lsm", "a Zeiss AxioVision or LSM image", _QUPATH),
        (".ims", "an Imaris image", _QUPATH),
        (".im3", "an Akoya multispectral image", _QUPATH),
        (".afi .ndpis", "a list of fluorescence scans", "Open a brightfield scan instead"),
        (".isyntax .i2syntax", "a Philips iSyntax slide", "Export it as TIFF or DICOM"),
        (".kfb .sdpc .mds .mdsx .tmap .ibl .rts .zif", "a scanner's own kind of slide", _SCANNER),
        (".arw .cr2 .cr3 .dng .nef .orf .raf .rw2", "a camera's raw file", _AS_PICTURE),
        (".avif .gif .j2k .jxl .jxr .ppm .psb .psd .tga", "a kind of picture", _AS_PICTURE),
    )
    for suffix in suffixes.split()
}
"""Image files that do not open: what each is, and what to do. Several would pass for a TIFF of
their own preview."""


def is_folder(path: Path) -> bool:
    """As `Path.is_dir`, which raises inside a folder that may not be entered."""
    return os.path.isdir(path)  # noqa: PTH112


def first_bytes(path: Path) -> bytes:
    """The start of a file. It tells the format, which a suffix often gets wrong."""
    try:
        with patiently(lambda: path.open("rb")) as file:
            start = file.read(16)
    except OSError as error:
        raise unreadable(path, error) from error
    if not start:
        raise HistoLensError(f"{path.name} is empty.")
    return start


def is_czi(start: bytes) -> bool:
    """Whether a file that starts so is a Zeiss CZI."""
    return start.startswith(b"ZISRAWFILE")


def unsupported_kind(path: Path, start: bytes) -> tuple[str, str] | None:
    """The entry of `UNSUPPORTED` for a file, also for a picture with a wrong suffix."""
    is_picture = start.startswith((b"GIF8", b"8BPS", b"\xff\x0a")) or start[4:12] == b"ftypavif"
    return UNSUPPORTED.get(".gif" if is_picture else path.suffix.lower())


def is_tiff(start: bytes) -> bool:
    """Whether a file that starts so is a TIFF or BigTIFF, as most slides are."""
    return start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))
