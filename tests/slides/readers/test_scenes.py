"""Each scene of a file is an image of its own: opened, in a project and in a batch."""

import csv
import json
import re
import shutil
import struct

import numpy as np
import openslide
import pytest
import tifffile

import histolens as hl
from histolens import batch
from histolens.annotations.project.importing import relink
from histolens.slides import fingerprint
from tests.slides.files import shrunk, write_czi, write_pyramid, write_scenes, write_scn


@pytest.fixture
def scenes(field):
    """The largest is not the first, and two have the same size."""
    return [field[:200, :256], field[200:500, :320], field[500:, 300:556]]


def assert_pixels(slides, scenes):
    for slide, scene in zip(slides, scenes, strict=True):
        np.testing.assert_array_equal(slide.read(), scene)


@pytest.mark.parametrize(("name", "write"), [("a.ome.tif", write_scenes), ("a.czi", write_czi)])
def test_each_scene_opens(tmp_path, scenes, name, write):
    path = write(tmp_path / name, scenes)
    opened = hl.open_scenes(path)
    assert_pixels(opened, scenes)
    assert opened[2].name == name.replace("a", "a (scene 3)", 1)
    assert [slide.pixel_size_um for slide in opened] == [0.5] * 3
    assert_pixels([hl.open_image(path, scene=3), hl.open_image(f"{path}#3")], scenes[2:] * 2)
    assert len({fingerprint(slide.address) for slide in opened}) == 3
    for scene in (0, 4):
        with pytest.raises(hl.HistoLensError, match=f"no scene {scene}: it has 3"):
            hl.open_image(path, scene=scene)


def test_a_file_opened_whole_says_which_scene_it_gave(tmp_path, scenes):
    slide = hl.open_image(write_scenes(tmp_path / "a.ome.tif", scenes))
    assert_pixels([slide], scenes[1:2])
    assert slide.notes == ("a.ome.tif has 3 scenes, and this is scene 2.",)


def test_a_czi_opened_whole_is_the_picture_that_openslide_gives(tmp_path, scenes):
    path = write_czi(tmp_path / "a.czi", scenes)
    # OpenSlide refuses the Z and T axes of length one that libCZI writes, and wants attachments.
    plain = re.sub(rb"[ZT](?=\0{7}\x01\0{3})", b"C", path.read_bytes())
    attachments = struct.pack("<16sqq256x", b"ZISRAWATTDIR", 256, 256)
    plain = plain[:104] + struct.pack("<q", len(plain)) + plain[112:] + attachments
    (tmp_path / "plain.czi").write_bytes(plain)
    with openslide.OpenSlide(tmp_path / "plain.czi") as scan:
        rgba = np.array(scan.read_region((0, 0), 0, scan.dimensions))
    rgba[rgba[..., 3] == 0] = 255
    assert_pixels([hl.open_image(path)], [rgba[..., :3]])


def test_labels_overviews_and_flattened_levels_are_not_scenes(tmp_path, field):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for name, pixels, size in [
            ("macro image", field[:90, :200], None),
            ("scan", field[:400, :600], 0.5),
            ("scan #2", shrunk(field[:400, :600], 4), None),
            ("other", field[400:600, :300], 0.5),
            ("label", field[:80, :80], None),
        ]:
            file.write(pixels, metadata={"Name": name} | ({"PhysicalSizeX": size} if size else {}))
    assert_pixels(hl.open_scenes(tmp_path / "a.ome.tif"), [field[:400, :600], field[400:600, :300]])


def test_each_scene_has_its_own_pixel_size(tmp_path, field):
    path = write_scenes(tmp_path / "a.ome.tif", [field[:200, :300], field[200:, :300]], [0.25, 1])
    assert [slide.pixel_size_um for slide in hl.open_scenes(path)] == [0.25, 1]


def test_pages_of_different_sizes_are_scenes(tmp_path, scenes):
    for scene in scenes[:2]:
        tifffile.imwrite(tmp_path / "a.tif", scene, append=True)
    assert_pixels(hl.open_scenes(tmp_path / "a.tif"), scenes[:2])


def test_a_project_lists_each_scene_and_finds_it_again(tmp_path, scenes):
    path = write_scenes(tmp_path / "a.ome.tif", scenes)
    project = hl.Project.create(tmp_path / "study")
    assert project.add([path]) == ["Added 3 images."]
    (tmp_path / "moved").mkdir()
    shutil.move(path, tmp_path / "moved" / "b.ome.tif")
    assert relink(project, tmp_path / "moved") == ["Found 3 images."]
    project = hl.Project.open(tmp_path / "study")
    assert_pixels(map(project.open_image, project.entries), scenes)


def test_a_released_entry_keeps_its_scene(tmp_path, scenes):
    path = write_scenes(tmp_path / "a.ome.tif", scenes[:2])
    content = fingerprint(path)
    entry = {"id": content, "fingerprint": content, "name": "a.ome.tif", "shape": [300, 320]}
    index = {"format": "HistoLens project", "format_version": 1}
    index["images"] = [entry | {"paths": ["a.ome.tif"]}]
    (tmp_path / "project.json").write_text(json.dumps(index))
    project = hl.Project.open(tmp_path)
    assert project.add([path]) == ["Added 1 image."]
    assert_pixels(map(project.open_image, project.entries), scenes[1::-1])
    assert project.find(fingerprint(f"{path}#2")) == project.entries[0]


def test_a_batch_has_a_row_and_outputs_for_each_scene(tmp_path, scenes):
    (tmp_path / "in").mkdir()
    write_scenes(tmp_path / "in" / "a.ome.tif", scenes)
    arguments = "separate", [tmp_path / "in"], tmp_path / "out", batch.Recipe(densities=False)
    summary = batch.run_batch(*arguments)
    for number, (outcome, scene) in enumerate(zip(summary.outcomes, scenes, strict=True), 1):
        assert outcome.outputs[0] == f"a (scene {number})_hematoxylin.tif"
        assert hl.open_image(tmp_path / "out" / outcome.outputs[0]).shape == scene.shape[:2]
    with summary.table.open(encoding="utf-8-sig") as table:
        assert len(list(csv.DictReader(table))) == 3
    assert all(outcome.skipped for outcome in batch.run_batch(*arguments).outcomes)


def test_each_region_of_a_leica_slide_is_a_scene(tmp_path, field):
    scenes = [field[:256, :256], field[256:512, :256]]
    path = write_scn(tmp_path / "a.scn", scenes[0], 100, 200)
    write_pyramid(path, scenes[1], append=True)
    xml = tifffile.tiffcomment(path)
    first = xml[xml.index("<image ") : xml.index("</collection>")]
    second = first.replace('ifd="0"', 'ifd="2"').replace('ifd="1"', 'ifd="3"')
    second = second.replace('X="100000', 'X="400000')
    # With several regions, OpenSlide needs a macro picture: one that covers the whole glass.
    whole = '<view sizeX="2000000" sizeY="1500000" offsetX="0" offsetY="0"/>'
    macro = re.sub("<view [^>]*>", whole, first)
    tifffile.tiffcomment(path, xml.replace(first, macro + first + second))
    opened = hl.open_scenes(path)
    assert_pixels(opened, scenes)
    assert [slide.offset for slide in opened] == [(100, 200), (100, 800)]
    assert hl.open_image(path).shape == (256, 856)
