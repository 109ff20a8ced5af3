"""The images under File > Open Sample."""

from typing import Any

import skimage.data

from histolens.common.errors import HistoLensError
from histolens.plugin.demo import sample_slide
from histolens.plugin.reader import LayerData, layer_data
from histolens.slides import open_image


def synthetic_he() -> list[LayerData]:
    """Generated tissue with known stains and tumour nests."""
    return [layer_data(sample_slide())]


def colon_hdab() -> list[LayerData]:
    """Colonic glands stained for FHL2, which comes with scikit-image."""
    return _sample(skimage.data.immunohistochemistry(), "Colon, H-DAB")


def skin_he() -> list[LayerData]:
    """Real skin, which scikit-image downloads the first time."""
    try:
        image = skimage.data.skin()
    except OSError as error:
        raise HistoLensError(
            "The skin sample could not be downloaded. Connect to the internet and try again, "
            "or open the synthetic H&E sample, which needs no download."
        ) from error
    return _sample(image, "Skin, H&E")


def _sample(image: Any, name: str) -> list[LayerData]:
    slide = open_image(image)
    slide.name = name
    return [layer_data(slide)]
