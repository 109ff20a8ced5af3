"""A HistoLens icon on the desktop and in the start menu, or among a Mac's applications."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

from histolens.common.errors import HistoLensError, cause_of
from histolens.common.files import user_folder, write_bytes
from histolens.desktop.app_icon import icon_file

NAME, APP_ID = "HistoLens", "org.histolens.HistoLens"
_PURPOSE = "Separate stains, find regions of interest and count cells"
# -P keeps files in the working folder from being imported in place of libraries.
_ARGUMENTS = ("-P", "-m", "histolens.windowed")
_SYSTEM = sys.platform


def add_launcher() -> str:
    """Add or renew launchers that start this Python's HistoLens. Returns where to find them."""
    paths = launcher_paths()
    write = {"win32": _write_shortcut, "darwin": _write_bundle}.get(_SYSTEM, _write_entry)
    try:
        for path in paths.values():
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path, sys.executable)
    except OSError as error:
        raise HistoLensError(f"Could not write {path}: {cause_of(error)}.") from error
    return f"HistoLens is now {' and '.join(paths)}."


def remove_launcher() -> str:
    """Remove what `add_launcher` made, and nothing else. Returns what was done."""
    present = [path for path in launcher_paths().values() if path.exists()]
    for path in present:
        if path.is_dir():
            _check_is_ours(path)
            shutil.rmtree(path)
        else:
            path.unlink()
    for kind in ("ICO", "PNG"):
        _icon_path(kind).unlink(missing_ok=True)
    return "The launcher is removed." if present else "There is no launcher."


def has_launcher() -> bool:
    """Whether one has been added. The desktop is not asked, since it may be on a slow share."""
    return list(launcher_paths(on_desktop=False).values())[-1].exists()


def launcher_paths(*, on_desktop: bool = True) -> dict[str, Path]:
    """The launchers of this system, by where a user would say they are."""
    desktop, menu = _folders()
    if _SYSTEM == "darwin":
        return {"in the Applications folder of your home folder": menu / f"{NAME}.app"}
    is_windows = _SYSTEM == "win32"
    name = f"{NAME}.lnk" if is_windows else f"{APP_ID}.desktop"
    paths = {}
    # A system without a desktop gives the home folder as its desktop.
    if on_desktop and desktop.is_dir() and desktop != Path.home():
        paths["on the desktop"] = desktop / name
    return paths | {f"in the {'Start' if is_windows else 'applications'} menu": menu / name}


def _folders() -> tuple[Path, Path]:
    """The desktop and the menu. On Windows these are known folders, which OneDrive may move."""
    return platformdirs.user_desktop_path(), platformdirs.user_applications_path()


def _icon_path(kind: str) -> Path:
    return user_folder().absolute() / f"icon.{kind.lower()}"


def _saved_icon(kind: str) -> Path:
    path = _icon_path(kind)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, icon_file(kind))
    return path


def _write_shortcut(path: Path, python: str) -> None:
    import pythoncom
    from win32com.propsys import propsys, pscon
    from win32com.shell import shell

    windowless = Path(python).with_name("pythonw.exe")
    pythoncom.CoInitialize()
    try:
        link = pythoncom.CoCreateInstance(
            shell.CLSID_ShellLink, None, pythoncom.CLSCTX_INPROC_SERVER, shell.IID_IShellLink
        )
        link.SetPath(str(windowless) if windowless.exists() else python)
        link.SetArguments(" ".join(_ARGUMENTS))
        link.SetWorkingDirectory(str(Path.home()))
        link.SetDescription(_PURPOSE)
        link.SetIconLocation(str(_saved_icon("ICO")), 0)
        # The window has the same id, so pinning it to the taskbar pins this and not Python.
        with suppress(pythoncom.com_error):
            properties = link.QueryInterface(propsys.IID_IPropertyStore)
            properties.SetValue(pscon.PKEY_AppUserModel_ID, propsys.PROPVARIANTType(APP_ID))
            properties.Commit()
        link.QueryInterface(pythoncom.IID_IPersistFile).Save(str(path), 0)
    except pythoncom.com_error as error:
        raise OSError(error.hresult, error.strerror) from error


def _write_bundle(path: Path, python: str) -> None:
    if path.exists():
        _check_is_ours(path)
    contents = path / "Contents"
    gone = "HistoLens has been moved or removed. Install it again, and add its launcher."
    script = (
        "#!/bin/sh\n"
        f"[ -x {shlex.quote(python)} ] || exec osascript -e 'display alert \"{gone}\"'\n"
        f'exec {shlex.join([python, *_ARGUMENTS])} "$@"\n'
    )
    about = {
        "CFBundleName": NAME,
        "CFBundleIdentifier": APP_ID,
        "CFBundleExecutable": NAME,
        "CFBundleIconFile": f"{NAME}.icns",
        "CFBundlePackageType": "APPL",
        "NSHighResolutionCapable": True,
        # Otherwise macOS starts a script as an Intel program, and asks to install Rosetta.
        "LSArchitecturePriority": ["arm64", "x86_64"],
    }
    for name, content in {
        "Info.plist": plistlib.dumps(about),
        f"MacOS/{NAME}": os.fsencode(script),
        f"Resources/{NAME}.icns": icon_file("ICNS"),
    }.items():
        (contents / name).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(contents / name, content)
    (contents / "MacOS" / NAME).chmod(0o755)


def _check_is_ours(bundle: Path) -> None:
    about = bundle / "Contents" / "Info.plist"
    if not (about.is_file() and APP_ID.encode() in about.read_bytes()):
        raise HistoLensError(f"{bundle} is another program, so it was left as it is.")


def _write_entry(path: Path, python: str) -> None:
    words = [python, *_ARGUMENTS]
    # These two may be in an argument, but not in the name of the program.
    if re.search("[%=]", python):
        words = ["/bin/sh", "-c", 'exec "$0" "$@"', *words]
    quoted = (re.sub(r'["`$\\]', r"\\\g<0>", word).replace("%", "%%") for word in words)
    values = {
        "Type": "Application",
        "Name": NAME,
        "Comment": _PURPOSE,
        "Exec": " ".join(f'"{word}"' for word in quoted) + " %F",
        "Icon": str(_saved_icon("PNG")),
        "Terminal": "false",
        "Categories": "Science;MedicalSoftware;",
    }
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})
    lines = (f"{key}={value.translate(escapes)}\n" for key, value in values.items())
    write_bytes(path, os.fsencode("".join(["[Desktop Entry]\n", *lines])))
    path.chmod(0o755)
    # GNOME starts a file on the desktop only if it is marked so.
    with suppress(OSError, subprocess.TimeoutExpired):
        trust = ["gio", "set", str(path), "metadata::trusted", "true"]
        subprocess.run(trust, capture_output=True, timeout=5)
