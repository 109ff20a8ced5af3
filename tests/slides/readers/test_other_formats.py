"""CZI, HEIC and QPTIFF; sound files that do not open; and harmless oddities of those that do."""

import os
import shutil
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import histolens as hl
from histolens import batch
from histolens.slides import search_folders
from tests.data import DATA, needs_data
from tests.slides.files import difference, link, save, shrunk, wide_gamut_profile, write_czi
from tests.slides.readers.test_refusals import glowing, refused

QPI = "<PerkinElmer-QPI-ImageDescription><ImageType>{}</ImageType><Objective>20x</Objective></PerkinElmer-QPI-ImageDescription>"  # noqa: E501


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_czi_across_tiles_and_depths(tmp_path, field, bits):
    rgb = np.tile(field, (2, 2, 1))
    samples = rgb if bits == 8 else rgb.astype(np.uint16) << (bits - 8)
    slide = hl.open_image(write_czi(tmp_path / "a.czi", [samples]))
    assert (slide.name, slide.scene) == ("a.czi", None)
    np.testing.assert_array_equal(slide.read(), rgb)
    assert difference(slide.read(hl.Window(0, 0, 350, 450, 4)), shrunk(rgb, 4)).max() <= 1


@pytest.mark.parametrize("bits", [8, 16])
def test_czi_with_zstd_is_right_or_refused(tmp_path, picture, bits):
    samples = picture if bits == 8 else picture.astype(np.uint16) << 8
    path = write_czi(tmp_path / "a.czi", [samples], compression="zstd1:PreProcess=HiLoByteUnpack")
    if bits == 16 and sys.version_info < (3, 12):
        refused(path, "Python 3.12 or newer")
    else:
        np.testing.assert_array_equal(hl.open_image(path).read(), picture)


@pytest.mark.parametrize("step", [2, 3])
def test_a_coarse_czi_level_lies_over_the_fine_one(tmp_path, monkeypatch, step):
    """libCZI cannot write a pyramid, but reads a level in the same way without one."""
    monkeypatch.setattr("histolens.slides.readers.czi._downsamples", lambda *_: [1, step])
    rgb = np.random.default_rng(0).integers(100, 256, (30, 1100, 3), np.uint8)
    slide = hl.open_image(write_czi(tmp_path / "a.czi", [rgb.repeat(step, 0).repeat(step, 1)]))
    np.testing.assert_array_equal(slide.read(slide.window(step)), rgb)


def test_czi_that_is_not_brightfield_or_not_whole(tmp_path, picture):
    refused(write_czi(tmp_path / "a.czi", [picture[..., :1]], channels=2), "fluorescence.*2 sep")
    refused(write_czi(tmp_path / "b.czi", [picture[..., :1]]), "greyscale")
    content = write_czi(tmp_path / "c.czi", [picture]).read_bytes()
    for length in (20, 600, len(content) // 2):
        (tmp_path / "d.czi").write_bytes(content[:length])
        refused(tmp_path / "d.czi", "d.czi is damaged or truncated")


@needs_data
def test_czi_with_jpeg_xr():
    path = DATA / "cases" / "jpegxr.czi"
    content, slide = path.read_bytes(), hl.open_image(path)
    expected = imagecodecs.jpegxr_decode(content[content.index(b"II\xbc\x01") :])
    assert difference(slide.read(), expected).max() <= 1
    assert slide.pixel_size_um == 0.5


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_is_upright_and_in_srgb(tmp_path, picture, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    options = {"exif": exif.tobytes(), "icc_profile": wide_gamut_profile()}
    heic = pillow_heif.from_pillow(Image.fromarray(picture))
    heic.save(tmp_path / "a.heic", quality=-1, chroma=444, **options)
    expected = hl.open_image(save(tmp_path / "a.png", picture, **options)).read()
    assert difference(hl.open_image(tmp_path / "a.heic").read(), expected).mean() < 1
    (tmp_path / "b.heic").write_bytes((tmp_path / "a.heic").read_bytes()[:3000])
    refused(tmp_path / "b.heic", "damaged or truncated")


def test_qptiff_is_one_scan_with_its_levels(tmp_path, field):
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as file:
        for kind, pixels, tile in [
            ("FullResolution", field[:, :900], (128, 128)),
            ("Thumbnail", shrunk(field, 10), None),
            ("ReducedResolution", shrunk(field, 2), (128, 128)),
            ("Overview", field[:300, :100], None),
            ("Label", field[:100, :100], None),
        ]:
            tags = {"software": "PerkinElmer-QPI", "description": QPI.format(kind)}
            file.write(pixels, tile=tile, metadata=None, **tags)
    (slide,) = hl.open_scenes(tmp_path / "a.qptiff")
    assert (slide.downsamples, slide.magnification) == ((1, 2), 20)
    np.testing.assert_array_equal(slide.read(), field[:, :900])


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("a.VSI", "TIFF", "a.VSI is an Olympus .* Export it as OME-TIFF"),
        ("a.nef", "TIFF", "raw file.*Save it as PNG"),
        ("a.png", "GIF", "cannot read. Save it as PNG"),
    ],
)
def test_a_sound_file_is_refused_by_name(tmp_path, picture, name, kind, cause):
    refused(save(tmp_path / name, picture, format=kind), cause)


def test_a_search_names_what_it_passed_over(tmp_path, picture):
    save(tmp_path / "a.vsi", picture, format="TIFF")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(hl.HistoLensError, match=r"No images were found.*a\.vsi.*OME-TIFF"):
        batch.find_inputs([tmp_path])
    save(tmp_path / "b.png", picture)
    found = search_folders([tmp_path])
    (note,) = found.notes
    assert [name.name for _, name in found.images] == ["b.png"]
    assert "a.vsi" in note and "notes" not in note
    assert batch.find_inputs([tmp_path]).notes == [note]
    assert hl.Project.create(tmp_path / "study").add([tmp_path]) == ["Added 1 image.", note]


def test_a_closed_folder_and_links_to_themselves_fail_alone(tmp_path, picture, monkeypatch):
    folder = tmp_path / "in"
    (folder / "closed").mkdir(parents=True)
    shutil.copy(save(folder / "a.png", picture), folder / "closed")
    loops = [name for name in ("loop", "loop.tif") if link(folder / name, name)]

    def scandir(path=".", real=os.scandir):
        if path in (folder / "closed", str(folder / "closed")):
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    named = [folder, *(folder / name for name in loops[:1])]
    outcomes = batch.run_batch("separate", named, tmp_path / "out").outcomes
    assert [outcome.file for outcome in outcomes] == ["a.png", *loops, "closed"]
    assert outcomes[0].outputs
    assert all(f"Could not read {folder / each.file}" in each.problem for each in outcomes[1:])
    added, *notes = hl.Project.create(tmp_path / "study").add([folder])
    assert (added, len(notes)) == ("Added 1 image.", len(loops) + 1)
    assert notes[-1].endswith("closed: Permission denied.")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_an_alpha_channel_of_zeros_is_ignored(tmp_path, field, dtype):
    rgba = np.dstack([field, 0 * field[..., 0]]).astype(dtype) * dtype(np.iinfo(dtype).max // 255)
    imagecodecs.imwrite(tmp_path / "a.png", rgba)
    tifffile.imwrite(tmp_path / "strips.tif", rgba, extrasamples=["assocalpha"])
    tifffile.imwrite(tmp_path / "tiles.tif", rgba, tile=(64, 64))
    for image in (rgba, [rgba, rgba[::2, ::2]], *tmp_path.iterdir()):
        np.testing.assert_array_equal(hl.open_image(image).read(), field)
    rgba[-1, -1, 3] = np.iinfo(dtype).max
    tifffile.imwrite(tmp_path / "tiles.tif", rgba, tile=(64, 64))
    for image in (rgba, tmp_path / "tiles.tif"):
        assert (hl.open_image(image).read()[:-1] == 255).all()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_broken_profile_gets_a_note(tmp_path, picture, suffix):
    path, profile = tmp_path / f"a.{suffix}", wide_gamut_profile()
    stored = hl.open_image(save(path, picture)).read()
    assert hl.open_image(save(path, picture, icc_profile=profile)).notes == ()
    slide = hl.open_image(save(path, picture, icc_profile=profile[:150]))
    assert "colour profile of a." in slide.notes[0]
    np.testing.assert_array_equal(slide.read(), stored)


def test_a_note_reaches_the_batch_report(tmp_path, picture):
    path = save(tmp_path / "a.png", picture, icc_profile=b"broken")
    summary = batch.run_batch("separate", [path], tmp_path / "out")
    assert "colour profile of a.png is broken" in summary.table.read_text(encoding="utf-8")


@pytest.mark.parametrize("radius", [15, 40, 150])
@pytest.mark.parametrize(("exposure", "contrast"), [(1, 1), (0.4, 1), (1, 3), (0.5, 2)])
def test_dim_or_deeply_stained_tissue_in_a_small_eyepiece(
    tmp_path, field, radius, exposure, contrast
):
    rows, columns = np.ogrid[-350:350, -450:451]
    lit = (np.hypot(rows, columns) < radius)[..., None]
    photograph = np.where(lit, 255 * exposure * (field / 255) ** contrast, 4).astype(np.uint8)
    assert hl.open_image(save(tmp_path / "a.jpg", photograph)).shape == (700, 901)


@pytest.mark.parametrize(("exposure", "ground"), [(1, 0), (0.35, 0), (0.3, 25)])
def test_dim_fluorescence_is_still_refused(tmp_path, picture, exposure, ground):
    dark = (glowing(picture) * exposure + ground).astype(np.uint8)
    refused(save(tmp_path / "a.png", dark), "fluorescence")


@needs_data
def test_a_real_dim_field_opens():
    assert hl.open_image(DATA / "nuclei/nuinsseg/images/437.jpg").is_field
