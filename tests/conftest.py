import importlib
import os
import shutil
import sys
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from histolens.batch.workers.processes import standby

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

HAS_WINDOW = sys.platform != "linux" or bool(os.environ.get("DISPLAY") or shutil.which("Xvfb"))
if not HAS_WINDOW:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

# A bare server lacks the system libraries that Qt links to, and pytest-qt would stop the run.
try:
    importlib.import_module("qtpy.QtWidgets")
except ImportError as error:
    QT_PROBLEM = str(error)
else:
    QT_PROBLEM = ""
    pytest_plugins = ["pytestqt.plugin"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


class NeedsQt(pytest.Directory):
    def collect(self):
        pytest.skip(f"Qt cannot be loaded here: {QT_PROBLEM}")


def pytest_collect_directory(path, parent):
    if QT_PROBLEM and path.name == "plugin":
        return NeedsQt.from_parent(parent, path=path)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("window") and (
        not HAS_WINDOW or os.environ.get("QT_QPA_PLATFORM") == "offscreen"
    ):
        pytest.skip("needs a display or Xvfb")


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True, scope="module")
def warm_workers(request):
    """A worker takes seconds to start on Windows, so there a module's runs share theirs."""
    folder = request.path.parent
    runs_batches = {"batch", "cli"} & {folder.name, folder.parent.name}
    # The tests of the workers themselves count them.
    is_shared = sys.platform == "win32" and runs_batches and folder.name != "workers"
    with standby() if is_shared else nullcontext():
        yield


@pytest.fixture(autouse=True)
def user_folder(tmp_path_factory, monkeypatch):
    """Keep settings, recovered work and launchers away from the real user's."""
    folder = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("HISTOLENS_HOME", str(folder))
    places = folder / "Desktop", folder / "Menu"
    monkeypatch.setattr("histolens.desktop.launchers._folders", lambda: places)
    # No click, however random, may install anything into the Python of the tests.
    monkeypatch.setattr("histolens.desktop.installing._run_pip", None)
    return folder
