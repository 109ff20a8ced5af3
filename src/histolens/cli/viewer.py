"""The commands that open a window."""

import difflib
from argparse import Namespace

from histolens.cli.parser import COMMANDS
from histolens.common.errors import HistoLensError
from histolens.common.shell import python_command
from histolens.plugin import launch


def view(options: Namespace) -> int:
    """`histolens [FILE...]`"""
    for path in options.files:
        if not path.exists():
            meant = difflib.get_close_matches(str(path), COMMANDS, 1)
            line = python_command("histolens", *(meant or ["--help"]))
            hint = f"Did you mean: {line}" if meant else f"For help, run: {line}"
            raise HistoLensError(f"{path} is neither a file nor a command. {hint}")
    launch.open_viewer(options.files)
    return 0


def demo(options: Namespace) -> int:
    """`histolens demo`"""
    launch.demo()
    return 0
