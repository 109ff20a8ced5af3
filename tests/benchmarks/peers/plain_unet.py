"""The peer of `deep`: a U-Net on its own, at half scale, for 600 steps of twelve crops."""

from unittest import mock

import numpy as np

from histolens import open_image
from histolens.common.progress import no_progress
from histolens.rois.detector_input import DetectorInput
from histolens.rois.learn import fine_tuning

ZOOM, STEPS, BATCH = 2, 600, 12


def train(pictures):
    with mock.patch.object(fine_tuning, "BATCH", BATCH):
        tuner = fine_tuning.FineTuner(1, ZOOM, no_progress)
        return tuner.trained([each.shrunk(ZOOM) for each in pictures], STEPS, no_progress).stored()


def detect(unet, image):
    slide = open_image(image)
    return np.greater(unet.logits(DetectorInput.of(slide, 1.0), slide.window(), no_progress)[0], 0)
