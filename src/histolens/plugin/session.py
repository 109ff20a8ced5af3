"""What the widgets of one viewer share: the image, stains, detector, project and layers."""

import os
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, Signal

from histolens.common.progress import Progress
from histolens.plugin import reader
from histolens.plugin.detector_choice import DetectorChoice
from histolens.plugin.display import viewport
from histolens.plugin.display.layers import ROLE_KEY, ResultLayers
from histolens.plugin.display.marks import Marks
from histolens.plugin.display.rendering import RecentlyRead
from histolens.plugin.display.tissue_layer import TissueLayer
from histolens.plugin.jobs import Runner, WriteQueue, call_soon
from histolens.plugin.stain_fit import StainFit
from histolens.slides import Slide, Window, open_image, open_scenes

NO_IMAGE = "Open an image first."
OPENING = "Opening the image…"


class Shared(QObject):
    """A value that several widgets watch. Setting another emits `changed`."""

    changed = Signal()

    def __init__(self, parent: QObject, value: Any = None) -> None:
        super().__init__(parent)
        self._value = value

    @property
    def value(self) -> Any:
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        if value is not self._value:
            self._value = value
            self.changed.emit()


class Session(QObject):
    """One for each viewer. It outlives the widgets, so closing one loses nothing."""

    image_changing = Signal()
    """The current image is about to go. `slide` and its layers are still there."""
    image_changed = Signal()
    """`slide` is another one, or None with the reason in `problem`."""
    choices_changed = Signal()
    reported = Signal(str)
    picking_changed = Signal()
    hovered = Signal()

    _of_viewer: ClassVar[dict[int, "Session"]] = {}

    @classmethod
    def of(cls, viewer: ViewerModel) -> "Session":
        """The session of `viewer`, created on first use."""
        viewer = getattr(viewer, "__wrapped__", viewer)
        if id(viewer) not in cls._of_viewer:
            cls._of_viewer[id(viewer)] = cls(viewer)
            weakref.finalize(viewer, cls._of_viewer.pop, id(viewer))
        return cls._of_viewer[id(viewer)]

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = weakref.ref(viewer)
        self.source: Image | None = None
        self.slide: Slide | None = None
        self.display_slide: Slide | None = None
        self.problem = NO_IMAGE
        self.layers = ResultLayers(viewer.layers, self)
        self.marks = Marks(self)
        self.stains = StainFit(self)
        self.tissue_layer = TissueLayer(self.layers, self.stains)
        self.reference = Shared(self)
        self.strength = Shared(self, 1.0)
        self.detector = DetectorChoice(self)
        self.project = Shared(self)
        self.project_writes = WriteQueue(self)
        """Changes to the project's list of images."""
        self.cell_writes = WriteQueue(self)
        """Changes to the saved cells of any image."""
        self.opener = Runner(self)
        self.tile_runner = Runner(self)
        self.picker: object | None = None
        self._adopter = Runner(self)
        self._pick_callback: Any = None
        self._temporary: Image | None = None
        self._temporary_scenes: list[Image] = []
        self._shows_scale_bar = False
        self._reopened: set[Path] = set()
        self._adopter.failed.connect(self._refuse)
        self.detector.failed.connect(self.reported)
        self.detector.resumed.connect(self._use_project_detector)
        self.project.changed.connect(self._use_project_detector)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removing.connect(self._on_removing)
        viewer.layers.events.removed.connect(self._on_list_changed)
        viewer.layers.events.renamed.connect(self._on_list_changed)
        viewer.cursor.events.position.connect(self._on_hover)
        self._choose_any()

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    def choices(self) -> list[Image]:
        """The user's own image layers, top first."""
        layers = reversed(self.viewer.layers)
        return [x for x in layers if isinstance(x, Image) and ROLE_KEY not in x.metadata]

    def open(self, image: Any, *, temporary: bool = False) -> None:
        """Open a path or slide in the background, and make it the current image.

        A `temporary` image gives up its layer when the next one opens.
        """

        def read(progress: Progress) -> list[reader.LayerData]:
            progress(0, OPENING)
            is_path = isinstance(image, str | os.PathLike)
            return reader.scene_layers(open_scenes(image) if is_path else [open_image(image)])

        self.opener.submit(read, partial(self._add_scenes, temporary=temporary))

    def choose(self, layer: Image | None) -> None:
        """Make `layer` the current image."""
        if self.source is not None:
            self.source.events.data.disconnect(self._reload)
        self._adopter.cancel()
        self._unload()
        self.source = layer
        if layer is not None:
            layer.events.data.connect(self._reload)
            self._adopt(layer)
        if self.slide is None:
            self._refuse(NO_IMAGE if layer is None else OPENING)
        self.choices_changed.emit()

    def set_pixel_size(self, pixel_size_um: float) -> None:
        """Use a pixel size that the user typed."""
        layer, slide = self.source, self.slide
        assert layer is not None and slide is not None
        resized = open_image(slide, pixel_size_um=pixel_size_um)
        in_view = self.visible_window()
        self._unload()
        scale, units = reader.physical_scale(pixel_size_um).values()
        reader.share_units(self.viewer.layers, units)
        layer.units, layer.scale = units, scale
        reader.bind(layer, resized)
        self._load(resized)
        if in_view.size:
            self.go_to(in_view, fill=1.0)

    def report(self, message: str) -> None:
        """Tell the user of a problem that belongs to no one widget. Any thread may call this."""
        call_soon(lambda: self.reported.emit(message))

    def visible_window(self) -> Window:
        """The full-resolution pixels of the current image that are on screen."""
        assert self.slide is not None
        return viewport.visible_window(self.viewer, self.source).clipped(self.slide.window())

    def go_to(self, window: Window, fill: float = 0.7) -> None:
        """Bring `window` of the current image to the middle of the canvas."""
        viewport.go_to(self.viewer, self.source, window, fill)

    def pixel_at(self, position: Any) -> tuple[int, int] | None:
        """The row and column of the current image under a world position, if any."""
        if self.slide is None:
            return None
        row, column = viewport.pixel_at(self.source, position)
        rows, columns = self.slide.shape
        return (row, column) if 0 <= row < rows and 0 <= column < columns else None

    def start_picking(self, picker: object, on_pixel: Callable[[int, int], None]) -> None:
        """Send clicks on the image to `on_pixel`, until picking stops or another picker starts."""
        self.stop_picking()

        def on_click(position: Any) -> None:
            if self.picker is picker and (pixel := self.pixel_at(position)) is not None:
                on_pixel(*pixel)

        # A brush in hand would paint where the user clicks.
        if (active := self.viewer.layers.selection.active) is not None:
            active.mode = "pan_zoom"
        self.picker, self._pick_callback = picker, viewport.click_callback(on_click)
        self.viewer.mouse_drag_callbacks.append(self._pick_callback)
        self.picking_changed.emit()

    def stop_picking(self) -> None:
        """Let clicks on the image do nothing special."""
        if self.picker is not None:
            self.viewer.mouse_drag_callbacks.remove(self._pick_callback)
            self.picker = self._pick_callback = None
            self.picking_changed.emit()

    def _add_scenes(self, opened: list[reader.LayerData], temporary: bool = False) -> None:
        *others, first = opened
        earlier, scenes = self._temporary_scenes, []
        for data, style, _ in others:
            reader.share_units(self.viewer.layers, style["units"])
            scenes.append(Image(data, **style))
            self.viewer.layers.append(scenes[-1])
        self._temporary_scenes = scenes if temporary else []
        self._add_image(first, temporary)
        for layer in earlier:
            self.layers.discard_soon(layer)

    def _add_image(self, opened: reader.LayerData, temporary: bool = False) -> None:
        (data, style, _), layers, layer = opened, self.viewer.layers, self._temporary
        self.choose(None)
        reader.share_units(layers, style["units"])
        is_spare = temporary and layer in layers and not style["multiscale"]
        if layer is not None and is_spare and not layer.multiscale:
            # Refilling a layer takes napari a tenth of the time of removing one and adding one.
            layer.data = data
            for name in ("name", "metadata", "scale"):
                setattr(layer, name, style[name])
            self.choose(layer)
        else:
            added = Image(data, **style)
            self._temporary = added if temporary else None
            layers.append(added)
            if layer is not None:
                self.layers.discard_soon(layer)
        if self.slide is not None:
            self.go_to(self.slide.window(), fill=0.95)

    def _adopt(self, layer: Image) -> None:
        path = reader.file_behind(layer)
        if source := reader.source_of(layer):
            self._load(source.slide)
        elif path is None or path in self._reopened:
            open_layer = reader.slide_opener(layer)
            self._adopter.submit(lambda _: open_layer(), self._load)
        else:
            data, size = layer.data, reader.pixel_size_of(layer)
            self._adopter.submit(lambda _: reader.reopen(path, data, size), self._use_reopened)

    def _use_reopened(self, result: tuple[list[reader.LayerData], bool]) -> None:
        opened, same_pixels = result
        slide = opened[0][1]["metadata"][reader.SOURCE_KEY].slide
        if same_pixels:
            reader.bind(self.source, slide)
            self._load(slide)
        else:
            # napari's reader ignores rotation, CMYK and colour profiles, so show ours instead.
            self._reopened.add(slide.path)
            self._add_scenes(opened)

    def _load(self, slide: Slide) -> None:
        layer = self.source
        assert layer is not None
        self.slide, self.display_slide, self.problem = slide, RecentlyRead(slide), ""
        if (source := reader.source_of(layer)) and source.pyramid:
            source.pyramid.attach("source", layer, self.tile_runner)
        reader.share_units(self.viewer.layers, reader.own_units(layer))
        for other in self.choices():
            if other is not layer and other.rgb and other.visible:
                other.visible = False
        self.layers.set_source(layer)
        in_length_units = self.viewer.layers.extent.units and reader.pixel_size_of(layer)
        # A scale bar that the user turned on stays on.
        bar = self.viewer.canvas.overlays.scale_bar
        if self._shows_scale_bar or not bar.visible:
            bar.visible = self._shows_scale_bar = bool(in_length_units)
        self.stains.set_slide(slide)
        self.image_changed.emit()

    def _unload(self) -> None:
        if self.slide is not None:
            self.image_changing.emit()
            self.stop_picking()
            self.slide = self.display_slide = None
            self.layers.set_source(None)
            self.stains.set_slide(None)

    def _use_project_detector(self) -> None:
        if self.project.value is not None:
            self.detector.take_from(self.project.value)

    def _refuse(self, problem: str) -> None:
        self.problem = problem
        self.image_changed.emit()

    def _reload(self) -> None:
        if path := reader.file_behind(self.source):
            self._reopened.add(path)
        self.choose(self.source)

    def _choose_any(self) -> None:
        if self.source is None and self._viewer() is not None:
            ranked = sorted(self.choices(), key=lambda layer: (not layer.rgb, not layer.visible))
            if ranked:
                self.choose(ranked[0])
            else:
                self.layers.discard_idle()

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        if layer in self.choices():
            # The newest colour image covers the others, so it is the one the user is looking at.
            if layer.visible and (layer.rgb or self.source is None):
                self.choose(layer)
            self.choices_changed.emit()

    def _on_removing(self, event: Any) -> None:
        if self.viewer.layers[event.index] is self.source:
            self.choose(None)
            call_soon(self._choose_any)
        # napari frees a removed layer's textures in whichever OpenGL context is current. In Qt's
        # own context that crashes the next paint.
        if (canvas := viewport.canvas_of(self.viewer)) is not None:
            canvas.makeCurrent()

    def _on_list_changed(self) -> None:
        self.choices_changed.emit()

    def _on_hover(self) -> None:
        self.hovered.emit()


class SessionPart(QObject):
    """Something of which a session has one, so that it outlives the widgets too."""

    @classmethod
    def of(cls, session: Session) -> Self:
        """That of `session`, created on first use."""
        return session.findChild(cls) or cls(session)
