import csv
import json
import shutil

import numpy as np
import pytest
import shapely

import histolens as hl
from histolens.annotations import State, count_on_all, read_nuclei, saved_cells, write_cells
from histolens.annotations.counts.cell_classes import CellClasses
from histolens.annotations.counts.cell_work import CellWork
from histolens.annotations.measure.image_results import measure_image
from histolens.annotations.measure.results import Results
from histolens.annotations.project.recovery import _move_old_fallbacks
from histolens.cells.cell_edits import addition, flip, removal, removed_places
from histolens.common.progress import no_progress
from histolens.slides import fingerprint
from tests.cells.immunostain import immunostain

DRAWN = immunostain()
GAP = (250.0, 300.0)


@pytest.fixture
def project(tmp_path):
    hl.write_image(tmp_path / "ki67.tif", DRAWN.slide)
    project = hl.Project.create(tmp_path / "study")
    project.add([tmp_path / "ki67.tif"])
    return project


def opened(project, listed=True):
    slide = project.open_image(project.entries[0])
    work = CellWork(slide, fingerprint(slide.path), project if listed else None)
    work.problems = work.sync()
    return work


def corrected(work):
    """One cell fewer, one more, and a negative one called positive."""
    work.found = hl.detect_cells(work.slide)
    first, second = DRAWN.centres[~DRAWN.positive][:2]
    for make, point in ((removal, first + 3), (flip, second - 2), (addition, GAP)):
        work.edit(make(work.cells, tuple(point)))
    return work


def is_corrected(cells):
    first, second = DRAWN.centres[~DRAWN.positive][:2]
    return (
        (len(cells), cells.positive.sum()) == (len(DRAWN.centres), DRAWN.positive.sum() + 1)
        and cells.nuclei.nearest(first, 5) is None
        and cells.positive[cells.nuclei.nearest(second, 2)]
        and cells.nuclei.nearest(GAP, 0.1) is not None
    )


def test_edits_are_saved_undone_and_kept_for_other_nuclei(project):
    work = corrected(opened(project))
    assert is_corrected(work.cells) and work.sync() == []
    assert is_corrected(saved_cells(project, project.entries[0], work.slide))
    later = opened(project)
    later.found = hl.detect_cells(later.slide, nuclei=np.roll(DRAWN.labels, 1, 0))
    assert is_corrected(later.cells)
    assert later.cells.with_threshold(2).positive.sum() == 1
    for _ in range(3):
        later.undo()
    assert later.cells is later.found
    for _ in range(3):
        later.redo()
    assert is_corrected(later.cells)


def test_later_edits_of_one_cell_win_and_clicks_on_nothing_are_refused(project):
    work = corrected(opened(project))
    work.edit(flip(work.cells, GAP))
    assert work.cells.positive[work.cells.nuclei.nearest(GAP, 1)]
    with pytest.raises(hl.HistoLensError, match="already"):
        addition(work.cells, GAP)
    work.edit(removal(work.cells, GAP))
    with pytest.raises(hl.HistoLensError, match="no cell"):
        removal(work.cells, GAP)
    assert len(removed_places(work.cells, work.decided.edits)) == 2
    work.edit(addition(work.cells, tuple(DRAWN.centres[~DRAWN.positive][0])))
    assert removed_places(work.cells, work.decided.edits) == [GAP]
    assert len(work.cells) == len(DRAWN.centres)


def test_two_windows_keep_each_others_edits(project):
    first = corrected(opened(project))
    first.sync()
    second = opened(project)
    first.undo()
    first.set_threshold(0.3)
    second.edit(removal(second.cells, tuple(DRAWN.centres[-1])))
    for work in (first, second, first):
        work.sync()
    assert first.decided == second.decided and first.decided.threshold == 0.3
    assert [edit.verdict for edit in first.decided.edits] == ["removed", "positive", "removed"]


def test_work_from_outside_a_project_comes_along(project):
    corrected(opened(project, listed=False)).sync()
    assert is_corrected(opened(project, listed=False).cells)
    assert saved_cells(project, project.entries[0], opened(project).slide) is not None
    assert is_corrected(opened(project).cells)


def test_cleared_nuclei_stay_cleared(project):
    loose = opened(project, listed=False)
    loose.found = hl.detect_cells(loose.slide)
    loose.sync()
    work = opened(project)
    work.found = None
    work.sync()
    assert opened(project).cells is None


def test_edits_outlast_a_project_that_is_out_of_reach(project, tmp_path):
    count_on_all(project)
    work = corrected(opened(project))
    shutil.move(project.folder, tmp_path / "away")
    assert "kept on this computer" in work.sync()[-1] and is_corrected(work.cells)
    shutil.move(tmp_path / "away", project.folder)
    assert is_corrected(opened(project).cells)
    assert is_corrected(saved_cells(project, project.entries[0], work.slide))


def test_damaged_files_lose_no_edits(project):
    corrected(opened(project)).sync()
    for ending in (".npz", ".json"):
        path = project.folder / "cells" / (project.entries[0].id + ending)
        path.write_bytes(path.read_bytes()[:200])
    assert "Count again" in opened(project).problems[0]
    assert count_on_all(project) == []
    assert is_corrected(opened(project).cells)


def test_counting_all_images_skips_what_is_done_and_names_failures(project, monkeypatch):
    assert "no labels yet" in count_on_all(project, ["ROI"])[0]
    with pytest.raises(hl.HistoLensError, match="no class “Tumor”"):
        count_on_all(project, ["Tumor"])
    count_on_all(project)
    monkeypatch.setattr("histolens.annotations.counts.study_counts.detect_cells", None)
    assert count_on_all(project, stains="H&E") == []
    assert not opened(project).cells.is_scored


@pytest.fixture
def halves():
    ids = np.zeros(DRAWN.labels.shape, np.uint8)
    ids[:, :140], ids[:130, 140:] = 1, 2
    labels = hl.Annotation.from_mask(ids, names=["Tumor", "=Stroma 5%"])
    return hl.detect_cells(DRAWN.slide), labels, ids


def test_each_class_is_scored_over_its_own_tissue(halves):
    cells, labels, ids = halves
    scores = CellClasses.of(cells, labels).scores(cells)
    own = ids[tuple(np.rint(DRAWN.centres).astype(int).T)]
    for key in (1, 2):
        assert scores[key].count == (own == key).sum()
        assert scores[key].positive == DRAWN.positive[own == key].sum()
    assert scores[1].area_mm2 == pytest.approx(256 * 140 * 0.0005**2)
    assert scores[0] == cells.score()


def test_the_table_and_the_detections_hold_each_cell(halves, tmp_path):
    cells, labels, _ = halves
    write_cells(tmp_path / "cells.csv", cells, labels)
    write_cells(tmp_path / "cells.geojson", cells, labels)
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text("utf-8-sig").splitlines()))
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    assert {row["class"] for row in rows} == {"Tumor", "'=Stroma 5%", ""}
    assert sum(int(row["positive"]) for row in rows) == DRAWN.positive.sum()
    for row, feature in zip(rows, features, strict=True):
        shape, stated = shapely.geometry.shape(feature["geometry"]), feature["properties"]
        place = float(row["x_px"]), float(row["y_px"])
        assert shape.is_valid and shape.centroid.coords[0] == pytest.approx(place, abs=0.5)
        names = stated["classification"].get("names") or [stated["classification"]["name"]]
        call = ("Negative", "Positive")[int(row["positive"])]
        assert names == [*filter(None, [row["class"].lstrip("'")]), call]
        assert stated["objectType"] == "detection"
        dab = stated["measurements"]["Nucleus: DAB OD mean"]
        assert dab == pytest.approx(float(row["dab_mean_od"]), abs=1e-3)
    again = hl.detect_cells(DRAWN.slide, nuclei=read_nuclei(tmp_path / "cells.geojson"))
    assert again.score().grades[0] == cells.score().grades[0] and len(again) == len(cells)


def test_qupath_cells_give_their_nuclei_and_stay_separate(tmp_path):
    def square(x, y, side):
        return shapely.geometry.mapping(shapely.box(x, y, x + side, y + side))

    features = [
        {
            "type": "Feature",
            "geometry": square(5 * x, 5 * y, 5),
            "nucleusGeometry": square(5 * x, 5 * y, 3),
            "properties": {"objectType": "cell"},
        }
        for x, y in np.ndindex(50, 50)
    ]
    tumour = {"type": "Feature", "geometry": square(0, 0, 250), "properties": {}}
    (tmp_path / "cells.geojson").write_text(json.dumps([tumour, *features]))
    cells = hl.detect_cells(DRAWN.slide, nuclei=read_nuclei(tmp_path / "cells.geojson"))
    assert len(cells) == 2500 and np.all(cells.nuclei.areas == 9)
    (tmp_path / "tumour.geojson").write_text(json.dumps([tumour]))
    with pytest.raises(hl.HistoLensError, match="too large to be nuclei"):
        hl.detect_cells(DRAWN.slide, nuclei=read_nuclei(tmp_path / "tumour.geojson"))


@pytest.mark.parametrize(
    "ending", [" (Reader B's conflicted copy).json", ".sync-conflict-1-AB.json"]
)
def test_edits_in_a_conflicted_copy_count_and_can_be_undone(project, ending):
    path = project.folder / "cells" / f"{project.entries[0].id}.json"
    copy = path.with_name(path.stem + ending)
    corrected(opened(project)).sync()
    theirs, work = path.read_bytes(), opened(project)
    work.undo()
    work.undo()
    work.edit(removal(work.cells, tuple(DRAWN.centres[DRAWN.positive][-1])))
    work.sync()

    def figures():
        (row,) = hl.measure_project(project).images
        return row["cells"] - len(DRAWN.centres), row["positive_cells"] - DRAWN.positive.sum()

    assert figures() == (-2, -1)
    copy.write_bytes(theirs[:100])
    assert figures() == (-2, -1)
    copy.write_bytes(theirs)
    assert figures() == (-1, 0)
    work = opened(project)
    for _ in range(3):
        work.undo()
    assert work.sync() == [] and figures() == (-1, 0) and not copy.exists()
    assert [edit.verdict for edit in opened(project).decided.edits] == ["removed"]


def test_a_count_in_an_absent_class_does_not_settle_the_stains(tmp_path):
    negative = immunostain(0)
    hl.write_image(tmp_path / "a.png", negative.rgb)
    hl.write_annotations(tmp_path / "a_mask.png", np.zeros(negative.labels.shape, bool))
    project = hl.Project.create(tmp_path / "study")
    project.import_masks(tmp_path)
    assert count_on_all(project, ["ROI"]) == count_on_all(project) == []
    assert hl.measure_project(project).images[-1]["percent_positive"] == 0


def test_a_class_that_is_unknown_in_an_image_has_no_cells_there(project, halves):
    cells, _, ids = halves
    labels = hl.Annotation.from_mask(ids == 1)
    labels.use_classes(labels.classes.added("Stroma"))
    labels.mark(hl.Window(0, 140, 50, 200), np.ones((50, 60), bool), State.ROI, class_id=2)
    entry = project.entries[0].changed(group="1")
    result = measure_image(cells.slide, entry, labels, no_progress, cells)
    results = Results("study", tuple(labels.classes), ((entry, result),))
    for rows in (results.images, results.patients):
        assert [row["cells"] for row in rows] == [(DRAWN.centres[:, 1] < 140).sum(), None, 120]


def test_a_class_may_have_the_name_of_the_total(project, halves):
    cells, _, ids = halves
    labels, entry = hl.Annotation.from_mask(ids == 1, names=["All tissue"]), project.entries[0]
    result = measure_image(cells.slide, entry, labels, no_progress, cells)
    results = Results("study", tuple(labels.classes), ((entry.changed(group="1"), result),))
    for rows in (results.images, results.patients):
        assert {row["class"]: row["cells"] for row in rows} == {
            "All tissue": (DRAWN.centres[:, 1] < 140).sum(),
            "All tissue (total)": len(DRAWN.centres),
        }


def test_built_in_rois_never_narrow_the_default_count(project):
    hl.annotations.detect_on_all(project)
    count_on_all(project)
    results = hl.measure_project(project)
    total = results.images[-1]
    assert (total["cells"], total["positive_cells"]) == (len(DRAWN.centres), DRAWN.positive.sum())
    assert any("built-in ROIs" in note for note in results.notes)


def test_cells_from_outside_a_project_open_from_their_old_folder(project, user_folder):
    corrected(opened(project)).sync()
    (user_folder / "counted" / "loose").mkdir(parents=True)
    shutil.move(project.folder / "cells", user_folder / "counted" / "loose")
    _move_old_fallbacks.cache_clear()
    assert is_corrected(opened(project, listed=False).cells)
