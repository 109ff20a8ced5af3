"""Fixtures import Qt when they run, so that a machine without it can skip this folder."""

import pytest

pytest.register_assert_rewrite("tests.plugin.monkey")


@pytest.fixture
def viewer(request, qtbot):
    """A real window for tests marked `window`, and otherwise a viewer without one."""
    from napari.components import ViewerModel

    from tests.plugin.driving import settle

    if request.node.get_closest_marker("window"):
        viewer = request.getfixturevalue("make_napari_viewer")(show=True)
        viewer.window.resize(1366, 768)
    else:
        viewer = ViewerModel()
    yield viewer
    viewer.layers.clear()
    settle()


@pytest.fixture
def session(viewer):
    from histolens.plugin.session import Session

    return Session.of(viewer)


@pytest.fixture
def user(viewer, session, qtbot, monkeypatch):
    from tests.plugin.driving import Driver

    return Driver(viewer, qtbot, monkeypatch)
