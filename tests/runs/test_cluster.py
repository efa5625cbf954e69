"""Runs on a Ray that was there before: a submitted job, and graphs that no study makes yet."""

import io
import os
import shutil
import socket
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from infra.cluster.start import private_ray
from infra.cluster.work import Resources
from infra.errors import SetupError
from infra.records import Progress, Records
from infra.store import open_store
from orchestrator.provisions import Provisions
from orchestrator.scheduler import Scheduler
from orchestrator.stages.stage import Stage
from tests.helpers import POLYPLAB, polyplab
from tests.runs.conftest import small_study


@pytest.fixture(scope="module")
def dashboard(s3):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))  # workers import the toy stages from here
        with private_ray(include_dashboard=True, dashboard_port=port, num_cpus=2):
            yield f"http://127.0.0.1:{port}"


def test_a_submitted_job_on_s3_needs_no_source_folder_and_equals_the_local_run(
    dashboard, bucket, drawn, finished, tmp_path
):
    store = f"s3://{bucket}/store"
    shutil.copytree(drawn, tmp_path / "data")
    polyplab("plan", small_study(tmp_path, "data"), "--store", store)
    shutil.rmtree(tmp_path / "data")
    submit = [Path(POLYPLAB).with_name("ray"), "job", "submit", "--address", dashboard, "--working-dir", ".", "--"]
    job = [POLYPLAB, "run", "study.yaml", "--store", store]
    done = subprocess.run([*submit, *job], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    submitted = pd.read_csv(io.BytesIO(open_store(store).read("studies/test/results.csv")))
    assert submitted.equals(pd.read_csv(finished[0] / "polyplab-store/studies/test/results.csv"))
    assert subprocess.run([*submit, *job, "--set", "name=unplanned"], cwd=tmp_path, capture_output=True).returncode


@dataclass(frozen=True, eq=False)
class Sum(Stage):
    """Its own number plus those of its inputs."""

    kind = "set"
    runs_as = "task"

    number: int
    sources: tuple = ()

    @property
    def settings(self):
        return {"number": self.number}

    @property
    def inputs(self):
        return {each.name: each for each in self.sources}

    def compute(self, job):
        crashed = job.records.store.local_folder / f"crashed-{self.key}"
        if self.name == "dies once" and not crashed.exists():
            crashed.touch()
            os._exit(1)
        if self.name == "is preempted often" and (saved := Progress.read(job.records.store, self.folder).saved) < 3:
            Progress(saved=saved + 1).write(job.records.store, self.folder)
            raise ConnectionError
        return {
            "sum": 12 // self.number + sum(job.record(each).facts["sum"] for each in self.sources),
            "pid": os.getpid(),
        }


class TrialSum(Sum):
    kind = "trial"
    runs_as = "trial"


def schedule(targets, folder):
    from infra.cluster.client import Cluster

    with closing(Cluster()) as cluster:
        scheduler = Scheduler(records := Records(open_store(folder)), cluster, Provisions())
        scheduler.run(targets, lambda: None)
    return records, scheduler.failures


def test_a_trial_feeds_a_set_that_feeds_trials_whose_actors_are_reused(dashboard, tmp_path):
    import ray

    labelled = Sum("set", 2, (TrialSum("annotator", 1),))
    students = [TrialSum("student", number, (labelled,)) for number in (1, 2, 3, 4, 6, 12)]
    records, failures = schedule(students, tmp_path)
    assert not failures
    assert [records[each.folder].facts["sum"] for each in students] == [30, 24, 22, 21, 20, 19]
    assert len({records[each.folder].facts["pid"] for each in students}) <= 2
    assert ray.get(ray.remote(num_cpus=2)(lambda: "all free").remote(), timeout=60) == "all free"


class TrainedSum(Sum):
    kind = "generator"
    runs_as = "trainer"
    resources = Resources(1, 2)


def test_trials_that_wait_for_a_trainers_seats_share_their_actors_with_those_that_wait_for_its_samples(
    dashboard, tmp_path, monkeypatch
):
    monkeypatch.setattr("orchestrator.scheduler.GATHERING_SECONDS", 600)
    samples = Sum("set", 2, (TrainedSum("generator", 1),))
    trials = [TrialSum("trial", number, sources) for number in (1, 2, 3) for sources in ((), (samples,))]
    records, failures = schedule(trials, tmp_path)
    assert not failures
    assert len({records[each.folder].facts["pid"] for each in trials}) <= 2


def test_a_dead_worker_is_retried_and_a_failure_blocks_only_what_needs_it(dashboard, tmp_path):
    broken = Sum("divides by zero", 0)
    blocked, survivors = TrialSum("blocked", 1, (broken,)), [TrialSum("dies once", 3), Sum("dies once", 4)]
    survivors += [Sum("follows", 6, (TrialSum("is preempted often", 12),))]
    never = Sum("follows", 1, (failing := TrialSum("divides by zero", 0),))
    records, failures = schedule([blocked, never, *survivors], tmp_path)
    assert failures == dict.fromkeys([broken.key, failing.key], "ZeroDivisionError: division by zero")
    assert [records[each.folder].facts["sum"] for each in survivors] == [4, 3, 3]
    assert records.find(blocked.folder) is records.find(never.folder) is None


class Endless(Sum):
    kind = "trial"

    def compute(self, job):
        (job.seat.scratch / "began").touch()
        time.sleep(600)


@pytest.mark.parametrize("runs_as", ["trial", "trainer"])
def test_an_interrupted_run_leaves_nothing_on_a_ray_that_stays(dashboard, tmp_path, runs_as, monkeypatch):
    import ray

    from infra.cluster.client import Cluster

    monkeypatch.setattr(Endless, "runs_as", runs_as)
    cluster = Cluster()

    def tick():
        if (cluster.scratch / "began").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Scheduler(Records(open_store(tmp_path)), cluster, Provisions()).run([Endless("endless", 1)], tick)
    cluster.close()
    assert ray.get(ray.remote(num_cpus=2)(lambda: "all free").remote(), timeout=60) == "all free"
    assert {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}
    assert not cluster.scratch.exists()


def test_an_autoscaler_gets_time_for_a_gpu_node_but_not_for_ever(dashboard, tmp_path, monkeypatch):
    """The autoscaler is played by writing its configuration where it would."""
    import ray
    from ray.core.generated.autoscaler_pb2 import ClusterConfig
    from ray.experimental.internal_kv import _internal_kv_put

    from infra.cluster import client

    config = ClusterConfig(node_group_configs=[{"resources": {"CPU": 4, "GPU": 1}, "max_count": -1}])
    place = {
        "namespace": ray._raylet.GCS_AUTOSCALER_STATE_NAMESPACE,
        "key": ray._raylet.GCS_AUTOSCALER_CLUSTER_CONFIG_KEY,
    }
    _internal_kv_put(value=config.SerializeToString(), **place)
    cluster = client.Cluster()
    _internal_kv_put(value=b"", **place)
    cluster.check("The trial", wanted := Resources(64, None, None))
    cluster.watch({wanted: "The trial"})
    monkeypatch.setattr(client, "WAIT_SECONDS", 0)
    with pytest.raises(SetupError, match=r"each with 4 CPU and 1 GPU, but there is room for 0.* No node came"):
        cluster.watch({wanted: "The trial"})
    cluster.close()
