"""What becomes of a worker's process. The GPU is one that Ray is only told of."""

import time
from pathlib import Path

import psutil
import pytest

from infra.cluster.start import private_ray
from infra.cluster.work import Resources
from tests.cluster.servers import until
from tests.runs.test_cluster import Sum, TrialSum, schedule


class OnGpu(Sum):
    resources = Resources(gpus=1)


class StallsOnce(TrialSum):
    def compute(self, job):
        job.seat.is_stopping()
        if not job.records.store.read("stalled"):
            job.records.store.write("stalled", b"yes")
            time.sleep(3600)
        return super().compute(job)


@pytest.fixture(scope="module")
def context():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        with private_ray(num_cpus=2, num_gpus=1) as context:
            yield context


def test_a_task_on_a_gpu_takes_its_process_with_it(context, tmp_path):
    records, _ = schedule([stage := OnGpu("block", 1)], tmp_path)
    until(lambda: not psutil.pid_exists(records[stage.folder].facts["pid"]))


def test_a_stalled_training_is_ended_and_tried_again(context, tmp_path, monkeypatch):
    monkeypatch.setenv("POLYPLAB_STALL_SECONDS", "3")
    records, failures = schedule([stage := StallsOnce("trial", 1)], tmp_path)
    assert not failures and records[stage.folder].facts["sum"] == 12


def test_other_users_cannot_enter_a_private_rays_folder(context):
    assert Path(context.address_info["session_dir"]).parents[1].stat().st_mode & 0o777 == 0o700
