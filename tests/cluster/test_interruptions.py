"""Runs that are killed or interrupted."""

import json
import os
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from infra.store import open_store
from tests.cluster import braked
from tests.cluster.servers import until
from tests.helpers import POLYPLAB, polyplab
from tests.runs.conftest import alive, small_study

pytestmark = pytest.mark.timeout(1200)


def stop_when(folder, kind, file, stop):
    """Run the study until a stage of that kind writes the file. Returns the exit status, and where Ray listened."""

    def versions():
        return {pair for pair in open_store(folder / "polyplab-store").files(kind).items() if pair[0].endswith(file)}

    old = versions()
    as_in_a_terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([POLYPLAB, "run", "study.yaml"], cwd=folder, **as_in_a_terminal) as run:
        until(lambda: versions() - old or run.poll() is not None)
        assert run.poll() is None
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        pids = {each.pid for each in family}
        listeners = {c.laddr.ip for c in psutil.net_connections() if c.pid in pids and c.status == psutil.CONN_LISTEN}
        stop(family)
    if run.returncode == -signal.SIGKILL:  # Ray's two agents take a minute to give up on their dead head
        kill_all(each for each, command in alive(family).items() if "Agent" in command)
    assert len(family) > 5
    until(lambda: not alive(family), 45)
    return run.returncode, listeners


def kill_all(family):
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def braked_study(folder, drawn):
    shutil.copy(braked.__file__, folder)
    return small_study(folder, drawn, "braked:Gan", "braked:Unet").parent


@pytest.fixture(scope="module")
def unbroken(drawn, tmp_path_factory):
    polyplab("run", "study.yaml", cwd=(folder := braked_study(tmp_path_factory.mktemp("unbroken"), drawn)))
    return folder / "polyplab-store"


@pytest.fixture(scope="module")
def battered(drawn, tmp_path_factory):
    """A study stopped four times, in three ways, and then left to finish."""
    folder, stops = braked_study(tmp_path_factory.mktemp("battered"), drawn), []
    for kind in ("generator", "trial"):
        with braked.brake(kind):
            stops.append(stop_when(folder, kind, "checkpoint", kill_all))
    stops.append(stop_when(folder, "trial", "manifest.json", lambda family: family[0].kill()))
    with braked.brake("trial"):
        stops.append(stop_when(folder, "trial", "checkpoint", lambda family: os.killpg(family[0].pid, signal.SIGINT)))
    polyplab("run", "study.yaml", cwd=folder)
    return folder / "polyplab-store", stops


def manifests(store, kind):
    return [json.loads(path.read_text()) for path in sorted(store.glob(f"{kind}/*/manifest.json"))]


def test_results_and_weights_equal_an_unbroken_runs(battered, unbroken):
    store = battered[0]
    assert (store / "studies/test/results.csv").read_bytes() == (unbroken / "studies/test/results.csv").read_bytes()
    for kind in ("generator", "trial"):
        assert [each["files"] for each in manifests(store, kind)] == [
            each["files"] for each in manifests(unbroken, kind)
        ]
        assert any(each["facts"]["resumed_at"] for each in manifests(store, kind))
    # A trial that is killed just as it finishes may leave its checkpoint to `gc`.
    assert not [*store.glob("generator/*/checkpoint"), *unbroken.glob("*/*/checkpoint")]


def test_mlflow_has_one_closed_run_for_each_trial_with_no_step_doubled(battered):
    client = MlflowClient(f"sqlite:///{battered[0]}/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("test").experiment_id])
    assert {run.info.status for run in runs} == {"FINISHED"}
    kinds = Counter(run.data.params["kind"] for run in runs)
    assert (kinds["generator"], kinds["trial"], kinds["pretraining"]) == (1, 6, 2)
    for run in (run for run in runs if run.data.params["kind"] == "trial"):
        steps = sorted(point.step for point in client.get_metric_history(run.info.run_id, "loss"))
        assert steps == list(range(1, int(run.data.params["steps"]) + 1))


def test_ray_and_its_workers_listen_on_loopback_and_end_with_the_command(battered):
    statuses, listeners = zip(*battered[1], strict=True)
    assert statuses == (*[-signal.SIGKILL] * 3, 130)
    assert {address.removeprefix("::ffff:") for address in set.union(*listeners)} == {"127.0.0.1"}


def test_the_decoded_images_of_killed_runs_are_cleared_away(battered):
    part = next(battered[0].glob("part/*")).name
    assert not list(Path("/tmp").glob(f"polyplab-*/r/session_*/polyplab-*/part-{part}*"))
