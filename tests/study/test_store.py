"""The store's promises, on disk and on S3."""

import errno
import hashlib
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ReadTimeoutError

from infra import s3 as s3_store
from infra import shards
from infra.errors import SetupError
from infra.records import Attempt, Progress, Records
from infra.store import open_store
from orchestrator.cli.terminal import noise_to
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
    with stored_run.StoredRun(store := open_store(tmp_path), "trial/key", torch.device("cpu"), []) as run:
        run.log(1, {"loss": 0.5})
        run.save(lambda: b"state")
    assert store.read("trial/key/checkpoint") == b"state"
    assert Progress.read(store, "trial/key").curves == {"loss": {"1": 0.5}}


def test_a_resume_after_the_last_step_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYPLAB_CHECKPOINT_SECONDS", "0")
    with stored_run.StoredRun(store := open_store(tmp_path), "trial/key", torch.device("cpu"), []) as run:
        run.log(7, {})
        run.save(lambda: b"state")
    with stored_run.StoredRun(store, "trial/key", torch.device("cpu"), []) as run:
        assert (run.restore(), run.resumed_at) == (b"state", 7)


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


def test_a_worker_that_unpickles_the_store_has_retries_and_time_outs(bucket, monkeypatch):
    sent = pickle.dumps(open_store(f"s3://{bucket}"))
    monkeypatch.setattr("infra.store._connect", s3_store.S3Store)  # as in a process that has no client yet
    monkeypatch.setattr(s3_store, "LONGEST_PAUSE", 0)
    store, failures = pickle.loads(sent), [ReadTimeoutError(endpoint_url="")] * 20

    def time_out(**_):
        if failures:
            raise failures.pop()

    store._client.meta.events.register("before-call.s3", time_out)
    store.write("trial/key/checkpoint", b"state")
    assert (failures, store.read("trial/key/checkpoint")) == ([], b"state")
    config = store._client.meta.config
    assert config.retries["mode"] == "standard" and config.connect_timeout < 60 >= config.read_timeout


def test_a_checkpoint_that_cannot_be_written_is_an_error_and_leaves_the_last_one_whole(tmp_path, monkeypatch):
    def fill_up(_):
        if any(draft.read_bytes() == b"later" for draft in tmp_path.rglob("*.draft")):
            raise OSError(errno.ENOSPC, "No space left")

    (store := open_store(tmp_path)).write("trial/key/checkpoint", b"earlier")
    monkeypatch.setenv("POLYPLAB_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr("os.fsync", fill_up)
    run = stored_run.StoredRun(store, "trial/key", torch.device("cpu"), [])
    with pytest.raises(SetupError, match="No space left"), run:
        run.save(lambda: b"later")
    assert run.restore() == b"earlier"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_noise_on_a_full_disk_does_not_hide_the_error_that_ends_a_run():
    with pytest.raises(SetupError, match="the cause"), noise_to(Path("/dev/full")):
        try:
            raise SetupError("the cause")
        finally:
            print("a library's farewell", flush=True)


def test_steps_do_not_wait_for_a_slow_store(tmp_path, monkeypatch):
    store, gate, waits = open_store(tmp_path), threading.Event(), []
    monkeypatch.setattr(stored_run, "PROGRESS_SECONDS", 0)
    monkeypatch.setenv("POLYPLAB_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr("os.fsync", lambda _: waits.append(gate.wait(2)))
    with stored_run.StoredRun(store, "trial/key", torch.device("cpu"), []) as run:
        for step in (1, 2, 3):
            run.log(step, {"loss": step})
            run.save(lambda: b"state")
        gate.set()
    assert all(waits)
    assert Progress.read(store, "trial/key").curves == {"loss": {"1": 1, "2": 2, "3": 3}}


def test_a_manifest_lists_its_shards_with_rows_and_hashes_and_no_other_shard_is_read(tmp_path):
    store = open_store(tmp_path)
    killed, whole = Attempt(store, "kind/key"), Attempt(store, "kind/key")
    rows = [{"id": id, "image": id.encode(), "mask": None} for id in "abc"]
    shards.write_listing(killed, [shards.write_shard(killed, 0, rows[2:])])
    with pytest.raises(SetupError, match="is not there"):
        Records(store)["kind/key"]
    shards.write_listing(whole, [shards.write_shard(whole, 0, rows[:2])])
    record = whole.commit({})
    listed, content = record.manifest["files"][name := "shards/00000.parquet"], store.read(record.path(name))
    assert listed == {"bytes": len(content), "digest": hashlib.sha256(content).hexdigest()[:32], "rows": 2}
    assert [row["image"] for row in shards.read_rows(store, shards.read_listing(record))] == [b"a", b"b"]


def test_reading_ten_times_the_images_takes_no_more_memory(tmp_path):
    attempt = Attempt(store := open_store(tmp_path), "kind/key")
    rows = [{"id": str(number), "image": bytes([number]) * 4000, "mask": None} for number in range(shards.SHARD_ROWS)]
    listing = pa.concat_tables(shards.write_shard(attempt, number, rows) for number in range(30)).to_pandas()

    def peak(count):
        """Arrow's allocations, and Python's."""
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        arrow = max(pa.total_allocated_bytes() for _ in shards.read_rows(store, listing[:count]))
        python = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return arrow - before + python

    few = peak(len(listing) // 10)
    assert peak(len(listing)) < 1.5 * few
    assert pq.read_metadata(tmp_path / listing["shard"][0]).row_group(0).num_rows <= 32
