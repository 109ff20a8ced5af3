"""Going through the disputes of the consensus, and settling each with a click."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QWidget

from histolens.annotations.labels.runs import Runs
from histolens.annotations.project.document import Document
from histolens.annotations.readers.disputes import Dispute, Disputes, readings_by_name, settle_as
from histolens.common.progress import Progress
from histolens.common.wording import counted
from histolens.plugin.controls.basic import button, column, row, set_available, stack, text_label
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.controls.pick_button import PickButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.slides import Window

_LEAST_VIEW = 300
"""Cells across, so that a speck is judged with the tissue around it."""
_BUTTON_TEXT_WIDTH = 280


class DisputeTools(QWidget):
    """Works while it is on screen, which is only with the consensus."""

    chosen = Signal()
    """`in_hand` has changed."""

    def __init__(self, session: Session, status: StatusLine) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._runner = status.watch(Runner(self))
        status.watch(self._editor.writes)
        self._disputes: Disputes | None = None
        self._rank = -1
        self._goes_on = False
        self.in_hand: Dispute | None = None
        self.summary = text_label()
        tip = "Take one reader's labels for every dispute on screen."
        self.in_view = MenuButton("Settle all in view", self._view_choices, "None", tip)
        self._tools = column(
            button("Next dispute", self._next, "From the largest to the smallest.", main=True),
            row(
                PickButton(session, "Click a dispute", self._pick, "See who said what there."),
                self.in_view,
            ),
        )
        self.verdicts = column()
        stack(self, self.summary, self._tools, self.verdicts)
        self._editor.changed.connect(self._find)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._find()

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self._runner.cancel()
        self._goes_on = False
        self._take(None)

    def _find(self) -> None:
        document = self._editor.document
        self._disputes = None
        self._runner.cancel()
        self._take(None)
        if not self.isVisible() or document is None or not (entry := document.entry):
            self.summary.setText("Open one of the project's images.")
            set_available(self._tools, "There is no image.")
            return
        project, labels = document.project, document.annotation.copy()
        assert project is not None
        self._runner.submit(
            lambda _: Disputes(labels, readings_by_name(project, entry)), self._show
        )

    def _show(self, disputes: Disputes) -> None:
        self._disputes = disputes
        set_available(self._tools, "" if len(disputes) else "Nothing is disputed here.")
        if len(disputes):
            count = counted(len(disputes), "dispute")
            self.summary.setText(f"{count} here, in yellow. Choose a reader's side, or paint.")
        else:
            many = len(disputes.readings) > 1
            self.summary.setText("Nothing is disputed here." if many else "Not yet read twice.")
        goes_on, self._goes_on = self._goes_on, False
        if goes_on:
            self._rank -= 1
            self._next()
        else:
            self._rank = -1

    def _next(self) -> None:
        if self._disputes is not None and len(self._disputes):
            self._take((self._rank + 1) % len(self._disputes))
            assert self.in_hand is not None
            window = self.in_hand.window
            self._session.go_to(window.padded(max(_LEAST_VIEW - max(window.shape), 0) // 2))

    def _pick(self, row: int, column: int) -> None:
        if self._disputes is not None:
            self._take(self._disputes.rank_at(row, column))

    def _take(self, rank: int | None) -> None:
        before, self.in_hand = self.in_hand, None
        while item := self.verdicts.layout().takeAt(0):
            item.widget().hide()
            item.widget().deleteLater()
        if rank is not None and self._disputes is not None:
            self._rank, self.in_hand = rank, self._disputes[rank]
            cells, window, verdicts = self.in_hand
            for name, verdict in verdicts.items():
                text = self.fontMetrics().elidedText(
                    f"{verdict}, as {name} says", Qt.TextElideMode.ElideMiddle, _BUTTON_TEXT_WIDTH
                )
                settle = partial(self._settle, name, window, cells)
                tip = "Settle this dispute, and go to the next. Undo takes it back."
                self.verdicts.layout().addWidget(button(text.replace("&", "&&"), settle, tip))
        if self.in_hand is not before:
            self.chosen.emit()

    def _view_choices(self) -> Choices:
        names = self._disputes.readings if self._disputes else ()
        view = self._session.visible_window() if names else None
        return [(f"As {name} says", partial(self._settle, name, view)) for name in names if view]

    def _settle(self, name: str, within: Window, cells: Runs | None = None) -> None:
        if self._disputes is None:
            return
        reading = self._disputes.readings[name]

        def edit(document: Document, _: Progress) -> bool:
            return settle_as(document.annotation, reading, name, within, cells)

        self._goes_on = cells is not None
        self._take(None)
        self._editor.edit_in_background(self._editor.writes, edit)
