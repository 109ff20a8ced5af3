import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import histolens as hl
from histolens.annotations.measure.ruler_files import RulersNotInProjectError, sync_rulers
from histolens.annotations.rulers import MAX_RULERS, Ruler, Rulers
from histolens.slides.phantom import he_phantom

A, B = Ruler(start=(0, 0), end=(30, 40)), Ruler(start=(5, 5), end=(5, 25))


@pytest.fixture
def project(tmp_path):
    hl.write_image(tmp_path / "a.png", he_phantom((64, 64)).image)
    project = hl.Project.create(tmp_path / "study")
    project.add([tmp_path / "a.png"])
    return project


@pytest.mark.parametrize(
    ("size", "reading"),
    [
        (None, "50 px"),
        (0.25, "12.5 µm"),
        (1.9999, "100 µm"),
        (19.98, "999 µm"),
        (19.995, "1.00 mm"),
    ],
)
def test_the_unit_suits_the_length(size, reading):
    assert A.reading(size) == reading


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5), st.booleans())))
def test_two_windows_end_with_what_was_added_and_not_removed(edits):
    lines = [Ruler(start=(0, 0), end=(1, n)) for n in range(6)]
    copies = [Rulers(), Rulers()]
    for window, n, adds in edits:
        copies[window] = (Rulers.with_line if adds else Rulers.without)(copies[window], lines[n])
    added, removed = ({lines[n] for _, n, adds in edits if adds == kind} for kind in (True, False))
    assert {*copies[0].joined(copies[1]).lines} == {*copies[1].joined(copies[0]).lines}
    assert {*copies[0].joined(copies[1]).lines} == added - removed


def test_loose_rulers_move_into_the_project_that_lists_their_image(project, user_folder):
    content = project.entries[0].fingerprint
    assert sync_rulers(Rulers(), content, None) == Rulers() and not [*user_folder.iterdir()]
    sync_rulers(Rulers(lines=(A,)), content, None)
    assert sync_rulers(Rulers(lines=(B,)), content, project).lines == (A, B)
    assert not [*user_folder.rglob("*.json")]
    saved = json.loads((project.folder / "rulers" / f"{content}.json").read_text())
    assert (saved["format"], saved["format_version"]) == ("HistoLens rulers", 2)


def test_a_damaged_file_is_left_alone_and_new_rulers_wait_for_its_repair(project):
    content = project.entries[0].fingerprint
    sync_rulers(Rulers(lines=(A,)), content, project)
    path = project.folder / "rulers" / f"{content}.json"
    good = path.read_bytes()
    path.write_bytes(good[:20])
    path.with_suffix(".copy.json").unlink()
    with pytest.raises(RulersNotInProjectError, match=r"damaged.*kept on this computer"):
        sync_rulers(Rulers(lines=(B,)), content, project)
    assert path.read_bytes() == good[:20]
    path.write_bytes(good)
    assert sync_rulers(Rulers(), content, project).lines == (A, B)


def test_the_limit_is_stated():
    full = Rulers(lines=tuple(Ruler(start=(0, 0), end=(1, 1)) for _ in range(MAX_RULERS)))
    with pytest.raises(hl.HistoLensError, match=f"at most {MAX_RULERS}"):
        full.with_line(A)


def test_rulers_in_a_conflicted_copy_show_and_stay_deleted(project):
    content = project.entries[0].fingerprint
    sync_rulers(Rulers(lines=(A,)), content, project)
    Rulers(lines=(B,)).save(copy := project.folder / "rulers" / f"{content} (1).json")
    both = sync_rulers(Rulers(), content, project)
    assert both.lines == (A, B)
    sync_rulers(both.without(B), content, project)
    assert sync_rulers(Rulers(), content, project).lines == (A,) and not copy.exists()


def test_loose_rulers_of_version_1_open_from_their_old_folder(user_folder):
    (folder := user_folder / "measured" / "rulers").mkdir(parents=True)
    old = {"format": "HistoLens rulers", "format_version": 1, "lines": [A.model_dump()]}
    (folder / f"{'a' * 32}.json").write_text(json.dumps(old))
    assert sync_rulers(Rulers(), "a" * 32, None).lines == (A,)
