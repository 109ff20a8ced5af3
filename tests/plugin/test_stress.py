"""Random use of every widget at once loses no edit, raises nothing and leaves no thread behind."""

import os
import threading

import pytest

from tests.plugin.monkey import Monkey
from tests.plugin.test_package import MANIFEST

SEEDS = [int(seed) for seed in os.environ.get("HISTOLENS_STRESS_SEEDS", "0").split()]
ROUNDS, STEPS = 6, 30


def own_threads():
    """All but the idle array pool, which is shared by the whole process."""
    names = [thread.name for thread in threading.enumerate()]
    return [name for name in names if name.startswith("histolens") and "pool" not in name]


@pytest.mark.window
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_use(viewer, npe2pm, user, tmp_path, caplog, seed):
    npe2pm.register(MANIFEST)
    monkey = Monkey(user, tmp_path, seed)
    originals = [path.read_bytes() for path in monkey.images]
    edits = monkey.keep_a_stroke, monkey.keep_a_cell, monkey.keep_a_ruler
    for number in range(ROUNDS):
        for _ in range(STEPS):
            monkey.step()
        monkey.do(edits[(seed + number) % len(edits)])
        if number == 0:
            monkey.do(monkey.open_study)
    viewer.layers.clear()
    user.settle()
    user.qtbot.waitUntil(lambda: not own_threads(), timeout=20_000)
    assert [record.exc_text for record in caplog.records if record.exc_info] == []
    assert [path.read_bytes() for path in monkey.images] == originals
