import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import pytest
from mlflow import MlflowClient

from infra.mirror import Entry, Mirror, is_up_to_date, remember, sync_all, tracking_uri
from infra.records import Progress
from infra.store import open_store
from orchestrator import mirroring
from tests.helpers import planned

TRIAL = Entry("key", "real seed 0", "RUNNING", {"arm": "real"}, curves="trial/key")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return open_store(tmp_path_factory.mktemp("store"))


def runs(store, study):
    client = MlflowClient(tracking_uri(store))
    return client, client.search_runs([client.get_experiment_by_name(study).experiment_id])


def test_syncing_again_after_a_resume_doubles_nothing(store):
    for curve, entry in (
        ({"1": 0.9, "2": 0.8}, TRIAL),
        ({"1": 0.9, "2": 0.8, "3": 0.7}, replace(TRIAL, status="FINISHED")),
    ):
        Progress(curves={"loss": curve}).write(store, "trial/key")
        for _ in range(2):
            Mirror(store, "resumed").sync([entry])
    client, (run,) = runs(store, "resumed")
    assert run.info.status == "FINISHED"
    assert [(each.step, each.value) for each in client.get_metric_history(run.info.run_id, "loss")] == [
        (1, 0.9),
        (2, 0.8),
        (3, 0.7),
    ]


def test_a_renamed_trial_still_has_one_run_and_an_abandoned_one_is_closed(store):
    mirror = Mirror(store, "renamed")
    for entries in ([TRIAL], [replace(TRIAL, parameters={"arm": "baseline"})], []):
        mirror.sync(entries)
    _, (run,) = runs(store, "renamed")
    assert (run.data.params["arm"], run.info.status, run.data.tags["current"]) == ("baseline", "KILLED", "no")


def test_the_mirror_can_be_built_from_the_store_alone(store):
    store.write("studies/late/report.html", b"<p>")
    remember(
        store,
        "late",
        [Entry("report", "report", "FINISHED", {}, {"dice": 0.5}, None, {"studies/late/report.html": ""})],
    )
    sync_all(store)
    client, (run,) = runs(store, "late")
    assert run.data.metrics == {"dice": 0.5}
    assert [each.path for each in client.list_artifacts(run.info.run_id)] == ["report.html"]


def test_a_sync_is_skipped_only_while_nothing_has_changed(store, monkeypatch):
    Mirror(store, "same").sync(entries := [replace(TRIAL, status="FINISHED")])
    assert is_up_to_date(store, "same", entries) and not is_up_to_date(store, "same", [TRIAL])
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
        assert not is_up_to_date(store, "same", entries)
    client, (run,) = runs(store, "same")
    client.delete_run(run.info.run_id)
    assert not is_up_to_date(store, "same", entries)


def test_a_copied_store_writes_nothing_to_where_it_came_from(store, tmp_path):
    entry = Entry("report", "report", "FINISHED", {})
    Mirror(store, "copied").sync([entry])
    copy = open_store(shutil.copytree(store.local_folder, tmp_path / "copy"))
    Mirror(copy, "copied").sync([entry])
    _, (run,) = runs(copy, "copied")
    assert run.info.artifact_uri.startswith(tmp_path.as_uri())


def test_writers_that_meet_on_a_fresh_store_raise_nothing_and_make_each_run_once(tmp_path):
    store, start = open_store(tmp_path), threading.Barrier(4)
    entries = [Entry(f"key {number}", f"seed {number}", "FINISHED", {}) for number in range(6)]

    def sync(_):
        start.wait()
        return Mirror(store, "crowded").sync(entries)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(sync, range(4)))) == 1
    assert sorted(run.info.run_name for run in runs(store, "crowded")[1]) == [entry.name for entry in entries]


def test_a_sync_that_is_cut_short_is_completed_by_the_next(store, monkeypatch):
    Progress(curves={"loss": {str(step): 1 / step for step in range(1, 101)}}).write(store, "trial/cut")
    entries = [replace(TRIAL, status="FINISHED", curves="trial/cut")]
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(MlflowClient, "set_terminated", Mock(side_effect=ConnectionError))
        Mirror(store, "cut").sync(entries)
    monkeypatch.setattr(MlflowClient, "log_batch", batches := Mock(wraps=MlflowClient(tracking_uri(store)).log_batch))
    Mirror(store, "cut").sync(entries)
    client, (run,) = runs(store, "cut")
    assert (run.info.status, batches.call_count) == ("FINISHED", 1)
    assert [each.step for each in client.get_metric_history(run.info.run_id, "loss")] == list(range(1, 101))


def test_a_study_does_not_wait_for_a_slow_server_and_closes_its_runs_when_abandoned(drawn, tmp_path, monkeypatch):
    plan, gate, seen = planned(tmp_path, datasets={"a": {"source": drawn}}), threading.Event(), []

    def sync(entries, complete):
        seen.append((gate.wait(2), [entry.status for entry in entries]))

    monkeypatch.setattr(mirroring, "Mirror", lambda *_: Mock(sync=sync))
    monkeypatch.setattr(mirroring, "SYNC_SECONDS", 0)
    live = mirroring.LiveMirror(plan)
    for _ in range(3):
        live.update(plan, [plan.cells[0].trial.key], [])
    gate.set()
    live.abandon()
    assert seen == [(True, ["RUNNING"]), (True, ["KILLED"])]


def test_two_stores_on_one_server_keep_their_studies_apart_and_any_curve_name_will_do(store, tmp_path, monkeypatch):
    Mirror(store, "shared").sync([])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(store))
    Progress(curves={"iou@0.5": {"1": 0.9}}).write(other := open_store(tmp_path / "other"), "trial/key")
    ours, theirs = Mirror(store, "shared").sync([TRIAL]), Mirror(other, "shared").sync([TRIAL])
    assert ours != theirs == Mirror(other, "shared").sync([TRIAL])
    assert [run.data.metrics for run in MlflowClient().search_runs([theirs])] == [{"iou_0_5": 0.9}]
    assert other.local_folder.stat().st_mode & 0o777 == 0o700
