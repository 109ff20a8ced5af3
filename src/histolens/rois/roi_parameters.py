"""The choices and tunable numbers of ROI detection."""

from collections import Counter
from collections.abc import Sequence

from histolens.common.errors import HistoLensError
from histolens.common.parameter import Choice, Parameter, Text
from histolens.desktop.add_ons import DEEP

FEATURE_SETS = Choice(
    "features",
    "Features",
    "Standard suits most work. Deep trains for a few minutes and is more accurate.",
    {
        "standard": "Standard",
        "deep": "Deep (pretrained model)",
        "published": "As published (four maps)",
    },
    default="standard",
    remembered_as="features",
)
MODEL = Text(
    "model",
    "Model",
    "Leave it empty to fine-tune a small U-Net. Or give a vision transformer's Hugging Face "
    "name, such as owkin/phikon, or its folder.",
    placeholder="Fine-tuned U-Net",
    remembered_as="pretrained model",
)

THRESHOLD = Parameter(
    "threshold", "Threshold", "How salient tissue must be to be marked. Lower marks more.", 0, 1
)
CLASS_THRESHOLD = Parameter(
    "class_threshold", "Class threshold", "How likely a class must be to beat another.", 0.01, 0.99
)
REGION_SIZE = Parameter(
    "region_size",
    "Region size",
    "Regions, ROIs and holes smaller than a square of this side join their surroundings.",
    8,
    128,
    unit="px",
    logarithmic=True,
)
SMOOTHING = Parameter(
    "smoothing", "Smoothing", "How far saliency spreads within similar tissue.", 0, 48, unit="px"
)
REGION_WEIGHT = Parameter(
    "region_weight",
    "Whole regions",
    "At 1 each region is marked as a whole. At 0 each pixel decides for itself.",
    0,
    1,
)
# Above this range regions grow wider than the margin of a tile, and slides would show seams.
REGION_SCALE = Parameter(
    "region_scale",
    "Region merging",
    "How readily neighbouring regions merge.",
    2,
    64,
    symbol="k",
    logarithmic=True,
)
REGION_BLUR = Parameter(
    "region_blur", "Region blur", "The blur before regions are formed.", 0, 12, "σ", "px"
)
MAIN_SETTINGS = (THRESHOLD, REGION_SIZE)
ADVANCED_SETTINGS = (SMOOTHING, REGION_WEIGHT)
SETTINGS = (*MAIN_SETTINGS, *ADVANCED_SETTINGS, REGION_SCALE, REGION_BLUR)

ONE_CLASS = ("ROI",)
"""The classes of someone who has named none."""
MAX_CLASSES = 254

LEARNED = "learned"
WEIGHTS = {
    name: Parameter(name, name.capitalize(), f"How much it counts that {meaning}.", 0, 1)
    for name, meaning in {
        "intensity": "tissue is darker or lighter than its surroundings",
        "colour": "tissue differs in colour from its surroundings",
        "orientation": "tissue runs in another direction than its surroundings",
        "entropy": "tissue is disordered",
        LEARNED: "tissue looks like the ROIs that the detector knows",
    }.items()
}


def check_features(features: str) -> str:
    """`features`, or an error that lists the choices."""
    if features not in FEATURE_SETS:
        raise HistoLensError(
            f"Features must be one of {', '.join(FEATURE_SETS)}, not {features!r}."
        )
    return features


def check_classes(classes: Sequence[str]) -> tuple[str, ...]:
    """`classes` as a tuple, or an error that says what is wrong with them."""
    if isinstance(classes, str) or not all(isinstance(name, str) and name for name in classes):
        raise HistoLensError('Give the classes as a list of names, such as ["Tumor", "Stroma"].')
    if not 1 <= len(classes) <= MAX_CLASSES:
        raise HistoLensError(f"There must be 1 to {MAX_CLASSES} classes, not {len(classes)}.")
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise HistoLensError(f"Two classes are called {repeated[0]}.")
    return tuple(map(str, classes))


def require_deep() -> None:
    """Raise an error that says how to get the deep features, unless they are installed."""
    if reason := deep_missing():
        raise HistoLensError(reason)


def deep_missing() -> str | None:
    """How to get the deep features, or None if they are installed."""
    return None if DEEP.is_installed else DEEP.advice
