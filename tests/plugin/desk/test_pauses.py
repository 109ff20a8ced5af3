import gc
import sys
import weakref

import napari
import numpy as np
import pytest
from qtpy.QtCore import QCoreApplication, QEvent

from histolens.plugin.separation.separation_widget import SeparationWidget
from tests.plugin.driving import Driver

pytestmark = pytest.mark.window


def test_a_layer_from_before_the_first_widget_is_still_freed(viewer, user):
    pixels = weakref.ref(viewer.add_image(np.eye(8)).data)
    user.dock(SeparationWidget)
    assert gc.get_freeze_count() > 100_000
    viewer.layers.pop()
    user.settle()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    assert pixels() is None


def test_closing_the_window_leaves_python_as_it_was(qtbot, monkeypatch, caplog):
    usual, viewer = sys.getswitchinterval(), napari.Viewer(show=False)
    Driver(viewer, qtbot, monkeypatch).dock(SeparationWidget)
    assert sys.getswitchinterval() < usual and not caplog.records
    viewer.close()
    assert (sys.getswitchinterval(), gc.get_freeze_count()) == (usual, 0)
