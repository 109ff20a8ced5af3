import os
import subprocess
import sys

import pytest

from histolens import HistoLensError
from histolens.common.shell import console_python, meant_on_windows, powershell_line, python_command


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


def test_wildcards_match_files_and_brackets_stay_text(tmp_path):
    (folder := tmp_path / "case [1]").mkdir()
    for name in ("b.png", "a.png", "c.txt"):
        (folder / name).touch()
    meant = meant_on_windows([str(folder / "*.png"), "--classes", "Necrosis*", '5" rule "x"'])
    assert meant[:2] == [str(folder / "a.png"), str(folder / "b.png")]
    assert meant[2:] == ["--classes", "Necrosis*", '5" rule "x"']


@pytest.mark.parametrize("received", ['E:"', 'E:" --out results'])
def test_a_swallowed_quote_is_explained(received):
    with pytest.raises(HistoLensError, match=r"Write “E:\\\.” in place"):
        meant_on_windows(["detect", received])
