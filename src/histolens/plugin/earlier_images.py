"""Images that were open before. They leave the layer list, and stay one click away."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from qtpy.QtCore import Signal

from histolens.plugin import reader
from histolens.plugin.jobs import Runner, call_soon
from histolens.plugin.session import Session, SessionPart
from histolens.slides import Slide, open_image

_MOST = 30


@dataclass(frozen=True)
class EarlierImage:
    """Enough to open an image again."""

    name: str
    address: Path
    pixel_size_um: float | None = None
    is_whole_file: bool = False
    """Whether to open all its scenes."""

    def open(self) -> Slide:
        return open_image(self.address, pixel_size_um=self.pixel_size_um)


class EarlierImages(SessionPart):
    """The newest first."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._images: dict[Path, EarlierImage] = {}
        self.closes_every_file = False
        """Whether files that came through napari's menu, or were dropped, are closed too."""
        self._runner = Runner(self)
        self._runner.failed.connect(session.reported)
        session.image_changing.connect(self._note_current)
        session.image_changed.connect(self._on_image_changed)

    def closed(self) -> list[EarlierImage]:
        """Those that have no layer now."""
        sources = filter(None, map(reader.source_of, self._session.choices()))
        still_open = {source.slide.address for source in sources}
        return [image for image in self._images.values() if image.address not in still_open]

    def add_files(self, paths: Iterable[Path]) -> None:
        """List files without opening them."""
        self._images |= {path: EarlierImage(path.name, path, is_whole_file=True) for path in paths}
        self.changed.emit()

    def reopen(self, image: EarlierImage) -> None:
        """Make `image` the current one."""
        if image.is_whole_file:
            del self._images[image.address]
            self._session.open(image.address, temporary=True)
        else:
            self._runner.submit(lambda _: image.open(), self._show)

    def _show(self, slide: Slide) -> None:
        self._session.open(slide, temporary=True)

    def _note_current(self) -> None:
        if self._session.slide is not None:
            self._note(self._session.slide)

    def _note(self, slide: Slide) -> None:
        if (address := slide.address) is not None:
            self._images.pop(address, None)
            seen = [key for key, image in self._images.items() if not image.is_whole_file]
            for oldest in seen[_MOST - 1 :]:
                del self._images[oldest]
            image = EarlierImage(slide.name, address, slide.pixel_size_um)
            self._images = {address: image} | self._images

    def _on_image_changed(self) -> None:
        if self.closes_every_file:
            # Later, since napari may be part-way through adding several.
            call_soon(self._close_other_files)

    def _close_other_files(self) -> None:
        session = self._session
        if session.slide is None:
            return
        for layer in session.choices():
            source, path = reader.source_of(layer), reader.file_behind(layer)
            if source and source.slide.path not in (None, session.slide.path):
                self._note(source.slide)
            elif path is None or layer is session.source:
                continue
            elif path != session.slide.path:
                self.add_files([path])
            session.layers.discard(layer)
