"""Images and projects that are dropped on HistoLens's own window."""

from pathlib import Path

from qtpy.QtCore import QEvent, QObject

from histolens.annotations import is_project
from histolens.plugin.earlier_images import EarlierImages
from histolens.plugin.session import Session
from histolens.plugin.start.start_page import StartPage
from histolens.slides.readers.formats import IMAGE_SUFFIXES


class DroppedFiles(QObject):
    """Opens them as Open does. napari would ask which reader to use, and gets everything else."""

    def __init__(self, session: Session, page: StartPage) -> None:
        super().__init__(page)
        self._session, self._page = session, page
        target = page.parentWidget()
        while target is not None:
            if target.acceptDrops():
                target.installEventFilter(self)
            target = target.parentWidget()

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Drop:
            return False
        names = [url.toLocalFile() for url in event.mimeData().urls()]
        paths = list(map(Path, names))
        if paths and all(name.lower().endswith(tuple(IMAGE_SUFFIXES)) for name in names):
            EarlierImages.of(self._session).add_files(paths[1:])
            self._session.open(paths[0], temporary=True)
        elif len(paths) == 1 and names[0] and is_project(paths[0]):
            self._page.open_project(paths[0])
        else:
            return False
        return True
