"""The GeoJSON that HistoLens writes: a line for each region, and a checksum at the end.

A JSON library makes a list of every vertex, which takes gigabytes for a speckled mask. So the
coordinates are formatted as arrays, and read back as arrays if the checksum shows no change.
"""

import json
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from histolens.annotations.exchange.collector import UNCLASSIFIED
from histolens.annotations.exchange.geojson import FORMAT_VERSION, classification, stated_shape
from histolens.annotations.exchange.outlines import Colour, Outlines
from histolens.annotations.exchange.polygons import Polygons
from histolens.annotations.labels.runs import offsets

_CHUNK_VERTICES = 1 << 16
_LAST_LINE = re.compile(rb'\n\],"histolens":(\{[\w":,]{1,200}"crc32":(\d+)\})\}\n\Z')
_FEATURE = re.compile(rb'"coordinates":([^}]*)\},"properties":(.*)\}')
_BLANKED = bytes.maketrans(b"[],", b"   ")

# What follows a vertex: more of its ring, another ring, another polygon, or a region's end.
_SEPARATORS = np.array([b",", b"],[", b"]],[[", b"\n"])
_GEOMETRIES = (
    b'{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[',
    b'{"type":"Feature","geometry":{"type":"MultiPolygon","coordinates":[[[',
)


def format_geojson(batches: Iterable[Outlines]) -> Iterator[bytes]:
    """The text of one feature collection, in pieces, from batches of one image's outlines."""
    opening = b'{"type":"FeatureCollection","features":['
    yield opening
    checksum, shape, comma = zlib.crc32(opening), None, b""
    for outlines in batches:
        for piece in _features(outlines, comma):
            checksum = zlib.crc32(piece, checksum)
            yield piece
        shape, comma = outlines.shape, b"," if len(outlines) else comma
    about = {"format_version": FORMAT_VERSION}
    if shape:
        about |= {"width": int(shape[1]), "height": int(shape[0])}
    yield b'\n],"histolens":%s}\n' % _compact(about | {"crc32": checksum})


def parse_unchanged(content: bytes) -> Outlines | None:
    """The outlines of a file that is still exactly as `format_geojson` made it, or None."""
    last = _LAST_LINE.search(content, max(len(content) - 300, 0))
    if not last or int(last[2]) != zlib.crc32(memoryview(content)[: last.start()]):
        return None
    shape = stated_shape(json.loads(last[1]))
    features = _FEATURE.findall(content)
    if not features:
        return None
    index: dict[bytes, int] = {}
    class_of_region = np.array([index.setdefault(text, len(index)) for _, text in features])
    colours = dict(classification(json.loads(text)) for text in index)
    return Outlines(
        _parse_coordinates([text for text, _ in features]), class_of_region, colours, shape
    )


def _parse_coordinates(regions: list[bytes]) -> Polygons:
    text = b"".join(regions)
    kind = float if b"." in text or b"e" in text else np.int64
    vertices = np.fromstring(text.translate(_BLANKED), kind, sep=" ").astype(float).reshape(-1, 2)

    # One bracket after a number ends a vertex, two a ring and three a polygon.
    closing = np.frombuffer(text, np.uint8) == ord("]")
    ends = np.flatnonzero(closing[1:] & ~closing[:-1]) + 1
    layout = []
    for brackets in (2, 3):
        last = np.flatnonzero(closing[ends + brackets - 1])
        layout.append(np.append(0, last + 1))
        ends = ends[last]
    layout.append(np.searchsorted(ends, offsets(np.array(list(map(len, regions))))))
    return Polygons(vertices, *layout)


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
