"""What `histolens demo` shows: every result, on synthetic tissue."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from histolens import detect_rois, normalize
from histolens.common.files import new_folder
from histolens.slides import Slide, open_image, write_image
from histolens.slides.phantom import he_phantom
from histolens.stains import StainModel, fit_reference, fit_stains

_OTHER_LABORATORY = ((0.72, 0.66, 0.22), (0.09, 0.93, 0.35))
_OUTLINE = (0, 229, 255)


def sample_slide() -> Slide:
    """The synthetic H&E sample."""
    phantom = he_phantom()
    slide = open_image(phantom.image, pixel_size_um=phantom.pixel_size_um)
    slide.name = "Synthetic H&E"
    return slide


def sample_reference() -> StainModel:
    """Other synthetic tissue, as another laboratory might stain it."""
    slide = open_image(he_phantom((512, 512), seed=1, vectors=_OTHER_LABORATORY).image)
    slide.name = "synthetic, from another laboratory"
    return fit_reference(slide)


def show_demo(viewer: Any, widgets: dict[str, Any]) -> None:
    """Open the sample in the docked widgets, each of which shows its result when it is in front."""
    from histolens.plugin.reader import layer_data

    separation, normalization = widgets["Stain separation"], widgets["Color normalization"]
    data, style, _ = layer_data(sample_slide())
    viewer.add_image(data, **style)
    viewer.fit_to_view()
    separation.session.reference.value = sample_reference()
    normalization.keep_layer()
    normalization.normalize()
    separation.separate()
    widgets["ROI detection"].detect()


def write_demo(parent: Path) -> Path:
    """Write the results as PNG pictures to a new folder in `parent`, and return it."""
    slide = sample_slide()
    model, found = fit_stains(slide), detect_rois(slide)
    outlined = slide.read().copy()
    edges = cv2.morphologyEx(found.mask.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((4, 4)))
    outlined[edges > 0] = _OUTLINE
    maps = {
        "itti": found.maps["itti"],
        "entropy": found.maps["entropy"],
        "saliency": found.saliency,
    }
    pictures = {
        "original": slide,
        **{
            name.lower(): slide.apply(model.stain_picture(stain), slide.window())
            for stain, name in enumerate(model.names)
        },
        "normalized": normalize(slide, sample_reference()),
        **{name: _coloured(values) for name, values in maps.items()},
        "rois": outlined,
    }
    folder = new_folder(parent, "histolens-demo")
    for name, picture in pictures.items():
        write_image(folder / f"synthetic-{name}.png", picture)
    return folder


def _coloured(values: np.ndarray) -> np.ndarray:
    codes = cv2.normalize(values, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.cvtColor(cv2.applyColorMap(codes, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)
