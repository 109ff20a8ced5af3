"""Commands in a user's terminal: PowerShell on Windows, and sh elsewhere."""

import glob
import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike

_PLAIN = re.compile(r"[\w:\\/.-]+", re.ASCII)
# PowerShell takes typographic quotes for plain ones.
_ACTIVE_IN_DOUBLE_QUOTES = re.compile('[$`%!"“”„]')
_SINGLE_QUOTE = re.compile("['‘’‚‛]")


def console_python() -> str:
    """The path of the running Python, or of its twin that prints if this is `pythonw.exe`."""
    python = Path(sys.executable)
    twin = python.with_name("python.exe")
    return str(twin if python.name.lower() == "pythonw.exe" and twin.exists() else python)


def python_command(module: str, *arguments: PathLike) -> str:
    """A line that runs `module` in this Python, whose scripts need not be on the user's path.

    >>> python_command("histolens", "repair", "--restore").split()[-4:]
    ['-m', 'histolens', 'repair', '--restore']
    """
    words = [console_python(), "-m", module, *map(str, arguments)]
    return powershell_line(words) if os.name == "nt" else shlex.join(words)


def powershell_line(words: Iterable[str]) -> str:
    """A program and its arguments, none holding a `"`, for Windows PowerShell 5.1 or later.

    Unless the program's path needs quotes or a word holds a `$` or the like, the Command Prompt
    reads the line in the same way.
    """
    line = " ".join(map(_powershell_word, words))
    return f"& {line}" if line.startswith(("'", '"')) else line


def meant_on_windows(arguments: Iterable[str]) -> list[str]:
    """Arguments with `*` and `?` matched to files, which Windows leaves to each program."""
    meant = []
    for word in arguments:
        if word.count('"') == 1 and (word.endswith('"') or '" ' in word):
            folder = word.partition('"')[0]
            raise HistoLensError(
                f"Windows misreads a backslash before a closing quote. Write “{folder}\\.” in "
                f"place of “{folder}\\”."
            )
        is_pattern = "*" in word or "?" in word
        matches = glob.glob(word.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        meant += sorted(matches) or [word]
    return meant


def _powershell_word(word: str) -> str:
    if word.endswith("\\"):
        # A drive or a share. Its backslash would swallow the quote that reaches the program.
        word += "."
    if _PLAIN.fullmatch(word):
        return word
    if _ACTIVE_IN_DOUBLE_QUOTES.search(word):
        return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", word) + "'"
    return f'"{word}"'
