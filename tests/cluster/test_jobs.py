"""Submitted jobs, through faults. Each must end as the local run did."""

import json
import subprocess
import time
import urllib.request
from collections import Counter
from contextlib import suppress

import pytest
from mlflow import MlflowClient

from infra.store import open_store
from tests.cluster import servers
from tests.cluster.braked import brake
from tests.cluster.servers import BIN, until
from tests.helpers import polyplab
from tests.runs.conftest import alive

DASHBOARD = f"http://127.0.0.1:{servers.DASHBOARD}"
pytestmark = pytest.mark.timeout(1200)


def live_nodes():
    with suppress(OSError):
        token = {"Authorization": f"Bearer {servers.SECRETS['RAY_AUTH_TOKEN']}"}
        answer = urllib.request.urlopen(urllib.request.Request(f"{DASHBOARD}/api/v0/nodes", headers=token))
        nodes = json.load(answer)["data"]["result"]["result"]
        return sum(node["state"] == "ALIVE" for node in nodes)


class Job:
    def __init__(self, lab, study, name, *overrides, store=None):
        self.lab, self.study, self.name = lab, study, name
        self.store = open_store(store or f"s3://lab/{name}")
        self.options = ["--store", self.store.uri, *(f"--set={each}" for each in (f"name={name}", *overrides))]
        polyplab("plan", study, *self.options)
        self.log = lab.disks / f"{name}.log"

    def submit(self):
        for worker in self.lab.workers:
            worker.start()
        until(lambda: live_nodes() == 3)
        submit = [BIN / "ray", "job", "submit", "--address", DASHBOARD, "--working-dir", "."]
        command = [*submit, "--runtime-env-json", self.lab.environment, "--", "polyplab", "run", "study.yaml"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen([*command, *self.options], cwd=self.study.parent, stdout=log, stderr=log)
        return self

    def when_saved(self, kind, count=1):
        """Wait until so many generators or trials have a new checkpoint."""

        def checkpoints():
            assert self.process.poll() is None, self.log.read_text()
            return {pair for pair in self.store.versions(kind).items() if pair[0].endswith("/checkpoint")}

        earlier = checkpoints()
        until(lambda: len(dict(checkpoints() - earlier)) >= count)

    def kill(self, title):
        families = [each for node in (self.lab.head, *self.lab.workers) for each in node.family()]
        victims = [each for each, command in alive(families).items() if title in command and "sh -c" not in command]
        victims[-1].kill()

    def manifests(self, kind):
        return [self.store.read_json(path) for path in self.store.list(kind) if path.endswith("manifest.json")]

    def ends_as(self, local):
        assert self.process.wait() == 0, self.log.read_text()
        assert self.store.read(f"studies/{self.name}/results.csv") == (local / "studies/test/results.csv").read_bytes()
        for kind in ("generator", "block", "trial", "scores"):
            ours, theirs = (
                {path.split("/")[1]: store.read_json(path)["files"].get("weights.safetensors") for path in paths}
                for store in (self.store, open_store(local))
                for paths in [[path for path in store.list(kind) if path.endswith("manifest.json")]]
            )
            assert ours == theirs

    def has_nothing_doubled_in_mlflow(self):
        client = MlflowClient()
        runs = client.search_runs([client.get_experiment_by_name(self.name).experiment_id])
        assert {run.info.status for run in runs} == {"FINISHED"}
        kinds = Counter(run.data.params["kind"] for run in runs)
        assert kinds == {"generator": 1, "synthetic": 1, "trial": 4, "summary": 2, "report": 1}
        for run in (run for run in runs if run.data.params["kind"] == "trial"):
            steps = sorted(point.step for point in client.get_metric_history(run.info.run_id, "loss"))
            assert steps == list(range(10, 1001, 10))
        return runs


def test_a_submitted_study_equals_the_local_one_and_shows_no_credential(lab, study, local):
    (job := Job(lab, study, "plain").submit()).ends_as(local)
    assert job.manifests("generator")[0]["facts"]["workers"] == 2
    written = [
        repr([run.to_dictionary() for run in job.has_nothing_doubled_in_mlflow()]).encode(),
        job.log.read_bytes(),
    ]
    written += [job.store.read(path) for path in job.store.list("")]
    logs = [*lab.disks.glob("**/session_latest/logs/*.*"), *lab.disks.glob("driver/head/cache/**/run.log")]
    assert any(path.name == "run.log" for path in logs)
    assert not [
        each for each in [*written, *(path.read_bytes() for path in logs if path.is_file())] if b"hunter2" in each
    ]


def test_a_worker_and_a_node_die_in_the_generator_s3_goes_in_trials_and_mlflow_is_down_at_the_start(lab, study, local):
    lab.mlflow.kill()
    with brake("generator"):
        (job := Job(lab, study, "early").submit()).when_saved("generator")
        job.kill("ray::RayTrainWorker")
        time.sleep(2)  # for a checkpoint that was on its way
        job.when_saved("generator")
        lab.workers[0].kill()
    until(lambda: live_nodes() == 2)
    lab.workers[0].start()
    until(lambda: job.manifests("generator"))
    with brake("trial"):
        job.when_saved("trial")
        lab.s3.kill()
    lab.mlflow.start()
    time.sleep(60)
    lab.mlflow.ready()
    lab.s3.start()
    job.ends_as(local)
    assert job.manifests("generator")[0]["facts"]["resumed_at"]
    job.has_nothing_doubled_in_mlflow()


def test_the_driver_dies_in_the_generator_and_a_worker_a_node_and_mlflow_in_trials(lab, study, local):
    with brake("generator"):
        (job := Job(lab, study, "late").submit()).when_saved("generator")
        job.kill("bin/polyplab run")
        assert job.process.wait()
    decoded = list(lab.disks.glob("n?/**/polyplab-*/*.npy"))
    with brake("trial"):
        job.submit().when_saved("trial", 2)  # one on each node, so that whichever is hit has a checkpoint
        job.kill(".train")
        until(lambda: MlflowClient().get_experiment_by_name("late"))
        job.when_saved("trial", 2)
        lab.mlflow.kill()
        lab.workers[1].kill()
    job.ends_as(local)
    assert job.manifests("generator")[0]["facts"]["resumed_at"]
    assert any(each["facts"]["resumed_at"] for each in job.manifests("trial"))
    assert "MLflow was not updated" in job.log.read_text()
    assert decoded and not any(path.exists() for path in decoded)
    lab.mlflow.start().ready()
    polyplab("ui", "--store", job.store.uri)  # from the store alone
    job.has_nothing_doubled_in_mlflow()


def test_two_overlapping_studies_at_once_share_their_work_and_gc_waits_for_them(lab, study):
    own = ["generators.gan={model: mine:Colourist, steps: 20}", "task.steps=20"]
    jobs = [Job(lab, study, f"lab{n}", *own, f"seeds=[{n},2]", store="s3://lab/both").submit() for n in (0, 1)]
    until(lambda: jobs[0].store.list("leases/run"))
    assert "Nothing is removed while" in polyplab("gc", "--delete", "--store", "s3://lab/both").stdout
    assert [job.process.wait() for job in jobs] == [0, 0], jobs[0].log.read_text()
    shared = [
        [line for line in job.store.read(f"studies/{job.name}/results.csv").splitlines() if b",2,drawn" in line]
        for job in jobs
    ]
    assert shared[0] == shared[1] != []
    assert [len(jobs[0].manifests(kind)) for kind in ("generator", "trial")] == [1, 6]
    assert sum(path.endswith("weights.safetensors") for path in jobs[0].store.list("")) == 7


@pytest.mark.parametrize(
    ("store", "workers", "message"),
    [
        ("driver/unshared", 2, "does not share the store"),
        (None, 4, "needs 4 worker(s), each with 1 CPU and 0 GPU, but"),
    ],
)
def test_what_cannot_work_is_refused_before_training(lab, study, store, workers, message):
    job = Job(lab, study, f"refused{workers}", f"generators.gan.workers={workers}", store=store and lab.disks / store)
    assert job.submit().process.wait()
    assert message in job.log.read_text()
    assert not job.store.list("generator") + job.store.list("trial")
