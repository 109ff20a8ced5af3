"""Whose labels are on the image. It is above every tab, once a project has several readers."""

from qtpy.QtWidgets import QLabel, QMessageBox, QTabBar, QWidget

from histolens.annotations import Project
from histolens.annotations.project.work_lists import CONSENSUS
from histolens.plugin.controls.basic import combo_box, set_tip, stack
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session

_NARROW_TABS = "QTabBar::tab { padding-left: 2px; padding-right: 2px; margin: 0; }"


class ReaderBar(QWidget):
    """Choosing another reader makes `session.project` theirs."""

    def __init__(self, session: Session, tabs: QTabBar, readers_tab: int) -> None:
        """That tab is hidden whenever this bar is."""
        super().__init__()
        self._session, self._tabs, self._tab = session, tabs, readers_tab
        self._listed: list[tuple[str, str]] = []
        self.choice = combo_box()
        self.choice.setAccessibleName("Whose labels")
        set_tip(
            self.choice, "What you see and draw is this reader's. The consensus is what trains."
        )
        stack(self, QLabel("Labels of"), self.choice, across=True)
        self.choice.activated.connect(self._on_chosen)
        session.project.changed.connect(self._refresh)
        session.project_writes.busy_changed.connect(self._refresh)
        LabelsEditor.of(session).synced.connect(self._refresh)
        self._refresh()

    def _on_chosen(self, index: int) -> None:
        project: Project = self._session.project.value
        wanted = self._listed[index][0]
        if wanted != project.reader_id and self._may_leave(project):
            self._session.project.value = project.as_reader(wanted)
        self._refresh()

    def _may_leave(self, project: Project) -> bool:
        if not project.is_blind:
            return True
        question = "These labels are drawn blind to the others. Show another's all the same?"
        buttons = QMessageBox.StandardButton
        answer = QMessageBox.question(
            self, "Blind reading", question, buttons.Yes | buttons.No, buttons.No
        )
        return answer == buttons.Yes

    def _refresh(self, *_: object) -> None:
        project: Project | None = self._session.project.value
        has_readers = bool(project and project.readers)
        self.setVisible(has_readers)
        if self._tabs.isTabVisible(self._tab) != has_readers:
            self._tabs.setTabVisible(self._tab, has_readers)
            self._tabs.setStyleSheet(_NARROW_TABS * has_readers)
        if project is None or not project.readers:
            return
        listed = [(each.id, each.name + " (blind)" * each.is_blind) for each in project.readers]
        listed.append((CONSENSUS, "Consensus"))
        if listed != self._listed:
            self._listed = listed
            self.choice.clear()
            self.choice.addItems([text for _, text in listed])
        ids = [reader_id for reader_id, _ in listed]
        self.choice.setCurrentIndex(
            ids.index(project.reader_id) if project.reader_id in ids else -1
        )
