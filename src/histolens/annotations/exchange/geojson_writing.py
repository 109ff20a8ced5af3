"""Writing GeoJSON, with a line for each region.

The coordinates are formatted as arrays. A JSON library needs a list for every vertex, which takes
several times as long on a whole slide, and gigabytes for a speckled mask.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from histolens.annotations.exchange.collector import UNCLASSIFIED
from histolens.annotations.exchange.geojson import FORMAT_VERSION
from histolens.annotations.exchange.outlines import Colour, Outlines
from histolens.annotations.exchange.polygons import Polygons

_CHUNK_VERTICES = 1 << 16

# What follows a vertex: more of its ring, another ring, another polygon, or a region's end.
_SEPARATORS = np.array([b",", b"],[", b"]],[[", b"\n"])
_GEOMETRIES = (
    b'{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[',
    b'{"type":"Feature","geometry":{"type":"MultiPolygon","coordinates":[[[',
)


def format_geojson(batches: Iterable[Outlines]) -> Iterator[bytes]:
    """The text of one feature collection, in pieces, from batches of one image's outlines."""
    yield b'{"type":"FeatureCollection","features":['
    shape, comma = None, b""
    for outlines in batches:
        yield from _features(outlines, comma)
        shape, comma = outlines.shape, b"," if len(outlines) else comma
    about = {"format_version": FORMAT_VERSION}
    if shape:
        about |= {"width": int(shape[1]), "height": int(shape[0])}
    yield b'\n],"histolens":%s}\n' % _compact(about)


def _features(outlines: Outlines, comma: bytes) -> Iterator[bytes]:
    several = (np.diff(outlines.polygons.regions) > 1).tolist()
    classes = outlines.class_of_region.tolist()
    properties = [_properties(name, colour) for name, colour in outlines.colours.items()]

    def joints(comma: bytes) -> Iterator[bytes]:
        """The text before, between and after the regions' coordinates."""
        ending = b""
        for multiple, index in zip(several, classes, strict=True):
            yield ending + comma + b"\n" + _GEOMETRIES[multiple]
            ending, comma = b"]" * multiple + properties[index], b","
        yield ending

    joint = joints(comma)
    yield next(joint)
    for text in _coordinates(outlines.polygons):
        *ended, unfinished = text.split(b"\n")
        yield b"".join([piece + next(joint) for piece in ended]) + unfinished


def _properties(name: str, colour: Colour | None) -> bytes:
    properties: dict[str, Any] = {"objectType": "annotation"}
    if name != UNCLASSIFIED:
        properties["classification"] = {"name": name} | ({"color": colour} if colour else {})
    return b']]},"properties":%s}' % _compact(properties)


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _coordinates(polygons: Polygons) -> Iterator[bytes]:
    """All vertices as text, with a line break after each region."""
    endings = np.zeros(len(polygons.vertices), np.uint8)
    for firsts in (polygons.rings, polygons.rings[polygons.parts], polygons.first_vertices):
        endings[firsts[1:] - 1] += 1
    for start in range(0, len(endings), _CHUNK_VERTICES):
        chunk = slice(start, start + _CHUNK_VERTICES)
        x, y = polygons.vertices[chunk].T
        fields = [_spell(x, b"[%s,"), _spell(y, b"%s]"), _SEPARATORS[endings[chunk]]]
        yield np.rec.fromarrays(fields).tobytes().translate(None, b"\0")


def _spell(numbers: np.ndarray, template: bytes) -> np.ndarray:
    """Numbers as text. Traced outlines repeat a few, so each is formatted only once."""
    distinct, index = np.unique(numbers, return_inverse=True)
    texts = (b"%r" % number for number in distinct.tolist())
    return np.array([template % text.removesuffix(b".0") for text in texts])[index]
