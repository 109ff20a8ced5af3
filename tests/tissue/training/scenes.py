"""Synthetic scenes with known ink and folds, at the resolution of the artefact network.

The only real pixels are those of TNBC and NuInsSeg, whose licence (CC BY 4.0) allows shipping
weights. They are unmixed, then recombined at any magnification and in any staining.
"""

import cv2
import numpy as np

from histolens.slides.phantom import he_phantom
from tests.data import DATA

CLEAN, INK, FOLD = range(3)
STAINS = {
    "hematoxylin": [(0.65, 0.70, 0.29), (0.50, 0.78, 0.38), (0.58, 0.79, 0.2), (0.7, 0.66, 0.27)],
    "counterstain": [(0.65, 0.70, 0.29), (0.74, 0.58, 0.34), (0.68, 0.62, 0.39)],
    "eosin": [(0.22, 0.80, 0.56), (0.09, 0.95, 0.28), (0.15, 0.89, 0.43), (0.33, 0.89, 0.3)],
    "blood": [(0.1, 0.8, 0.58), (0.16, 0.75, 0.62), (0.12, 0.88, 0.45)],
    "chromogen": [(0.27, 0.57, 0.78), (0.38, 0.57, 0.73), (0.45, 0.58, 0.68), (0.27, 0.72, 0.63)],
    "fuchsin": [(0.2, 0.78, 0.58), (0.28, 0.78, 0.55)],
    "collagen": [
        (0.8, 0.52, 0.29),
        (0.74, 0.6, 0.3),
        (0.83, 0.47, 0.25),
        (0.75, 0.42, 0.45),
        (0.88, 0.45, 0.17),
    ],
    "silver": [(0.56, 0.6, 0.57), (0.52, 0.63, 0.57)],
}
PENS = [
    *[(35, 70, 180), (15, 45, 165), (25, 35, 110), (20, 25, 130), (70, 130, 210), (60, 140, 200)],
    *[(40, 150, 110), (20, 90, 50), (45, 165, 145), (70, 140, 70)],
    *[(35, 35, 38), (15, 15, 15), (50, 38, 55), (60, 45, 60)],
    *[(205, 35, 45), (180, 20, 30), (240, 140, 40)],
    *[(90, 30, 140), (110, 40, 150), (70, 25, 110)],
]


def load_textures():
    """Hematoxylin and eosin of each image, scaled to its own staining, at five sizes."""
    images = [he_phantom((512, 512), seed).image for seed in range(50)]
    for path in sorted(DATA.glob("nuclei/nuinsseg/images/*")):
        images.append(cv2.imread(path, cv2.IMREAD_COLOR_RGB))
    for path in sorted(DATA.glob("nuclei/tnbc/images/*")):
        images += [cv2.pyrDown(cv2.imread(path, cv2.IMREAD_COLOR_RGB))] * 5
    textures = []
    for rgb in images:
        white = np.maximum(np.percentile(rgb[::3, ::3], 99, axis=(0, 1)), 150)
        vectors = np.array([(0.62, 0.73, 0.29), (0.15, 0.89, 0.43)])
        amounts = (np.log10(white / np.maximum(rgb, 4)) @ np.linalg.pinv(vectors)).clip(0)
        # NuInsSeg is dim and soft, so half of the textures get the contrast of a scanner's.
        if len(textures) % 2:
            amounts = (amounts - np.percentile(amounts, (20, 4), axis=(0, 1)).diagonal()).clip(0)
        amounts *= (0.75, 0.42) / np.percentile(amounts, 97, axis=(0, 1)).clip(0.2)
        levels = [amounts.astype(np.float32)]
        for _ in range(4):
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=3))
        textures.append(levels)
    return textures


class Scene:
    """`rgb` (side, side, 3), and the `labels` of its cells."""

    def __init__(self, textures, side, rng):
        self.textures, self.side, self.rng = textures, side, rng
        self.labels = np.zeros((side, side), np.uint8)
        self.zoom = self.between(1 / 24, 1.8)
        self.section = np.ones((side, side), np.float32)
        is_cartoon = self.chance(0.05)
        density = self.cartoon() if is_cartoon else self.tissue()
        if not is_cartoon and self.chance(0.2):
            density = self.folded(density)
        if self.chance(0.06):  # A dim lamp, and no glass to show it
            density += rng.uniform(0.1, 0.45)
        light = np.exp(density * -np.float32(np.log(10)))
        if not is_cartoon and self.chance(0.55):
            for _ in range(rng.choice([1, 1, 1, 2, 3])):
                light = self.inked(light)
        flare = rng.uniform(0, 0.07) * self.chance(0.6)
        lamp = rng.uniform(0.96, 1.03, 3) * (rng.uniform(0.75, 1) if self.chance(0.15) else 1)
        light = (light * (1 - flare) + flare) * (255 * lamp).astype(np.float32)
        light += rng.uniform(0, 1.5) * rng.standard_normal((side, side, 1), np.float32)
        self.rgb = light.clip(0, 255).astype(np.uint8)

    def chance(self, share):
        return self.rng.random() < share

    def between(self, low, high):
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def colour(self, name):
        choices = STAINS[name]
        vector = np.abs(choices[self.rng.integers(len(choices))] + self.rng.normal(0, 0.035, 3))
        return (vector / np.linalg.norm(vector)).astype(np.float32)

    def noise(self, size, roughness=0.0):
        count = int(self.side / size) + 2
        coarse = self.rng.standard_normal((count, count), np.float32)
        field = cv2.resize(coarse, (self.side, self.side), interpolation=cv2.INTER_CUBIC)
        if roughness and size > 4:
            field += roughness * self.noise(size / 3, roughness)
        return field

    def texture(self):
        levels = self.textures[self.rng.integers(len(self.textures))]
        level = int(np.clip(-np.log2(self.zoom), 0, 4))
        turn = cv2.getRotationMatrix2D(
            self.rng.uniform(0, 64, 2), self.rng.uniform(0, 360), max(self.zoom * 2**level, 0.7)
        )
        return cv2.warpAffine(levels[level], turn, (self.side,) * 2, borderMode=cv2.BORDER_REFLECT)

    def compartment(self, widest=0.5):
        """Nests, smooth lobes, or the bands that epithelium forms: from 0 to 1."""
        size = self.between(8, 120)
        field = self.noise(size, self.rng.uniform(0.02, 0.6)) - self.rng.uniform(-0.3, 1.3)
        if self.chance(0.45):
            field = self.between(0.12, widest) * (1 + 0.4 * self.noise(size)) - abs(field)
        return (0.5 + field * size / self.between(1.5, 10)).clip(0, 1)[..., None]

    def epithelium(self):
        """Glands and crypts: rings and lines that are as smooth as a pen's, but made of cells."""
        rng, width = self.rng, self.between(2, 16)
        canvas = np.zeros((self.side,) * 2, np.float32)
        angle, long = rng.uniform(0, 180), self.between(1, 6)
        for _ in range(rng.integers(1, 7)):
            radius = width * self.between(1.2, 4)
            centre, axes = rng.integers(0, self.side, 2), np.int32([radius * long, radius])
            cv2.ellipse(canvas, centre, axes, angle + rng.normal(0, 12), 0, 360, 0, -1)
            cv2.ellipse(canvas, centre, axes, angle + rng.normal(0, 12), 0, 360, 1, round(width))
        if self.chance(0.4):
            canvas = np.maximum(canvas, self.drawn(self.path(False, 14), width))
        ragged = cv2.GaussianBlur(canvas, (0, 0), 0.3 * width) - 0.5
        ragged += 0.1 * self.noise(3 * width) + rng.uniform(0.03, 0.13) * self.noise(2.5)
        return (0.5 + ragged * rng.uniform(1.5, 5)).clip(0, 1)[..., None] * (ragged > -0.3)[
            ..., None
        ]

    def outline(self):
        """The section: a slab, lymph nodes and fragments, or needle cores."""
        rng = self.rng
        if self.chance(0.25):
            width = self.between(4, 28)
            cores = np.maximum(*(self.drawn(self.path(False, 12), width) for _ in range(2)))
            edge = cv2.GaussianBlur(cores, (0, 0), 0.3 * width) - 0.5
            return (8 * (edge + 0.1 * self.noise(2 * width, 0.6)) * (edge > -0.3)).clip(0, 1)
        edge = self.noise(self.between(30, 150), rng.uniform(0.05, 0.35)) + rng.uniform(-1, 1.2)
        return (edge * self.between(6, 30)).clip(0, 1)

    def tissue(self):
        rng, amounts = self.rng, self.texture()
        for _ in range(rng.integers(0, 3)):
            other = self.texture() * np.float32([self.between(0.4, 2), self.between(0.4, 1.6)])
            if self.chance(0.4):  # Crowded nuclei
                other[..., 0] = np.maximum(other[..., 0], self.texture()[..., 0])
                other[..., 0] += rng.uniform(0, 0.55) * (1 + 0.3 * self.noise(3))
            amounts += self.compartment() * (other - amounts)
        if self.chance(0.5):
            self.section = self.outline()
        if self.chance(0.45):
            rim = self.section - cv2.blur(self.section, (rng.integers(5, 25),) * 2)
            on_surface = rim.max() > 0.1 and self.chance(0.5)
            band = (5 * rim).clip(0, 1)[..., None] if on_surface else self.epithelium()
            cells = self.texture() * np.float32([rng.uniform(0.5, 1.3), rng.uniform(0.5, 1.5)])
            grain = 1 + rng.uniform(0.12, 0.4) * self.noise(self.between(1.2, 4))
            cells[..., 0] += rng.uniform(0.25, 0.8) * grain.clip(0)
            amounts += band * (cells - amounts)
        amounts *= np.float32([self.between(0.5, 1.5), self.between(0.4, 1.8)])
        amounts *= self.between(0.45, 1.2) * np.exp(0.15 * self.noise(40, 0.5))[..., None]
        nuclei, rest = amounts[..., :1], amounts[..., 1:]
        grain = self.texture().sum(2, keepdims=True) * np.exp(0.25 * self.noise(5))[..., None]
        kind = rng.choice(["H&E", "IHC", "trichrome", "silver"], p=[0.68, 0.15, 0.11, 0.06])
        if kind == "IHC":
            density = (0.6 * nuclei + 0.1 * rest) * self.colour("counterstain")
            target = nuclei**2 * 2 if self.chance(0.4) else grain
            where = self.epithelium() if self.chance(0.3) else self.compartment()
            density += where * target * self.between(0.5, 4) * self.colour("chromogen")
        elif kind == "trichrome":
            density = 0.6 * nuclei * self.colour("hematoxylin")
            red = (rest + 0.4 * nuclei) * self.between(1, 3.5) * self.colour("fuchsin")
            blue = grain * self.between(0.6, 2.2) * self.colour("collagen")
            density += red + self.compartment() * (blue - red)
        else:
            density = nuclei * self.colour("hematoxylin") + rest * self.colour("eosin")
        if kind == "silver":
            size = self.between(5, 30)
            net = (1 - abs(self.noise(size, 0.5)) / self.between(0.1, 0.6)).clip(0)[..., None]
            density += net * (0.4 + grain) * self.between(1, 4) * self.colour("silver")
        if kind == "H&E" and self.chance(0.25):
            blood = (0.15 + grain) * self.between(0.5, 1.6) * self.colour("blood")
            density += self.compartment(0.25) * (blood - density) * rng.uniform(0.5, 1)
        if self.chance(0.25):  # Lung, fat and lumina
            density *= 1 - self.compartment() * (self.noise(self.between(2, 12)) > -0.6)[..., None]
        if self.chance(0.2):  # Clefts
            density *= (abs(self.noise(self.between(4, 25), 0.3)) * 6).clip(0, 1)[..., None]
        return density * self.section[..., None]

    def cartoon(self):
        """Flat discs and blocks of stain, as in drawings and in nuclei at high power."""
        rng = self.rng
        density = np.zeros((self.side, self.side, 3), np.float32)
        density += self.colour("eosin") * rng.uniform(0, 0.4) * self.chance(0.7)
        radius = self.between(1, 14)
        for name in rng.choice(["hematoxylin", "counterstain", "chromogen", "eosin"], 2):
            colour, square = self.colour(name) * rng.uniform(0.3, 1.7), self.chance(0.3)
            for centre in rng.integers(0, self.side, (int(rng.uniform(2, 200 / radius)), 2)):
                if square:
                    cv2.rectangle(density, centre, centre + int(2 * radius), colour.tolist(), -1)
                else:
                    cv2.circle(density, centre, int(radius), colour.tolist(), -1)
        return cv2.GaussianBlur(density, (0, 0), 0.5)

    def path(self, closed, bend):
        """Points (x, y) along a loop, a polygon or a wavy line."""
        rng, steps = self.rng, np.linspace(-1, 1, 200)
        if closed:
            radius = self.between(10, 70) * (
                1 + 0.15 * np.sin(2 * np.pi * steps + rng.uniform(0, 6))
            )
            points = radius * np.exp(1j * np.pi * steps * rng.uniform(0.75, 1.05))
            if self.chance(0.3):
                corners = np.linspace(0, 199, rng.integers(4, 7)).astype(int)
                points = np.interp(range(200), corners, points[corners])
        else:
            wave = np.sin(rng.uniform(0, 7) * steps + rng.uniform(0, 6)) * rng.uniform(0, bend)
            points = steps * self.side * (1.2 if self.chance(0.6) else rng.uniform(0.15, 0.6))
            points = points + 1j * wave
        turn = rng.uniform(0, 2 * np.pi) if self.chance(0.85) else rng.integers(4) * np.pi / 2
        points = points * np.exp(1j * turn) + rng.uniform(0.1, 0.9, 2) @ (1, 1j) * self.side
        return np.column_stack([points.real, points.imag])

    def drawn(self, points, width, dotted=False):
        """The share of each cell under a line."""
        canvas = np.zeros((2 * self.side,) * 2, np.uint8)
        parts = [np.int32(2 * points)]
        if dotted:
            along = np.linalg.norm(np.gradient(points, axis=0), axis=1).cumsum()
            period = width * self.rng.uniform(1.8, 4)
            dash = self.rng.choice([0, 0, 0.35])
            pieces = [parts[0][along // period == at] for at in np.unique(along // period)]
            parts = [np.vstack([each[:1], each[: 1 + int(dash * len(each))]]) for each in pieces]
        cv2.polylines(canvas, parts, False, 255, max(round(2 * width), 2))
        return cv2.resize(canvas, (self.side,) * 2, interpolation=3) / np.float32(255)

    def folded(self, density):
        cover = self.drawn(self.path(False, 4), self.between(4, 30))
        cover = cv2.GaussianBlur(cover, (0, 0), 1.2) + self.rng.uniform(0, 0.1) * self.noise(12)
        cover = ((cover - 0.35) / 0.3).clip(0, 1) * self.section
        shifted = [np.roll(density, self.rng.integers(-20, 20, 2), (0, 1)) for _ in range(2)]
        layers = density if self.chance(0.4) else (shifted[0] + shifted[1]) / 2
        layers = layers * self.rng.uniform(1, 2.6) + density.mean((0, 1)) * self.rng.uniform(0, 0.7)
        layers = cv2.GaussianBlur(layers, (0, 0), self.rng.uniform(0.3, 1.5))
        if (cover * layers.sum(2)).sum() < 0.45 * cover.sum():
            return density
        self.labels[cover > 0.5] = FOLD
        return density + cover[..., None] * layers

    def inked(self, light):
        rng = self.rng
        width = (
            self.between(1.3, 12) if self.chance(0.7) and self.zoom < 0.3 else self.between(5, 30)
        )
        pen = rng.integers(len(PENS))
        if self.chance(0.12) and pen < 14:  # At high power, one line can cover most of a field.
            width = self.between(30, 130)
        dotted = 2 < width < 12 and self.zoom < 0.3 and self.chance(0.3)
        cover = self.drawn(self.path(width < 14 and self.chance(0.6), 14), width, dotted)
        blur = self.between(0.3, max(0.2 * width, 0.5)) if self.chance(0.6) else 0.4
        cover = cv2.GaussianBlur(cover, (0, 0), blur)
        self.labels[cover > 0.3] = INK
        streaks = rng.uniform(0, 0.3) * self.chance(0.6) * self.noise(self.between(2, 40), 0.5)
        cover = (cover * np.exp(streaks))[..., None]
        colour = np.log(np.array(PENS[pen]) / 255) * np.exp(rng.normal(0, 0.1, 3))
        if self.chance(0.35):
            opaque = np.exp(colour).astype(np.float32)
            return light + (rng.uniform(0.7, 1) * cover).clip(0, 1) * (opaque - light)
        return light * np.exp(cover * (colour * rng.uniform(0.65, 1.3)).astype(np.float32))
