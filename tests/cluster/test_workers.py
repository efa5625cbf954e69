"""What becomes of a worker's process. The GPU is one that Ray is only told of."""

import time
from pathlib import Path

import psutil
import pytest
import ray

from infra.cluster.start import private_ray
from infra.cluster.work import Resources
from infra.errors import SetupError
from tests.cluster.servers import until
from tests.runs.conftest import alive
from tests.runs.test_cluster import Sum, TrainedSum, TrialSum, schedule


class OnGpu(Sum):
    resources = Resources(gpus=1)


class StallsOnce(TrialSum):
    def compute(self, job):
        job.seat.is_stopping()
        if not job.records.store.read("stalled"):
            job.records.store.write("stalled", b"yes")
            time.sleep(3600)
        return super().compute(job)


class KillsOnce:
    """Among this Ray's workers, those whose title holds the stage's name."""

    resources = Resources(1, 2)

    def compute(self, job):
        if not job.records.store.read("killed"):
            job.records.store.write("killed", b"yes")
            raylet = next(each for each in psutil.Process().parents() if each.name() == "raylet")
            for each, title in alive(raylet.children(recursive=True)).items():
                if title.startswith(f"ray::{self.name}"):
                    each.kill()
            time.sleep(3600)
        return super().compute(job)


class KillingTrial(KillsOnce, TrialSum):
    pass


class KillingTrainer(KillsOnce, TrainedSum):
    pass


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


@pytest.mark.parametrize(
    "stage",
    [
        *(KillingTrial(title, 1) for title in ("run_trials", "Board")),
        *(KillingTrainer(title, 1) for title in ("run_trainer", "TrainController")),
    ],
    ids=lambda stage: stage.name,
)
def test_a_coordinators_death_ends_the_run_and_frees_its_seats_for_the_next(context, tmp_path, stage):
    with pytest.raises(SetupError, match="coordinates"):
        schedule([stage], tmp_path)
    assert {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}
    records, failures = schedule([stage], tmp_path)
    assert not failures and records[stage.folder].facts["sum"] == 12


def test_other_users_cannot_enter_a_private_rays_folder(context):
    assert Path(context.address_info["session_dir"]).parents[1].stat().st_mode & 0o777 == 0o700
