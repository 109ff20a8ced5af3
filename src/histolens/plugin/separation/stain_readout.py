"""Show the optical density of each stain under the mouse."""

from qtpy.QtCore import QObject

from histolens.common.progress import Progress
from histolens.plugin.controls.basic import text_label
from histolens.plugin.jobs import Runner
from histolens.plugin.session import Session
from histolens.plugin.stain_fit import short_names
from histolens.slides import Window

_HINT = "Point at the image to read the stains there."


class StainReadout(QObject):
    """Reads in the background, because one pixel of a slide may need a tile decoded."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._runner = Runner(self)
        self.label = text_label(_HINT)
        session.hovered.connect(self._read)

    def _read(self) -> None:
        slide, model = self._session.slide, self._session.stains.model
        if not self.label.isVisible() or slide is None or model is None:
            return
        pixel = self._session.pixel_at(self._session.viewer.cursor.position)
        if pixel is None:
            self._runner.cancel()
            self.label.setText(_HINT)
            return
        row, column = pixel

        def describe(_: Progress) -> str:
            amounts = slide.apply(model.separation(), Window(row, column, row + 1, column + 1))
            pairs = zip(short_names(model.names), amounts[0, 0], strict=True)
            return "Optical density here:  " + "   ".join(f"{n} {a:z.2f}" for n, a in pairs)

        self._runner.submit(describe, self.label.setText, interrupt=False)
