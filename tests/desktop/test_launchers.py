"""Each system's launcher is read back by that system's own rules, and run where it can be."""

import io
import json
import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import histolens as hl
from histolens import windowed
from histolens.cli import main
from histolens.desktop import launchers
from histolens.slides.phantom import he_phantom

IS_WINDOWS = sys.platform == "win32"
ARGUMENTS = ["-P", "-m", "histolens.windowed"]
ODD = "Dr O'Neil & Søn 病理 100% $HOME `x` a=b"
FOLDERS = st.text("a é病'\"\\$`%=;&#~*\n\t", min_size=1)


@pytest.fixture
def desktop(user_folder):
    (user_folder / "Desktop").mkdir()
    return user_folder / "Desktop"


def command_of_entry(path):
    """By the Desktop Entry Specification: first the string's escapes, then the quoting."""
    lines = path.read_bytes().decode().split("\n")
    (line,) = (line.removeprefix("Exec=") for line in lines if line.startswith("Exec="))
    line = re.sub(r"\\(.)", lambda found: {"n": "\n", "t": "\t", "\\": "\\"}[found[1]], line)
    word = r'"((?:[^"`$\\%]|\\["`$\\]|%%)*)" '
    assert re.fullmatch(f"(?:{word})+%F", line)
    return [re.sub(r"[\\%](.)", r"\1", each) for each in re.findall(word, line)]


@given(FOLDERS)
@example(ODD)
def test_a_desktop_entry_keeps_any_path_as_text(monkeypatch, folder):
    monkeypatch.setattr(launchers, "_SYSTEM", "linux")
    monkeypatch.setattr(sys, "executable", f"/{folder}/python")
    launchers.add_launcher()
    (path,) = launchers.launcher_paths().values()
    command = command_of_entry(path)
    assert command[-4:] == [sys.executable, *ARGUMENTS]
    assert not {"%", "="} & set(command[0])


def test_the_command_adds_a_launcher_that_starts_this_python(desktop, monkeypatch, capsys):
    # Wine saves a shortcut's target only in its own code page.
    folder = desktop.parent / (ODD.replace("病理", "") if IS_WINDOWS else ODD + ' "q" \\')
    folder.mkdir()
    python = folder / ("python.exe" if IS_WINDOWS else "python")
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$0" "$@"\n')
    python.chmod(0o755)
    python.with_name("pythonw.exe").touch()
    monkeypatch.setattr(sys, "executable", str(python))
    assert main(["launcher"]) == 0
    assert "HistoLens is now" in capsys.readouterr().out
    paths = launchers.launcher_paths().values()
    assert len(paths) == (1 if sys.platform == "darwin" else 2)
    for path in paths:
        if IS_WINDOWS:
            target, arguments, icon = shortcut(path)
            assert target.samefile(python.with_name("pythonw.exe")) and arguments == ARGUMENTS
            assert Image.open(io.BytesIO(icon.read_bytes())).format == "ICO"
        else:
            command = (
                [path / "Contents/MacOS/HistoLens"] if path.is_dir() else command_of_entry(path)
            )
            assert subprocess.check_output(command).decode().splitlines() == [
                str(python),
                *ARGUMENTS,
            ]


def shortcut(path):
    import pythoncom
    from win32com.shell import shell

    link = pythoncom.CoCreateInstance(
        shell.CLSID_ShellLink, None, pythoncom.CLSCTX_INPROC_SERVER, shell.IID_IShellLink
    )
    link.QueryInterface(pythoncom.IID_IPersistFile).Load(str(path))
    return Path(link.GetPath(0)[0]), link.GetArguments().split(), Path(link.GetIconLocation()[0])


def test_a_mac_bundle_has_what_its_list_names(monkeypatch):
    monkeypatch.setattr(launchers, "_SYSTEM", "darwin")
    monkeypatch.setattr(sys, "executable", f"/Users/{ODD}/python")
    launchers.add_launcher()
    (contents,) = (path / "Contents" for path in launchers.launcher_paths().values())
    about = plistlib.loads((contents / "Info.plist").read_bytes())
    script = (contents / "MacOS" / about["CFBundleExecutable"]).read_bytes().decode()
    assert shlex.split(script.splitlines()[-1]) == ["exec", sys.executable, *ARGUMENTS, "$@"]
    with Image.open(contents / "Resources" / about["CFBundleIconFile"]) as icon:
        assert (icon.format, icon.size) == ("ICNS", (1024, 1024))


@pytest.mark.parametrize("system", [sys.platform, "darwin"])
def test_removing_leaves_only_what_was_there(desktop, user_folder, monkeypatch, system):
    monkeypatch.setattr(launchers, "_SYSTEM", system)
    (desktop / "notes.txt").touch()
    for _ in range(2):
        launchers.add_launcher()
    assert launchers.has_launcher()
    assert main(["launcher", "--remove"]) == 0
    assert [path.name for path in user_folder.rglob("*") if path.is_file()] == ["notes.txt"]
    assert not launchers.has_launcher()
    assert launchers.remove_launcher() == "There is no launcher."


def test_another_program_of_the_same_name_is_left_alone(user_folder, monkeypatch):
    monkeypatch.setattr(launchers, "_SYSTEM", "darwin")
    (user_folder / "Menu" / "HistoLens.app").mkdir(parents=True)
    for change in (launchers.add_launcher, launchers.remove_launcher):
        with pytest.raises(hl.HistoLensError, match="another program"):
            change()


def test_a_menu_that_cannot_be_written_is_named(user_folder):
    (user_folder / "Menu").touch()
    with pytest.raises(hl.HistoLensError, match=r"Could not write .*Menu"):
        launchers.add_launcher()


@pytest.mark.parametrize(
    ("failure", "words", "has_details"),
    [
        (hl.HistoLensError("No OpenGL."), "No OpenGL.", False),
        (ImportError("DLL load failed in C:/Users/Jane"), "Installing HistoLens again", True),
        (KeyError("Jane"), "Unexpected error", True),
    ],
)
def test_a_failure_before_the_window_is_shown(monkeypatch, failure, words, has_details):
    def fail(_):
        print("A library prints.", file=sys.stderr, flush=sys.stderr.isatty())
        raise failure

    shown = []
    with monkeypatch.context() as patch:
        patch.setattr("histolens.plugin.launch.open_viewer", fail)
        patch.setattr(windowed, "alert", lambda *parts: shown.extend(parts))
        for stream in ("stdout", "stderr"):
            patch.setattr(sys, stream, None)
        assert windowed.start([]) == 1
        sys.stdout.close(), sys.stderr.close()
    message, details = shown
    assert words in message and bool(details) == has_details and "Jane" not in message + details


def test_a_batch_runs_without_a_console(tmp_path):
    hl.write_image(tmp_path / "a.png", he_phantom((128, 128)).image)
    python = Path(sys.executable).with_name("pythonw.exe") if IS_WINDOWS else sys.executable
    program = (
        "import sys; sys.stdin = sys.stdout = sys.stderr = None; from histolens.cli import main;"
        f"sys.exit(main({json.dumps(['separate', 'a.png', '--out', 'out'])}))"
    )
    subprocess.run([python, "-c", program], cwd=tmp_path, check=True)
    assert len(list((tmp_path / "out").glob("a_*"))) > 1
