"""A day's work in the window, as actions to time. It imports nothing of HistoLens in advance."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QInputDialog

import histolens as hl
from tests.data import DATA

IMAGES = 500
SLIDE = DATA / "slides" / "breast-lobular-carcinoma.tiff"
STAINS, NORMALIZE, ROIS = "Stain separation", "Color normalization", "ROI detection"
CELLS, BATCH = "Cells", "Batch"


def field(shape):
    paths = sorted(DATA.glob("roi/wsss4luad/images/*"))
    image = hl.open_image(max(paths, key=lambda path: path.stat().st_size)).read()
    missing = [(0, max(0, want - have)) for want, have in zip(shape, image.shape, strict=False)]
    return np.pad(image, [*missing, (0, 0)], "symmetric")[: shape[0], : shape[1]].copy()


def write_inputs(folder):
    """Call this in another process, which then does the importing."""
    from histolens.annotations import add_reader
    from tests.annotations.study.studies import STROMA, TUMOR, paint
    from tests.benchmarks.large_slides import large_slide

    image, images = field((1024, 1280)), folder / "images"
    hl.write_image(folder / "field.png", image)
    hl.write_image(folder / "next.png", image[::-1])
    large_slide(folder / "slide.tif", 100_000)
    images.mkdir()
    for number in range(IMAGES - 1):
        part = np.roll(image, 2 * number + 1, axis=1)
        hl.write_image(images / f"{number:03}.jpg", part if number < 3 else part[:96, :128])
    project = hl.Project.create(folder / "study")
    project.add([images])
    project.edit_classes(lambda classes: classes.renamed(1, "Tumor").added("Stroma"))
    project.update({e.id: {"group": f"P{n // 5}"} for n, e in enumerate(project.entries)})
    second = add_reader(project, "Reader B", first_reader="Reader A")
    project.edit_readers(lambda all: tuple(r.model_copy(update={"is_blind": False}) for r in all))
    for reader, edge in ((project, 500), (second, 700)):
        classes = np.zeros(image.shape[:2], np.uint8)
        classes[100:900, 100:edge], classes[100:900, edge:1200] = TUMOR, STROMA
        for number in (1, 2):
            paint(reader, number, classes, finish=True)
    for number in range(3, IMAGES - 1):
        paint(project, number, np.full((96, 128), TUMOR), finish=True)


class Day:
    """`actions` yields a name and what to do. Each is done before the next is asked for."""

    def __init__(self, user, folder):
        self.user, self.folder, self.widgets = user, folder, {}

    def actions(self):
        for part in (self.stains, self.rois, self.project, self.slide, self.cells, self.batch):
            yield from part()

    def stains(self):
        yield self.dock(STAINS)
        widget = self.widgets[STAINS]
        yield "Open a field", self.open(self.folder / "field.png")
        yield self.click(widget, "Separate stains")
        yield "Drag α", self.drag(widget.sliders.alpha[0])
        yield self.click(widget, "H", "Switch to H")
        yield self.click(widget.window(), "Compare")
        self.user.click(widget.window(), "Compare")
        yield self.dock(NORMALIZE)
        widget = self.widgets[NORMALIZE]
        self.user.choose_in_dialog(DATA / "fields" / "he_vahadane_he.png")
        yield self.click(widget, "From files…", "Choose a reference")
        yield "Drag Strength", self.drag(widget.strength)

    def rois(self):
        yield self.dock(ROIS)
        widget = self.widgets[ROIS]
        yield self.click(widget, "Detect ROIs")
        yield "Drag Threshold", self.drag(widget.detecting.sliders.settings["threshold"], 0.3)
        yield self.click(widget, "Not ROI", "Take the brush")
        yield "Paint a stroke, and learn from it", self.stroke
        yield self.click(widget, "Undo")
        yield self.click(widget, "Next ROI")
        yield self.click(widget.window(), "Ruler")
        yield "Measure a distance", self.stroke
        yield self.tab("Export")
        yield self.click(widget, "Measure ROIs")
        self.user.choose_in_dialog(self.folder / "rois.geojson")
        yield self.click(widget, "Export ROIs…")
        yield self.click(widget, "A figure for a paper or a talk", "Show the form for a figure")
        self.user.choose_in_dialog(self.folder / "figure.png")
        yield self.click(widget, "Save figure…")
        yield self.click(widget, "Tiles for training elsewhere", "Show the form for tiles")
        yield "Open the next field", self.open(self.folder / "next.png")

    def project(self):
        user, widget = self.user, self.widgets[ROIS]
        yield self.tab("Project")
        user.choose_in_dialog(self.folder / "study")
        user.monkeypatch.setattr(QInputDialog, "getItem", lambda *_, **__: ("Reader A", True))
        yield self.click(widget, "Open project…", f"Open a project of {IMAGES} images")
        yield self.tab("Detect")
        yield self.click(widget, "Stroma brush", "Switch class")
        yield self.click(widget, "Save and next")
        yield "Switch reader", partial(widget.reader_bar.choice.activated.emit, 1)
        yield self.tab("Readers")
        yield self.click(widget, "Settle disputes")
        yield self.click(widget, "Next dispute")
        widget.reader_bar.choice.activated.emit(0)
        yield self.tab("Results")
        yield self.tab("Train")

    def slide(self):
        from histolens.plugin.labels.navigator import Navigator

        session, widget = self.user.session, self.widgets[ROIS]
        self.user.choose_in_dialog(SLIDE)
        self.tab("Project")[1]()
        yield self.click(widget, "Add files…", "Add a whole slide to it")
        self.tab("Detect")[1]()
        entry = session.project.value.entries[-1]
        yield "Go to the project's whole slide", partial(Navigator.of(session).go_to, entry)
        yield self.click(widget, "Detect ROIs", "Detect ROIs on it")
        yield self.click(widget, "Next ROI", "Go to its first ROI")
        self.user.click(widget, "Tumor brush")
        yield "Paint a stroke on it", self.stroke
        yield self.click(widget, "Undo", "Undo the stroke")
        yield self.click(widget, "Undo", "Undo the detection")
        yield "Go back to a field", partial(Navigator.of(session).step, -1)
        yield "Open a 100,000² slide", self.open(self.folder / "slide.tif")

    def cells(self):
        yield self.dock(CELLS)
        widget = self.widgets[CELLS]
        yield "Open an immunostain", self.open(DATA / "fields" / "ihc_hdab_colon_fhl2.png")
        yield self.click(widget, "Count cells")
        yield "Drag the threshold for positives", self.drag(widget.positivity.slider)
        self.user.click(widget, "Add")
        yield "Add a cell", partial(self.user.stroke, (200, 200), wait=False)
        yield self.click(widget, "Go to hot spot")
        yield self.click(widget, "Density map")

    def batch(self):
        yield self.dock(BATCH)
        widget = self.widgets[BATCH]
        self.user.choose_in_dialog(*sorted((self.folder / "images").iterdir()))
        yield self.click(widget, "Add files…", f"Add {IMAGES - 1} files")
        widget.inputs.remove_selected()
        widget.inputs.add([self.folder / "field.png", self.folder / "next.png"])
        widget.out.add([self.folder / "out"])
        yield self.click(widget, "Run", "Run on two fields")

    def dock(self, name):
        def action():
            window = self.user.viewer.window
            _, widget = window.add_plugin_dock_widget("napari-histolens", name, tabify=True)
            self.widgets[name] = widget

        return f"Open the {name} widget", action

    def tab(self, title, name=""):
        tabs = self.widgets[ROIS].tabs
        index = [tabs.tabText(at) for at in range(tabs.count())].index(title)
        return name or f"Show the {title} tab", partial(tabs.setCurrentIndex, index)

    def click(self, owner, text, name=""):
        return name or text.rstrip("…"), partial(self.user.click, owner, text, wait=False)

    def open(self, path):
        return partial(self.user.session.open, path, temporary=True)

    def drag(self, slider, position=0.7):
        return partial(self.user.drag_slider, slider, position, steps=10, wait=False)

    def stroke(self):
        view = self.user.session.visible_window()
        row, step = (view.top + view.bottom) // 2, view.shape[1] // 40
        self.user.stroke(*((row, view.left + step * at) for at in range(12, 22)), wait=False)
