"""The file types that open. This module imports nothing heavy."""

from pathlib import Path

from histolens.common.errors import HistoLensError

SLIDE_SUFFIXES = (
    *(".avs", ".bif", ".btf", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide"),
    *(".tf2", ".tf8", ".tif", ".tiff", ".vms", ".vmu"),
)
"""Files that can hold a whole slide."""

IMAGE_SUFFIXES = (".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".webp", *SLIDE_SUFFIXES)


def unreadable(path: Path, error: OSError) -> HistoLensError:
    """The report of a file that is missing, forbidden or on a disk that has gone."""
    return HistoLensError(f"Could not read {path}: {error.strerror or error}.")


def first_bytes(path: Path) -> bytes:
    """The start of a file. It tells the format, which a suffix often gets wrong."""
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise unreadable(path, error) from error
    if not start:
        raise HistoLensError(f"{path.name} is empty.")
    return start


def is_tiff(start: bytes) -> bool:
    """Whether a file that starts so is a TIFF or BigTIFF, as most slides are."""
    return start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))
