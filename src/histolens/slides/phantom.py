"""A synthetic H&E field of invasive carcinoma, with known stain vectors, amounts and ROIs.

Sizes are in pixels of 0.5 µm, and amounts of stain in log10 optical density.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

PIXEL_SIZE_UM = 0.5
VECTORS = ((0.60, 0.74, 0.30), (0.15, 0.90, 0.41))
WHITE = (245, 243, 246)


@dataclass(frozen=True)
class Phantom:
    """`image` is `white`·10^(−`concentrations` @ `vectors`), with the noise of a camera."""

    image: np.ndarray
    concentrations: np.ndarray
    vectors: np.ndarray
    roi: np.ndarray
    """The nests of tumour."""
    tissue: np.ndarray
    """Everything but the bare glass around the section."""
    white: tuple[int, int, int] = WHITE
    pixel_size_um: float = PIXEL_SIZE_UM


def he_phantom(
    shape: tuple[int, int] = (1024, 1280), seed: int = 0, vectors: ArrayLike | None = None
) -> Phantom:
    """A synthetic H&E field of (rows, columns) at 0.5 µm a pixel, with its true stains and ROIs.

    It shows tumour nests in fibrous stroma with lymphocytes, at the edge of a section. The same
    `seed` gives the same tissue, whatever `vectors` stain it: (2, 3) optical densities,
    hematoxylin first.

    >>> phantom = he_phantom((96, 128))
    >>> phantom.image.shape, phantom.concentrations.shape, phantom.roi.dtype.name
    ((96, 128, 3), (96, 128, 2), 'bool')
    """
    stains = np.array(VECTORS if vectors is None else vectors, np.float64)
    stains /= np.linalg.norm(stains, axis=1, keepdims=True)
    section = _Section(shape, np.random.default_rng(seed))
    section.lay_stroma()
    section.lay_tumour()
    section.lay_lymphocytes()
    amounts = cv2.merge([section.haematoxylin, section.eosin])
    amounts *= _step(section.depth, 0, 2)[..., None]
    amounts = cv2.GaussianBlur(amounts.clip(0), (0, 0), 0.65)
    light = np.array(WHITE, np.float32) * np.exp(
        amounts @ (-np.log(10) * stains).astype(np.float32)
    )
    light += 0.8 * section.random.standard_normal(light.shape, np.float32)
    image = np.rint(light).clip(0, 255).astype(np.uint8)
    return Phantom(image, amounts, stains, section.nest_depth > 0, section.depth > 0)


def _step(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Rises smoothly from 0 at `low` to 1 at `high`."""
    ramp = ((values - low) / (high - low)).clip(0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def _depth(mask: np.ndarray) -> np.ndarray:
    """The distance to a mask's edge: positive inside, negative outside."""
    inside, outside = (cv2.distanceTransform(m.view("u1"), cv2.DIST_L2, 5) for m in (mask, ~mask))
    return cv2.blur((inside - outside).clip(-999, 999), (3, 3))


class _Section:
    """The tissue while it is being drawn."""

    def __init__(self, shape: tuple[int, int], random: np.random.Generator) -> None:
        self.shape, self.random = shape, random
        self.rows, self.columns = np.indices(shape, np.float32)
        size = min(85, min(shape) / 4)
        turn = random.uniform(0, 2 * np.pi)
        slope = self.rows * float(np.sin(turn)) + self.columns * float(np.cos(turn))
        slope += 0.3 * size * self.noise(2 * size) + 2 * self.noise(14)
        self.depth = slope - float(np.quantile(slope[::4, ::4], 0.1))
        self.growth = self.noise(1.35 * size) + 0.3 * self.noise(size / 2)
        growth = self.growth + 0.07 * self.noise(13) - 4 * _step(self.depth, size, 0)
        nests = (growth > np.quantile(growth[::4, ::4], 0.64)).view(np.uint8)
        self.nest_depth = _depth(cv2.medianBlur(nests, int(size / 6) * 2 + 1).view(bool))
        self.haematoxylin = np.zeros(shape, np.float32)
        self.eosin = np.zeros(shape, np.float32)
        self.inflammation = _step(self.noise(100), 0.5, 2.0)
        self.grain = 0.75 * self.noise(1.7) + 0.6 * self.noise(3.3)

    def noise(self, size: float) -> np.ndarray:
        """A smooth random field of about unit variance, with features `size` pixels apart."""
        size = max(size, 1)
        coarse = self.random.standard_normal([int(side / size) + 4 for side in self.shape], "f4")
        fine = cv2.resize(coarse, None, fx=size, fy=size, interpolation=cv2.INTER_CUBIC)
        return (
            1.15
            * fine[-self.shape[0] - int(size) :, -self.shape[1] - int(size) :][
                : self.shape[0], : self.shape[1]
            ]
        )

    def lay_stroma(self) -> None:
        """Wavy collagen that flows round the nests, and fibroblasts that lie along it."""
        relief = cv2.blur(np.minimum(-self.nest_depth, self.depth + 25), (25, 25))
        down, across = np.gradient(cv2.blur(relief, (25, 25)))
        # Directions are averaged at twice their angle, as a fibre has no front or back.
        cosine = cv2.blur(across**2 - down**2, (41, 41)) + 0.12 * self.noise(160)
        sine = cv2.blur(2 * across * down, (41, 41)) + 0.12 * self.noise(160)
        direction = np.arctan2(sine, cosine) / 2 + np.pi / 2 + 0.2 * self.noise(17)
        bundles = self._combed(self.noise(5.5), direction, (3, 6, 11))
        fibrils = self._combed(self.noise(2), direction, (1.5, 3, 6))
        density = 0.45 * self.noise(110) + 0.25 * self.noise(30) - 0.9 * self.inflammation
        collagen = _step(bundles + 0.55 * fibrils + density, -1.9, 0.3)
        self.eosin = 0.05 + collagen * (0.23 + 0.05 * fibrils + 0.045 * bundles + 0.05 * density)
        self.eosin *= 1 + 0.09 * self.grain
        self.haematoxylin = 0.015 + 0.035 * _step(fibrils - bundles - density, 0, 2.5)
        centres = self._scatter(34, 0.5, 0.6 * (self.nest_depth < -7))
        self._lay_nuclei(centres, 4.4, 3.2, 0.62, direction[centres], vesicular=0.15)

    def lay_tumour(self) -> None:
        """Crowded large cells with open chromatin and nucleoli, here and there round a lumen."""
        lumina = np.zeros(self.shape, np.uint8)
        for row, column in zip(*self._scatter(85, 0.3, 0.6 * (self.nest_depth > 36)), strict=True):
            axes = self.random.integers(12, 24), self.random.integers(7, 14)
            cv2.ellipse(lumina, (column, row), axes, self.random.uniform(0, 180), 0, 360, 1, -1)
        from_lumen = 1.5 * self.noise(8) - _depth(lumina.view(bool))
        centres = self._scatter(19, 0.22, 0.93 * ((self.nest_depth > 6) & (from_lumen > 13)))
        tone, borders = self._cells(centres)
        cytoplasm = _step(self.nest_depth, -1, 1.5) * _step(from_lumen, -1, 2)
        # Fixation shrinks nests away from the stroma, which leaves clefts.
        cleft = 2.2 * (self.noise(45) - 0.2).clip(0)
        stroma = _step(self.nest_depth + cleft, 1.5, -1.5)
        secretion = 0.08 * _step(from_lumen + self.grain, -3, -7)
        texture = 1 + 0.13 * tone + 0.17 * self.grain - 0.6 * _step(self.noise(5), 0.7, 2.2)
        self.eosin = stroma * self.eosin + cytoplasm * (0.2 * texture + 0.13 * borders) + secretion
        self.haematoxylin = stroma * self.haematoxylin + cytoplasm * 0.13 * texture
        angles = self.random.uniform(0, np.pi, len(centres[0]))
        self._lay_nuclei(centres, 7.2, 1.35, 0.7, angles, vesicular=0.5)

    def lay_lymphocytes(self) -> None:
        """Small, round and dark: a few everywhere, and crowds in the stroma."""
        crowding = 0.008 + 0.85 * self.inflammation
        centres = self._scatter(11.5, 0.3, crowding * np.where(self.nest_depth < -6, 1, 0.02))
        angles = self.random.uniform(0, np.pi, len(centres[0]))
        self._lay_nuclei(centres, 4.6, 1.15, 1.0, angles, vesicular=0.12)

    def _combed(self, field: np.ndarray, angle: np.ndarray, steps: tuple[float, ...]) -> np.ndarray:
        """Noise that is smeared along `angle` into fibres."""
        across, down = np.cos(angle), np.sin(angle)
        for step in steps:
            behind, ahead = (
                cv2.remap(
                    field,
                    self.columns + reach * across,
                    self.rows + reach * down,
                    cv2.INTER_LINEAR,
                    borderMode=cv2.BORDER_REFLECT,
                )
                for reach in (-step, step)
            )
            field = behind + ahead
        return field / (field.std() + 1e-6)

    def _scatter(self, spacing: float, jitter: float, chance: np.ndarray) -> tuple[np.ndarray, ...]:
        """Rows and columns on a shaken honeycomb, each kept with the `chance` at its place."""
        grid = np.mgrid[0 : self.shape[0] : 0.87 * spacing, 0 : self.shape[1] : float(spacing)]
        grid[1, ::2] += spacing / 2
        grid += self.random.normal(0, 0.6 * jitter * spacing, grid.shape)
        points = grid.reshape(2, -1).round().astype(int)
        rows, columns = points[:, ((points >= 0) & (self.shape > points.T).T).all(axis=0)]
        kept = self.random.random(len(rows)) < chance[rows, columns]
        return rows[kept], columns[kept]

    def _cells(self, centres: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
        """A random tone for the territory of each centre, and the borders between them."""
        seeds = np.ones(self.shape, np.uint8)
        seeds[centres] = 0
        _, cells = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)
        tone = self.random.standard_normal(cells.max() + 1, np.float32)[cells]
        borders = (cv2.dilate(tone, np.ones((2, 2))) > cv2.erode(tone, np.ones((2, 2)))).astype(
            "f4"
        )
        return tone, borders * _step(self.noise(20), -1, 1.5)

    def _lay_nuclei(
        self,
        centres: tuple[np.ndarray, ...],
        radius: float,
        elongation: float,
        darkness: float,
        angles: np.ndarray,
        vesicular: float,
    ) -> None:
        """Uneven ovals. A vesicular one is pale within a dark membrane, and shows its nucleolus."""

        def varied(spread: float) -> np.ndarray:
            return (spread * self.random.standard_normal((len(angles), 1, 1), "f4")).clip(
                -2 * spread, 2 * spread
            )

        size = radius * np.exp(varied(0.1 + 0.14 * vesicular))
        stretch = np.sqrt(elongation ** (1 + varied(0.3)))
        reach = int(np.max(size * stretch, initial=0) * 1.15) + 2
        down, across = np.ogrid[-reach : reach + 1, -reach : reach + 1]
        rows, columns = centres[0][:, None, None] + down, centres[1][:, None, None] + across
        down, across = down.astype("f4") + varied(0.4), across.astype("f4") + varied(0.4)
        cosine, sine = (f(angles).astype("f4")[:, None, None] for f in (np.cos, np.sin))
        along = (across * cosine + down * sine) / (size * stretch)
        aside = (down * cosine - across * sine) * stretch / size + varied(0.14) * along**2
        distance = np.sqrt(along**2 + (aside * (1 + varied(0.1) * along.clip(-1, 1))) ** 2)
        near = (distance < 1.25) & (rows >= 0) & (rows < self.shape[0])
        near &= (columns >= 0) & (columns < self.shape[1])

        def at_near(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values, near.shape)[near]

        places = at_near(rows), at_near(columns)
        distance = distance[near] + 0.05 * self.noise(5)[places]
        cover = _step(distance, 1.1, 0.92)
        pallor = at_near(vesicular * (1 + varied(0.3))) * _step(distance, 0.9, 0.6)
        chromatin = 1 - pallor + (0.1 + 0.25 * pallor) * self.grain[places]
        spot = ((along - varied(0.22)) ** 2 + (aside - varied(0.22)) ** 2)[near]
        nucleolus = pallor * _step(spot, 0.09, 0.01) * at_near(varied(1) > -0.5)
        amount = at_near(darkness * np.exp(varied(0.2))) * (chromatin + 1.6 * nucleolus)
        covered = np.zeros(self.shape, np.float32)
        np.maximum.at(covered, places, cover.astype("f4"))
        self.eosin *= 1 - 0.7 * covered
        self.haematoxylin *= 1 - covered
        np.maximum.at(
            self.haematoxylin, places, (self.haematoxylin[places] + cover * amount).astype("f4")
        )
        self.eosin[places] += 0.3 * nucleolus
