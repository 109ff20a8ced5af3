"""Opening fields and slides as layers, and finding the slide behind any layer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from napari.components import LayerList
from napari.layers import Image
from napari.utils.notifications import show_warning
from superqt.utils import ensure_main_thread

from histolens.common.errors import HistoLensError
from histolens.plugin.display.layers import ROLE_KEY
from histolens.plugin.display.lazy_pyramid import RGB, LazyPyramid
from histolens.plugin.display.rendering import Rendering
from histolens.slides import Slide, open_image, open_scenes
from histolens.slides.slide import MAX_FIELD_PIXELS, UNCHANGED

SOURCE_KEY = "histolens_source"
_SHARED_SUFFIXES = (".czi", ".dcm")

LayerData = tuple[Any, dict[str, Any], str]


@dataclass(frozen=True)
class LayerSource:
    """Kept in the metadata of a layer that HistoLens opened."""

    slide: Slide
    data: Any
    """The layer's data at that time: once it is replaced, the slide no longer applies."""
    pyramid: LazyPyramid | None = None
    own_units: list[Any] = field(default_factory=list)
    """The layer's own units, while it is hidden and has those of the current image."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """napari's entry point. A bad slide is tried, so that it is explained."""
    return _read if all(map(_is_ours, paths_of(path))) else None


def paths_of(path: str | list[str]) -> list[Path]:
    """napari hands a reader one name or several."""
    return [Path(one) for one in (path if isinstance(path, list) else [path])]


def _is_ours(path: Path) -> bool:
    """Folders, radiology's DICOM and fluorescence CZI are left to the readers that are for them."""
    if not path.is_dir() and path.suffix.lower() not in _SHARED_SUFFIXES:
        return True
    try:
        open_image(path).close()
    except HistoLensError as error:
        if not path.is_dir():
            show_warning(str(error))
        return False
    return True


def _read(path: str | list[str]) -> list[LayerData]:
    return [layer for one in paths_of(path) for layer in scene_layers(open_scenes(one))]


def scene_layers(scenes: list[Slide]) -> list[LayerData]:
    """A layer for each scene, in the order to add them: the first is on top, and alone visible."""
    # Dozens of cores of a tissue microarray, each a field, would not fit in memory together.
    lazy = sum(scene.window().size for scene in scenes) > MAX_FIELD_PIXELS
    layers = [layer_data(scene, lazy=lazy and scene is not scenes[0]) for scene in scenes]
    for _, style, _ in layers[1:]:
        style["visible"] = False
    return layers[::-1]


def layer_data(slide: Slide, *, lazy: bool = False) -> LayerData:
    """A field as one array, or a slide as lazy levels, with its pixel size."""
    if slide.is_field and not lazy:
        source = LayerSource(slide, slide.read())
    else:
        pyramid = LazyPyramid(Rendering(slide, UNCHANGED, ensure_main_thread(show_warning)))
        source = LayerSource(slide, pyramid.data(RGB), pyramid)
    style = {
        "name": slide.name,
        "rgb": True,
        "multiscale": isinstance(source.data, list),
        "interpolation2d": "linear",
        "metadata": {SOURCE_KEY: source},
    }
    return source.data, style | physical_scale(slide.pixel_size_um), "image"


def physical_scale(pixel_size_um: float | None) -> dict[str, Any]:
    """The layer settings that state a pixel size, or that none is known."""
    return {
        "scale": (pixel_size_um or 1.0,) * 2,
        "units": ("µm" if pixel_size_um else "pixel",) * 2,
    }


def source_of(layer: Image) -> LayerSource | None:
    """What HistoLens opened as this layer, if it did."""
    source = layer.metadata.get(SOURCE_KEY)
    return source if isinstance(source, LayerSource) and source.data is layer.data_raw else None


def slide_opener(layer: Image) -> Callable[[], Slide]:
    """Look at the layer now, and return the slow part of opening it, for a worker."""
    source, name = source_of(layer), layer.name
    data = list(layer.data) if layer.multiscale else layer.data
    dimensions, is_colour, pixel_size = layer.ndim, layer.rgb, pixel_size_of(layer)

    def open_layer() -> Slide:
        if source is not None:
            return source.slide
        if dimensions > 2:
            raise HistoLensError(f"“{name}” is a stack of images. Open one brightfield image.")
        if not is_colour:
            raise HistoLensError(f"“{name}” is a greyscale image. Stains need a colour image.")
        slide = open_image(data, pixel_size_um=pixel_size)
        slide.name = name
        return slide

    return open_layer


def file_behind(layer: Image) -> Path | None:
    """The file that napari's own reader opened as this layer, if that is where it came from."""
    if layer.source.reader_plugin == "napari" and layer.source.path and not source_of(layer):
        path = Path(layer.source.path)
        return path if path.is_file() else None
    return None


def reopen(path: Path, data: Any, pixel_size_um: float | None) -> tuple[list[LayerData], bool]:
    """Our reading of a file, and whether another reader's `data` shows the same pixels."""
    scenes = [open_image(scene, pixel_size_um=pixel_size_um) for scene in open_scenes(path)]
    opened = scene_layers(scenes)
    ours = opened[0][0]
    comparable = all(isinstance(a, np.ndarray) and a.ndim == 3 for a in (data, ours))
    return opened, len(opened) == 1 and comparable and np.array_equal(data[..., :3], ours)


def bind(layer: Image, slide: Slide) -> None:
    """Record that `layer` shows `slide`."""
    known = source_of(layer)
    layer.metadata[SOURCE_KEY] = LayerSource(
        slide, layer.data_raw, known.pyramid if known else None
    )


def own_units(layer: Image) -> Any:
    """The units of `layer`, even while `share_units` has lent it others."""
    source = source_of(layer)
    return source.own_units[0] if source and source.own_units else layer.units


def share_units(layers: LayerList, units: Any) -> None:
    """Give every layer that HistoLens made the units of the current image.

    One layer in pixels among layers in µm turns off the scale bar, even while it is hidden.
    """
    for layer in layers:
        source = source_of(layer) if isinstance(layer, Image) else None
        if source is not None:
            source.own_units[:] = [own_units(layer)]
        if source is not None or ROLE_KEY in layer.metadata:
            layer.units = units


def pixel_size_of(layer: Image) -> float | None:
    """The pixel size in µm, if the layer has a length as its unit and square pixels."""
    unit, (height, width) = own_units(layer)[-1], np.abs(layer.scale[-2:])
    if not unit.is_compatible_with("µm") or not np.isclose(height, width, rtol=0.02):
        return None
    return float((width * unit).to("µm").magnitude)
