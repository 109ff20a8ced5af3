"""The ROI detection widget."""

from napari.components import ViewerModel
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QTabBar, QWidget

from histolens.plugin.controls.basic import column
from histolens.plugin.controls.dock import Dock
from histolens.plugin.desk.reading_desk import desk_of, serve
from histolens.plugin.detection.detect.detect_panel import DetectPanel
from histolens.plugin.detection.detect.map_chooser import MAPS
from histolens.plugin.detection.export.exchange_panel import ExchangePanel
from histolens.plugin.detection.export.export_page import ExportPage
from histolens.plugin.detection.export.measurements_panel import MeasurementsPanel
from histolens.plugin.detection.project.detect_all import DetectAll
from histolens.plugin.detection.project.project_panel import ProjectPanel
from histolens.plugin.detection.project.repair_bar import RepairBar
from histolens.plugin.detection.readers.difference_layer import DIFFERENCES
from histolens.plugin.detection.readers.reader_bar import ReaderBar
from histolens.plugin.detection.readers.readers_panel import ReadersPanel
from histolens.plugin.detection.results.results_panel import ResultsPanel
from histolens.plugin.detection.train.evaluation_panel import EvaluationPanel
from histolens.plugin.detection.train.scale_question import ScaleQuestion
from histolens.plugin.detection.train.training_panel import TrainingPanel
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.layer import ROLE

_TABS = ("Detect", "Project", "Train", "Results", "Export", "Readers")


class DetectionWidget(Dock):
    """A tab for each step: detect and correct, keep a project, train, measure and export."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        serve(self, overlays=(ROLE, DIFFERENCES, *MAPS))
        self.detecting = DetectPanel(session, self.status)
        self.detecting.proposals.found.connect(DetectAll.of(session).note)
        # Not a QTabWidget, which is as tall as its tallest page and would scroll its tabs away.
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        for title in _TABS:
            self.tabs.addTab(title)
        self.repairs, self.scale_question = RepairBar(session), ScaleQuestion(session)
        self.scale_question.answered.connect(self.detect)
        self.reader_bar = ReaderBar(session, self.tabs, _TABS.index("Readers"))
        for bar in (self.repairs, self.scale_question, self.reader_bar, self.tabs):
            self.layout().insertWidget(self.layout().indexOf(self.scroll_area), bar)
        self.add(self.detecting)
        if desk := desk_of(session):
            LabelsEditor.of(session).synced.connect(desk.ruler.follow_project)
        if desk and desk.parent().isVisible():
            # The window answers the user in between.
            QTimer(self, singleShot=True, timeout=self._add_other_tabs).start()
        else:
            self._add_other_tabs()

    def detect(self) -> None:
        """Find the ROIs of the current image, as soon as it is open."""
        self.detecting.proposals.detect()

    def show_project(self) -> None:
        """Come to the front, with the project's list of images."""
        self.tabs.setCurrentIndex(_TABS.index("Project"))
        (self.parentWidget() or self).raise_()

    def _add_other_tabs(self) -> None:
        session = self.session
        self.project = ProjectPanel(session)
        self.training = TrainingPanel(session)
        self.evaluation = EvaluationPanel(session, self.training.features)
        self.results = ResultsPanel(session)
        self.measurements = MeasurementsPanel(session)
        self.exchange = ExchangePanel(session)
        self.exporting = ExportPage(session, self.exchange, self.measurements)
        self.readers = ReadersPanel(session)
        train = column(self.training, self.evaluation)
        others: list[QWidget] = [self.project, train, self.results, self.exporting, self.readers]
        self._pages = [self.detecting, *others]
        for page in others:
            page.hide()
        self.add(*others)
        self.detecting.proposals.found.connect(self.exporting.figure.set_detection)
        self.detecting.proposals.found.connect(self.measurements.set_detection)
        self.results.proposal_wanted.connect(self.detect)
        for job in (self.training, self.evaluation):
            job.runner.failed.connect(self.repairs.check_all)
        self.exchange.offered.connect(self._show_export)
        self.tabs.currentChanged.connect(self._show_page)
        self._show_page(self.tabs.currentIndex())

    def _show_export(self) -> None:
        self.tabs.setCurrentIndex(_TABS.index("Export"))

    def _show_page(self, current: int) -> None:
        for index, page in enumerate(self._pages):
            page.setVisible(index == current)
