"""The details of an unexpected error hold no word of the user's."""

import pickle
import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import histolens as hl
from histolens.batch import image_job
from histolens.cli import main
from histolens.common.faults import WorkerFault, fault_details, passed_through_histolens
from histolens.common.wording import listed

NAMES = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1)


def failure_about(name, monkeypatch):
    """An error with `name` in every place that Python has for one."""
    module = types.ModuleType(name)
    module.__file__ = f"/home/{name}/site-packages/{name}.py"
    monkeypatch.setitem(sys.modules, f"user {name}", module)
    kind = type(f"Of{name}", (KeyError,), {"__module__": f"user {name}"})
    setattr(module, kind.__name__, kind)
    posing = type(f"As{name}", (ValueError,), {"__module__": "numpy"})

    def script():
        try:
            raise OSError(13, name, name)
        except OSError as error:
            error.add_note(name)
            raise ExceptionGroup(name, [kind(name), posing(name)]) from error

    script.__code__ = script.__code__.replace(co_filename=module.__file__, co_name=name)
    try:
        np.apply_along_axis(lambda _: script(), 0, np.zeros(1))
    except ExceptionGroup as error:
        return error


@given(NAMES)
def test_the_details_are_the_same_whatever_the_names(monkeypatch, name):
    expected = fault_details(failure_about("other", monkeypatch))
    error = failure_about(name, monkeypatch)
    assert fault_details(error) == expected
    assert fault_details(pickle.loads(pickle.dumps(WorkerFault.of(error)))) == expected


def test_the_details_say_what_and_where_but_no_folder(monkeypatch):
    details = fault_details(failure_about("Doe", monkeypatch))
    for part in ("ExceptionGroup", "PermissionError (errno 13)", "KeyError", "\n  numpy/lib/"):
        assert part in details
    assert f"numpy {np.__version__}" in details
    for folder in (sys.prefix, hl.__path__[0], __file__):
        assert folder not in details and folder.replace("\\", "/") not in details


def test_errors_are_ours_only_if_our_code_was_running():
    with pytest.raises(TypeError) as ours:
        listed([1])
    with pytest.raises(ValueError) as theirs:
        np.stack([])
    assert passed_through_histolens(ours.value) and not passed_through_histolens(theirs.value)
    assert "histolens/common/wording.py:" in fault_details(ours.value)


def test_errors_that_cause_each_other_end():
    first, second = KeyError(), IndexError()
    first.__cause__, second.__cause__ = second, first
    assert fault_details(first).startswith("KeyError\nafter IndexError\n\n")


def test_a_command_ends_with_a_plain_message_and_the_details(monkeypatch, capsys):
    monkeypatch.setattr("histolens.desktop.launchers.add_launcher", lambda: {}["Jane Doe"])
    assert main(["launcher"]) == 1
    said = capsys.readouterr().err
    assert said.startswith("histolens: Unexpected error in HistoLens (KeyError).")
    assert "histolens/cli/setting_up.py:" in said
    assert "Jane" not in said and "Traceback" not in said


def test_a_batch_worker_sends_home_where_it_failed(monkeypatch):
    monkeypatch.setattr(image_job, "_run", lambda job: {}["Jane Doe"])
    with pytest.raises(WorkerFault) as raised:
        image_job.run_job(types.SimpleNamespace(one_core=False))
    sent = pickle.dumps(raised.value)
    assert b"Jane" not in sent and raised.value.__context__ is None
    assert "histolens/batch/image_job.py:" in fault_details(pickle.loads(sent))
