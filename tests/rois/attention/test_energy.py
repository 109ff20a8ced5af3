import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from histolens.rois.attention.energy import MAX_DISTANCE, ErrorCosts, MezarisEnergy, decibels
from histolens.rois.attention.regions import Regions


def row(text):
    """One row of pixels: # is ROI, . is not, ? is unknown."""
    return np.array([[c == "#" for c in text]]), np.array([[c != "?" for c in text]])


def strips(text):
    return Regions(np.array([[int(c) for c in text]]))


def blobs(seed, shape=(40, 50), sigma=3):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma) > 0


@pytest.mark.parametrize(
    ("truth", "marked", "distances"),
    [
        ("...#####...", "...#####...", 0),
        ("...#####...", "...........", 1 + 2 + 3 + 2 + 1),
        ("...#####...", "###########", 3 + 2 + 1 + 1 + 2 + 3),
        ("...#####...", "....#####..", 1 + 1),
        ("...#####...", "#..##.##...", 3 + 3),
        ("#" + "." * 20, "#" + "." * 19 + "#", MAX_DISTANCE),
        (".....", "..#..", MAX_DISTANCE),
        ("#??.", ".###", 3 + 3),
        ("????", "#.#.", 0),
    ],
)
def test_villegas_marichal_worked_out_on_paper(truth, marked, distances):
    energy = ErrorCosts.of(*row(truth)).villegas_marichal(row(marked)[0])
    assert energy == pytest.approx(distances / MAX_DISTANCE)


def test_distances_are_euclidean():
    roi, marked = np.zeros((2, 6, 6), bool)
    roi[0, 0] = marked[0, 0] = marked[3, 4] = True
    assert ErrorCosts.of(roi, np.ones_like(roi)).villegas_marichal(marked) == 5 / MAX_DISTANCE


@pytest.mark.parametrize("cell", [2, 4, 8, 64])
def test_a_coarse_grid_gives_the_energy_of_the_full_one(cell):
    roi = np.arange(256)[None].repeat(64, 0) < 128
    full = ErrorCosts.of(roi, np.ones_like(roi)).villegas_marichal(~roi)
    small = roi[::cell, ::cell]
    coarse = ErrorCosts.of(small, np.ones_like(small), cell).villegas_marichal(~small)
    assert coarse == pytest.approx(full, rel=0.07 if cell > MAX_DISTANCE else 1e-6)


def test_decibels():
    assert [decibels(energy) for energy in (0, 0.5, 1000)] == [0, 0, -30]


@pytest.mark.parametrize(
    ("truth", "labels", "distances"),
    [
        ("....####", "00001111", 0),
        # Two pixels are missing from one true region, and added to the other.
        ("...#####", "00000111", 2 * (1 + 2)),
        # Region 2 has no partner: its pixels are missing, and then count by their own depth.
        ("...######", "000111122", (5 + 6) + (1 + 2)),
        # The gap has no partner: its pixels are added to the ROI, and missing from the gap.
        ("...#####", "00000000", 2 * (3 + 2 + 1)),
        ("..??##", "001222", 0),
        ("????", "0011", 0),
    ],
)
def test_mezaris_worked_out_on_paper(truth, labels, distances):
    assert MezarisEnergy(*row(truth))(strips(labels)) == pytest.approx(distances / MAX_DISTANCE)


def literal_mezaris(roi, labels):
    def weighted(pixels, distance):
        return np.minimum(distance, MAX_DISTANCE)[pixels].sum() / MAX_DISTANCE

    edt, touching = ndimage.distance_transform_edt, np.ones((3, 3))
    true_regions = []
    for members in (roi, ~roi):
        parts, count = ndimage.label(members, touching)
        true_regions += [parts == part for part in range(1, count + 1)]
    overlaps = [np.bincount(labels[part]) for part in true_regions]
    energy, taken = 0, set()
    for index in np.argsort([-overlap.max() for overlap in overlaps], kind="stable"):
        part, best = true_regions[index], overlaps[index].argmax()
        region = (labels == best) & (best not in taken)
        taken.add(best)
        energy += weighted(part & ~region, edt(part)) + weighted(region & ~part, edt(~part))
    for label in set(labels.ravel()) - taken:
        region = labels == label
        rim = region & ~ndimage.binary_erosion(region, touching, border_value=1)
        energy += weighted(region, edt(~rim) + 1)
    return energy


@given(st.integers(0, 1000))
def test_mezaris_equals_a_literal_implementation(seed):
    roi = blobs(seed)
    labels = ndimage.label(blobs(seed + 1, sigma=2))[0]
    energy = MezarisEnergy(roi, np.ones_like(roi))(Regions(labels))
    assert energy == pytest.approx(literal_mezaris(roi, labels), rel=1e-4)
