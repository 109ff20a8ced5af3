"""Small projects with two classes, whose labels are known exactly."""

from functools import cache

import numpy as np

import histolens as hl
from histolens.annotations import Project, State
from histolens.annotations.project.document import Document
from histolens.slides.phantom import he_phantom

SHAPE = (192, 256)
TUMOR, STROMA = 1, 2


@cache
def phantom(seed, shape=SHAPE):
    return he_phantom(shape, seed=seed)


def two_classes(seed):
    return np.where(phantom(seed).roi, TUMOR, STROMA).astype(np.uint8)


@cache
def trained():
    seeds = (20, 21, 22)
    images, masks = [phantom(s).image for s in seeds], [two_classes(s) for s in seeds]
    return hl.train_detector(images, masks, classes=["Tumor", "Stroma"])


def study(folder, *details):
    """A project with an image for each dictionary of an entry's fields."""
    (folder / "fields").mkdir()
    for seed in range(len(details)):
        hl.write_image(folder / "fields" / f"{seed}.png", phantom(seed).image)
    project = Project.create(folder / "study")
    project.add([folder / "fields"])
    project.edit_classes(lambda classes: classes.renamed(1, "Tumor").added("Stroma"))
    project.update({e.id: values for e, values in zip(project.entries, details, strict=True)})
    return project


def opened(project, number):
    document = Document(project.open_image(project.entries[number]), project)
    document.sync()
    return document


def paint(project, number, ids, finish=False):
    document = opened(project, number)
    for key in np.unique(ids[ids > 0]).tolist():
        document.annotation.mark(document.annotation.window, ids == key, State.ROI, key)
    if finish:
        document.save_as_ground_truth()
    document.sync()
    assert not document.problem


def block(key, rows=slice(20, 60), columns=slice(30, 90)):
    ids = np.zeros(SHAPE, np.uint8)
    ids[rows, columns] = key
    return ids


def tissue_of(project, number):
    return hl.map_tissue(project.open_image(project.entries[number])).tissue
