"""The `histolens` command. Nothing heavy is imported until a command needs it."""

import importlib
import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from histolens.batch.workers.processes import standby
from histolens.cli.parser import parse
from histolens.cli.terminal import details_of_faults
from histolens.common.errors import describe
from histolens.desktop.consoles import give_missing_streams

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status. No failure ends in a traceback."""
    give_missing_streams()
    for stream in (sys.stdout, sys.stderr):
        # Help and file names hold characters that a redirected Windows console cannot encode.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    options = parse(sys.argv[1:] if arguments is None else arguments)
    module, _, function = options.handler.partition(".")
    with details_of_faults():
        try:
            # A batch's first worker loads its libraries while this process loads its own.
            with standby() if module == "cohorts" and options.scheduler is None else nullcontext():
                commands = importlib.import_module(f"histolens.cli.{module}")
                return getattr(commands, function)(options)
        except KeyboardInterrupt:
            print("Stopped.", file=sys.stderr)
            return _INTERRUPTED
        except Exception as error:
            print(f"histolens: {describe(error)}", file=sys.stderr)
            return 1
