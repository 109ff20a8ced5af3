import shutil

import pytest

from histolens import HistoLensError
from histolens.slides import find_images, fingerprint
from tests.data import DATA, needs_data
from tests.slides.files import link


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def listed(*paths):
    return [relative.as_posix() for _, relative in find_images(paths)]


def test_folders_are_searched_in_natural_order_without_clutter(tmp_path):
    images = ["Field 2.PNG", "field 10.jpg", "case [1]/é.ome.tif", "case [1]/deep/a.svs"]
    clutter = ["._a.png", "Thumbs.db", "notes.txt", ".histolens/a.png", "__MACOSX/a.png"]
    make(tmp_path, *images, *clutter)
    assert listed(tmp_path) == images


def test_the_parts_of_a_slide_are_not_images(tmp_path):
    make(tmp_path, "a.mrxs", "a/preview.jpg", "b.jpg", "b_map.jpg", "other.jpg")
    (tmp_path / "b.vms").write_bytes(b"[Virtual]\r\nImageFile=b.jpg\r\nMapFile=b_map.jpg\r\nX=\r\n")
    assert listed(tmp_path) == ["a.mrxs", "b.vms", "other.jpg"]


@needs_data
def test_a_dicom_series_is_one_slide(tmp_path):
    for name in ("1.dcm", "2.dcm"):
        shutil.copyfile(next(DATA.glob("slides/*/*.dcm")), tmp_path / name)
    make(tmp_path, "broken.dcm")
    assert listed(tmp_path) == ["1.dcm", "broken.dcm"]


def test_each_image_is_listed_once(tmp_path):
    make(tmp_path, "a/1.png", "named.dat")
    link(tmp_path / "a" / "loop", tmp_path)
    assert listed(tmp_path, tmp_path / "a/1.png", tmp_path / "named.dat") == [
        "a/1.png",
        "named.dat",
    ]


def test_missing_paths(tmp_path):
    with pytest.raises(HistoLensError, match="does not exist"):
        find_images([tmp_path / "gone"])
    with pytest.raises(HistoLensError, match="Could not read"):
        fingerprint(tmp_path / "gone.png")


@pytest.mark.parametrize(("size", "changed"), [(3 << 20, 1_234_567), (70 << 20, (70 << 20) - 1)])
def test_a_fingerprint_follows_the_content_and_not_the_name(tmp_path, size, changed):
    with (tmp_path / "a.tif").open("wb") as file:
        file.truncate(size)
    before = fingerprint(tmp_path / "a.tif")
    moved = (tmp_path / "a.tif").rename(tmp_path / "b.svs")
    assert fingerprint(moved) == before
    with moved.open("r+b") as file:
        file.seek(changed)
        file.write(b"x")
    assert fingerprint(moved) != before
