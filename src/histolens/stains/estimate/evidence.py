"""Fitting in two steps: read the pixels once, then fit any settings in a few milliseconds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.stains.density import optical_density, transmitted
from histolens.stains.estimate.extremes import Extremes, find_extremes
from histolens.stains.estimate.findings import Findings
from histolens.stains.estimate.fit import Fit
from histolens.stains.estimate.plane import StainPlane
from histolens.stains.estimate.prior import fit_bayes
from histolens.stains.estimate.spectrum import NO_DETAIL, Spectrum, image_spectrum
from histolens.stains.estimate.stain_baselines import fit_macenko, fit_published, fit_ruifrok
from histolens.stains.estimate.survey import Survey
from histolens.stains.ink_rules import InkRule, ink_rules
from histolens.stains.model import Stain, StainModel
from histolens.stains.sets import StainSet
from histolens.stains.stain_settings import StainSettings
from histolens.stains.vectors import White, are_distinct, completed, triple

_PUBLISHED_TILE = 2048
_PLOTTED_POINTS = 3000
_POOLED_PATCHES = 50_000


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
    white: White
    points: np.ndarray
    """Optical densities of clean tissue, as (3, count)."""
    samples: tuple[np.ndarray, ...]
    """Unscreened uint8 RGB, which only Macenko's method uses."""
    spectrum: Spectrum
    extremes: Extremes
    findings: Findings
    pens: tuple[InkRule, ...]

    def serves(self, settings: StainSettings) -> bool:
        """Whether `fit` can use these settings without another look at the pixels."""
        same = ("stains", "method", "white", "area")
        return all(getattr(settings, name) == getattr(self.settings, name) for name in same)

    def fit(self, settings: StainSettings) -> StainModel:
        """The model for `settings`, which this evidence must serve."""
        if not self.serves(settings):
            raise HistoLensError("These settings need the image to be sampled again.")
        fit, warnings = self._estimate(settings), self.findings.warnings(self.extremes, settings)
        if not _usable(fit.vectors):
            fit = fit_ruifrok(settings)
            warnings += ("This method found no distinct stains, so fixed vectors are used.",)
            if not _usable(fit.vectors):
                raise HistoLensError("The chosen stains are too alike in colour to be separated.")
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
            pens=self.pens,
            other_stain_set=self.findings.other_stain_set,
            residual=self._residual(fit.vectors),
            warnings=warnings,
        )

    def plane_points(self, model: StainModel) -> PlanePoints:
        """A few thousand points of tissue for a plot. The axes do not move with the model."""
        standard = np.array(self.settings.stain_set.vectors)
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
    images = as_list(image)

    def surveys() -> Iterator[Survey]:
        for done, each in enumerate(images):
            start, end = done / len(images), (done + 1) / len(images)
            progress(start, "Sampling the stains")
            yield Survey.of(open_image(each), settings, stage(progress, start, end))

    spectrum_of = _whole_spectrum if settings.method == "published" else _patch_spectrum
    return _pooled(surveys(), len(images), settings, spectrum_of)


def fit_colours(field: Slide, rgb: np.ndarray, settings: StainSettings) -> StainModel:
    """The default model of a field and its pixels, less the inference that normalization omits."""
    survey = Survey.of(field, settings, no_progress, rgb)
    return _pooled([survey], 1, settings, lambda *_: NO_DETAIL).fit(settings)


def _pooled(
    surveys: Iterable[Survey],
    count: int,
    settings: StainSettings,
    spectrum_of: Callable[[Survey, np.ndarray], Spectrum],
) -> StainEvidence:
    whites, points, samples, spectra, findings = [], [], [], [], []
    lines: list[np.ndarray] = []
    for survey in surveys:
        lines += survey.lines
        findings.append(Findings.of(survey, settings.stain_set))
        cells, found = survey.screened.stained_tissue(settings.stain_set)
        found = found[..., : 0 if findings[-1].greyscale else None]
        points.append(found[..., :: found.shape[2] * count // _POOLED_PATCHES + 1])
        whites.append(survey.white)
        if settings.method == "macenko":
            samples.append(survey.patches)
        spectra.append(spectrum_of(survey, cells))
    tissue = np.concatenate(points, axis=2)
    return StainEvidence(
        settings,
        triple([sum(levels) / len(whites) for levels in zip(*whites, strict=True)]),
        tissue.reshape(3, -1),
        tuple(samples),
        Spectrum.pooled(spectra),
        find_extremes(tissue, settings.stain_set),
        Findings.pooled(findings),
        ink_rules(lines, tissue.reshape(3, -1)),
    )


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

    `image` is an RGB(A) array (rows, columns, 3 or 4), a path or a `Slide`. `method` is "bayes",
    "published", "macenko" or "ruifrok". `beta`, `alpha` and `gamma` are the precisions of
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


def _patch_spectrum(survey: Survey, cells: np.ndarray) -> Spectrum:
    return survey.screened.spectrum(cells)


def _whole_spectrum(survey: Survey, _: np.ndarray) -> Spectrum:
    """The paper uses every pixel. Large images go tile by tile, to bound the memory."""
    pixels = survey.pixels

    def spectrum(tile: Window) -> Spectrum:
        return image_spectrum(optical_density(pixels[tile.slices], survey.white))

    tiles = Window.whole(pixels.shape).tiles(_PUBLISHED_TILE)
    return Spectrum.pooled(list(thread_map(spectrum, tiles)))
