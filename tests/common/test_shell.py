import os
import subprocess
import sys

import pytest

from histolens.common.shell import console_python, powershell_line, python_command


@pytest.mark.parametrize(
    ("word", "written"),
    [
        (r"C:\slides\a.svs", r"C:\slides\a.svs"),
        (r"C:\H&E (new); 1,2", r'"C:\H&E (new); 1,2"'),
        (r"C:\O'Brien", r'''"C:\O'Brien"'''),
        ("E:\\", r"E:\."),
        ("\\\\server\\our slides\\", r'"\\server\our slides\."'),
        ("\\\\server\\c$\\", r"'\\server\c$\.'"),
        (r"C:\10%PATH% `n", r"'C:\10%PATH% `n'"),
        (r"C:\“O’Brien's”", r"'C:\“O’’Brien''s”'"),
    ],
)
def test_powershell_gets_each_word_as_text(word, written):
    assert powershell_line([r"C:\py\python.exe", word]) == rf"C:\py\python.exe {written}"


def test_a_quoted_program_is_called_rather_than_printed():
    line = powershell_line([r"C:\Program Files\python.exe", "-m", "histolens"])
    assert line == r'& "C:\Program Files\python.exe" -m histolens'


def test_the_command_runs_with_nothing_on_the_path(tmp_path):
    """By sh, or by the Command Prompt."""
    (tmp_path / "echo.py").write_text("import pathlib, sys; print(pathlib.Path(sys.argv[1]))")
    for path in (tmp_path / "H&E (new)", tmp_path.anchor):
        line, bare = python_command("echo", path).removeprefix("& "), os.environ | {"PATH": ""}
        printed = subprocess.check_output(line, shell=True, cwd=tmp_path, env=bare, text=True)
        assert printed.strip() == str(path)


def test_a_window_without_a_console_names_the_python_that_prints(tmp_path, monkeypatch):
    (tmp_path / "python.exe").touch()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "pythonw.exe"))
    assert console_python() == str(tmp_path / "python.exe")
