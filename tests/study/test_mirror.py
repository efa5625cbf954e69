import shutil
from dataclasses import replace

import pytest
from mlflow import MlflowClient

from infra.mirror import Entry, Mirror, is_up_to_date, remember, sync_all, tracking_uri
from infra.records import Progress
from infra.store import open_store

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
