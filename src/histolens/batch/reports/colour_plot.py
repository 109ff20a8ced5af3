"""A cohort's tissue colours as dots, placed for the report's SVG. Each names its image."""

from dataclasses import dataclass

import numpy as np

from histolens.batch.outputs.record import ImageFacts
from histolens.batch.workers.scheduling import evenly

MOST_DOTS = 1000

_LEAST_SPAN = (0.06, 0.15)
"""So that a uniform cohort is drawn as a tight cluster."""


@dataclass(frozen=True)
class Dot:
    """One image. `x` and `y` are percentages of the plot, from its top left."""

    name: str
    x: float
    y: float
    colour: str


@dataclass(frozen=True)
class Panel:
    """The dots before or after, and their median distance from the median colour, in RGB."""

    title: str
    dots: list[Dot]
    spread: float


def plot_colours(images: list[tuple[str, ImageFacts]]) -> list[Panel]:
    """Hue across and depth of staining upwards, on axes that the panels share."""
    images = [(name, findings) for name, findings in images if findings.before]
    if not images:
        return []
    colours = {"Before": np.array([findings.before for _, findings in images])}
    if all(findings.after for _, findings in images):
        colours["After"] = np.array([findings.after for _, findings in images])
    places = {title: _hue_and_depth(rgb) for title, rgb in colours.items()}
    everything = np.concatenate(list(places.values()))
    middle = (everything.min(axis=0) + everything.max(axis=0)) / 2
    span = np.maximum(np.ptp(everything, axis=0), _LEAST_SPAN)
    # The images come worst first, so this keeps every outlier of a large cohort.
    worst = range(min(len(images), MOST_DOTS // 2))
    shown = [*worst, *evenly(range(len(worst), len(images)), MOST_DOTS // 2)]
    panels = []
    for title, rgb in colours.items():
        percent = (50 + (places[title] - middle) / span * (90, -90)).round(1).tolist()
        hexes = [f"#{bytes(colour).hex()}" for colour in rgb.round().astype(np.uint8)]
        dots = [
            Dot(images[at][0], percent[at][0], percent[at][1], hexes[at]) for at in reversed(shown)
        ]
        distances = np.linalg.norm(rgb - np.median(rgb, axis=0), axis=1)
        panels.append(Panel(title, dots, float(np.median(distances))))
    return panels


def _hue_and_depth(rgb: np.ndarray) -> np.ndarray:
    """The share of the optical density that is in red light, which blue dyes absorb; its mean."""
    density = -np.log10(np.clip(rgb, 1, 254) / 255)
    return np.column_stack([density[:, 0] / density.sum(axis=1), density.mean(axis=1)])
