"""The store's promises, on disk and on S3."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from botocore.awsrequest import AWSResponse

from infra import s3 as s3_store
from infra import shards
from infra.errors import SetupError
from infra.records import Attempt, Progress, Records
from infra.store import open_store
from orchestrator.stages import stored_run


@pytest.fixture(params=["disk", "s3"])
def store(request, tmp_path):
    return open_store(tmp_path if request.param == "disk" else f"s3://{request.getfixturevalue('bucket')}/lab/")


def test_files_are_written_replaced_listed_and_deleted(store):
    for path, content in (("a/b/1", b"old"), ("a/b/1", b"new"), ("a/2", b""), ("ab/3", b"x")):
        store.write(path, content)
    assert store.list("a") == ["a/2", "a/b/1"]
    store.delete("a/2")
    assert (pickle.loads(pickle.dumps(store)).read("a/b/1"), store.read("a/2")) == (b"new", None)


def test_a_stage_exists_only_once_committed_and_the_first_commit_wins(store):
    first, second = Attempt(store, "kind/key"), Attempt(store, "kind/key")
    first.write("file", b"first")
    second.write("file", b"second")
    assert Records(store).find("kind/key") is None
    assert second.commit({}).read("file") == first.commit({}).read("file") == b"second"
    assert store.list("kind") == sorted([f"kind/key/{second.id}/file", "kind/key/manifest.json"])


def test_racing_attempts_agree_on_one_winner(tmp_path):
    store = open_store(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        winners = set(pool.map(lambda number: Attempt(store, "kind/key").commit({"n": number}).facts["n"], range(40)))
    assert len(winners) == 1


def test_damage_is_noticed(store):
    attempt = Attempt(store, "kind/key")
    listing = shards.write_shard(attempt, 0, [{"id": "a", "image": b"pixels" * 999, "mask": None}]).to_pandas()
    attempt.write("weights", b"good")
    record = attempt.commit({})
    assert next(shards.read_rows(store, listing))["image"] == b"pixels" * 999
    store.write(record.path("weights"), b"evil")
    store.write(listing["shard"][0], store.read(listing["shard"][0]).replace(b"pixels", b"pixelz", 1))
    for read in (lambda: record.read("weights"), lambda: next(shards.read_rows(store, listing))):
        with pytest.raises(SetupError, match="damaged"):
            read()


def test_a_store_that_cannot_be_used_says_why(s3, tmp_path):
    (tmp_path / "file").touch()
    open_store(tmp_path / "future").write_json("store.json", {"format": 2})
    places = {"s3://no-such-bucket": "bucket exists", "gs://x": "neither", tmp_path / "file": "Cannot write"}
    for place, message in (places | {tmp_path / "future": "newer polyplab"}).items():
        with pytest.raises(SetupError, match=message):
            open_store(place)


def test_git_ignores_a_new_store_but_not_a_folder_with_other_things_in_it(tmp_path):
    open_store(tmp_path / "new")
    open_store(tmp_path)
    assert (tmp_path / "new/.gitignore").read_text() == "*\n"
    assert not (tmp_path / ".gitignore").exists()


def test_slow_steps_still_get_their_checkpoints(tmp_path, monkeypatch):
    """Each step here outlasts both the interval of progress and that of checkpoints."""
    monkeypatch.setattr(stored_run, "PROGRESS_SECONDS", 0)
    monkeypatch.setenv("POLYPLAB_CHECKPOINT_SECONDS", "0")
    with stored_run.StoredRun(store := open_store(tmp_path), "trial/key", 9, torch.device("cpu")) as run:
        run.log(1, {"loss": 0.5})
        run.save(lambda: b"state")
    assert store.read("trial/key/checkpoint") == b"state"
    assert Progress.read(store, "trial/key").curves == {"loss": {"1": 0.5}}


def test_s3_waits_out_server_errors_but_not_denied_access(bucket, monkeypatch):
    monkeypatch.setattr(s3_store, "LONGEST_PAUSE", 0)
    store, answers = open_store(f"s3://{bucket}"), []

    def answer(**_):
        if answers:
            return AWSResponse("", status := answers.pop(), {}, None), {
                "Error": {},
                "ResponseMetadata": {"HTTPStatusCode": status},
            }
        return None

    store._client.meta.events.register("before-call.s3", answer)
    for use in (lambda: store.write("a", b"1"), lambda: store.create("b", b"2"), lambda: store.list("")):
        answers += [503] * 20
        found = use()
    assert found == ["a", "b", "store.json"]
    answers += [503, 403]
    with pytest.raises(SetupError, match="AWS_"):
        store.read("a")
    assert answers == [503]
