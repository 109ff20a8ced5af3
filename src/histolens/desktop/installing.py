"""Installing an add-on into the Python that is running, without disturbing what runs."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from histolens.common.errors import Cancelled, HistoLensError
from histolens.common.files import write_bytes
from histolens.common.progress import Progress, no_progress
from histolens.common.shell import console_python
from histolens.desktop.add_ons import AddOn
from histolens.desktop.consoles import UNSEEN

DISTRIBUTION = "napari-histolens"
PAST_CANCELLING = 0.8
"""From this fraction on files are being put in place, and stopping would leave half of them."""
_PLACING = "Installing collected packages"
_SECONDS_BETWEEN_LOOKS = 0.2
_NO_RIGHTS = (
    "You may not change the folder that HistoLens is installed in. Ask whoever installed it to "
    "add the add-on, or install HistoLens in a folder of your own."
)
_REASONS = {
    r"No space left|Errno 28|WinError 112": "The disk is full.",
    r"Permission denied|Errno (13|30)\b|WinError 5\b|externally-managed": _NO_RIGHTS,
    r"Long Path|WinError 206": "HistoLens lies too deep in folders for Windows. Install it in a "
    "folder with a shorter path.",
    r"ResolutionImpossible|conflicting dependencies": "It needs other versions of libraries that "
    "HistoLens is using. Install HistoLens afresh in a new folder, and add the add-on there.",
    r"CERTIFICATE_VERIFY|ProxyError": "The network blocked the download. Ask your IT department to "
    "allow downloads from the Python Package Index.",
    r"Retrying|Connection|timed out|IncompleteRead|incomplete-download": "The download failed. "
    "Connect to the internet, and try again.",
    r"No matching distribution": "It is not available for this computer and version of Python.",
}
"""What pip says, and what that means. The first that fits is the cause."""


def install(add_on: AddOn, progress: Progress = no_progress) -> str:
    """Install `add_on` with pip, and return a sentence that says whether it can be used now.

    Cancelling changes nothing on this computer, and is heeded only below `PAST_CANCELLING`.
    """
    progress(0, "Preparing…")
    _check_room(add_on)
    before = _versions()
    with tempfile.TemporaryDirectory(prefix="histolens-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        # An environment that uv made has none.
        if not find_spec("pip"):
            _run("-m", "ensurepip", failure="This Python has no pip, and could not add it.")
        (scratch / "kept.txt").write_text("\n".join(_constraints(before)), encoding="utf-8")
        _run_pip(add_on, scratch, progress)
    with suppress(Cancelled):
        progress(0.95, "Checking that it works…")
    broken = "The add-on is installed, but does not load on this computer."
    _run("-c", f"import {', '.join(add_on.modules)}", failure=broken)
    importlib.invalidate_caches()
    now = _versions()
    # Work that went on meanwhile may have loaded a library which was then replaced.
    is_stale = any(before.get(name, now.get(name)) != now.get(name) for name in _loaded())
    if is_stale or not add_on.is_installed:
        return "The add-on is installed. Close HistoLens and start it again to use it."
    return "The add-on is installed, and ready to use."


def requirements_of(extra: str) -> list[str]:
    """What the installed HistoLens declares for `extra`, on this system."""
    return [
        f"{each.name}{f'[{extras}]' if extras else ''}{each.specifier}"
        for each in map(Requirement, metadata.requires(DISTRIBUTION) or ())
        for extras in [",".join(sorted(each.extras))]
        if _applies(each, extra) and not _applies(each, "")
    ]


def _applies(requirement: Requirement, extra: str) -> bool:
    return requirement.marker is None or requirement.marker.evaluate({"extra": extra})


def _check_room(add_on: AddOn) -> None:
    folder = Path(sysconfig.get_path("purelib"))
    # Outside a virtual environment, pip turns to the user's own folder by itself.
    if sys.prefix != sys.base_prefix:
        trial = folder / ".histolens-trial"
        try:
            write_bytes(trial, b"", durable=False)
            trial.unlink()
        except (HistoLensError, OSError) as error:
            raise HistoLensError(_NO_RIGHTS) from error
    if (free_mb := shutil.disk_usage(sys.prefix).free / 1e6) < add_on.disk_mb:
        raise HistoLensError(f"The disk has only {free_mb:,.0f} MB free. {add_on.size}")


def _versions() -> dict[str, str]:
    """Of each installed distribution. Where there are two, of the one that would be imported."""
    found = reversed([(each.name, each.version) for each in metadata.distributions()])
    return {canonicalize_name(name): version for name, version in found if name}


def _loaded() -> set[str]:
    owners = metadata.packages_distributions()
    names = {name for module in list(sys.modules) for name in owners.get(module, ()) if name}
    # Each Python loads a shim of setuptools as it starts, and PyTorch asks for a recent one.
    return {canonicalize_name(name) for name in names if name != "setuptools"}


def _constraints(versions: dict[str, str]) -> Iterator[str]:
    """Loaded libraries stay as they are. Others stay within what installed packages ask for."""
    yield from (f"{name}=={versions[name]}" for name in sorted(_loaded()))
    for distribution in metadata.distributions():
        for line in distribution.requires or ():
            with suppress(InvalidRequirement):
                wanted = Requirement(line)
                version = versions.get(canonicalize_name(wanted.name))
                if version and version in wanted.specifier and _applies(wanted, ""):
                    yield f"{wanted.name}{wanted.specifier}"


def _run(*arguments: str, failure: str) -> None:
    ended = subprocess.run([console_python(), "-P", *arguments], capture_output=True, **UNSEEN)
    if ended.returncode:
        raise HistoLensError(f"{failure} {_last_line(ended.stderr.decode(errors='replace'))}")


def _run_pip(add_on: AddOn, scratch: Path, progress: Progress) -> None:
    log = scratch / "log.txt"
    command = [
        *(console_python(), "-P", "-u", "-X", "utf8", "-m", "pip", "install", "--no-input"),
        *("--disable-pip-version-check", "--no-cache-dir", "--only-binary=:all:"),
        *("--retries=2", "--constraint=kept.txt", *requirements_of(add_on.extra)),
    ]
    # Downloads go to the scratch folder, which tells the progress and is cleared away after a kill.
    settings = os.environ | {"TMPDIR": str(scratch)}
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, cwd=scratch, env=settings, stdout=output, stderr=output, **UNSEEN
        ) as pip,
    ):
        while pip.poll() is None:
            is_placing = _PLACING.encode() in log.read_bytes()
            try:
                progress(*_state(add_on, scratch, is_placing))
            except BaseException as stop:
                if _PLACING.encode() not in log.read_bytes():
                    pip.kill()
                    raise
                if not isinstance(stop, Cancelled):
                    raise
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    if pip.returncode:
        said = log.read_text("utf-8", "replace")
        reasons = (reason for pattern, reason in _REASONS.items() if re.search(pattern, said))
        raise HistoLensError(f"The add-on was not installed. {next(reasons, _last_line(said))}")


def _state(add_on: AddOn, scratch: Path, is_placing: bool) -> tuple[float, str]:
    if is_placing:
        return PAST_CANCELLING, "Installing. This can take a few minutes, and cannot be stopped…"
    size_mb = 0.0
    for path in scratch.glob("*/*.whl"):
        with suppress(OSError):
            size_mb += path.stat().st_size / 1e6
    share = min(size_mb / add_on.download_mb, 0.99)
    return share * PAST_CANCELLING, f"Downloading… {size_mb:,.0f} MB so far"


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
