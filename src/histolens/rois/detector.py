"""A trained or built-in ROI detector: small, frozen, and stored as plain data."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field, PlainSerializer, field_validator, model_validator

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.seals import Seal, sealed
from histolens.common.stored import Stored
from histolens.rois.attention.bottom_up import BottomUp
from histolens.rois.detection import Analysis, Detection
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector_input import FINEST_PIXEL_UM, DetectorInput, pixel_size_of, scale_of
from histolens.rois.features.cellularity import cellularity
from histolens.rois.features.counterstain import counterstained
from histolens.rois.features.fine_tuned import FineTuned
from histolens.rois.features.model_files import ModelPin
from histolens.rois.features.model_folders import restored_name, stored_name
from histolens.rois.features.pretrained import Pretrained
from histolens.rois.learned_map import FeatureReader, learned_map, logits_over
from histolens.rois.live.learner import LiveLearner
from histolens.rois.map_grids import CELL
from histolens.rois.maps import Maps
from histolens.rois.metrics import HeldOut
from histolens.rois.network import Network, Source
from histolens.rois.roi_parameters import LEARNED, ONE_CLASS, check_classes, check_features
from histolens.rois.tiling import OnPartial, Tiling, area_of
from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.slides.pixel_size import PIXEL_SIZE
from histolens.stains import StainSettings
from histolens.tissue.tissue_map import NOT_A_SECTION, map_tissue

BUILTIN_PIXEL_UM = 0.5
"""The built-in detector shrinks finer images to this, and takes coarser ones as they are."""

_ModelName = Annotated[str, AfterValidator(restored_name), PlainSerializer(stored_name)]


class Detector(Stored):
    """Finds ROIs. Get one from `builtin`, `train_detector` or `load`."""

    FORMAT: ClassVar[str] = "detector"
    VERSION: ClassVar[int] = 2

    features: str
    classes: tuple[str, ...] = ONE_CLASS
    settings: DetectionSettings
    pixel_size_um: float | None = Field(default=None, ge=PIXEL_SIZE.low, le=PIXEL_SIZE.high)
    """That of the training images, if it was known."""
    finest_um: float = Field(default=FINEST_PIXEL_UM, ge=PIXEL_SIZE.low, le=FINEST_PIXEL_UM)
    """Training shrank finer images to this pixel size."""
    stains: tuple[str, ...] = ()
    """The stains of the training images."""
    model: _ModelName | None = None
    """The hub name or folder of the pretrained model of a deep detector without a U-Net."""
    model_pin: ModelPin | None = None
    networks: tuple[Network, ...] = Field(default=(), repr=False)
    unet: FineTuned | None = Field(default=None, repr=False)
    trained_on: tuple[str, ...] = Field(default=(), repr=False)
    """A sealed hash for each patient or image, for `may_have_seen`."""
    held_out: HeldOut | None = None
    held_out_note: str = "This detector has not been trained."
    """Why there is no `held_out`."""

    @field_validator("trained_on")
    @classmethod
    def _seal(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        """Training and version 1 files give plain hashes, which can be guessed."""
        return tuple(sorted(sealed(key, "patient") for key in keys))

    @field_validator("networks")
    @classmethod
    def _name_sources(cls, networks: tuple[Network, ...]) -> tuple[Network, ...]:
        """Version 1 tells the three networks of a deep detector apart by their order."""
        if len(networks) != 3 or any("source" in each.model_fields_set for each in networks):
            return networks
        tokens = (
            each.model_copy(update={"source": Source(kind="tokens", zoom=zoom), "vote": vote})
            for each, zoom, vote in zip(networks[1:], (1.0, 2.0), (2.0, 1.0), strict=True)
        )
        return networks[0], *tokens

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_features(self.features)
        check_classes(self.classes)
        if any(each and each.outputs != len(self.classes) for each in (*self.networks, self.unet)):
            raise ValueError("its networks do not match its classes")
        if len(self.classes) > 1 and not self.is_trained:
            raise ValueError("a built-in detector has one class")
        if bool(self.model) + bool(self.unet) != (self.features == "deep" and self.is_trained):
            raise ValueError(
                "a trained deep detector, and no other, names its pretrained model or has a U-Net"
            )
        reads_tokens = any(network.source.kind == "tokens" for network in self.networks)
        has_networks = self.is_trained and self.features != "published"
        if bool(self.networks) != has_networks or reads_tokens != bool(self.model):
            raise ValueError("its networks do not match its features")
        if self.features == "published" and LEARNED in self.settings.weights:
            raise ValueError("the published detector has no learned map to give a weight to")
        return self

    @classmethod
    def builtin(cls, features: str = "standard") -> Self:
        """The untrained detector: cell-rich tissue, or the paper's maps with equal weights."""
        return cls(features=check_features(features), settings=DetectionSettings.default(features))

    @property
    def is_trained(self) -> bool:
        """False for a built-in detector."""
        return bool(self.trained_on)

    @cached_property
    def identity(self) -> str:
        """A short hash of the content."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy, which works out its own `identity`."""
        copy = super().model_copy(update=update, deep=deep)
        copy.__dict__.pop("identity", None)
        return copy

    def lacks_scale_for(self, slide: Slide) -> bool:
        """Whether `slide` has a known pixel size, and the training images had none."""
        return self.is_trained and not self.pixel_size_um and bool(pixel_size_of(slide))

    def with_pixel_size(self, pixel_size_um: float) -> Self:
        """The same detector, told the pixel size of training images that stated none."""
        if self.pixel_size_um or not self.is_trained:
            raise HistoLensError("Only a detector trained without a pixel size can be given one.")
        size = PIXEL_SIZE.check(pixel_size_um)
        return self.model_copy(
            update={"pixel_size_um": size, "finest_um": min(size, FINEST_PIXEL_UM)}
        )

    def may_have_seen(self, patient_keys: Iterable[str]) -> bool:
        """Whether it trained on any of these. For another computer's, that cannot be ruled out."""
        if not self.is_trained:
            return False
        seal = Seal.of_user("patient")
        is_own = all(map(seal.made, self.trained_on))
        return not (is_own and set(self.trained_on).isdisjoint(map(seal.on, patient_keys)))

    def with_settings(self, settings: DetectionSettings) -> Self:
        """The same detector, deciding by other settings."""
        if self.features == "published" and LEARNED in settings.weights:
            raise HistoLensError("The published detector has no learned map to give a weight to.")
        return self.model_copy(update={"settings": settings})

    def grid(self, slide: Slide) -> float:
        """The downsample of this detector's maps on `slide`."""
        return CELL * self._scale(slide)

    def detect(
        self,
        image: ImageLike,
        window: Window | None = None,
        progress: Progress = no_progress,
        on_partial: OnPartial | None = None,
        *,
        stains: StainSettings | None = None,
        strokes: np.ndarray | None = None,
        classes: Sequence[str] | None = None,
    ) -> Detection:
        """The ROIs of a field or a slide, or of the part in `window`.

        The labels of a field are uint8 (rows, columns). Those of a whole slide are on the coarser
        grid of `Detection.window`, and `on_partial` gets each part as it is finished. Without
        `stains`, the staining is recognised and fitted.

        `strokes` correct the result on this image: -1 is unmarked, 0 is Not ROI and k is the k-th
        of `classes`, which are by default the detector's. The array has the shape of the image,
        or that of the labels that this call returns.

        >>> from histolens.slides.phantom import he_phantom
        >>> image = he_phantom((256, 320)).image
        >>> Detector.builtin().detect(image, Window(0, 0, 100, 200)).mask.shape
        (100, 200)
        """
        if strokes is not None:
            learner = LiveLearner(self, image, progress, stains=stains)
            marked = learner.strokes(
                strokes, classes or (self.classes if self.is_trained else None), window
            )
            return learner.detect(marked, None, window, progress, on_partial)
        if classes is not None:
            raise HistoLensError("classes= names the labels of strokes, so give strokes= too.")
        return self.tiling(image, window, progress, stains).detect(
            self.settings, progress, on_partial
        )

    def analyze(
        self, image: ImageLike, window: Window | None = None, progress: Progress = no_progress
    ) -> Analysis:
        """The maps alone, on which any settings can be tried quickly."""
        return self.tiling(image, window, progress).analyze(progress)

    def tiling(
        self,
        image: ImageLike,
        window: Window | None,
        progress: Progress,
        stains: StainSettings | None = None,
    ) -> Tiling:
        """Fit the stains and normalizers of the whole image, ready to detect tile by tile."""
        progress(0, "Looking at the stains")
        slide = open_image(image)
        area = area_of(slide, window)
        detector_input = DetectorInput.of(slide, self._scale(slide), stains)
        learned = None if self.features == "published" else self._learned
        if learned and not self.is_trained:
            detector_input = counterstained(detector_input)
        return Tiling(
            BottomUp.fit(detector_input),
            learned,
            area,
            self.identity,
            self.classes,
            self._warnings(detector_input),
        )

    def _scale(self, slide: Slide) -> float:
        if self.is_trained:
            return scale_of(slide, self.pixel_size_um, self.finest_um)
        return max(scale_of(slide, BUILTIN_PIXEL_UM), 1.0)

    def _learned(self, bottom_up: BottomUp, maps: Maps, progress: Progress) -> np.ndarray:
        detector_input, cells = bottom_up.detector_input, maps.window
        if not self.is_trained:
            return cellularity(detector_input, cells)[None]
        model = Pretrained(self.model, self.model_pin) if self.model else None
        reader = FeatureReader(detector_input, maps, bottom_up.means, model)
        count = len(self.networks) + bool(self.unet)
        steps = [stage(progress, done / count, (done + 1) / count) for done in range(count)]
        logits = [
            logits_over(cells, network, reader.read(network.source, step))
            for network, step in zip(self.networks, steps, strict=False)
        ]
        unet = self.unet.logits(detector_input, cells, steps[-1]) if self.unet else None
        return learned_map(logits, [network.vote for network in self.networks], unet)

    def _warnings(self, detector_input: DetectorInput) -> tuple[str, ...]:
        if map_tissue(detector_input.slide).is_photograph:
            return (NOT_A_SECTION,)
        warnings = []
        if self.stains and not set(detector_input.stains.names) <= set(self.stains):
            warnings.append(
                f"This image looks like {detector_input.stains.stain_set}, but the detector was "
                f"trained on {' and '.join(self.stains)}."
            )
        if self.lacks_scale_for(detector_input.slide):
            warnings.append(
                "The pixel size of the training images is unknown, so the ROIs are right only if "
                "they had this image's magnification. Give the detector their pixel size."
            )
        if self.pixel_size_um and not pixel_size_of(detector_input.slide):
            warnings.append(
                "This image's pixel size is unknown, so it is taken to be that of the training "
                f"images, {self.pixel_size_um:.3g} µm."
            )
        return tuple(warnings)


def detect_rois(
    image: ImageLike, *, strokes: np.ndarray | None = None, classes: Sequence[str] | None = None
) -> Detection:
    """Mark cell-rich, hematoxylin-dense tissue with the built-in detector.

    `image` is an RGB(A) array, a path or a `Slide`. See `Detector.detect` for the rest.

    >>> from histolens.slides.phantom import he_phantom
    >>> found = detect_rois(he_phantom((256, 320)).image)
    >>> found.mask.shape, found.mask.dtype.name, found.saliency.dtype.name
    ((256, 320), 'bool', 'float32')
    >>> marks = np.full((256, 320), -1)
    >>> marks[100:116, 100:150] = 0
    >>> bool(detect_rois(he_phantom((256, 320)).image, strokes=marks).mask[108, 125])
    False
    """
    return Detector.builtin().detect(image, strokes=strokes, classes=classes)


def mean_uncertainty(detector: Detector, image: ImageLike) -> float:
    """The mean of `Detection.uncertainty` over the tissue, from 0 to 1. A slide is sampled."""
    tiling = detector.tiling(image, None, no_progress)
    doubt = tissue = 0.0
    for part in tiling.sampled():
        analysis = part.analyze(no_progress, halo=0)
        doubt += float(analysis.decide(detector.settings).small.uncertainty.sum())
        tissue += np.count_nonzero(analysis.decider.maps.eligible)
    return doubt / max(tissue, 1)
