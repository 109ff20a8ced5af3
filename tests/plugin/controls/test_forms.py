from dataclasses import replace

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel

from histolens.common.parameter import Choice, Parameter, Switch, Text
from histolens.plugin.controls.forms import Form
from histolens.plugin.preferences import recall, remember

SIZE = Parameter(
    "size", "Size", "Wider than <b>.", 1, 100, unit="px", logarithmic=True, default=2.0
)
WIDTH = Parameter("width", "Width", "", 0.02, 80, unit="µm", decimals=4, blank="unknown")
KIND = Choice("kind", "Kind", "", {"a": "First", None: "Neither", False: "Never"}, default="a")
SETTINGS = (SIZE, WIDTH, KIND, Switch("on", "On", ""), Text("note", "Note", ""))
DEFAULTS = {"size": 2, "width": None, "kind": "a", "on": False, "note": ""}
EDITED = {"size": 10, "width": 0.62, "kind": None, "on": True, "note": "<i>"}


@pytest.fixture
def make_form(qtbot):
    def make():
        form = Form(*(replace(setting, remembered_as=setting.name) for setting in SETTINGS))
        qtbot.addWidget(form)
        return form

    return make


def texts(form):
    return [label.text() for label in form.findChildren(QLabel)]


def test_edits_are_reported_shown_and_remembered(make_form):
    form, reported = make_form(), {}
    assert form.values() == DEFAULTS
    form.changed.connect(reported.update)
    _, width, kind, on, note = (control.editor.native for control in form.controls.values())
    form.controls["size"].slider.setValue(500)
    width.selectAll()
    QTest.keyClicks(width, "0,62")
    QTest.keyClick(kind, Qt.Key.Key_Down)
    on.click()
    QTest.keyClicks(note, "<i>")
    assert reported == form.values() == make_form().values() == EDITED
    assert "10 px" in texts(form)
    assert "&lt;b&gt;" in form.controls["size"].toolTip()


def test_set_values_are_exact_and_are_not_edits(make_form):
    form, reported = make_form(), []
    form.changed.connect(reported.append)
    values = EDITED | {"size": 3.14159, "kind": False}
    form.set_values(values | {"other": 1})
    assert (form.values(), reported) == (values, [])
    form.set_values(DEFAULTS)
    assert form.controls["width"].editor.native.text() == "unknown"


def test_a_dragged_slider_keeps_its_value_and_is_remembered_on_release(make_form):
    form = make_form()
    control = form.controls["size"]
    control.slider.setSliderDown(True)
    control.slider.setValue(1000)
    control.set_value(5, "(auto)")
    assert (control.value(), recall("size")) == (100, None)
    control.slider.setSliderDown(False)
    assert recall("size") == 100
    control.set_value(5, "(auto)")
    assert "5 px (auto)" in texts(control)


def test_remembered_values_that_are_not_allowed_are_replaced(make_form):
    for key, value in {
        "size": 1e9,
        "width": "wide",
        "kind": "gone",
        "on": "yes",
        "note": 3,
    }.items():
        remember(key, value)
    assert make_form().values() == DEFAULTS | {"size": 100}
