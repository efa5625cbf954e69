"""`gc` removes what no study refers to, and nothing else."""

import shutil

import pytest

from infra import leases, shards
from infra.errors import SetupError
from infra.records import Attempt, Records
from infra.store import open_store
from orchestrator import api, collecting, references
from tests.helpers import generating, own_models, planned, polyplab, run_here, save, write_study
from trainables.errors import UserError

OWN = {
    "generators": {"gan": {"model": "mine:Colourist", "steps": 2}},
    "task": {"model": "mine:Shallow", "preset": None},
}


@pytest.fixture
def plan(drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(collecting, "GRACE_SECONDS", -1)
    own_models(tmp_path)
    shutil.copytree(drawn, tmp_path / "data")
    return lambda *overrides, **more: planned(tmp_path, *overrides, **generating("data") | OWN | {"seeds": 1} | more)


def kinds(garbage):
    return sorted(folder.partition("/")[0] for folder in garbage.stages)


def test_it_shows_and_then_removes_what_an_edit_left_behind_and_the_study_stays_whole(plan, tmp_path):
    run_here(plan())
    run_here(plan("task.steps=3"))
    assert not api.gc(tmp_path / "store").files  # --set adds to what the file refers to
    before = run_here(edited := plan(generators={"gan": OWN["generators"]["gan"] | {"steps": 3}})).results
    Attempt(edited.store, edited.cells[0].trial.folder).write("weights.safetensors", b"of a killed attempt")
    files = edited.store.list("")
    assert "would remove" in polyplab("gc", "--store", tmp_path / "store").stdout
    assert edited.store.list("") == files
    removed = api.gc(tmp_path / "store", delete=True)
    assert kinds(removed) == ["block", "generator", *["scores"] * 3, "selection", *["trial"] * 4]
    assert len(list(tmp_path.glob("store/trial/*"))) == 2
    assert not (again := api.plan(tmp_path / "study.yaml", tmp_path / "store")).missing()
    assert run_here(again).results.equals(before)


def test_a_namesake_a_comment_or_somebodys_own_files_cost_nothing(plan, tmp_path):
    run_here(first := plan("task.steps=3"))
    first.store.write(own := f"dataset/{'a' * 32}/frame.png", b"")
    save(study := tmp_path / "study.yaml", "# A comment\n" + study.read_text())
    namesake = write_study(tmp_path / "other", datasets={"a": {"source": "../data"}})
    for file in (study, namesake):
        api.describe(api.plan(file, first.store.uri))
    assert not api.gc(first.store.uri, delete=True).files and first.store.read(own) == b""
    with pytest.raises(SetupError, match="no store at"):
        api.gc(tmp_path / "data", delete=True)


def test_an_old_import_stays_while_a_part_points_into_it(plan, tmp_path):
    api.describe(plan())
    table = (tmp_path / "data/metadata.csv").read_text()
    save(tmp_path / "data/metadata.csv", table.replace("\n", ",x\n"))  # another import, of the same images
    api.describe(later := plan())
    assert kinds(api.gc(later.store.uri, delete=True)) == ["copies"]
    part = Records(later.store)[later.cells[0].real.folder]
    assert len(list(shards.read_rows(later.store, shards.read_listing(part)))) == 42


def test_nothing_goes_while_a_study_runs_or_what_it_needs_is_unknown(plan, tmp_path, monkeypatch):
    api.describe(first := plan())
    first.store.write(checkpoint := f"{first.generators[0].folder}/checkpoint", b"")
    first.store.write(stray := f"trial/{'0' * 32}/checkpoint", b"")
    with leases.lease(first.store, "run", "other"):
        assert api.gc(first.store.uri, delete=True).running == ["other"]
        assert first.store.read(stray) is not None
        monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0)  # as after a kill
        api.gc(first.store.uri, delete=True)
    assert (first.store.read(stray), first.store.read(checkpoint)) == (None, b"")
    with pytest.raises(SetupError, match="was at work"):
        api.run(first)
    shutil.rmtree(tmp_path / "store/studies/test/needs")
    with pytest.raises(UserError, match="Run `polyplab plan` on it once"):
        api.gc(first.store.uri, delete=True)


def test_a_refused_gc_does_not_stop_a_study_that_checks_for_one_meanwhile(plan, monkeypatch):
    api.describe(first := plan())
    holders = leases.holders

    def meanwhile(store, kind):
        if kind == "run":
            references.write(first)
        return holders(store, kind)

    monkeypatch.setattr(leases, "holders", meanwhile)
    with leases.lease(first.store, "run", "test"):
        assert api.gc(first.store.uri, delete=True).running == ["test"]


def test_on_s3_a_fresh_import_is_spared_and_a_deleted_studys_goes(bucket, drawn, tmp_path, monkeypatch):
    api.describe(api.plan(write_study(tmp_path, datasets={"a": {"source": drawn}}), uri := f"s3://{bucket}/store"))
    for path in (store := open_store(uri)).list("studies"):
        store.delete(path)
    assert not api.gc(uri).files
    monkeypatch.setattr(collecting, "GRACE_SECONDS", -5)
    order = [path.partition("/")[0] for path in api.gc(uri, delete=True).files]
    assert order[-1] == "dataset" and {path.partition("/")[0] for path in store.list("")} == {
        "gc.json",
        "sources",
        "store.json",
    }
