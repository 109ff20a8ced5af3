"""Reading and writing GeoJSON, with classes as QuPath has stored them since version 0.2."""

import colorsys
import gc
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from histolens.annotations.exchange.collector import UNCLASSIFIED, Collector, unpack_colour
from histolens.annotations.exchange.outlines import OBJECT_ENDINGS, Colour, Outlines, object_type
from histolens.annotations.exchange.polygons import Polygons
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.wording import listed

FORMAT_VERSION = 1

_OBJECT_TYPES = {kind: kind for kind in OBJECT_ENDINGS} | {
    "PathDetectionObject": "detection",
    "PathTileObject": "tile",
    "PathCellObject": "cell",
    "TMACoreObject": "tmaCore",
    "tma_core": "tmaCore",
}
"""Each spelling that QuPath reads. It takes any other for an annotation."""
_TAKEN = object()
"""Stands in the parsed document for a feature that the collector has."""


def format_geojson(batches: Iterable[Outlines]) -> Iterator[str]:
    """One feature collection, a region at a time, from batches of one image's outlines."""
    yield '{"type":"FeatureCollection","features":['
    header, comma = {"format_version": FORMAT_VERSION}, ""
    for outlines in batches:
        classes = [_properties(name, colour) for name, colour in outlines.colours.items()]
        for text, index in zip(
            _geometries(outlines.polygons), outlines.class_of_region, strict=True
        ):
            yield f'{comma}\n{{"type":"Feature","geometry":{text},"properties":{classes[index]}}}'
            comma = ","
        if outlines.shape:
            header |= {"width": int(outlines.shape[1]), "height": int(outlines.shape[0])}
    yield f'\n],"histolens":{_compact(header)}}}\n'


def _geometries(polygons: Polygons) -> Iterator[str]:
    """Each region is a template of brackets that is filled in one step: far faster than nesting."""
    whole = polygons.vertices.astype(np.int64)
    is_whole = np.array_equal(whole, polygons.vertices)
    numbers, vertex = (whole, "[%d,%d],") if is_whole else (polygons.vertices, "[%r,%r],")
    rings = [f"[{(vertex * count)[:-1]}]" for count in np.diff(polygons.rings).tolist()]
    parts = [f"[{','.join(rings[a:b])}]" for a, b in pairwise(polygons.parts.tolist())]
    regions, spans = (pairwise(at.tolist()) for at in (polygons.regions, polygons.first_vertices))
    for (first, last), (start, stop) in zip(regions, spans, strict=True):
        text = ",".join(parts[first:last]) % tuple(numbers[start:stop].ravel().tolist())
        kind, text = ("MultiPolygon", f"[{text}]") if last - first > 1 else ("Polygon", text)
        yield f'{{"type":"{kind}","coordinates":{text}}}'


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Python searches millions of new vertices for cycles again and again, and finds none."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _properties(name: str, colour: Colour | None) -> str:
    kind = object_type(name)
    name = name.removesuffix(OBJECT_ENDINGS[kind])
    properties: dict[str, Any] = {"objectType": kind}
    if name != UNCLASSIFIED:
        # QuPath refuses the whole file if one class has no colour.
        properties["classification"] = {"name": name, "color": colour or colour_for(name)}
    return _compact(properties)


def colour_for(name: str) -> Colour:
    """A strong colour, the same in every file."""
    hue = zlib.crc32(ascii(name).encode()) / 2**32
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, 0.85))
    return red, green, blue


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def parse_geojson(content: bytes, progress: Progress, nuclei: bool = False) -> Outlines:
    """Read a feature collection, a list of features, one feature or a bare geometry."""
    try:
        with _collection_paused():
            return _parse(content, progress, nuclei)
    except json.JSONDecodeError as error:
        raise HistoLensError(
            f"it is cut short or is not JSON (line {error.lineno}, column {error.colno})"
        ) from error
    except UnicodeDecodeError as error:
        raise HistoLensError("it is not UTF-8 text, as GeoJSON must be") from error
    except HistoLensError:
        raise
    except (RecursionError, ValueError) as error:
        raise HistoLensError("it is nested too deeply, or holds an endless number") from error


def _parse(content: bytes, progress: Progress, nuclei: bool) -> Outlines:
    collector = Collector()
    expected, done = content.count(b'"Feature"') or 1, 0

    # Features are packed as the parser completes them, so the document is never whole in memory.
    def take(item: dict[str, Any]) -> object:
        nonlocal done
        if item.get("type") != "Feature":
            return item
        if done % 4096 == 0:
            progress(min(done / expected, 1), "Reading outlines")
        done += 1
        if nuclei and item.get("nucleusGeometry"):
            item["geometry"] = item["nucleusGeometry"]
        _add_feature(collector, item, done)
        return _TAKEN

    document = json.loads(content, object_hook=take)
    header = None
    if isinstance(document, dict) and isinstance(document.get("features"), list):
        header, document = document.get("histolens"), document["features"]
    for number, item in enumerate(document if isinstance(document, list) else [document], 1):
        if item is _TAKEN:
            continue
        if not (isinstance(item, dict) and item.keys() & {"geometry", "coordinates", "geometries"}):
            raise HistoLensError("it holds JSON, but not GeoJSON annotations")
        _add_feature(collector, item if "geometry" in item else {"geometry": item}, number)
    if not nuclei:
        _promote_main_type(collector)
    return replace(collector.finish(), shape=_stated_shape(header))


def _promote_main_type(collector: Collector) -> None:
    """In a file without annotations, the coarsest detections stand for them."""
    kinds = {name: object_type(name) for name in collector.colours}
    main = next((kind for kind in OBJECT_ENDINGS if kind in kinds.values()), "annotation")
    ending = OBJECT_ENDINGS[main]
    if ending:
        collector.rename({name: name.removesuffix(ending) for name in kinds})
    if apart := [name for name, kind in kinds.items() if kind != main]:
        collector.remarks.append(f"Kept apart, and not ROI unless chosen: {listed(apart)}.")


def _stated_shape(header: Any) -> tuple[int, int] | None:
    """The size of the image, which only files that HistoLens wrote state."""
    match header:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise HistoLensError("it was saved by a newer HistoLens. Update HistoLens to open it")
        case {"height": int(height), "width": int(width)} if height > 0 and width > 0:
            return height, width
    return None


def _add_feature(collector: Collector, feature: dict[str, Any], number: int) -> None:
    try:
        if geometry := feature["geometry"]:
            polygons = _polygons(geometry, collector)
            collector.add(polygons, *_classification(feature))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise HistoLensError(
            f"object {number} is damaged. It needs a GeoJSON geometry of [x, y] numbers"
        ) from error


def _polygons(geometry: dict[str, Any], collector: Collector) -> list[Any]:
    """The polygons of a geometry. Its points and lines are counted."""
    match geometry:
        case {"type": "Polygon", "coordinates": list(rings)}:
            return [rings]
        case {"type": "MultiPolygon", "coordinates": list(polygons)}:
            return polygons
        case {"type": "GeometryCollection", "geometries": list(members)}:
            return [polygon for member in members for polygon in _polygons(member, collector)]
        case {"type": "Point"}:
            collector.points += 1
        case {"type": "MultiPoint", "coordinates": list(points)}:
            collector.points += len(points)
        case {"type": "LineString"}:
            collector.lines += 1
        case {"type": "MultiLineString", "coordinates": list(lines)}:
            collector.lines += len(lines)
        case _:
            raise ValueError("unknown geometry")
    return []


def _classification(feature: dict[str, Any]) -> tuple[str, Colour | None]:
    """The class of a feature, and the colour of that class."""
    properties = feature.get("properties") or {}
    stated = (properties.get(key) for key in ("objectType", "object_type", "type"))
    kind = _OBJECT_TYPES.get(str(next(filter(None, stated), feature.get("id"))), "annotation")
    found = properties.get("classification") or {}
    if isinstance(found, str) and found.lstrip().startswith(("{", "[")):
        # GeoPandas and other table tools save a nested value as text.
        with suppress(ValueError):
            found = json.loads(found)
    if not isinstance(found, dict):
        found = {"names": found} if isinstance(found, list) else {"name": found}
    name = found.get("name")
    if name is None:
        name = ": ".join(found.get("names") or ())
    # The names of cells and cores are serial numbers, not classes.
    if not str(name).strip() and kind == "annotation":
        name, found = properties.get("name") or "", properties
    colour = _colour(found.get("color", found.get("colorRGB")))
    return (str(name).strip() or UNCLASSIFIED) + OBJECT_ENDINGS[kind], colour


def _colour(value: Any) -> Colour | None:
    match value:
        case [int() | float() as red, green, blue, *_]:
            return int(red) & 255, int(green) & 255, int(blue) & 255
        case int() | float():
            return unpack_colour(int(value))
    return None
