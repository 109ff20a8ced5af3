"""The project: its images, their groups, and moving through them."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from qtpy.compat import isalive
from qtpy.QtCore import QItemSelectionModel, QModelIndex, Qt
from qtpy.QtWidgets import (
    QApplication,
    QDoubleSpinBox,
    QLabel,
    QLineEdit,
    QListView,
    QWidget,
)

from histolens.annotations import Project, is_project
from histolens.annotations.project import importing, recovery
from histolens.annotations.project.entries import Entry, Status
from histolens.annotations.project.work_lists import split_reader
from histolens.common.progress import Progress
from histolens.common.wording import counted, first_lines
from histolens.plugin.controls.basic import (
    accept_comma,
    button,
    column,
    fold,
    heading,
    row,
    set_available,
    set_main,
    stack,
    text_label,
)
from histolens.plugin.controls.dialogs import (
    IMAGE_FILTER,
    ask_files,
    ask_folder,
    ask_pixel_size,
    ask_project_folder,
)
from histolens.plugin.controls.keys import SelectableList
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.project.detect_all import DetectAll, DetectAllButton
from histolens.plugin.detection.project.list_filters import ListFilters
from histolens.plugin.detection.project.new_reader import ask_for_reader
from histolens.plugin.detection.project.patients_menu import PatientsMenu
from histolens.plugin.detection.project.project_list import THUMBNAIL, ProjectList
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.session import Session

_ROWS_SHOWN = 4


class ProjectPanel(QWidget):
    """Sets `session.project`, and shows it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._navigator = navigator = Navigator.of(session)
        self.summary, self.status = text_label(), StatusLine(self)
        for worker in (session.project_writes, navigator.runner, navigator.writes):
            self.status.watch(worker)
        self._model = ProjectList(self)
        self.list = self._list_view()
        self.filters = ListFilters(navigator)
        self._new = button("New project…", partial(self._choose_project, Project.create))
        self._add = button("Add folder…", self._add_folder, "With the folders inside it.")
        self._next = button("Next", partial(navigator.step, 1), "Key: N")
        self._adding = row(
            button("Add files…", self._add_files, "The images stay where they are."),
            self._add,
            button("Import masks…", self._import_masks, "A folder with images/ and masks/."),
        )
        self.patients = PatientsMenu(session, self.status)
        self._details = self._details_of_selection()
        self._with_project = column(
            heading("Images", self.patients),
            self._adding,
            self.filters,
            self.list,
            row(
                button("Previous", partial(navigator.step, -1), "Shift+N"),
                self._next,
                button(
                    "Most uncertain next",
                    navigator.go_to_most_uncertain,
                    "The unfinished image from which the detector would learn most.",
                ),
            ),
            DetectAllButton(session, self.status),
        )
        self.annotator = QLineEdit(self._editor.annotator)
        self.annotator.editingFinished.connect(self._set_annotator)
        recover = MenuButton(
            "Recover work",
            self._recovered_choices,
            "All work is in projects",
            "Labels made outside any project, or while a project could not be written.",
        )
        stack(
            self,
            heading("Project", recover),
            self.summary,
            row(
                self._new,
                button("Open project…", partial(self._choose_project, Project.open)),
            ),
            self._with_project,
            self.status,
            fold(
                "Your name, patient and files",
                row(QLabel("Your name"), self.annotator),
                self._details,
            ),
        )
        navigator.said.connect(self.status.say)
        navigator.moved.connect(self._select_current)
        navigator.listing_changed.connect(self._show_list)
        session.project_writes.busy_changed.connect(self._on_busy_changed)
        session.project.changed.connect(self._show_project)
        self._editor.synced.connect(self._show_project)
        DetectAll.of(session).stored.connect(self._show_project)
        self._show_project()

    def _list_view(self) -> QListView:
        view = SelectableList(self._session.viewer)
        view.setModel(self._model)
        view.setUniformItemSizes(True)
        view.setIconSize(THUMBNAIL)
        view.setMinimumHeight(_ROWS_SHOWN * (THUMBNAIL.height() + 4))
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        view.clicked.connect(self._on_clicked)
        view.selectionModel().selectionChanged.connect(self._show_selection)
        return view

    def _details_of_selection(self) -> QWidget:
        self.group = QLineEdit(placeholderText="Of the selected images")
        self.magnification = accept_comma(
            QDoubleSpinBox(maximum=1000, decimals=1, suffix="×", specialValueText="unknown")
        )
        self._pixel_size = button(
            "Pixel size…", self._set_pixel_size, "Type it once for all the selected images."
        )
        self.group.editingFinished.connect(self._set_group)
        self.magnification.editingFinished.connect(self._set_magnification)
        return column(
            row(QLabel("Patient"), self.group),
            row(QLabel("Magnification"), self.magnification, self._pixel_size),
            button("Find moved images…", self._relink, "They are recognised by content."),
            row(
                button(
                    "Accept changed image",
                    self._accept_changed,
                    "Keep the selected images' labels although their files have changed.",
                ),
                button(
                    "Remove from list",
                    self._remove,
                    "The selected images' labels return if you add the images again.",
                ),
            ),
            button(
                "Add a reader…",
                partial(ask_for_reader, self, self._session, self.status),
                "A colleague keeps labels of their own, to be compared with yours.",
            ),
        )

    def _selected(self) -> list[Entry]:
        return [self._model.entries[i.row()] for i in self.list.selectionModel().selectedRows()]

    def _choose_project(self, opener: Callable[..., Project]) -> None:
        if folder := ask_project_folder(self, is_new=opener != Project.open):
            self.status.say()
            self._navigator.open_project(folder, opener)

    def _add_files(self) -> None:
        if paths := ask_files(self, "Add images", IMAGE_FILTER):
            self._change(lambda project, progress: project.add(paths, progress))

    def _add_folder(self) -> None:
        if folder := ask_folder(self, "Add a folder of images"):
            self._change(lambda project, progress: project.add([folder], progress))

    def _import_masks(self) -> None:
        if folder := ask_folder(self, "Choose the folder that holds images and masks"):
            self._change(lambda project, progress: project.import_masks(folder, progress))

    def _relink(self) -> None:
        if folder := ask_folder(self, "Where are the images now?"):
            self._change(lambda project, go: importing.relink(project, folder, go))

    def _accept_changed(self) -> None:
        entries = self._selected()
        self._change(lambda project, _: importing.accept_changed(project, entries))

    def _remove(self) -> None:
        ids = [entry.id for entry in self._selected()]
        session, editor, project = self._session, self._editor, self._navigator.project

        def let_go(_: None) -> None:
            # Or later edits would be saved with an image that the project no longer shows.
            if (document := editor.document) and document.origin and document.entry is None:
                session.choose(session.source)

        if project is not None:
            self.status.say()
            session.project_writes.submit(lambda _: project.remove(ids), let_go)

    def _set_group(self) -> None:
        if self.group.isModified():
            self.group.setModified(False)
            self._update_selected(group=self.group.text().strip() or None)

    def _set_magnification(self) -> None:
        if self.magnification.value() != self.magnification.property("shown"):
            self.magnification.setProperty("shown", self.magnification.value())
            self._update_selected(magnification=self.magnification.value() or None)

    def _set_pixel_size(self) -> None:
        entries = self._selected()
        if size := ask_pixel_size(self, entries[0].pixel_size_um):
            self._update_selected(pixel_size_um=size)
            shown = self._editor.entry
            if shown is not None and shown.id in {entry.id for entry in entries}:
                self._session.set_pixel_size(size)
            self.status.say(f"The pixel size of {counted(len(entries), 'image')} is {size:g} µm.")

    def _set_annotator(self) -> None:
        self._editor.set_annotator(self.annotator.text())

    def _update_selected(self, **values: object) -> None:
        changes = {entry.id: values for entry in self._selected()}
        self._change(lambda project, _: project.update(changes))

    def _change(self, job: Callable[[Project, Progress], list[str] | None]) -> None:
        if (project := self._navigator.project) is not None:
            self.status.say()
            self._session.project_writes.submit(
                partial(job, project), partial(self._on_changed, not project.entries)
            )

    def _on_changed(self, was_empty: bool, notes: list[str] | None) -> None:
        # The queue belongs to the session, so it outlives this panel.
        if notes and isalive(self):
            self._model.check_again()
            self._editor.sync()
            # An image from before the project must not pass for its first.
            if (was_empty or self._session.source is None) and not self._session.opener.busy:
                self._navigator.step(0)
            self.status.say(first_lines(notes))

    def _on_busy_changed(self, is_busy: bool) -> None:
        set_available(self._adding, "Wait for this to finish, or cancel it." if is_busy else "")
        self._show_project()

    def _recovered_choices(self) -> Choices:
        return [
            (
                spare.entry.name
                + (f" (for {split_reader(spare.origin)[0].name})" if spare.origin else ""),
                partial(self._recover, spare),
            )
            for spare in reversed(recovery.all_spares())
        ]

    def _recover(self, spare: recovery.Spare) -> None:
        if spare.origin is not None and is_project(spare.origin):
            self._navigator.open_project(spare.origin, Project.open, image=spare.entry.id)
        else:
            self._navigator.runner.submit(
                lambda _: spare.open_outside_project(), self._session.open
            )

    def _on_clicked(self, index: QModelIndex) -> None:
        entry, document = self._model.entries[index.row()], self._editor.document
        is_shown = document is not None and document.entry == entry == self._navigator.current
        if not is_shown and QApplication.keyboardModifiers() == Qt.KeyboardModifier.NoModifier:
            self._navigator.go_to(entry)

    def _show_project(self) -> None:
        project = self._navigator.project
        self._with_project.setVisible(project is not None)
        self._details.setVisible(project is not None)
        step = self._new if project is None else self._next if project.entries else self._add
        for control in (self._new, self._add, self._next):
            set_main(control, control is step, is_small=True)
        self.filters.offer(project.entries if project else ())
        self._show_list()

    def _show_list(self) -> None:
        project = self._navigator.project
        has_changed = self._model.show(project, self._navigator.listing)
        if project is None:
            self.summary.setText(
                "No project is open. A project keeps the images, labels and detector of a study."
            )
        elif has_changed:
            counts = Counter(entry.status for entry in project.entries)
            parts = [
                f"{counts[status]:,} {status}" for status in reversed(Status) if counts[status]
            ]
            self.summary.setText(f"{project.folder.name}: {', '.join(parts) or 'no images yet'}")
            if not self.list.selectionModel().hasSelection():
                self._select_current()
            self._show_selection()

    def _select_current(self) -> None:
        current = self._navigator.current
        ids = [entry.id for entry in self._model.entries]
        index = self._model.index(ids.index(current.id) if current and current.id in ids else -1)
        flags = QItemSelectionModel.SelectionFlag.ClearAndSelect
        self.list.selectionModel().setCurrentIndex(index, flags)

    def _show_selection(self, *_: object) -> None:
        entries = self._selected()
        groups, powers = {e.group for e in entries}, {e.magnification for e in entries}
        for control in (self.group, self.magnification, self._pixel_size):
            set_available(control, "" if entries else "Select images in the list first.")
        if not self.group.isModified():
            self.group.setText(groups.pop() or "" if len(groups) == 1 else "")
        self.magnification.setValue(powers.pop() or 0 if len(powers) == 1 else 0)
        self.magnification.setProperty("shown", self.magnification.value())
