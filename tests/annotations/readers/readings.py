"""Projects with two readers, Reader A and Reader B."""

import numpy as np

from histolens.annotations import add_reader
from tests.annotations.study.studies import STROMA, TUMOR, block, paint, study

LABELS_A = block(TUMOR, np.s_[20:80], np.s_[30:120]) + block(STROMA, np.s_[120:170], np.s_[30:200])
LABELS_B = block(TUMOR, np.s_[20:100], np.s_[30:120]) + block(STROMA, np.s_[120:170], np.s_[30:150])
LABELS_B += block(TUMOR, np.s_[120:170], np.s_[150:200])
"""Reader B's first tumour is 20 rows longer, and he calls the end of Reader A's stroma tumour."""


def two_readers(folder, images=2):
    """Both have finished the first image, and only Reader A the second."""
    reader_a = study(folder, *[{"group": "P1"}] * images)
    for number in 0, 1:
        paint(reader_a, number, LABELS_A, finish=True)
    reader_b = add_reader(reader_a, "Reader B", first_reader="Reader A")
    paint(reader_b, 0, LABELS_B, finish=True)
    return reader_a, reader_b


def on_disk(project, number=0):
    project = type(project).open(project.labels_folder)
    return project.annotation(project.entries[number])
