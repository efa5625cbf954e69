"""Work that takes memory until Ray kills it, on a Ray that lets it have a few gigabytes."""

import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from ray._common.utils import get_system_memory
from ray._private.utils import get_used_memory

from infra.cluster.start import private_ray
from infra.cluster.tuning import DIED
from infra.cluster.work import Resources
from tests.runs.test_cluster import Sum, TrialSum, schedule

ROOM = 5 * 2**29


class Hog(Sum):
    def compute(self, job):
        job.records.store.write(f"tries/{time.time_ns()}", b"")
        held = []
        for _ in range(20):
            held.append(b"x" * (ROOM // 16))
            time.sleep(0.1)
        time.sleep(60)
        raise AssertionError("Ray did not kill it")


class LoneTrial(TrialSum):
    resources = Resources(1, 2)


class HogTrial(Hog, LoneTrial):
    pass


@contextmanager
def cramped(**settings):
    if (limit := (get_used_memory() + ROOM) / get_system_memory()) > 0.7:
        pytest.skip("needs more free memory")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        with private_ray(num_cpus=2, _system_config={"memory_usage_threshold": limit, **settings}):
            yield


def test_a_task_is_not_tried_for_ever(tmp_path):
    with cramped():
        records, failures = schedule([hog := Hog("block", 1)], tmp_path)
    assert failures == {hog.key: "its machine ran out of memory"}
    assert len(records.store.list("tries")) <= 3


def test_a_trial_fails_alone(tmp_path):
    """Ray's older policy spares the Tuner here, as any does when the trial is on another node."""
    with cramped(worker_killing_policy_by_group=True):
        records, failures = schedule([hog := HogTrial("hog", 1), other := LoneTrial("other", 2)], tmp_path)
    assert failures == {hog.key: DIED}
    assert records[other.folder].facts["sum"] == 6
