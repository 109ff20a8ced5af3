"""Redraw the pictures in the docs from the synthetic sample: `python -m tests.screenshots`."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import histolens as hl
from histolens.annotations import add_reader, import_reading
from histolens.plugin.demo import sample_reference, sample_slide
from histolens.plugin.desk.own_window import arrange_window
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.launch import dock_widgets
from histolens.plugin.start.ways_back import add_start_page
from histolens.slides.phantom import he_phantom
from histolens.stains.sets import H_DAB
from histolens.tissue.density import transmitted
from tests.benchmarks.window import real_window

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def sample_ki67():
    """The phantom as an immunostain, in which a third of the tumour's nuclei are brown."""
    phantom = he_phantom((768, 896))
    nuclear, cytoplasm = np.moveaxis(phantom.concentrations, 2, 0)
    labels = hl.detect_cells(phantom.image, pixel_size_um=0.5).labels
    strengths = np.random.default_rng(0).uniform(-3, 1.6, labels.max() + 1).clip(0)
    brown = cv2.GaussianBlur(strengths[labels] * (labels > 0) * phantom.roi, None, 0.7) * nuclear
    density = np.dstack([0.6 * nuclear + 0.12 * cytoplasm, brown]) @ H_DAB.vectors
    slide = hl.open_image(transmitted(density, 243), pixel_size_um=0.5)
    slide.name = "Synthetic Ki-67"
    return slide


def draw_figure():
    slide, path = sample_slide(), IMAGES / "figure.png"
    options = {
        "window": hl.Window(300, 300, 760, 1000),
        "panels": ["original", "stains", "saliency"],
    }
    hl.write_figure(path, slide, hl.detect_rois(slide), dpi=150, **options)
    Image.open(path).save(path.with_suffix(".jpg"), quality=85)
    path.unlink()


def second_reader(project, folder):
    """A colleague who draws each ROI a little wider and to one side."""
    folder.mkdir()
    for seed in range(1, 5):
        roi = he_phantom((512, 640), seed).roi.astype(np.uint8)
        theirs = cv2.dilate(np.roll(roi, 6 * seed, axis=1), np.ones((9, 9)))
        hl.write_annotations(folder / f"synthetic-{seed}.geojson", theirs)
    import_reading(add_reader(project, "Reader B", first_reader="Reader A"), folder)


def main():
    draw_figure()
    with real_window() as (user, folder):
        # No login name or absolute path should end up in a picture.
        user.monkeypatch.setenv("LOGNAME", "demo")
        user.monkeypatch.chdir(folder)
        widgets = list(dock_widgets(user.viewer).values())
        separation, normalization, detection, cells, batch = widgets
        add_start_page(detection)
        arrange_window(widgets)
        bar = desk_of(user.session).bar
        user.settle()

        def bring_forward(widget, tab=None):
            widget.parent().raise_()
            if tab is not None:
                widget.tabs.setCurrentIndex(tab)
            user.settle()

        def shoot(name):
            user.settle()
            picture = user.viewer.screenshot(canvas_only=False, flash=False)[..., :3]
            Image.fromarray(picture).save(IMAGES / f"{name}.jpg", quality=85)

        user.open(sample_slide())
        user.session.go_to(hl.Window(300, 300, 860, 860), fill=1)
        user.click(separation, "Separate stains")
        user.click(separation, "H")
        shoot("separate")

        bring_forward(normalization)
        normalization.reference.use(lambda _: sample_reference())
        user.click(bar, "Compare")
        shoot("normalize")
        user.click(bar, "Compare")

        bring_forward(detection)
        user.session.go_to(user.session.slide.window(), fill=0.95)
        user.click(detection, "Detect ROIs")
        shoot("detect")
        user.click(bar, "20×")
        user.click(bar, "Ruler")
        view = user.session.visible_window()
        user.stroke((view.top + 200, view.left + 200), (view.top + 480, view.left + 620))
        shoot("view")
        user.click(bar, "Ruler")

        study = folder / "study"
        for kind in ("images", "masks"):
            (study / kind).mkdir(parents=True)
        for seed in range(1, 5):
            phantom = he_phantom((512, 640), seed)
            hl.write_image(study / "images" / f"synthetic-{seed}.png", phantom.image)
            Image.fromarray(phantom.roi).save(study / "masks" / f"synthetic-{seed}.png")
        bring_forward(detection, tab=1)
        (folder / "project").mkdir()
        user.choose_in_dialog(folder / "project")
        user.click(detection, "New project…")
        user.choose_in_dialog(study)
        user.click(detection, "Import masks…")
        user.click(detection, "Next")
        shoot("annotate")

        bring_forward(detection, tab=2)
        user.click(detection.training, "Train")
        shoot("train")

        bring_forward(detection, tab=4)
        user.click(detection, "Measure ROIs")
        shoot("exchange")

        second_reader(user.session.project.value, folder / "from Reader B")
        bring_forward(detection, tab=1)
        user.click(detection.project, "Next")
        bring_forward(detection, tab=5)
        shoot("readers")

        bring_forward(cells)
        user.open(sample_ki67())
        user.click(cells, "Count cells")
        user.session.go_to(hl.Window(200, 200, 620, 620), fill=1)
        shoot("cells")

        bring_forward(batch)
        user.choose_in_dialog("study/images")
        user.click(batch, "Add folder…")
        shoot("batch")


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    main()
