"""Outlines that were drawn in several strokes of ImageScope's pen."""

import math
from typing import NamedTuple

import numpy as np

_OPEN_GAP = 0.25
"""A pen stroke is open if its ends are further apart than this share of its length."""
_REACH = 30
"""Pixels. Ends this near each other meet, as in ASAP."""
_REACH_SHARE = 0.1
"""Long strokes are drawn zoomed out, so their ends also meet within this share of their span."""
_NEIGHBOURS = 6


class PenStroke(NamedTuple):
    """The (x, y) vertices of a stroke, and the text that was typed for it."""

    vertices: list[list[float]]
    text: str


def is_open(vertices: list[list[float]]) -> bool:
    """Whether closing a stroke adds a side that nobody drew."""
    steps = np.hypot(*np.diff(vertices, axis=0, append=vertices[:1]).T)
    gap, drawn = steps[-1], steps[:-1]
    # A polygon of a few clicks has long sides all round; a pen stroke has one only if it is open.
    return len(drawn) > 1 and bool(gap > max(_OPEN_GAP * drawn.sum(), 3 * drawn.max()))


def joined(strokes: list[PenStroke]) -> list[PenStroke]:
    """The strokes, with those whose ends meet made one, in whatever order and direction."""
    partner = _meeting_ends(strokes)
    outlines, taken = [], set()
    for index in range(len(strokes)):
        if index in taken:
            continue
        # Back to the loose end of the chain, or once round a ring.
        end: int | None = 2 * index
        while end in partner and partner[end] // 2 != index:
            end = partner[end] ^ 1
        vertices, text = [], ""
        while end is not None and end // 2 not in taken:
            taken.add(end // 2)
            stroke = strokes[end // 2]
            vertices += stroke.vertices[:: -1 if end % 2 else 1]
            text, end = text or stroke.text, partner.get(end ^ 1)
        outlines.append(PenStroke(vertices, text))
    return outlines


def _meeting_ends(strokes: list[PenStroke]) -> dict[int, int]:
    """The end that each end meets, nearest first. Stroke n has the ends 2n and 2n + 1."""
    spans = [math.dist(stroke.vertices[0], stroke.vertices[-1]) for stroke in strokes]
    loose = [n for n, span in enumerate(spans) if span > _REACH or is_open(strokes[n].vertices)]
    if len(loose) < 2:
        return {}
    from scipy.spatial import KDTree

    ends = [2 * n + side for n in loose for side in (0, 1)]
    points = [strokes[end // 2].vertices[-(end % 2)] for end in ends]
    distances, nearest = KDTree(points).query(points, min(_NEIGHBOURS, len(ends)))
    partner: dict[int, int] = {}
    for flat in np.argsort(distances, axis=None, stable=True).tolist():
        one, other = ends[flat // nearest.shape[1]], ends[nearest.flat[flat]]
        pair = one // 2, other // 2
        if pair[0] == pair[1] or one in partner or other in partner:
            continue
        reach = max(_REACH, _REACH_SHARE * min(spans[n] for n in pair))
        if distances.flat[flat] < reach and len({strokes[n].text for n in pair} - {""}) < 2:
            partner[one], partner[other] = other, one
    return partner
