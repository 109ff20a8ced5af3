"""Running the small networks that ship with HistoLens, by OpenCV."""

import os
import threading
import time
from pathlib import Path

import cv2
import numpy as np

# A network keeps its intermediate results, so threads cannot share one.
_this_thread = threading.local()
_callers: set[int] = set()


def run_network(weights: Path, planes: np.ndarray) -> np.ndarray:
    """The output of an ONNX file for float32 (1, channels, rows, columns). Safe in any thread."""
    networks = vars(_this_thread)
    if str(weights) not in networks:
        networks[str(weights)] = cv2.dnn.readNetFromONNX(np.fromfile(weights, np.uint8))
        _callers.add(threading.get_native_id())
    networks[str(weights)].setInput(planes)
    return networks[str(weights)].forward()


def _let_threads_end() -> None:
    """A thread holds OpenCV's lock for a moment after `join`. A process forked then would hang."""
    ended = _callers - {thread.native_id for thread in threading.enumerate()}
    _callers.difference_update(ended)
    deadline = time.monotonic() + 0.2
    while time.monotonic() < deadline and any(Path(f"/proc/self/task/{n}").exists() for n in ended):
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_let_threads_end)
