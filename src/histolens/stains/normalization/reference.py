"""The reference that images are normalized to."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress, stage
from histolens.slides import ImageLike, Slide, TileOperation, open_image
from histolens.stains.estimate.evidence import as_list, gather_evidence
from histolens.stains.model import HISTOGRAM_BINS, THUMBNAIL_SIDE, ReferencePreview, StainModel
from histolens.stains.sets import H_DAB, H_E, spoken
from histolens.stains.stain_parameters import AUTOMATIC
from histolens.stains.stain_settings import StainSettings
from histolens.tissue.artefacts import find_artefacts, survey_window
from histolens.tissue.patches import sample_patches
from histolens.tissue.tissue_map import map_tissue

_MIN_EVIDENCE, _SPARSE = 0.7, 0.1
_AMPLE_MM2 = 0.5
"""This much tissue is not sparse, however much glass lies around it."""
_PREVIEWED_IMAGES = 4


def fit_reference(
    images: ImageLike, settings: StainSettings | None = None, progress: Progress = no_progress
) -> StainModel:
    """The profile of one image or of a pooled list, with a preview. An unusable one is refused.

    >>> from histolens.slides.phantom import he_phantom
    >>> fit_reference(he_phantom((256, 256)).image).preview.thumbnail.shape
    (128, 128, 3)
    """
    settings = settings or StainSettings()
    slides = [open_image(image) for image in as_list(images)]
    evidence = gather_evidence(slides, settings, stage(progress, 0, 0.8))
    model = evidence.fit(settings)
    name = slides[0].name + (f" and {len(slides) - 1} more" if slides[1:] else "")
    check_fitted_reference(model, slides, settings, name)
    progress(0.8, "Drawing the reference")
    shown = [slide.thumbnail(THUMBNAIL_SIDE) for slide in slides[:_PREVIEWED_IMAGES]]
    thumbnail = shown[0] if len(shown) == 1 else _side_by_side(shown)
    histograms = np.mean([colour_histograms(slide) for slide in slides], axis=0)
    preview = ReferencePreview(
        name=name,
        side=len(thumbnail),
        pixels=base64.b64encode(thumbnail.tobytes()).decode(),
        histograms=histograms.round(5).tolist(),
    )
    return model.model_copy(update={"preview": preview})


def load_reference(path: PathLike, settings: StainSettings | None = None) -> StainModel:
    """The reference in a saved profile or an image file."""
    if not is_profile(path):
        return fit_reference(path, settings)
    model = StainModel.load(path)
    check_reference(model, Path(path).name)
    return model.named(Path(path).name)


def is_profile(reference: object) -> bool:
    """Whether this is the path of a stain profile."""
    return isinstance(reference, str | os.PathLike) and Path(reference).suffix.lower() == ".json"


def check_fitted_reference(
    model: StainModel, slides: Sequence[Slide], settings: StainSettings, name: str = "This image"
) -> None:
    """`check_reference`, with what only the images and the settings of the fit can tell."""
    if any(map_tissue(slide).is_photograph for slide in slides):
        raise HistoLensError(
            f"{name} cannot be the reference: it looks like a label or a photograph."
        )
    if settings.stains == AUTOMATIC and model.stain_set not in (H_E.name, H_DAB.name):
        raise HistoLensError(
            f"{name} cannot be the reference: it looks like {model.stain_set}, not H&E or H-DAB. "
            f"To normalize {model.stain_set} images to it, choose those stains first."
        )
    check_reference(model, name, max(map_tissue(slide).likely_area_mm2 for slide in slides))


def check_reference(model: StainModel, name: str = "This image", area_mm2: float = 0) -> None:
    """Refuse a reference that would give other images wrong colours, and say why."""
    # A model with a preview comes from `fit_reference`, which knew the area.
    is_sparse = model.tissue_fraction < _SPARSE and area_mm2 < _AMPLE_MM2 and not model.preview
    missing = [spoken(stain.name) for stain in model.stains if stain.typical_density is None]
    if model.other_stain_set:
        reason = f"it looks like {model.other_stain_set}, not {model.stain_set}"
    elif len(missing) == len(model.stains):
        reason = "it is bare glass or has almost no stained tissue"
    elif missing:
        reason = f"it has little or no {' or '.join(missing)}, and every stain must be present"
    elif is_sparse and max(stain.evidence for stain in model.stains) < _MIN_EVIDENCE:
        reason = "its tissue is too sparse and faint to show the colours of its stains"
    else:
        return
    raise HistoLensError(f"{name} cannot be the reference: {reason}. Choose a well-stained field.")


def colour_histograms(image: ImageLike, operation: TileOperation | None = None) -> np.ndarray:
    """The share of pixels at each level of red, green and blue, as (3, HISTOGRAM_BINS).

    With a normalization's `operation`, those of its result.
    """
    slide = open_image(image)
    artefacts = find_artefacts(slide)
    window = artefacts.frame.at(survey_window(slide).downsample)
    sample = sample_patches(artefacts.evenly_lit(slide.read(window), window), boost=2)
    if operation:
        sample = operation.function(sample, 1.0)
    counts = [cv2.calcHist([sample], [at], None, [HISTOGRAM_BINS], [0, 256]) for at in range(3)]
    return np.array(counts, float).reshape(3, -1) / (sample.size / 3)


def _side_by_side(pictures: list[np.ndarray]) -> np.ndarray:
    size = (THUMBNAIL_SIDE // len(pictures), THUMBNAIL_SIDE)
    squares = [cv2.resize(picture, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)) for picture in pictures]
    return np.hstack([square[:, : size[0]] for square in squares])
