"""Draws a labels layer as outlines. The graphics card finds the edges among the screen's pixels,
so they have one width at every zoom, follow the brush at once, and cost a pan no work."""

from typing import Any

import numpy as np
from vispy.gloo import Texture2D
from vispy.visuals.shaders import Function

from histolens.annotations.labels.layer_values import WET, class_number, proposed_value
from histolens.annotations.labels.states import State

_PROPOSED, _DRAWN, _NOT_ROI, _WET, _IGNORED = 1, 2, 3, 4, 5
"""The shader's `kind`."""

_SHADER = """
void outline(vec2 here) {
    // From one pixel of the screen to the next, in the texture.
    vec2 dx = dFdx(here) * $ratio, dy = dFdy(here) * $ratio;
    if (gl_FragColor.a == 0.0) discard;
    float own = texture2D($labels, here).r;
    vec2 a = dx + dy, b = dx - dy;
    vec4 near = vec4(notEqual(vec4(own), vec4(
        texture2D($labels, here + 2.0 * a).r, texture2D($labels, here - 2.0 * a).r,
        texture2D($labels, here + 2.0 * b).r, texture2D($labels, here - 2.0 * b).r)));
    vec4 far = vec4(notEqual(vec4(own), vec4(
        texture2D($labels, here + 4.0 * dx).r, texture2D($labels, here - 4.0 * dx).r,
        texture2D($labels, here + 4.0 * dy).r, texture2D($labels, here - 4.0 * dy).r)));
    int kind = int(texture2D($kinds, vec2((own * 255.0 + 0.5) / 256.0, 0.5)).r * 255.0 + 0.5);
    bool is_accepted = kind == 2 && texture2D($accepted, here).r > 0.0;

    vec2 at = floor(gl_FragCoord.xy / $ratio);
    vec3 colour = gl_FragColor.rgb;
    // A speck has no room for dashes or a lining.
    bool is_thin = far.x * far.y + far.z * far.w > 0.0;
    bool is_drawn = kind != 1 && !is_accepted;
    vec4 drawn = vec4(colour, kind == 4 ? 0.3 : 0.0);
    float stripe = mod(at.x + (kind == 2 ? at.y : -at.y) + 0.5, 14.0);
    if (kind == 5) {
        drawn.a = stripe < 1.0 ? 0.35 : 0.0;
    } else if (near != vec4(0.0)) {
        float along = far.x + far.y > far.z + far.w ? at.y : at.x;
        bool is_gap = kind == 1 && !is_thin && mod(along + 0.5, 10.0) > 6.0;
        drawn = is_gap ? vec4(1.0, 1.0, 1.0, 0.85) : vec4(colour, 1.0);
    } else if (far != vec4(0.0) && !(is_drawn && $fill > 0.0)) {
        // A pale lining sets the line off from dark tissue. A bold one stands in for hatching.
        drawn = is_drawn ? vec4(colour, 0.55) : vec4(mix(colour, vec3(1.0), 0.7), 0.6);
    } else if (is_drawn) {
        if (stripe < 1.0 && $fill > 0.0) drawn = vec4(colour, 0.9);
    } else if ($fill > 0.0) {
        // Dots say which side is inside. Even a faint tint of green would turn pink tissue grey.
        vec2 cell = abs(mod(at + vec2(9.0 * floor(at.y / 18.0), 0.0) + 0.5, 18.0) - 9.0);
        if (cell.x < 1.0 && cell.y < 1.0) drawn = vec4(colour, 1.0);
        else if (cell.x + cell.y < 2.5) drawn = vec4(mix(colour, vec3(1.0), 0.6), 0.8);
    }
    gl_FragColor = drawn;
}
"""


def _kinds() -> np.ndarray:
    kinds = np.full((1, 256), _NOT_ROI, np.uint8)
    for value in range(WET):
        if number := class_number(value):
            kinds[0, value] = _PROPOSED if value == proposed_value(number) else _DRAWN
    kinds[0, State.IGNORED] = _IGNORED
    kinds[0, WET:] = _WET
    return kinds


class OutlineFilter:
    """Proposals are dashed, accepted areas are solid, and strokes are hatched."""

    def __init__(self, node: Any) -> None:
        self._shader = Function(_SHADER)
        self.node = node
        self._has_accepted = False
        self._accepted = Texture2D(np.zeros((1, 1), np.uint8), interpolation="nearest")
        self._shader["labels"], self._shader["accepted"] = node._texture, self._accepted
        self._shader["kinds"] = Texture2D(_kinds(), interpolation="nearest")
        self.set_style(is_filled=True, pixel_ratio=1)
        # Early, so that vispy's filter for the layer's opacity comes after it.
        node._get_hook("frag", "post").add(self._shader("v_texcoord"), position=1)

    def set_style(self, *, is_filled: bool, pixel_ratio: float) -> None:
        """`pixel_ratio` keeps the lines as wide on a dense screen."""
        self._shader["fill"] = float(is_filled)
        self._shader["ratio"] = float(pixel_ratio)
        self.node.update()

    def set_accepted(self, accepted: np.ndarray | None) -> None:
        """Which cells of the layer were accepted rather than drawn, if any."""
        if accepted is not None or self._has_accepted:
            cells = np.zeros((1, 1), np.uint8) if accepted is None else accepted.view(np.uint8)
            self._accepted.set_data(cells)
            self.node.update()
        self._has_accepted = accepted is not None
