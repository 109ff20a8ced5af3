"""Projects with two readers, Ann and Bo."""

import numpy as np

from histolens.annotations import add_reader
from tests.annotations.study.studies import STROMA, TUMOR, block, paint, study

ANN = block(TUMOR, np.s_[20:80], np.s_[30:120]) + block(STROMA, np.s_[120:170], np.s_[30:200])
BO = block(TUMOR, np.s_[20:100], np.s_[30:120]) + block(STROMA, np.s_[120:170], np.s_[30:150])
BO += block(TUMOR, np.s_[120:170], np.s_[150:200])
"""Bo's first tumour is 20 rows longer, and he calls the end of Ann's stroma tumour."""


def two_readers(folder, images=2):
    """Both have finished the first image, and only Ann the second."""
    ann = study(folder, *[{"group": "P1"}] * images)
    for number in 0, 1:
        paint(ann, number, ANN, finish=True)
    bo = add_reader(ann, "Bo", first_reader="Ann")
    paint(bo, 0, BO, finish=True)
    return ann, bo


def on_disk(project, number=0):
    project = type(project).open(project.labels_folder)
    return project.annotation(project.entries[number])
