"""Reading and writing GeoJSON, with classes as QuPath has stored them since version 0.2."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from histolens.annotations.exchange.collector import UNCLASSIFIED, Collector, unpack_colour
from histolens.annotations.exchange.outlines import Colour, Outlines
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress

FORMAT_VERSION = 1

_TAKEN = object()
"""Stands in the parsed document for a feature that the collector has."""


def format_geojson(batches: Iterable[Outlines]) -> Iterator[str]:
    """One feature collection, a region at a time, from batches of one image's outlines."""
    import shapely

    yield '{"type":"FeatureCollection","features":['
    header, comma = {"format_version": FORMAT_VERSION}, ""
    for outlines in batches:
        shapes = outlines.polygons.to_shapely()
        single = shapely.get_num_geometries(shapes) == 1
        shapes[single] = shapely.get_geometry(shapes[single], 0)
        classes = [_properties(name, colour) for name, colour in outlines.colours.items()]
        for text, index in zip(shapely.to_geojson(shapes), outlines.class_of_region, strict=True):
            yield f'{comma}\n{{"type":"Feature","geometry":{text},"properties":{classes[index]}}}'
            comma = ","
        if outlines.shape:
            header |= {"width": int(outlines.shape[1]), "height": int(outlines.shape[0])}
    yield f'\n],"histolens":{_compact(header)}}}\n'


def _properties(name: str, colour: Colour | None) -> str:
    properties: dict[str, Any] = {"objectType": "annotation"}
    if name != UNCLASSIFIED:
        properties["classification"] = {"name": name} | ({"color": colour} if colour else {})
    return _compact(properties)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def parse_geojson(content: bytes, progress: Progress) -> Outlines:
    """Read a feature collection, a list of features, one feature or a bare geometry."""
    try:
        return _parse(content, progress)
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


def _parse(content: bytes, progress: Progress) -> Outlines:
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
        _add_feature(collector, item, done)
        return _TAKEN

    document = json.loads(content, object_hook=take)
    header = None
    if isinstance(document, dict) and isinstance(document.get("features"), list):
        header, document = document.get("histolens"), document["features"]
    for number, item in enumerate(document if isinstance(document, list) else [document], 1):
        if item is _TAKEN:
            continue
        if not isinstance(item, dict) or not item.keys() & {
            "geometry",
            "coordinates",
            "geometries",
        }:
            raise HistoLensError("it holds JSON, but not GeoJSON annotations")
        _add_feature(collector, item if "geometry" in item else {"geometry": item}, number)
    return replace(collector.finish(), shape=_stated_shape(header))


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
            collector.add(polygons, *_classification(feature.get("properties") or {}))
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


def _classification(properties: dict[str, Any]) -> tuple[str, Colour | None]:
    """The class of a feature, and the colour of that class."""
    found = properties.get("classification") or {}
    if not isinstance(found, dict):
        found = {"names": found} if isinstance(found, list) else {"name": found}
    name = found.get("name")
    if name is None:
        name = ": ".join(found.get("names") or ())
    return str(name).strip() or UNCLASSIFIED, _colour(found.get("color", found.get("colorRGB")))


def _colour(value: Any) -> Colour | None:
    match value:
        case [int() | float() as red, green, blue, *_]:
            return int(red) & 255, int(green) & 255, int(blue) & 255
        case int() | float():
            return unpack_colour(int(value))
    return None
