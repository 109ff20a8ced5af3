"""The XML annotations of ASAP and of Aperio ImageScope."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import quoteattr

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from histolens.annotations.exchange.collector import (
    MAX_COORDINATE,
    UNCLASSIFIED,
    Collector,
    unpack_colour,
)
from histolens.annotations.exchange.geojson import colour_for
from histolens.annotations.exchange.outlines import Colour, Outlines, hex_of
from histolens.annotations.exchange.pen_strokes import PenStroke, is_open, joined
from histolens.annotations.labels.classes import plain_name
from histolens.common.errors import HistoLensError
from histolens.common.wording import counted

FORMAT_VERSION = 1

_RECTANGLE, _ELLIPSE, _ARROW, _RULER, _COUNTER = "12345"
_ELLIPSE_SIDES = 256


def format_imagescope(batches: Iterable[Outlines]) -> Iterator[str]:
    """ImageScope XML, a region at a time. Holes are negative regions in their class's layer."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<Annotations HistoLensFormatVersion="{FORMAT_VERSION}">\n'
    layer_ids, region_ids = count(1), count(1)
    for outlines in batches:
        for index, (name, colour) in enumerate(outlines.colours.items()):
            blue_first = int(hex_of((colour or colour_for(name))[::-1])[1:], 16)
            for polygons in _layers(outlines, index):
                yield (
                    f'<Annotation Id="{next(layer_ids)}" Name={quoteattr(plain_name(name))} '
                    f'LineColor="{blue_first}" Visible="1" Type="4"><Attributes/><Regions>\n'
                )
                for polygon in polygons:
                    for number, ring in enumerate((polygon.exterior, *polygon.interiors)):
                        yield _region(next(region_ids), ring.coords, is_negative=number > 0)
                yield "</Regions></Annotation>\n"
    yield "</Annotations>\n"


def _layers(outlines: Outlines, index: int) -> list[np.ndarray]:
    """The polygons of a class, by how many holes they lie in: a hole cuts its whole layer."""
    import shapely

    regions = np.flatnonzero(outlines.class_of_region == index)
    if not len(regions):
        return []
    polygons = shapely.get_parts(shapely.union_all(outlines.polygons.select(regions).to_shapely()))
    holes = [shapely.Polygon(ring) for polygon in polygons for ring in polygon.interiors]
    pairs = shapely.STRtree(polygons).query(np.array(holes, object), predicate="covers")
    depths = np.bincount(pairs[1], minlength=len(polygons))
    return [polygons[depths == depth] for depth in np.unique(depths)]


def _region(number: int, points: Iterable[tuple[float, float]], *, is_negative: bool) -> str:
    vertices = "".join(f'<Vertex X="{x:.12g}" Y="{y:.12g}" Z="0"/>' for x, y in points)
    return (
        f'<Region Id="{number}" DisplayId="{number}" Type="0" Text="" '
        f'NegativeROA="{int(is_negative)}"><Attributes/><Vertices>{vertices}</Vertices></Region>\n'
    )


def parse_xml(content: bytes) -> Outlines:
    """Read either format."""
    try:
        root = fromstring(content)
    except DefusedXmlException as error:
        raise HistoLensError("it defines XML entities, which annotation files never do") from error
    except (ParseError, LookupError, ValueError) as error:
        raise HistoLensError(f"it is cut short or is not XML ({error})") from error
    if root.get("HistoLensFormatVersion", str(FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise HistoLensError("it was saved by a newer HistoLens. Update HistoLens to open it")
    kind = root.tag.rpartition("}")[2]
    if kind == "ASAP_Annotations":
        return _asap(root)
    # HALO's files look the same, except that their vertices are called V.
    if kind == "Annotations" and root.find(".//{*}V") is None:
        return _imagescope(root)
    raise HistoLensError("it holds XML, but not annotations from ASAP or ImageScope")


def _asap(root: Element) -> Outlines:
    collector = Collector()
    groups = {group.get("Name"): group for group in root.iterfind(".//{*}Group")}
    for shape in root.iterfind(".//{*}Annotation"):
        where = f"annotation “{shape.get('Name', '')}”"
        nodes = shape.findall(".//{*}Coordinate")
        vertices = _vertices(nodes, where)
        if all("Order" in node.attrib for node in nodes):
            order = np.argsort([_number(node, "Order", where) for node in nodes], stable=True)
            vertices = [vertices[index] for index in order]
        kind, group = shape.get("Type"), shape.get("PartOfGroup", "None")
        if kind in ("Dot", "PointSet"):
            collector.points += len(vertices)
        elif kind == "Measurement":
            collector.lines += 1
        else:
            # A spline's points are joined by straight lines, as in the masks that ASAP makes.
            colour = _colour(groups.get(group, shape).get("Color", "").lstrip("#"), 16)
            name = "" if group == "None" else group.strip()
            collector.add([[vertices]], name or UNCLASSIFIED, colour)
    return replace(collector.finish(), in_scanner_frame=True)


def _imagescope(root: Element) -> Outlines:
    collector = Collector()
    open_strokes = joins = 0
    for number, layer in enumerate(root.iterfind("{*}Annotation"), 1):
        title = _layer_title(layer) or f"Layer {layer.get('Id', number)}"
        blue_first = _colour(layer.get("LineColor", ""), 10)
        colour = blue_first and blue_first[::-1]
        marks = [len(collector.names)]
        for negative in (False, True):
            shapes, strokes = [], []
            for region in layer.iterfind(".//{*}Region"):
                if (region.get("NegativeROA", "").strip().lower() in ("1", "true")) != negative:
                    continue
                where = f"region {region.get('Id', '')} of {title}"
                vertices = _vertices(region.findall(".//{*}Vertex"), where)
                kind = region.get("Type", "").strip()
                if kind == _COUNTER:
                    collector.points += len(vertices)
                elif kind in (_ARROW, _RULER):
                    collector.lines += 1
                elif vertices and kind in (_RECTANGLE, _ELLIPSE):
                    shapes.append((_outline(kind, vertices), _region_text(region)))
                elif vertices:
                    strokes.append(PenStroke(vertices, _region_text(region)))
            outlines = joined(strokes)
            joins += len(strokes) - len(outlines)
            open_strokes += sum(is_open(outline.vertices) for outline in outlines)
            for vertices, text in (*outlines, *shapes):
                collector.add([[vertices]], f"{title}: {text}" if text else title, colour)
            marks.append(len(collector.names))
        first, middle, last = marks
        if last > middle:
            collector.negatives.append((range(middle, last), range(first, middle)))
    if joins:
        collector.remarks.append(f"Joined to another at its end: {counted(joins, 'pen stroke')}.")
    if open_strokes:
        collector.remarks.append(
            f"Closed with a straight line: {counted(open_strokes, 'open pen stroke')}."
        )
    return collector.finish()


def _layer_title(layer: Element) -> str:
    """The layer's name, or that of its first attribute, which people type into instead."""
    titles = [layer.get("Name", "")]
    for attribute in layer.findall("{*}Attributes/{*}Attribute")[:1]:
        name = attribute.get("Name", "")
        titles.append(attribute.get("Value", "") if name == "Description" else name)
    return next(filter(None, map(str.strip, titles)), "")


def _region_text(region: Element) -> str:
    values = (node.get("Value", "") for node in region.iterfind("{*}Attributes/{*}Attribute"))
    return next(filter(None, map(str.strip, [region.get("Text", ""), *values])), "")


def _outline(kind: str, vertices: list[list[float]]) -> list[list[float]]:
    """Ellipses, and some rectangles, are stored as the corners of their box."""
    if kind == _ELLIPSE and len(vertices) <= 4:
        lowest, highest = np.min(vertices, axis=0), np.max(vertices, axis=0)
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_SIDES, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return (lowest + (highest - lowest) * (circle + 1) / 2).tolist()
    if kind == _RECTANGLE and len(vertices) == 2:
        (left, top), (right, bottom) = vertices
        return [[left, top], [right, top], [right, bottom], [left, bottom]]
    return vertices


def _vertices(nodes: list[Element], where: str) -> list[list[float]]:
    return [[_number(node, "X", where), _number(node, "Y", where)] for node in nodes]


def _number(node: Element, attribute: str, where: str) -> float:
    text = node.get(attribute, "")
    try:
        # Both programs write decimal commas under some system languages, and never thousands.
        number = float(text.replace(",", "."))
    except ValueError:
        number = np.nan
    if not abs(number) <= MAX_COORDINATE:
        raise HistoLensError(f"in {where}, {attribute} should be a number but is “{text[:40]}”")
    return number


def _colour(text: str, base: int) -> Colour | None:
    try:
        return unpack_colour(int(text, base))
    except ValueError:
        return None
