"""Installing the deep add-on, from wherever the user finds it missing."""

from functools import cache

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QDialogButtonBox, QProgressBar

from histolens.common.progress import Progress
from histolens.desktop.add_ons import DEEP
from histolens.plugin.jobs import Runner
from histolens.plugin.support.notice import Notice

INSTALL = "Install the add-on…"
_OFFER = (
    "Deep features use PyTorch, which is installed apart because it is large. {size} "
    "It comes from the Python Package Index, and nothing of yours is sent. You can work meanwhile."
)


class _AddOnNews(QObject):
    installed = Signal()


add_on_news = cache(_AddOnNews)


def offer_add_on() -> None:
    """Show the dialog, or bring the one that is open to the front."""
    dialog = AddOnDialog.shown() or AddOnDialog()
    dialog.show()
    dialog.raise_()


class AddOnDialog(Notice):
    """States the size, and then shows the progress. Closing it cancels, while that is safe."""

    def __init__(self) -> None:
        super().__init__("Install the deep add-on", _OFFER.format(size=DEEP.size))
        self.state, self._bar = self.add_text(""), QProgressBar()
        self.add(self._bar)
        self.install_button = self.add_button("Install", self._install)
        self.cancel_button = self.buttons.addButton(QDialogButtonBox.StandardButton.Cancel)
        self._runner = Runner(self)
        self._runner.progressed.connect(self._on_progress)
        self._runner.failed.connect(self._on_failed)
        self._show("", is_running=False)

    def reject(self) -> None:
        if self.cancel_button.isEnabled():
            self._runner.cancel()
            super().reject()

    def _install(self) -> None:
        from histolens.desktop.installing import install

        def job(progress: Progress) -> str:
            return install(DEEP, progress)

        self._bar.setValue(0)
        self._show("Preparing…", is_running=True)
        self._runner.submit(job, self._on_installed)

    def _on_progress(self, fraction: float, message: str) -> None:
        from histolens.desktop.installing import PAST_CANCELLING

        self.state.setText(message)
        self._bar.setValue(round(100 * fraction))
        self.cancel_button.setEnabled(fraction < PAST_CANCELLING)

    def _on_failed(self, problem: str) -> None:
        self.install_button.setText("Try again")
        self._show(problem, is_running=False)

    def _on_installed(self, outcome: str) -> None:
        self._show(outcome, is_running=False)
        self.message.hide()
        self.install_button.hide()
        self.cancel_button.setText("Close")
        add_on_news().installed.emit()

    def _show(self, state: str, *, is_running: bool) -> None:
        self.state.setText(state)
        self.state.setVisible(bool(state))
        self._bar.setVisible(is_running)
        self.install_button.setEnabled(not is_running)
        self.cancel_button.setEnabled(True)
