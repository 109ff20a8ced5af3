"""The drop-down lists that sort and filter a project's images."""

from collections.abc import Sequence
from statistics import quantiles

from qtpy.QtWidgets import QSizePolicy, QWidget

from histolens.annotations.project.entries import Entry, Status
from histolens.annotations.study.listing import ORDERS, Listing, natural_key
from histolens.plugin.controls.basic import combo_box, row, set_tip, stack
from histolens.plugin.labels.navigator import Navigator

_UNCERTAIN = "Uncertain"
_UNFINISHED = frozenset(Status) - {Status.FINISHED}
_STATUSES = {
    "All images": frozenset(Status),
    "Unfinished": _UNFINISHED,
    **{status.capitalize(): frozenset({status}) for status in Status},
    _UNCERTAIN: _UNFINISHED,
}


class ListFilters(QWidget):
    """Sets the navigator's `listing`, which Next and Previous follow too."""

    def __init__(self, navigator: Navigator) -> None:
        super().__init__()
        self._navigator = navigator
        self.order, self.status, self.patient = combo_box(), combo_box(), combo_box()
        self.order.addItems(list(ORDERS))
        self.status.addItems(list(_STATUSES))
        self.patient.addItem("All patients")
        uncertain = "“Uncertain”: the unfinished ones in the least sure quarter of all."
        for box, name, tip in (
            (self.order, "Order", "The uncertainty is known once an image has been detected."),
            (self.status, "Status", f"Which images are listed. {uncertain}"),
            (self.patient, "Patient", "List one patient's images."),
        ):
            box.setAccessibleName(name)
            box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            set_tip(box, tip)
            box.currentIndexChanged.connect(self._apply)
        stack(self, row(self.status, self.patient), self.order)
        self._apply()

    def offer(self, entries: Sequence[Entry]) -> None:
        """Follow the project's patients and uncertainties."""
        box, patients = self.patient, sorted({e.group for e in entries if e.group}, key=natural_key)
        if patients != [box.itemText(index) for index in range(1, box.count())]:
            chosen = self._navigator.listing.patient
            box.blockSignals(True)
            box.model().removeRows(1, box.count() - 1)
            box.addItems(patients)
            box.setCurrentIndex(patients.index(chosen) + 1 if chosen in patients else 0)
            box.blockSignals(False)
        self._apply()

    def _apply(self, *_: object) -> None:
        status, least = self.status.currentText(), None
        if status == _UNCERTAIN:
            entries = self._navigator.project.entries if self._navigator.project else ()
            doubts = [entry.uncertainty for entry in entries if entry.uncertainty is not None]
            # Of all images, so that the list empties as the uncertain ones are finished.
            least = quantiles(doubts, method="inclusive")[-1] if doubts[1:] else 0
        patient = self.patient.currentText() if self.patient.currentIndex() else None
        listing = Listing(self.order.currentText(), _STATUSES[status], patient, least)
        self._navigator.set_listing(listing)
