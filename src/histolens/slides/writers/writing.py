"""Saving an image, or the result of an operation on it. Only pixels and their size are written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, atomic_path, write_bytes
from histolens.common.progress import Progress, no_progress
from histolens.common.threads import thread_map
from histolens.slides.checks import MAX_UNTILED_PIXELS
from histolens.slides.geometry import Window
from histolens.slides.readers.opening import ImageLike, open_image
from histolens.slides.reduction_parameters import MARGIN, REDUCED_DESCRIPTION
from histolens.slides.slide import UNCHANGED, Slide, TileOperation
from histolens.slides.writers.encoders import encode_jpeg, encode_png, is_rgb
from histolens.slides.writers.reduction import Reduction

_ENCODERS = {".png": encode_png, ".jpg": encode_jpeg, ".jpeg": encode_jpeg}
_TIFF = (".tif", ".tiff")
_BLOCK = 2048


def output_suffix(slide: Slide) -> str:
    """The file type that suits a colour result: TIFF for a scan or a TIFF, otherwise PNG."""
    from_tiff = slide.path is not None and slide.path.suffix.lower() in _TIFF
    return ".tif" if from_tiff or slide.is_scan else ".png"


def write_image(
    path: PathLike,
    image: ImageLike,
    operation: TileOperation | None = None,
    *,
    keep: Any = None,
    margin_um: float = MARGIN.default,
    ome: bool = False,
    channel_names: Sequence[str] = (),
    durable: bool = True,
    progress: Progress = no_progress,
) -> None:
    """Write `operation` of `image` at full resolution. The file appears only once it is whole.

    The suffix picks PNG, JPEG or TIFF, and each states the pixel size. The TIFF of a scan is a
    tiled pyramid, streamed in constant memory. The operation gives uint8 (rows, columns, 3), or
    float32 (rows, columns, channels), which are written as an OME-TIFF with `channel_names`.
    `ome` asks for OME-TIFF for RGB too. `durable` waits for the disk, as in `atomic_path`.

    With `keep`, a `Detection`, an `Annotation` or a (rows, columns) mask, the file is a reduced
    slide: it has the usual pixels within `margin_um` of those ROIs, and a quarter of the resolution
    elsewhere. Its metadata says so, as does that of anything written from it.

    >>> rgb = np.full((60, 80, 3), (230, 180, 200), np.uint8)
    >>> write_image("field.png", open_image(rgb, pixel_size_um=0.5))
    >>> again = open_image("field.png")
    >>> again.pixel_size_um, np.array_equal(again.read(), rgb)
    (0.5, True)
    >>> write_image("field_reduced.tif", again, keep=np.eye(60, 80, dtype=bool))
    >>> open_image("field_reduced.tif").is_reduced
    True
    """
    target, slide, operation = Path(path), open_image(image), operation or UNCHANGED
    suffix = target.suffix.lower()
    if suffix not in (*_ENCODERS, *_TIFF):
        raise HistoLensError(f"Cannot save {target.name}: end its name in .png, .tif or .jpg.")
    check_not_original(target, slide)
    reduction = None if keep is None else Reduction.of(keep, slide, margin_um)
    if reduction and not is_rgb(slide.apply(operation, Window(0, 0, 1, 1))):
        raise HistoLensError("Only colour images can be reduced, not measurements.")
    description = REDUCED_DESCRIPTION if reduction or slide.is_reduced else ""
    if suffix in _TIFF:
        from histolens.slides.writers.tiff_writing import TiffOutput

        ome = ome or target.stem.lower().endswith(".ome")
        with atomic_path(target, durable=durable) as partial:
            output = TiffOutput(partial, slide.pixel_size_um, ome, channel_names, description)
            if slide.is_scan:
                output.write_pyramid(slide, operation, progress, reduction)
            else:
                output.write_plain(_whole_result(slide, operation, progress, reduction))
        return
    if ome or slide.window().size > MAX_UNTILED_PIXELS:
        reason = "OME-TIFF was asked for" if ome else f"{slide.name} is too large for that format"
        raise HistoLensError(f"Cannot save {target.name}: {reason}. End the name in .tif.")
    result = _whole_result(slide, operation, progress, reduction)
    if not is_rgb(result):
        raise HistoLensError(f"Cannot save {target.name}: only TIFF holds measurements.")
    write_bytes(
        target, _ENCODERS[suffix](result, slide.pixel_size_um, description), durable=durable
    )


def check_not_original(target: Path, slide: Slide) -> None:
    """Refuse to write over the file of `slide`."""
    if slide.path and slide.path.exists() and target.exists() and target.samefile(slide.path):
        raise HistoLensError(f"{target.name} is the original image. Choose another name.")


def _whole_result(
    slide: Slide, operation: TileOperation, progress: Progress, reduction: Reduction | None
) -> np.ndarray:
    whole = slide.window()
    blocks = [whole] if whole.size <= _BLOCK**2 else list(whole.tiles(_BLOCK // 2))
    progress(0, "Saving")
    if len(blocks) == 1:
        result = slide.apply(operation, whole)
    else:
        parts = thread_map(lambda block: slide.apply(operation, block), blocks)
        for done, (block, part) in enumerate(zip(blocks, parts, strict=True)):
            if not done:
                result = np.empty(whole.shape + part.shape[2:], part.dtype)
            result[block.slices] = part
            progress(done / len(blocks), "Saving")
    progress(1, "Saving")
    return reduction.lossless(whole, result) if reduction else result
