"""Which outputs belong to which input, decided before any work so that timing cannot change it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from histolens.batch.batch_parameters import Task
from histolens.batch.inputs import BatchInput
from histolens.batch.outputs.folder import OutputFolder
from histolens.batch.outputs.naming import preferred_bases
from histolens.batch.outputs.record import BatchRecord, OutputRecord
from histolens.common.errors import HistoLensError
from histolens.common.files import safe_name
from histolens.slides import fingerprint, split_scene


def plan_outputs(
    task: Task, sources: Sequence[BatchInput], folder: OutputFolder
) -> list[OutputRecord]:
    """Each input's entry in the record, or a new one with a base that no other input has."""
    record = folder.record
    keys = [record.key(source.path) for source in sources]
    _follow_moved(task, sources, keys, record)
    record.compact()
    entries = []
    bases = preferred_bases([source.name for source in sources])
    for source, key, base in zip(sources, keys, bases, strict=True):
        entry = record.get(task, key)
        if entry is None:
            # A project's name for an image need not be that of a file.
            base = safe_name(base) if source.member else base
            # Beside its original, a normalized image must not pass for one.
            if task == "normalize" and (folder.path / base).parent == source.path.parent:
                base += "_normalized"
            entry = OutputRecord(task=task, source=key, base=folder.names.claim(base))
        entries.append(entry)
    return entries


def _follow_moved(
    task: Task, sources: Sequence[BatchInput], keys: list[str], record: BatchRecord
) -> None:
    """An input with the name and content of one that is no longer there keeps its outputs."""
    present = set(keys)
    gone = {
        (PurePosixPath(entry.source).name, entry.content): entry
        for entry in record
        if entry.task == task
        and entry.source not in present
        and not os.path.lexists(split_scene(record.source_path(entry))[0])
    }
    names = {name for name, _ in gone}
    for source, key in zip(sources, keys, strict=True):
        if source.path.name in names and record.get(task, key) is None:
            with suppress(HistoLensError, OSError):
                if entry := gone.pop((source.path.name, fingerprint(source.path)), None):
                    record.relink(entry, key)
