import re
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import histolens as hl
from histolens.batch import Recipe, methods_paragraph, run_batch
from histolens.batch.outputs.folder import OutputFolder
from histolens.batch.outputs.record import ImageFacts, OutputRecord
from histolens.batch.reports.batch_report import MOST_PICTURES, write_reports
from histolens.batch.reports.colour_plot import MOST_DOTS, plot_colours
from histolens.batch.summary import Outcome
from histolens.stains import StainSettings
from tests.batch.cohorts import OTHER_LABORATORY, cohort, field, recipe, rows, save


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data.strip())


def test_names_stay_text_and_the_page_stands_alone(tmp_path, out):
    markup = "&amp;b.png" if sys.platform == "win32" else "<b>.png"
    images = cohort(tmp_path / "in", "=1+1.png", markup)
    (images / f"broken{markup}").touch()
    summary = run_batch("normalize", [images], out, recipe())
    table, page = rows(summary.table), Page(summary.page)
    assert list(table[markup])[:4] == ["file", "status", "output", "message"]
    assert table["'=1+1.png"]["output"] == "'=1+1.png"
    assert {"=1+1.png", markup, f"broken{markup}"} <= set(page.text)
    assert not {"b", "script", "link"} & set(page.tags)
    assert len(page.links) == 3
    assert all(link.startswith("data:image/") for link in page.links)


def test_the_worst_come_first_also_when_skipped(tmp_path, out):
    save(tmp_path / "in" / "a like.png", field(9, OTHER_LABORATORY))
    save(tmp_path / "in" / "b faded.png", field(9) // 2 + 123)
    save(tmp_path / "in" / "c glass.png", np.full((64, 64, 3), 244, np.uint8))
    for _ in range(2):
        html = run_batch("normalize", [tmp_path / "in"], out, recipe()).page.read_text("utf-8")
        shown = re.findall(r'alt="">\s*<figcaption><strong>(.*?)<', html)
        assert shown == ["c glass.png", "b faded.png", "a like.png"]
        before, after = map(float, re.findall(r"middle colour: ([\d.]+)", html))
        assert after < before / 3


def test_darker_is_up_and_bluer_is_right():
    colours = {"pink": (240, 190, 215), "blue": (90, 80, 170)}
    (panel,) = plot_colours([(name, ImageFacts(before=rgb)) for name, rgb in colours.items()])
    dots = {dot.name: dot for dot in panel.dots}
    assert dots["blue"].x > dots["pink"].x
    assert dots["blue"].y < dots["pink"].y
    assert dots["blue"].colour == "#5a50aa"


def test_the_page_is_bounded_and_the_table_complete(out):
    outcomes = [Outcome(f"broken{number}.png", problem="Broken.") for number in range(2000)]
    for number in range(3000):
        findings = ImageFacts(doubt=number, before=(200, 150, number % 255), after=(200, 150, 190))
        entry = OutputRecord(
            task="normalize", source="", outputs={f"{number}": ""}, findings=findings
        )
        outcomes.append(Outcome(f"{number}.png", entry))
    with OutputFolder.open(out, "normalize") as folder:
        table, path = write_reports("normalize", recipe(), outcomes, [], folder, out / "r.json")
    assert len(rows(table)) == 5000
    page = Page(path)
    assert page.tags.count("circle") == 2 * MOST_DOTS
    assert page.tags.count("figure") == MOST_PICTURES + 3
    assert "2999.png" in page.text
    assert path.stat().st_size < 500_000


def test_methods_state_the_parameters_and_cite_what_was_used():
    settings = StainSettings(beta=12, alpha=(None, 40), white=(240, 241, 242))
    text = methods_paragraph("normalize", recipe(stains=settings, strength=0.75))
    for expected in ("β = 12", "α (Eosin) = 40", "(240, 241, 242)", "0.75", "Hidalgo-Gavira N"):
        assert expected in text
    assert "Macenko" not in text
    assert "Macenko M" in methods_paragraph("separate", recipe().with_stains(method="macenko"))
    detector = hl.Detector.builtin()
    detector = detector.with_settings(detector.settings.changed(threshold=0.37))
    text = methods_paragraph("detect", Recipe(detector=detector))
    assert "threshold 0.37" in text
    assert "Gutiérrez" not in text
    published = Recipe(detector=hl.Detector.builtin("published"))
    assert "Gutiérrez R" in methods_paragraph("detect", published)


def test_a_recipe_survives_its_file(tmp_path):
    whole = recipe(detector=hl.Detector.builtin()).with_stains(alpha=(3, None), beta=0.1 + 0.7)
    whole.save(tmp_path / "recipe.json")
    loaded = Recipe.load(tmp_path / "recipe.json")
    assert loaded.to_bytes() == whole.to_bytes()
    assert loaded.version_note() is None
    assert "HistoLens 0.0.1" in loaded.changed(versions={"HistoLens": "0.0.1"}).version_note()


def test_a_recipe_that_cannot_normalize_is_refused_at_once():
    with pytest.raises(hl.HistoLensError, match="needs a reference"):
        Recipe().for_task("normalize")
    with pytest.raises(hl.HistoLensError, match="set to H-DAB"):
        recipe().with_stains(stains="H-DAB").for_task("normalize")


@pytest.mark.parametrize("readable", [True, False])
def test_a_report_that_is_open_in_excel_does_not_fail_the_run(images, out, monkeypatch, readable):
    def locked(method):
        def call(path, *args, **kwargs):
            if path == out / "report.csv":
                raise PermissionError(13, "The file is being used by another process")
            return method(path, *args, **kwargs)

        return call

    run_batch("separate", [images], out)
    with monkeypatch.context() as patch:
        for name in ["unlink"] if readable else ["unlink", "open"]:
            patch.setattr(type(out), name, locked(getattr(type(out), name)))
        summary = run_batch("separate", [images], out)
    assert (summary.failed, summary.table.name, len(rows(summary.table))) == ([], "report_2.csv", 3)
    assert not readable or "report.csv is open" in summary.notes[-1]
    run_batch("separate", [images], out)
    assert sorted(path.name for path in out.glob("report*")) == ["report.csv", "report.html"]
