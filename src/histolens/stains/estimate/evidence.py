"""Fitting in two steps: read the pixels once, then fit any settings in a few milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Any

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.stains.estimate.compartments import find_compartments
from histolens.stains.estimate.extremes import Extremes, find_extremes
from histolens.stains.estimate.findings import Findings
from histolens.stains.estimate.fit import Fit
from histolens.stains.estimate.plane import StainPlane
from histolens.stains.estimate.prior import fit_bayes
from histolens.stains.estimate.screening import Screened
from histolens.stains.estimate.spectrum import NO_DETAIL, Spectrum, image_spectrum
from histolens.stains.estimate.stain_baselines import fit_macenko, fit_published, fit_ruifrok
from histolens.stains.model import Compartments, Stain, StainModel
from histolens.stains.recognition import likely_staining, recognise_staining
from histolens.stains.sets import StainSet
from histolens.stains.stain_parameters import AUTOMATIC
from histolens.stains.stain_settings import StainSettings
from histolens.stains.stored_colours import ProfileEffect, StoredStains
from histolens.stains.vectors import are_distinct, completed, triple
from histolens.tissue.density import PURE_WHITE, White, optical_density, transmitted
from histolens.tissue.patches import sample_patches
from histolens.tissue.sampling import sample_tissue, sampled_pixels

_PUBLISHED_TILE = 2048
_PLOTTED_POINTS = 3000
_POOLED_PATCHES = 50_000
_RECOGNISED = 15


@dataclass(frozen=True)
class PlanePoints:
    """Tissue and stain vectors in the plane of the first two stains, as (x, y) optical density."""

    points: np.ndarray
    colours: np.ndarray
    """The uint8 RGB of each point."""
    vectors: np.ndarray
    prior_vectors: np.ndarray
    standard_vectors: np.ndarray


@dataclass(frozen=True)
class StainEvidence:
    """All that a fit needs to know about an image, or about several pooled images."""

    settings: StainSettings
    staining: str | None
    """The likely one, if the settings leave the stains to the image."""
    white: White
    points: np.ndarray
    """Optical densities of tissue that only the stains colour, as (3, count)."""
    stained: np.ndarray
    """Those of all stained patches, blood and pigment included, as (3, 4, count)."""
    samples: tuple[np.ndarray, ...]
    """Unscreened uint8 RGB, which only Macenko's method uses."""
    spectrum: Spectrum
    extremes: Extremes
    findings: Findings
    profile_effect: ProfileEffect | None = None

    def serves(self, settings: StainSettings) -> bool:
        """Whether `fit` can use these settings without another look at the pixels."""
        same = ("stains", "method", "white", "area")
        return all(getattr(settings, name) == getattr(self.settings, name) for name in same)

    def fit(self, settings: StainSettings) -> StainModel:
        """The model for `settings`, which this evidence must serve."""
        if not self.serves(settings):
            raise HistoLensError("These settings need the image to be sampled again.")
        settings = settings.recognised(self.staining)
        fit, warnings = self._estimate(settings), self.findings.warnings(self.extremes, settings)
        if not _usable(fit.vectors):
            fit = fit_ruifrok(settings)
            warnings += ("This method found no distinct stains, so fixed vectors are used.",)
            if not _usable(fit.vectors):
                raise HistoLensError("The chosen stains are too alike in colour to be separated.")
        colours = fit.prior_vectors if settings.method == "bayes" else fit.vectors
        stains = [
            Stain(
                name=name,
                vector=triple(fit.vectors[stain]),
                prior_vector=triple(fit.prior_vectors[stain]),
                alpha=None if fit.alpha is None else fit.alpha[stain],
                gamma=None if fit.gamma is None else fit.gamma[stain],
                evidence=self.extremes.trust[stain],
                typical_density=None if typical is None else triple(typical),
            )
            for stain, (name, typical) in enumerate(
                zip(settings.stain_set.names, self.extremes.typical, strict=True)
            )
        ]
        return StainModel(
            stain_set=settings.stain_set.name,
            method=settings.method,
            stains=tuple(stains),
            white=self.white,
            beta=fit.beta,
            tissue_fraction=self.findings.tissue_fraction,
            ink_fraction=self.findings.ink_fraction,
            compartments=self._compartments(colours, settings),
            other_stain_set=self.findings.other_stain_set,
            residual=self._residual(colours),
            warnings=warnings,
            as_stored=self._as_stored(fit.vectors, settings),
        )

    def plane_points(self, model: StainModel) -> PlanePoints:
        """A few thousand points of tissue for a plot. The axes do not move with the model."""
        standard = np.array(self.settings.recognised(self.staining).stain_set.vectors)
        points = self.points[:, :: self.points.shape[1] // _PLOTTED_POINTS + 1]
        if points.size:
            plane = StainPlane.fitted(points, standard)
        else:
            plane = StainPlane.through(standard[0] + standard[1], standard[0] - standard[1])
        axes = np.array([plane.axes[0] - plane.axes[1], plane.axes[0] + plane.axes[1]]).T / 2**0.5
        vectors = (rows @ axes for rows in (model.vectors, model.prior_vectors, standard))
        return PlanePoints(points.T @ axes, transmitted(points.T, self.white), *vectors)

    def _estimate(self, settings: StainSettings) -> Fit:
        if settings.method == "bayes":
            return fit_bayes(self.spectrum, self.extremes, settings)
        if settings.method == "published":
            return fit_published(self.spectrum, settings)
        if settings.method == "macenko":
            rgb = np.concatenate([sample.reshape(-1, 3) for sample in self.samples])
            return fit_macenko(optical_density(rgb, self.white), settings)
        return fit_ruifrok(settings)

    def _as_stored(self, vectors: np.ndarray, settings: StainSettings) -> StoredStains | None:
        if self.profile_effect is None:
            return None
        if settings.method != "ruifrok":
            carried = self.profile_effect.carry(vectors)
            if _usable(np.array(carried.vectors)):
                return carried
        # Fixed vectors, such as those pasted from QuPath, mean what they mean there.
        fixed = tuple(map(triple, vectors))
        return StoredStains(icc=self.profile_effect.icc, vectors=fixed, white=self.white)

    def _compartments(self, vectors: np.ndarray, settings: StainSettings) -> Compartments | None:
        if len(vectors) == 3 or any(typical is None for typical in self.extremes.typical):
            return None
        return find_compartments(self.stained, vectors, settings.stain_set.name)

    def _residual(self, vectors: np.ndarray) -> float:
        if len(vectors) == 3 or not self.points.size:
            return 0.0
        off = completed(vectors)[2].astype(np.float32) @ self.points
        return float(off @ off / len(off)) ** 0.5


def gather_evidence(
    image: ImageLike, settings: StainSettings, progress: Progress = no_progress
) -> StainEvidence:
    """Sample an image, or a list of images that share their stains, once for many fits.

    >>> from histolens.slides.phantom import he_phantom
    >>> evidence = gather_evidence(he_phantom((128, 128)).image, StainSettings())
    >>> evidence.fit(StainSettings(beta=20)).beta
    20.0
    """
    return _gather(as_list(image), settings, progress, with_spectrum=True)


def fit_colours(slide: Slide, settings: StainSettings) -> StainModel:
    """The default model of an image, less the inference that normalization omits."""
    return _gather([slide], settings, no_progress, with_spectrum=False).fit(settings)


@dataclass(frozen=True)
class _Reading:
    """What one image adds to the evidence."""

    white: White
    stained: np.ndarray
    pure: np.ndarray
    unscreened: tuple[np.ndarray, ...]
    spectrum: Spectrum
    findings: Findings


def _gather(
    images: list[ImageLike], settings: StainSettings, progress: Progress, with_spectrum: bool
) -> StainEvidence:
    if len(images) == 1:
        images = [open_image(images[0])]
    staining = _commonest_staining(images) if settings.stains == AUTOMATIC else None
    resolved = settings.recognised(staining)
    readings, first = [], open_image(images[0])
    for done, image in enumerate([first, *images[1:]]):
        step = stage(progress, done / len(images), (done + 1) / len(images))
        step(0, "Sampling the stains")
        readings.append(_read(open_image(image), resolved, len(images), with_spectrum, step))
    kept = [each for each in readings if not each.findings.other_stain_set] or readings
    pure = np.concatenate([each.pure for each in kept], axis=2)
    white = triple(np.mean([each.white for each in kept], axis=0))
    effect = ProfileEffect.of(first, white) if with_spectrum else None
    return StainEvidence(
        settings,
        staining,
        white,
        pure.reshape(3, -1),
        np.concatenate([each.stained for each in kept], axis=2),
        tuple(patches for each in kept for patches in each.unscreened),
        Spectrum.pooled([each.spectrum for each in kept]),
        find_extremes(pure, resolved.stain_set),
        Findings.pooled([each.findings for each in kept], len(readings) - len(kept)),
        effect,
    )


def _commonest_staining(images: list[ImageLike]) -> str:
    slides = map(open_image, images[:: len(images) // _RECOGNISED + 1])
    sure, likely = zip(*((recognise_staining(s), likely_staining(s)) for s in slides), strict=True)
    return mode(list(filter(None, sure)) or likely)


def _read(
    slide: Slide, settings: StainSettings, pool: int, with_spectrum: bool, progress: Progress
) -> _Reading:
    area = np.array(settings.area) if settings.area else None
    sample = sample_tissue(slide, area, progress)
    white = settings.white or (sample.white if settings.method == "bayes" else PURE_WHITE)
    screened = Screened.of(sample.patches, white, settings.stain_set)
    findings = Findings.of(slide, sample, settings.stain_set)
    spectrum, unscreened = NO_DETAIL, []
    if settings.method == "published":
        spectrum = _whole_spectrum(sampled_pixels(slide, area, progress), white)
    elif settings.method == "macenko":
        unscreened = [sample_patches(sampled_pixels(slide, area, progress))]
    elif with_spectrum:
        spectrum = screened.spectrum()
    step = len(screened.cells) * pool // _POOLED_PATCHES + 1
    chosen = slice(None, 0 if findings.greyscale else None, step)
    stained = screened.points[..., chosen]
    pure = stained.compress(screened.pure[chosen], axis=2)
    return _Reading(white, stained, pure, tuple(unscreened), spectrum, findings)


def fit_stains(
    image: ImageLike,
    stains: str | StainSet = "H&E",
    method: str = "bayes",
    beta: float | None = None,
    alpha: float | Sequence[float | None] | None = None,
    gamma: float | Sequence[float | None] | None = None,
    *,
    progress: Progress = no_progress,
    **choices: Any,
) -> StainModel:
    """Estimate the stain vectors and white point of an image, or pool those of a list of images.

    `image` is an RGB(A) array (rows, columns, 3 or 4), a path or a `Slide`. `stains` names a
    standard set, or is "auto" for the one that the image is recognised to have. `method` is
    "bayes", "published", "macenko" or "ruifrok". `beta`, `alpha` and `gamma` are the precisions of
    Hidalgo-Gavira et al. (2018), and None is automatic. `choices` are the other fields of
    `StainSettings`: `white` (8-bit levels), `vectors` (optical density) and `area` (pixels).

    >>> from histolens.slides.phantom import he_phantom
    >>> model = fit_stains(he_phantom((256, 256)).image)
    >>> model.names, model.vectors.shape
    (('Hematoxylin', 'Eosin'), (2, 3))
    """
    settings = StainSettings.of(
        stains=stains, method=method, beta=beta, alpha=alpha, gamma=gamma, **choices
    )
    return fit_with_settings(image, settings, progress)


def fit_with_settings(
    image: ImageLike, settings: StainSettings, progress: Progress = no_progress
) -> StainModel:
    """`fit_stains`, with its choices as one value.

    >>> from histolens.slides.phantom import he_phantom
    >>> fit_with_settings(he_phantom((128, 128)).image, StainSettings(method="ruifrok")).white
    (255.0, 255.0, 255.0)
    """
    return gather_evidence(image, settings, progress).fit(settings)


def as_list(images: ImageLike) -> list[ImageLike]:
    """One image, or each image of a list. Open a list of pyramid levels with `open_image` first."""
    if not isinstance(images, list | tuple):
        return [images]
    if not images:
        raise HistoLensError("Choose at least one image.")
    return list(images)


def _usable(vectors: np.ndarray) -> bool:
    return are_distinct(vectors) and min(map(max, vectors.tolist())) > 0


def _whole_spectrum(pixels: np.ndarray, white: White) -> Spectrum:
    """The paper uses every pixel. Large images go tile by tile, to bound the memory."""

    def spectrum(tile: Window) -> Spectrum:
        return image_spectrum(optical_density(pixels[tile.slices], white))

    tiles = Window.whole(pixels.shape).tiles(_PUBLISHED_TILE)
    return Spectrum.pooled(list(thread_map(spectrum, tiles)))
