import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from histolens import HistoLensError
from histolens.annotations import read_groups

IMAGES = ["/study/a.png", "/study/Bé 2.JPG", "/study/c.ome.tif", "/study/other.png"]
GROUPS = ["P1", "P1", "P2", None]
CLEAN = "image,patient\na,P1\nBé 2,P1\nc,P2\n"
AS_SAVED = {
    "clean": CLEAN,
    "Excel": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "title and empty rows": "sep=,\nImages; by patient, 2024\n\n,\n" + CLEAN.replace("\n", "\n,\n"),
    "letter case": "IMAGE,Patient\nA,P1\nbÉ 2,p1\nC,P2\n",
    "accents apart": unicodedata.normalize("NFD", CLEAN),
    "other headings": 'Grade,Case no.,File name\n"1, low",P1,a.png\n,P1,Bé 2.jpg\n,P2,c.ome.tif\n',
    "paths": "path,slide_id\nC:\\study\\a.png,P1\n./Bé 2.JPG,P1\nstudy/c.ome.tif,P2\n",
    "slides as images": CLEAN.replace("image", "slide"),
    "treatment arm": "name,group,patient\na,drug,P1\nBé 2,none,P1\nc,drug,P2\n",
    "pasted twice": CLEAN + CLEAN,
    "unknown": CLEAN + "other,N/A\n",
    "short row": CLEAN + "other\n",
}


def groups_of(path, images=IMAGES):
    return [row and row.group for row in read_groups(path).match(images)]


@pytest.fixture
def table(tmp_path):
    def table(text, encoding="utf-8", name="groups.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return table


@pytest.fixture
def workbook(tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["My study"], [], [None, "Image", "Patient ID"], [None, 7, 12.0], [None, "b"]):
        sheet.append(row)
    sheet.merge_cells("C4:C5")
    sheet["D1048576"].number_format = "0.0"
    book.save(tmp_path / "groups.xlsx")
    return tmp_path / "groups.xlsx"


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_gives_the_same_groups(table, form):
    assert groups_of(table(AS_SAVED[form])) == GROUPS


def test_a_workbook_with_a_cover_sheet_numbers_and_a_merged_cell(workbook):
    assert groups_of(workbook, ["007.png", "b.png"]) == ["12", "12"]


def test_images_of_one_name_are_told_apart_by_folder_or_suffix(table):
    path = table("file,case\none/a.png,1\ntwo/a.png,2\nb.png,3\nb.jpg,4\n01,5\n1,6\n")
    images = ["x/two/a.png", "x/one/a.png", "b.jpg", "b.png", "1.png", "01.png"]
    assert groups_of(path, images) == ["2", "1", "4", "3", "6", "5"]
    with pytest.raises(HistoLensError, match="rows 2 and 3"):
        groups_of(path, ["three/a.png"])


def test_a_row_for_another_folder_s_image_is_not_borrowed(table):
    path = table("file,case\none/a.png,1\n")
    assert groups_of(path, ["x/one/a.png", "x/two/a.png"]) == ["1", None]


def test_magnifications(table):
    path = table("file;case;Magnification (x)\na;1;20\nb;1;40X\nc;1;×2,5\nd;1;\n")
    assert [row.magnification for row in read_groups(path).rows] == [20, 40, 2.5, None]


def test_the_summary_names_the_column_and_the_rows_left_over(table):
    groups = read_groups(table(CLEAN + "typo,P3\nother,\n"))
    assert groups.summary(groups.match(IMAGES)) == (
        "Column “patient” of groups.csv puts 3 of 4 images in 2 groups. "
        "It gives none for other. No image is called typo."
    )


def test_accents_in_a_windows_encoding_matter_only_in_the_columns_used(table):
    assert groups_of(table("file;case;Größe\na;1;groß\n", "cp1252"), ["a"]) == ["1"]
    with pytest.raises(HistoLensError, match=r"Row 3 .*“CSV UTF-8”"):
        read_groups(table(CLEAN, "cp1252"))


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("", "a.csv", "empty"),
        ("a,P1\nb,P2\n", "a.csv", "needs a column headed"),
        ("image,patient\n", "a.csv", "no images"),
        ('image,patient\na,"P1\nb,P2\n', "a.csv", "Row 2 .* quotation mark"),
        ("image,patient,mag\na,P1,high\n", "a.csv", "Row 2 .*“high”"),
        (CLEAN, "a.xlsx", "not an Excel workbook"),
        (CLEAN, "a.xls", r"Save a\.xls as"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(table, text, name, cause):
    with pytest.raises(HistoLensError, match=cause):
        read_groups(table(text, name=name))


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*',;\t\n\r"\0/\\.é7²', "a", "image", "patient", "mag"]) | st.text())
)
def test_any_text_gives_groups_or_a_message(table, pieces):
    with suppress(HistoLensError):
        assert len(groups_of(table("image,patient,mag\n" + "".join(pieces)))) == len(IMAGES)


@given(st.integers(0, 10_000), st.integers(0, 255))
def test_a_damaged_workbook_gives_the_same_groups_or_a_message(workbook, place, value):
    content = bytearray(workbook.read_bytes())
    content[place % len(content)] = value
    damaged = workbook.with_stem("damaged")
    damaged.write_bytes(content)
    with suppress(HistoLensError):
        assert groups_of(damaged, ["b"]) == ["12"]
