import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from histolens import HistoLensError, fit_stains, map_tissue, open_image
from histolens.stains import StainSet, StainSettings, gather_evidence
from histolens.stains.sets import H_DAB, H_E
from histolens.stains.stain_parameters import ALPHA, BETA, GAMMA, METHODS
from tests.benchmarks.peers.stain_baselines import RUIFROK, macenko
from tests.data import DATA, data_files, needs_data
from tests.stains import restaining as make
from tests.stains.restaining import degrees, is_sound

STANDARD = np.array(H_E.vectors)
POSITIONS = st.floats(0, 1) | st.sampled_from([0, 1])


@pytest.mark.parametrize("seed", range(5))
def test_known_vectors_and_light_are_recovered(phantom, seed):
    vectors, lamp = make.random_vectors(np.random.default_rng(seed)), make.LAMPS[seed]
    model = fit_stains(make.stained(phantom.concentrations, vectors, lamp, noise=2))
    assert degrees(model.vectors, vectors).max() < 6.5
    assert model.white == pytest.approx(lamp, abs=2)
    assert not model.warnings


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("pen", make.PENS)
def test_pen_does_not_move_the_vectors(phantom, pen, opaque):
    marked = make.with_pen(phantom.image, make.PENS[pen], np.random.default_rng(3), opaque)
    assert degrees(fit_stains(marked).vectors, fit_stains(phantom.image).vectors).max() < 2


@needs_data
@pytest.mark.parametrize("seed", range(4))
def test_opaque_pen_in_the_colour_of_nuclei_is_left_out(seed):
    rgb = open_image(sorted(DATA.glob("roi/wsss4luad/images/*"))[seed]).read()
    marked = make.with_pen(rgb, make.PENS["purple"], np.random.default_rng(seed), opaque=True)
    assert degrees(fit_stains(marked).vectors, fit_stains(rgb).vectors).max() < 2


@needs_data
def test_nests_of_nuclei_are_not_taken_for_pen():
    rgb = open_image(DATA / "fields" / "he_vahadane_he.png").read()
    model, found = fit_stains(rgb), map_tissue(rgb)
    assert not found.ink.any() and not found.folds.any()
    assert model.tissue_fraction == pytest.approx((rgb.min(2) < 228).mean(), abs=0.03)


def test_blood_does_not_become_eosin(phantom):
    bloody = make.with_blood(phantom.image, np.random.default_rng(0), phantom.white)
    assert degrees(fit_stains(bloody).vectors[1], phantom.vectors[1]) < 4
    clean, model = fit_stains(phantom.image), fit_stains(bloody)
    assert degrees(model.vectors, clean.vectors).max() < 0.7
    assert model.stains[1].typical_density == pytest.approx(
        clean.stains[1].typical_density, abs=0.01
    )
    assert degrees(macenko(bloody)[1], phantom.vectors[1]) > 10


def test_a_fold_is_left_out(phantom):
    folded = phantom.concentrations.copy()
    folded[200:250] = 3 * folded[200:250] + 0.5
    plain, model = (
        fit_stains(make.stained(amounts, phantom.vectors, phantom.white, 1))
        for amounts in (phantom.concentrations, folded)
    )
    assert degrees(model.vectors, plain.vectors).max() < 1
    assert model.stains[0].typical_density == pytest.approx(
        plain.stains[0].typical_density, rel=0.1
    )


@pytest.mark.parametrize("level", [0, 255])
def test_a_round_field_of_view_is_like_a_full_one(phantom, level):
    inside = cv2.circle(np.zeros((512, 640), np.uint8), (320, 256), 300, 1, -1)[..., None]
    model = fit_stains(np.where(inside, phantom.image, np.uint8(level)))
    assert degrees(model.vectors, fit_stains(phantom.image).vectors).max() < 1.5
    assert model.white == pytest.approx(phantom.white, abs=3)


@pytest.mark.parametrize("floor", [(0, 0.25), (0.1, 0.1), (0.3, 0.3)])
def test_tissue_is_not_taken_for_glass(phantom, floor):
    model = fit_stains(make.stained(phantom.concentrations + floor, phantom.vectors, noise=2))
    assert min(model.white) >= 245


@pytest.mark.parametrize("name", make.blank_images())
def test_without_tissue_the_standard_vectors_stand_in(name):
    rgb = make.blank_images()[name]
    model = fit_stains(rgb)
    assert degrees(model.vectors, STANDARD).max() < 0.5
    assert "no stained tissue" in model.warnings[-1]
    assert np.isfinite(model.separate(rgb)).all()


@pytest.mark.parametrize("quality", [None, 85])
@pytest.mark.parametrize(("present", "missing"), [(0, "eosin"), (1, "hematoxylin")])
def test_a_missing_stain_gets_its_standard_vector(phantom, present, missing, quality):
    rgb = make.stained(
        phantom.concentrations * np.eye(2)[present], phantom.vectors, phantom.white, 2
    )
    rgb = make.as_jpeg(rgb, quality) if quality else rgb
    model = fit_stains(rgb)
    assert model.warnings == (f"Little or no {missing} was found, so its standard colour is used.",)
    assert degrees(model.vectors[present], phantom.vectors[present]) < 2
    assert degrees(model.vectors[1 - present], STANDARD[1 - present]) < 1
    amounts = model.separate(rgb).mean((0, 1))
    assert abs(amounts[1 - present]) < 0.1 * amounts[present]


@pytest.mark.parametrize("radius", [5, 14, 40])
@pytest.mark.parametrize("blue", [(40, 30, 120), (60, 40, 140), (20, 30, 110)])
def test_dark_blue_discs_on_pink_are_hematoxylin(radius, blue):
    rows, columns = np.indices((256, 256)) % (3 * radius) - 1.5 * radius
    discs = np.hypot(rows, columns) < radius
    rgb = np.where(discs[..., None], blue, (235, 160, 200)).astype(np.uint8)
    model = fit_stains(rgb)
    hematoxylin = model.separate(rgb)[..., 0]
    assert is_sound(model.vectors)
    assert hematoxylin[discs].mean() > hematoxylin[~discs].mean() + 0.5


@pytest.mark.parametrize("path", data_files("fields/[bhp]*"))
def test_real_fields_give_sound_vectors(path):
    model = fit_stains(path)
    assert is_sound(model.vectors)
    assert np.minimum(*degrees(model.vectors, np.array([STANDARD, RUIFROK]))).max() < 20
    assert model.other_stain_set is None
    lacking = any(word in path.name for word in ("only", "no_tissue"))
    assert any("Little or no" in warning for warning in model.warnings) == lacking


@pytest.mark.parametrize("path", data_files("fields/ihc*"))
def test_real_dab_is_separated_and_told_from_eosin(path):
    model = fit_stains(path, "H-DAB")
    assert degrees(model.vectors, np.array(H_DAB.vectors)).max() < 20
    assert not model.warnings
    assert "looks like H-DAB" in fit_stains(path).warnings[0]


@needs_data
def test_true_vectors_are_met_as_well_as_by_macenko():
    folder = DATA / "stain-truth" / "wssb-from-figures"
    errors = []
    for name, truth in json.loads((folder / "stain_vectors_recovered.json").read_text()).items():
        rgb, vectors = (
            open_image(folder / f"{name}_HE.png").read(),
            np.array([truth["H"], truth["E"]]),
        )
        errors.append(
            [degrees(found, vectors) for found in (fit_stains(rgb).vectors, macenko(rgb))]
        )
    ours, theirs = np.mean(errors, axis=0)
    assert (ours <= theirs).all()


@given(st.tuples(*[POSITIONS] * 5), st.sampled_from([(1, 1), (1, 0), (0, 1), (0, 0)]))
def test_vectors_are_sound_at_every_slider_position(phantom, positions, present):
    rgb = make.stained(phantom.concentrations[200:328, 200:328] * present, phantom.vectors, noise=3)
    beta, *others = positions
    alpha, gamma = map(ALPHA.value_at, others[:2]), map(GAMMA.value_at, others[2:])
    model = fit_stains(rgb, beta=BETA.value_at(beta), alpha=list(alpha), gamma=list(gamma))
    assert is_sound(model.vectors)


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12), st.just(3))),
    st.sampled_from([1, 9]),
    st.sampled_from(list(METHODS)),
    st.sampled_from(["H&E", "H-DAB"]),
)
@pytest.mark.filterwarnings("error")
def test_any_picture_gives_a_usable_model(cells, zoom, method, stains):
    rgb = (cells | 64).repeat(zoom, 0).repeat(zoom, 1)
    model = fit_stains(rgb, stains, method)
    amounts = model.separate(rgb)
    assert amounts.shape == (*rgb.shape[:2], 2) and np.isfinite(amounts).all()
    assert method != "bayes" or is_sound(model.vectors)


@pytest.mark.parametrize(
    ("parameter", "stain"), [(BETA, None), (ALPHA, 0), (ALPHA, 1), (GAMMA, 0), (GAMMA, 1)]
)
def test_each_third_of_each_slider_changes_the_picture(phantom, parameter, stain):
    rgb = make.stained(phantom.concentrations, [(0.5, 0.8, 0.3), (0.08, 0.95, 0.28)], noise=3)
    settings = StainSettings()
    evidence, pictures = gather_evidence(rgb, settings), []
    for position in np.linspace(0, 1, 4):
        choice = {parameter.name: parameter.value_at(position)}
        moved = (
            settings.changed(**choice) if stain is None else settings.with_stain(stain, **choice)
        )
        pictures.append(evidence.fit(moved).display().function(rgb, 1).astype(int))
    assert min(np.percentile(abs(step), 99) for step in np.diff(pictures, axis=0)) >= 1


def test_a_setting_means_the_same_at_any_size(phantom):
    given = {"beta": 20, "alpha": 50, "gamma": 1}
    small, large = (fit_stains(np.tile(phantom.image, (n, n, 1)), **given) for n in (1, 4))
    assert degrees(small.vectors, large.vectors).max() < 0.7


def test_sliders_set_to_their_automatic_values_change_nothing(phantom):
    model = fit_stains(phantom.image)
    again = fit_stains(phantom.image, beta=model.beta, alpha=model.alpha, gamma=model.gamma)
    np.testing.assert_allclose(again.vectors, model.vectors, atol=1e-9)


def test_an_area_limits_the_estimate_but_not_the_white_point(phantom):
    other = make.stained(
        phantom.concentrations, [(0.7, 0.65, 0.3), (0.05, 0.95, 0.3)], phantom.white
    )
    both = np.hstack([other, phantom.image])
    model = fit_stains(both, area=[(0, 645), (0, 1280), (512, 1280), (512, 645)])
    assert degrees(model.vectors, fit_stains(phantom.image).vectors).max() < 1
    assert degrees(fit_stains(both).vectors, model.vectors).max() > 4
    with pytest.raises(HistoLensError, match="outside"):
        fit_stains(both, area=[(-9, -9), (-9, -1), (-1, -1)])


@pytest.mark.parametrize("method", METHODS)
def test_pinned_vectors_and_white_are_kept(phantom, method):
    model = fit_stains(
        phantom.image, method=method, vectors=[(3, 4, 0), None], white=(250, 240, 230)
    )
    np.testing.assert_allclose(model.vectors[0], (0.6, 0.8, 0))
    assert model.white == (250, 240, 230)


def test_baselines_are_the_usual_ones(phantom):
    np.testing.assert_allclose(fit_stains(phantom.image, method="ruifrok").vectors, RUIFROK)
    found = fit_stains(phantom.image, method="macenko").vectors
    assert degrees(found, macenko(phantom.image)).max() < 0.5


def test_flat_dab_on_pure_white_is_not_taken_for_a_yellow_lamp():
    amounts = np.zeros((200, 200, 2))
    amounts[:60, :60, 0], amounts[140:, 140:, 1] = 0.7, 0.25
    assert fit_stains(make.stained(amounts, H_DAB.vectors), "H-DAB").white == (255, 255, 255)


def test_eosin_is_told_from_dab(phantom):
    assert "looks like H&E" in fit_stains(phantom.image, "H-DAB").warnings[0]


def test_three_custom_stains_are_separated():
    vectors = make.unit(np.array([(0.65, 0.7, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)]))
    rng = np.random.default_rng(0)
    amounts = (
        (rng.uniform(0.4, 1, (16, 16, 3)) * (rng.random((16, 16, 3)) < 0.4))
        .repeat(8, 0)
        .repeat(8, 1)
    )
    rgb = make.stained(0.6 * amounts, vectors)
    model = fit_stains(rgb, StainSet(names=("A", "B", "C"), vectors=vectors.tolist()))
    assert len(model.alpha) == len(model.gamma) == 3
    assert abs(model.separate(rgb) - 0.6 * amounts).mean() < 0.015


def test_the_plot_shows_tissue_between_the_vectors(phantom):
    evidence = gather_evidence(phantom.image, StainSettings())
    plot = evidence.plane_points(evidence.fit(evidence.settings))
    amounts = plot.points @ np.linalg.inv(plot.vectors)
    assert len(plot.colours) == len(amounts) > 1000
    assert (amounts > -0.03).mean() > 0.99


def test_grey_and_fluorescent_arrays_are_named(phantom):
    assert "greyscale" in fit_stains(phantom.image[..., [1, 1, 1]]).warnings[0]
    glowing = np.zeros_like(phantom.image)
    glowing[..., 1] = np.where(phantom.image[..., 0] < 150, 220, 5)
    with pytest.raises(HistoLensError, match="fluorescence"):
        fit_stains(glowing)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"stains": "PAS"}, "H&E or H-DAB"),
        ({"method": "best"}, "bayes"),
        ({"beta": -1}, "between 0.3 and 300"),
        ({"beta": float("nan")}, "finite"),
        ({"alpha": (1, 2, 3)}, "each of the 2 stains"),
        ({"white": (0, 255, 255)}, "white"),
        ({"vectors": [(0, 0, 0), None]}, "absorb some light"),
        ({"vectors": [(1, 2, 3), (2, 4, 6)]}, "too alike"),
        ({"stains": {"names": ["A", "a"], "vectors": [(1, 0, 0), (0, 1, 0)]}}, "name of its own"),
    ],
)
def test_bad_settings_name_the_cause(phantom, choices, cause):
    with pytest.raises(HistoLensError, match=cause):
        fit_stains(phantom.image, **choices)
