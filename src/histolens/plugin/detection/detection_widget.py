"""The ROI detection widget."""

from napari.components import ViewerModel
from qtpy.QtWidgets import QTabBar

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


class DetectionWidget(Dock):
    """A tab for each step: detect and correct, keep a project, train, measure and export."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        serve(self, overlays=(ROLE, DIFFERENCES, *MAPS))
        self.detecting = DetectPanel(session, self.status)
        self.project = ProjectPanel(session)
        self.training = TrainingPanel(session)
        self.evaluation = EvaluationPanel(session, self.training.features)
        self.readers = ReadersPanel(session)
        self.results = ResultsPanel(session)
        self.measurements = MeasurementsPanel(session)
        self.exchange = ExchangePanel(session)
        self.exporting = ExportPage(session, self.exchange, self.measurements)
        self.detecting.proposals.found.connect(self.exporting.figure.set_detection)
        self.detecting.proposals.found.connect(self.measurements.set_detection)
        self.detecting.proposals.found.connect(DetectAll.of(session).note)
        if desk := desk_of(session):
            LabelsEditor.of(session).synced.connect(desk.ruler.follow_project)
        self.results.proposal_wanted.connect(self.detect)
        # Not a QTabWidget, which is as tall as its tallest page and would scroll its tabs away.
        self._pages = {
            "Detect": self.detecting,
            "Project": self.project,
            "Train": column(self.training, self.evaluation),
            "Results": self.results,
            "Export": self.exporting,
            "Readers": self.readers,
        }
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        for title in self._pages:
            self.tabs.addTab(title)
        self.repairs = RepairBar(session)
        for job in (self.training, self.evaluation):
            job.runner.failed.connect(self.repairs.check_all)
        self.layout().insertWidget(self.layout().indexOf(self.scroll_area), self.repairs)
        self.scale_question = ScaleQuestion(session)
        self.scale_question.answered.connect(self.detect)
        self.layout().insertWidget(self.layout().indexOf(self.scroll_area), self.scale_question)
        self.reader_bar = ReaderBar(session, self.tabs, list(self._pages).index("Readers"))
        self.layout().insertWidget(self.layout().indexOf(self.scroll_area), self.reader_bar)
        self.layout().insertWidget(self.layout().indexOf(self.scroll_area), self.tabs)
        self.add(*self._pages.values())
        self.tabs.currentChanged.connect(self._show_page)
        self.exchange.offered.connect(self._show_export)
        self._show_page(0)

    def detect(self) -> None:
        """Find the ROIs of the current image, as soon as it is open."""
        self.detecting.proposals.detect()

    def show_project(self) -> None:
        """Come to the front, with the project's list of images."""
        self.tabs.setCurrentIndex(list(self._pages).index("Project"))
        (self.parentWidget() or self).raise_()

    def _show_export(self) -> None:
        self.tabs.setCurrentIndex(list(self._pages).index("Export"))

    def _show_page(self, current: int) -> None:
        for index, page in enumerate(self._pages.values()):
            page.setVisible(index == current)
