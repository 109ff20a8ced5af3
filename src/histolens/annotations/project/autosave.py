"""Saving in the background, in the order of the edits."""

import threading
import time
from collections.abc import Callable

from histolens.annotations.project.document import Document
from histolens.common.errors import LOG, describe

PAUSE_SECONDS = 0.1
"""Between two saves, so that a dragged slider does not keep the disk busy."""


class Autosaver:
    """Syncs documents on a thread that lives only while there is work.

    The thread is no daemon, so Python does not exit before the last edit is on disk.
    """

    def __init__(self, on_synced: Callable[[Document, list[str]], object]) -> None:
        """`on_synced(document, notices)` is called on that thread, after a failure too."""
        self._on_synced = on_synced
        self._waiting: dict[Document, None] = {}
        self._failed: dict[Document, None] = {}
        self._changed = threading.Condition()
        self._is_running = False

    @property
    def failed(self) -> list[Document]:
        """The documents whose last sync failed. They stay in memory until one succeeds."""
        with self._changed:
            return list(self._failed)

    def request(self, *documents: Document) -> None:
        """Sync these documents soon. It returns at once."""
        with self._changed:
            self._waiting.update(dict.fromkeys(documents))
            if self._waiting and not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="histolens-job", daemon=False).start()

    def flush(self) -> None:
        """Wait until every request has been tried."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_running)

    def _run(self) -> None:
        last = None
        while document := self._next():
            if document is last:
                time.sleep(PAUSE_SECONDS)
            last = document
            notices = self._sync(document)
            with self._changed:
                self._failed.pop(document, None)
                if document.problem and document.annotation.own().has_work:
                    self._failed[document] = None
            try:
                self._on_synced(document, notices)
            except Exception:
                LOG.exception("Reporting a save failed")

    def _next(self) -> Document | None:
        with self._changed:
            document = next(iter(self._waiting), None)
            if document is None:
                self._is_running = False
                self._changed.notify_all()
            else:
                del self._waiting[document]
            return document

    def _sync(self, document: Document) -> list[str]:
        try:
            if document.content is None:
                self._take_over_unsaved(document)
            return document.sync()
        except Exception as error:
            document.problem = describe(error)
            return []

    def _take_over_unsaved(self, document: Document) -> None:
        """Move into `document` any labels of the same image that an earlier one failed to save."""
        document.identify()
        for old in self.failed:
            if old is not document and document.take_over(old):
                with self._changed:
                    del self._failed[old]
                    self._waiting.pop(old, None)
