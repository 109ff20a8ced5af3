"""Real pip, in a throw-away environment without one, on a folder of stand-in wheels."""

import http.server
import json
import os
import shutil
import site
import subprocess
import sys
import threading
import tomllib
import venv
import zipfile
from dataclasses import replace
from pathlib import Path

import lazy_loader
import packaging
import platformdirs
import pytest

import histolens as hl
from histolens.desktop import installing
from histolens.desktop.add_ons import ADD_ONS, DEEP

PROGRAM = """
import json, sys
import loaded
from dataclasses import replace
from histolens.common.errors import Cancelled, describe
from histolens.desktop.add_ons import DEEP
from histolens.desktop.installing import PAST_CANCELLING, install

def progress(fraction, message):
    if fraction and sys.argv[2] == ("early" if fraction < PAST_CANCELLING else "late"):
        raise Cancelled

add_on = replace(DEEP, extra=sys.argv[1], modules=(sys.argv[1],), disk_mb=1)
assert not add_on.is_installed
try:
    said = install(add_on, progress)
    __import__(sys.argv[1])
except Exception as error:
    said = describe(error)
print(json.dumps([said, add_on.is_installed]))
"""


def files_of(name, version, requires=(), code=""):
    info = f"{name}-{version}.dist-info"
    about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}.py": code,
        f"{info}/METADATA": "\n".join(about + [f"Requires-Dist: {line}" for line in requires]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    return files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))}


class Environment:
    def __init__(self, folder):
        self.folder, self.wheels = folder, folder / "wheels"
        home = folder / "Dr Søn's venv"
        venv.create(home, symlinks=os.name != "nt")
        self.python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        (self.packages,) = [p for p in map(Path, site.getsitepackages([home])) if "-" in p.name]
        extras = ("deep", "late", "greedy", "absent", "broken", "slow")
        declared = ["idle<3", *(f"{name}; extra == '{name}'" for name in extras)]
        for files in (
            files_of("napari_histolens", 1, declared),
            *(files_of(name, 1) for name in ("loaded", "idle")),
        ):
            for name, text in files.items():
                (self.packages / name).parent.mkdir(exist_ok=True)
                (self.packages / name).write_text(text)
        for library in (lazy_loader, packaging, platformdirs):
            shutil.copytree(library.__path__[0], self.packages / library.__name__)
        self.wheels.mkdir()
        self.add_wheel("deep", 1, ["loaded", "idle>=2"])
        self.add_wheel("deep", 2, ["loaded>=2"])
        self.add_wheel("greedy", 1, ["loaded>=2"])
        self.add_wheel("broken", 1, code="raise OSError('a DLL is missing')")
        for name, version in (("loaded", 2), ("idle", 2), ("idle", 3), ("late", 1)):
            self.add_wheel(name, version)

    def add_wheel(self, name, version, requires=(), code=""):
        with zipfile.ZipFile(self.wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files_of(name, version, requires, code).items():
                wheel.writestr(path, text)

    def install(self, extra, cancel="never", **pip):
        scratch = self.folder / "temporary"
        scratch.mkdir(exist_ok=True)
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith("PIP_")}
        source = pip or {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": self.wheels.as_uri()}
        settings = {
            "PYTHONPATH": str(Path(hl.__path__[0]).parent),
            "PIP_CONFIG_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "TMPDIR": str(scratch),
        }
        if (Path(settings["PYTHONPATH"]) / "numpy").exists():
            # HistoLens is installed among the real libraries, which must stay out of sight.
            shutil.copytree(hl.__path__[0], self.packages / "histolens", dirs_exist_ok=True)
            settings["PYTHONPATH"] = ""
        command = [self.python, "-c", PROGRAM, extra, cancel]
        answer = subprocess.check_output(command, env=inherited | settings | source)
        assert not list(scratch.iterdir())
        return tuple(json.loads(answer))

    def versions(self):
        return {path.name.removesuffix(".dist-info") for path in self.packages.glob("*.dist-info")}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("add-on"))


@pytest.fixture
def server():
    """An index whose only wheel never finishes, and which drops every other request."""
    ended = threading.Event()

    class Index(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if "slow" in self.path:
                is_wheel = self.path.endswith(".whl")
                body = bytes(3_000_000) if is_wheel else b'<a href="slow-1-py3-none-any.whl">a</a>'
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.send_header("Content-Length", str(len(body) + is_wheel))
                self.end_headers()
                self.wfile.write(body)
                ended.wait(200 * is_wheel)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as index:
        threading.Thread(target=index.serve_forever).start()
        yield f"http://127.0.0.1:{index.server_port}"
        ended.set()
        index.shutdown()


def test_it_installs_without_replacing_what_is_loaded_or_breaking_the_rest(environment):
    assert environment.install("deep") == ("The add-on is installed, and ready to use.", True)
    assert environment.versions() >= {"deep-1", "loaded-1", "idle-2"}


@pytest.mark.parametrize(
    ("extra", "words"), [("greedy", "other versions of libraries"), ("absent", "not available")]
)
def test_what_cannot_be_installed_says_why(environment, extra, words):
    said, is_installed = environment.install(extra)
    assert words in said and not is_installed and "loaded-1" in environment.versions()


def test_an_add_on_that_does_not_load_is_not_called_ready(environment):
    said, _ = environment.install("broken")
    assert "does not load" in said and "a DLL is missing" in said


def test_without_a_connection_it_says_so(environment, server):
    assert "Connect to the internet" in environment.install("absent", PIP_INDEX_URL=server)[0]


def test_cancelling_a_download_leaves_nothing(environment, server):
    assert environment.install("slow", "early", PIP_INDEX_URL=server) == ("Cancelled.", False)


def test_cancelling_too_late_leaves_a_whole_add_on(environment):
    assert environment.install("late", "late")[1]


def test_no_rights_and_no_room_are_told_before_any_download(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "base_prefix", "another")
    monkeypatch.setattr(installing.sysconfig, "get_path", lambda _: tmp_path / "closed")
    with pytest.raises(hl.HistoLensError, match="may not change"):
        installing.install(DEEP)
    (tmp_path / "closed").mkdir()
    with pytest.raises(hl.HistoLensError, match="MB free"):
        installing.install(replace(DEEP, disk_mb=10**12))


@pytest.mark.parametrize("extra", ADD_ONS)
def test_the_requirements_are_those_of_the_extra(extra):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    declared = project["project"]["optional-dependencies"][extra]
    assert sorted(installing.requirements_of(extra)) == sorted(declared)
    assert ADD_ONS[extra].advice.endswith(f" -m histolens install {extra}")
