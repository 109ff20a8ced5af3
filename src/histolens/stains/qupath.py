"""Stain vectors as text: typed by hand, or in QuPath's `setColorDeconvolutionStains` form."""

import json
import math
import re
from typing import Any

from pydantic import ValidationError

from histolens.common.errors import HistoLensError
from histolens.common.stored import first_problem
from histolens.stains.model import StainModel
from histolens.stains.sets import StainSet
from histolens.stains.stain_settings import StainSettings
from histolens.stains.vectors import Triple, triple

MAX_TEXT_LENGTH = 1_000_000

_SPELLINGS = {
    "H": {"hematoxylin", "haematoxylin", "haem", "h"},
    "E": {"eosin", "eos", "e"},
    "DAB": {"dab", "d"},
}
_STANDARD_ORDERS = {("H", "E"): "H&E", ("H", "DAB"): "H-DAB"}
_PLAIN_PUNCTUATION = str.maketrans("“”‘’−\u00a0", "\"\"''- ")
_START = re.compile(r'\{\s*\\?"(?:Name|Stain|Values|Background)')
_COMMENT = re.compile(r"^[ \t]*(?://[^\n]*|/\*.*?(?:\*/|\Z))", re.MULTILINE | re.DOTALL)


def to_qupath(model: StainModel) -> str:
    """A line of Groovy that gives QuPath this model's vectors and background.

    >>> from histolens import fit_stains
    >>> from histolens.slides.phantom import he_phantom
    >>> line = to_qupath(fit_stains(he_phantom((128, 128)).image))
    >>> line[:27], from_qupath(line).stains
    ('setColorDeconvolutionStains', 'H&E')
    """
    fields = {"Name": f"{model.stain_set} from HistoLens"}
    # QuPath deconvolves a file's stored pixels, whatever its ICC profile.
    colours = model.as_stored or model
    for number, (name, vector) in enumerate(zip(model.names, colours.vectors, strict=True), 1):
        fields[f"Stain {number}"] = name
        fields[f"Values {number}"] = " ".join(f"{value:.5f}" for value in vector)
    fields["Background"] = " ".join(f"{level:g}" for level in colours.white)
    text = json.dumps(fields, separators=(", ", " : "), ensure_ascii=False)
    literal = re.sub(r"['\\]", r"\\\g<0>", text)
    return f"setColorDeconvolutionStains('{literal}')"


def from_qupath(text: str) -> StainSettings:
    """Settings that give the concentrations QuPath gives: its vectors, fixed and unsmoothed.

    `text` is the command, a script that holds it, or just its JSON.
    """
    fields = _stain_fields(text)
    numbers = [number for number in (1, 2, 3) if number < 3 or "Stain 3" in fields]
    try:
        names = [str(fields[f"Stain {number}"]).strip() for number in numbers]
        vectors = [parse_vector(str(fields[f"Values {number}"])) for number in numbers]
        white = parse_vector(str(fields["Background"]))
    except KeyError as error:
        raise HistoLensError(f"These QuPath stains have no {error.args[0]!r}.") from error
    if names[2:] and names[2].casefold() == "residual":
        del names[2], vectors[2]
    try:
        stains: StainSet | str = StainSet(names=tuple(names), vectors=tuple(vectors))
    except ValidationError as error:
        raise HistoLensError(f"These stains cannot be used. {first_problem(error)}") from error
    kinds = tuple(_kind(name) for name in names)
    if kinds[::-1] in _STANDARD_ORDERS:
        kinds, vectors = kinds[::-1], vectors[::-1]
    stains = _STANDARD_ORDERS.get(kinds, stains)  # type: ignore[arg-type]
    return StainSettings.of(stains=stains, method="ruifrok", vectors=vectors, white=white)


def parse_vector(text: str) -> Triple:
    """Three numbers as people type them.

    >>> parse_vector("(0.65, 0.70, 0.29)") == parse_vector("0,65; 0,7; 0,29")
    True
    """
    bare = text.translate(_PLAIN_PUNCTUATION).strip().strip("()[]{}\"' ")
    parts = [part.strip(",") for part in re.split(r"[\s;]+", bare) if part.strip(",")]
    if len(parts) == 1:
        parts = parts[0].split(",")
    try:
        numbers = [float(part.replace(",", ".")) for part in parts]
    except ValueError:
        numbers = []
    if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
        raise HistoLensError(
            f"{text[:60]!r} is not three numbers for red, green and blue, such as 0.65 0.70 0.29."
        )
    return triple(numbers)


def _stain_fields(text: str) -> dict[str, Any]:
    if len(text) > MAX_TEXT_LENGTH:
        raise HistoLensError("That text is too long. Copy only setColorDeconvolutionStains(…).")
    plain = text if '"' in text else text.translate(_PLAIN_PUNCTUATION)
    # In a script the last call is the one that counts.
    code = _COMMENT.sub("", plain).strip() or plain
    starts = [match.start() for match in _START.finditer(code)]
    if not starts:
        raise HistoLensError(
            "No stains were found in that text. In QuPath's Workflow tab, copy the line that "
            "starts with setColorDeconvolutionStains."
        )
    found = code[starts[-1] :].replace("\u00a0", " ")
    if code[: starts[-1]].rstrip().endswith(("'", '"')):
        found = re.sub(r"\\(['\"\\])", r"\1", found)  # Groovy's escapes
    try:
        return json.JSONDecoder(strict=False).raw_decode(found)[0]
    except (ValueError, RecursionError) as error:
        raise HistoLensError(f"These QuPath stains are incomplete or damaged: {error}.") from error


def _kind(name: str) -> str:
    return next((kind for kind, known in _SPELLINGS.items() if name.casefold() in known), name)
