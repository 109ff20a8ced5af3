"""Scanner formats, through OpenSlide."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import openslide

from histolens.common.errors import HistoLensError
from histolens.slides import checks
from histolens.slides.geometry import Window
from histolens.slides.levels import TiledLevel, level_downsample
from histolens.slides.pixels import Encoding
from histolens.slides.pyramid import Pyramid
from histolens.slides.readers.formats import IMAGE_SUFFIXES
from histolens.slides.readers.handles import FileHandle

_TILE = 512
_UNSUPPORTED = re.compile("unsupported|not supported|dissimilar", re.IGNORECASE)
_DICOM_SLIDE = b"1.2.840.10008.5.1.4.1.1.77.1.6"
_DICOM_HEADER_BYTES = 1024
# Decoded tiles are kept in our own cache. This only spares those that two of ours share.
_NATIVE_CACHE = openslide.OpenSlideCache(16 << 20)


def vendor_of(path: Path) -> str | None:
    """OpenSlide's name for the format of a file, or None if it knows none."""
    return openslide.OpenSlide.detect_format(path)


def open_scan(path: Path, scene: int | None, as_stored: bool) -> Pyramid:
    """The scanned area of a slide, without the empty frame that some scanners put round it."""
    if vendor_of(path) is None:
        raise HistoLensError(_why_unknown(path))
    handle = FileHandle(path, _open_file)
    scan = handle.get()
    stated = scan.properties
    width, height = scan.dimensions
    checks.check_size(path.name, height, width)
    scenes = _scenes(stated)
    checks.check_scene(path.name, scene, len(scenes))
    scanned = _stated_window(stated, "openslide.bounds-", (height, width))
    bounds = scenes[scene - 1] if scene and scenes else scanned
    bounds = bounds.clipped(Window.whole((height, width)))
    checks.check_size(path.name, *bounds.shape)
    profile = _profile(scan)
    encoding = Encoding(profile=None if as_stored else profile)
    levels = [_ScanLevel(handle, index, bounds, encoding) for index in range(scan.level_count)]
    slide = Pyramid(path.name, levels, handle.drop)
    slide.scene_count, slide.profile = max(len(scenes), 1), profile
    slide.offset = bounds.top, bounds.left
    sizes = (float(stated.get(f"openslide.mpp-{axis}", 0)) or None for axis in "xy")
    slide.pixel_size_um = checks.stated_pixel_size(*sizes)
    slide.magnification = float(stated.get("openslide.objective-power", 0)) or None
    return slide


def _why_unknown(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return f"{path.name} needs its folder {path.stem} beside it, which holds the pixels."
    if suffix == ".dcm":
        with path.open("rb") as file:
            header = file.read(_DICOM_HEADER_BYTES)
        if header[128:132] == b"DICM" and _DICOM_SLIDE not in header:
            return f"{path.name} is a DICOM file, but not a whole slide. Export it as TIFF or PNG."
        return f"{path.name} is not a DICOM whole-slide image, or is damaged or truncated."
    if suffix in IMAGE_SUFFIXES:
        return f"{path.name} is not a {suffix} image, or is damaged or truncated."
    return (
        f"{path.name} is not an image that HistoLens can open. "
        "Export it as OME-TIFF, SVS, TIFF or PNG."
    )


def dicom_series(path: Path) -> str:
    """The series UID, which all files of one DICOM slide share; the path if it has none."""
    try:
        with openslide.OpenSlide(path) as scan:
            return scan.properties.get("dicom.SeriesInstanceUID", str(path))
    except openslide.OpenSlideError:
        return str(path)


def _profile(scan: openslide.OpenSlide) -> bytes | None:
    if "openslide.icc-size" not in scan.properties:
        return None
    return scan.read_region((0, 0), 0, (0, 0)).info.get("icc_profile")


def _open_file(path: Path) -> openslide.OpenSlide:
    try:
        scan = openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        if _UNSUPPORTED.search(str(error)):
            raise checks.unsupported(path.name, f"a kind of slide ({error})") from error
        raise
    scan.set_cache(_NATIVE_CACHE)
    return scan


def _scenes(stated: Mapping[str, str]) -> list[Window]:
    """The separately scanned regions of a Leica slide. Others' regions are parts of one scan."""
    scenes: list[Window] = []
    while stated.get("openslide.vendor") == "leica":
        region = f"openslide.region[{len(scenes)}]"
        if f"{region}.x" not in stated:
            break
        scenes.append(_stated_window(stated, f"{region}.", (0, 0)))
    return scenes


def _stated_window(stated: Mapping[str, str], prefix: str, shape: tuple[int, int]) -> Window:
    top, left = (int(stated.get(prefix + axis, 0)) for axis in "yx")
    rows, columns = stated.get(f"{prefix}height", shape[0]), stated.get(f"{prefix}width", shape[1])
    return Window(top, left, top + int(rows), left + int(columns))


class _ScanLevel(TiledLevel):
    def __init__(self, handle: FileHandle, index: int, bounds: Window, encoding: Encoding) -> None:
        scan = handle.get()
        self._handle, self._index, self._encoding = handle, index, encoding
        width, height = scan.level_dimensions[index]
        self.downsample = level_downsample(scan.dimensions[::-1], (height, width))
        # OpenSlide's own figure is a ratio of rounded sizes, and it divides positions by that.
        self._native_downsample = scan.level_downsamples[index]
        self._origin = bounds.top / self.downsample, bounds.left / self.downsample
        rows, columns = Window.whole(bounds.shape, self.downsample).shape
        super().__init__((min(rows, height), min(columns, width)), (_TILE, _TILE))

    def decode(self, tile: Window) -> np.ndarray:
        top = round((self._origin[0] + tile.top) * self._native_downsample)
        left = round((self._origin[1] + tile.left) * self._native_downsample)
        request = (left, top), self._index, tile.shape[::-1]
        place = tile.top * self.downsample, tile.left * self.downsample
        with checks.decoding(self._handle.path.name, *place):
            try:
                region = self._handle.get().read_region(*request)
            except openslide.OpenSlideError:
                # OpenSlide never recovers from an error, which may be another thread's.
                self._handle.drop()
                region = _open_file(self._handle.path).read_region(*request)
        return self._encoding.to_rgb(np.asarray(region))
