"""What the launcher runs: the viewer, with a dialog for anything that stops it."""

import sys
from collections.abc import Sequence
from pathlib import Path

from histolens.common.errors import describe, is_expected
from histolens.common.faults import fault_details
from histolens.desktop.alerts import alert
from histolens.desktop.consoles import give_missing_streams

_BROKEN = "A part of HistoLens did not load. Installing HistoLens again may put that right."


def start(files: Sequence[str]) -> int:
    """Run the viewer on the files that were dropped on the launcher. Returns the exit status."""
    give_missing_streams()
    try:
        # Here, so that a library that does not load is reported too.
        from histolens.plugin.launch import open_viewer

        open_viewer([Path(file) for file in files])
    except Exception as error:
        message = _BROKEN if isinstance(error, ImportError) else describe(error)
        alert(message, "" if is_expected(error) else fault_details(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(start(sys.argv[1:]))
