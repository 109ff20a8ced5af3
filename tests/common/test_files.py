import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from histolens.common.errors import HistoLensError, describe
from histolens.common.files import (
    atomic_path,
    delete_file,
    new_folder,
    read_bytes,
    safe_name,
    user_folder,
    write_bytes,
)
from tests.holding import held

DEVICES = {
    "CON",
    "PRN",
    "AUX",
    "NUL",
    *(f"{kind}{n}" for kind in ("COM", "LPT") for n in range(10)),
}


@pytest.mark.parametrize("durable", [True, False])
def test_a_file_is_replaced_whole(tmp_path, durable):
    path = tmp_path / ("é" * 120)
    write_bytes(path, b"first")
    with atomic_path(path, durable=durable) as partial:
        partial.write_bytes(b"second")
        assert path.read_bytes() == b"first"
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"second"]


@pytest.mark.parametrize(
    ("failure", "reported"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), HistoLensError)],
)
def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, failure, reported):
    write_bytes(tmp_path / "a", b"first")
    with pytest.raises(reported), atomic_path(tmp_path / "a") as partial:
        partial.write_bytes(b"sec")
        raise failure
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"first"]


def test_reading_names_the_cause(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "large").write_bytes(bytes(11))
    for name, cause in [("empty", "is empty"), ("large", "over the limit"), ("gone", "Could not")]:
        with pytest.raises(HistoLensError, match=cause):
            read_bytes(tmp_path / name, 10)
    assert read_bytes(tmp_path / "large", 11) == bytes(11)


def test_a_new_folder_replaces_nothing(tmp_path):
    (tmp_path / "results-2").touch()
    assert [new_folder(tmp_path, "results").name for _ in range(2)] == ["results", "results-3"]
    with pytest.raises(HistoLensError, match="Could not create"):
        new_folder(tmp_path / "gone", "results")


def test_safe_names_keep_accents():
    assert safe_name('Côlon 1/2: "H&E"?') == "Côlon 1-2- -H&E--"


def test_the_user_folder_can_be_moved(tmp_path, monkeypatch):
    monkeypatch.setenv("HISTOLENS_HOME", str(tmp_path))
    assert user_folder() == tmp_path
    monkeypatch.delenv("HISTOLENS_HOME")
    assert user_folder().name == "HistoLens"


@pytest.mark.parametrize(
    ("error", "sentence"),
    [
        (HistoLensError("No tissue."), "No tissue."),
        (PermissionError(13, "Permission denied", "a.png"), "Permission denied: a.png"),
        (MemoryError(), "There is not enough free memory for this."),
        (KeyError("x"), "Unexpected error in HistoLens (KeyError). It is not something you did."),
        (OSError("Truncated file"), "Truncated file"),
    ],
)
def test_any_failure_has_a_sentence(error, sentence):
    assert describe(error) == sentence


def test_only_stale_partial_files_of_ours_are_cleared_away(tmp_path):
    stale, foreign = tmp_path / ".0123456789ab.partial", tmp_path / ".my-own-notes.partial"
    for path in stale, foreign:
        path.touch()
        os.utime(path, (0, 0))
    (tmp_path / ".ba9876543210.partial").touch()
    write_bytes(tmp_path / "file", b"content")
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {foreign.name, ".ba9876543210.partial", "file"}


@given(st.text() | st.from_regex(r"(?i)(con|nul|aux|prn|com1|lpt9) ?(\.png)?[. ]*", fullmatch=True))
@example("病" * 300)
def test_any_text_makes_a_name_that_windows_keeps(tmp_path, text):
    name = safe_name(text)
    assert name.partition(".")[0].rstrip().upper() not in DEVICES
    assert not set(name) & set('<>:"/\\|?*') and name[-1] not in ". "
    write_bytes(tmp_path / name, b"content", durable=False)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    delete_file(tmp_path / name)


def test_a_name_that_this_system_forbids_is_refused_before_any_work(tmp_path):
    names = {"x" * 256: "more than 255 characters"}
    if os.name == "nt":
        names |= dict.fromkeys(["NUL", "con.png", "ab:c.png", "why?.png"], "does not allow")
    for name, cause in names.items():
        with pytest.raises(HistoLensError, match=cause), atomic_path(tmp_path / name):
            pytest.fail("Nothing is computed for it.")


def test_a_file_that_is_held_for_a_moment_is_waited_for(tmp_path):
    write_bytes(path := tmp_path / "a", b"first")
    with held(path, seconds=0.1):
        assert read_bytes(path, 10) == b"first"
    with held(path, seconds=0.1):
        write_bytes(path, b"second")
    assert path.read_bytes() == b"second"
    with held(path, seconds=0.1):
        delete_file(path)
    assert not list(tmp_path.iterdir())


def test_a_file_that_stays_open_is_named_and_left_whole(tmp_path):
    write_bytes(path := tmp_path / "table.csv", b"first")
    with held(path):
        for use in (lambda: write_bytes(path, b"second"), lambda: read_bytes(path, 10)):
            with pytest.raises(HistoLensError, match=r"table\.csv: Another program has it open"):
                use()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"first"]
