import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histolens import HistoLensError, fit_stains
from histolens.stains import StainSet, fit_with_settings, from_qupath, parse_vector, to_qupath

FIELDS = (
    '{"Name" : "Lab", "Stain 1" : "Hematoxylin", "Values 1" : "0.6 0.74 0.3 ", '
    '"Stain 2" : "Eosin", "Values 2" : "0.2 0.9 0.4 ", "Background" : " 240 236 244 "}'
)
COMMAND = f"setColorDeconvolutionStains('{FIELDS}');"
OTHER = COMMAND.replace("0.74", "0.5")


def test_concentrations_are_those_of_qupath(phantom):
    """QuPath: max(0, −log10(max(I, 1) / background)) times the inverse of its 3×3 stain matrix."""
    rgb = phantom.image.copy()
    rgb[0, :2] = [(0, 0, 0), (255, 255, 255)]
    stains = np.array([(0.6, 0.74, 0.3), (0.2, 0.9, 0.4)])
    matrix = np.array([*stains, np.cross(*stains)])
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    density = np.maximum(0, -np.log10(np.maximum(rgb, 1) / (240, 236, 244)))
    found = fit_with_settings(rgb, from_qupath(COMMAND)).separate(rgb)
    np.testing.assert_allclose(found, (density @ np.linalg.inv(matrix))[..., :2], atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        FIELDS,
        f"\ufeffsetImageType('BRIGHTFIELD_H_E')\r\n{COMMAND}\r\nrunPlugin('x', '{{\"a\": 1}}')",
        f"{OTHER}\n{COMMAND}\n  // {OTHER}",
        f"{COMMAND}\n/* before:\n{OTHER} */",
        COMMAND.replace('"', '\\"').replace("'", '"'),
        COMMAND.replace('"', "”").replace(" ", "\u00a0"),
        COMMAND.replace(", ", ",\n  ").replace("Hematoxylin", "haematoxylin"),
        COMMAND.replace(" 1", " 0")
        .replace(' 2"', ' 1"')
        .replace(' 0"', ' 2"')
        .replace(" 0.", " 0,"),
        COMMAND.replace('"Back', '"Stain 3" : "Residual", "Values 3" : "0.1 -0.4 0.9", "Back'),
    ],
)
def test_other_spellings_mean_the_same(text):
    assert from_qupath(text) == from_qupath(COMMAND)
    assert from_qupath(text).stains == "H&E"


@pytest.mark.parametrize("names", [("Hematoxylin", "DAB"), ("Gill's \\ {3}", 'Fast "red"', "Grün")])
def test_a_model_survives_the_round_trip(phantom, names):
    vectors = [(0.65, 0.7, 0.29), (0.27, 0.57, 0.78), (0.1, 1, 0.1)][: len(names)]
    model = fit_stains(phantom.image, StainSet(names=names, vectors=vectors))
    again = fit_with_settings(phantom.image, from_qupath(to_qupath(model)))
    assert (again.names, again.white) == (model.names, model.white)
    np.testing.assert_allclose(again.vectors, model.vectors, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "No stains"),
        (COMMAND[:90], "incomplete"),
        (COMMAND.replace("Background", "Back"), "Background"),
        (COMMAND.replace("0.74 ", ""), "not three numbers"),
        (COMMAND.replace("0.2 0.9 0.4", "0.6 0.74 0.3"), "too alike"),
        (COMMAND.replace("240", "65535"), "255"),
        ("{" * 2_000_000, "too long"),
    ],
    ids=range(7),
)
def test_bad_text_names_the_cause(text, cause):
    with pytest.raises(HistoLensError, match=cause):
        from_qupath(text)


@given(st.integers(0, len(COMMAND)), st.integers(0, 9), st.text(max_size=5))
def test_damaged_text_is_read_or_refused(start, length, insert):
    try:
        settings = from_qupath(COMMAND[:start] + insert + COMMAND[start + length :])
    except HistoLensError as error:
        assert str(error)
    else:
        np.testing.assert_allclose(np.linalg.norm(settings.vectors, axis=1), 1)


@pytest.mark.parametrize(
    "text", ["0.6 0.7 0.3", "[0.6,0.7,0.3]", "0,6 0,7 0,3", "0,6; 0,7; 0,3", " .6,\t.7, 3e-1\n"]
)
def test_vectors_as_people_type_them(text):
    assert parse_vector(text) == (0.6, 0.7, 0.3)


@pytest.mark.parametrize("text", ["", "1 2", "0,6,0,7,0,3", "0,6 0", "a b c", "nan 1 1", "1 2 3 4"])
def test_other_text_is_not_a_vector(text):
    with pytest.raises(HistoLensError, match="three numbers"):
        parse_vector(text)
