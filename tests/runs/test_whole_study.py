"""A study from the command line to its outputs, on a real Ray."""

import json
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from mlflow import MlflowClient
from PIL import Image

from infra import shards
from orchestrator import api
from orchestrator.datasets import pictures
from tests.helpers import POLYPLAB, frame, generating, own_models, planned, polyplab, save, write_study
from tests.runs.conftest import alive
from trainables.errors import UserError
from trainables.examples import Examples


@pytest.fixture
def folder(finished):
    return finished[0]


@pytest.fixture
def outputs(folder):
    return folder / "polyplab-store/studies/test"


def test_the_terminal_shows_verdicts_and_no_library_noise(finished, outputs):
    printed = finished[1].stdout + finished[1].stderr
    assert len(re.findall(r"^(helps|hurts|undecided) ", printed, re.MULTILINE)) == 2
    assert "pid=" not in printed
    assert "pid=" in (log := (outputs / "run.log").read_text())
    assert log.count("Traceback") <= log.count("Failed to send resource request")  # Ray Train's, on a slow machine


def test_the_tables_keep_their_contract_and_agree(outputs):
    results, comparisons, splits = (
        pd.read_csv(outputs / f"{name}.csv") for name in ("results", "comparisons", "splits")
    )
    assert " ".join(results) == "setting arm seed test_set metric value"
    assert " ".join(comparisons).startswith(
        "setting arm reference test_set metric difference low high p p_adjusted verdict"
    )
    assert " ".join(splits).startswith("dataset id group split")
    means = results.query("metric == 'dice'").groupby("arm")["value"].mean()
    assert list(comparisons["difference"]) == pytest.approx(list(means[comparisons["arm"]] - means["real"]))
    assert list(comparisons["arm"]) == ["mixed", "'=<b>pre$^$"]


def test_a_score_equals_dice_worked_out_from_the_source_files(folder, outputs, drawn):
    plan = api.plan(folder / "study.yaml", folder / "polyplab-store")
    trial, ids = plan.cells[0].trial, pd.read_csv(outputs / "splits.csv").query("split == 'test'")["id"]
    images = np.stack([Image.open(drawn / f"images/{id}.png").reduce(3) for id in ids])
    weights, scores = plan.records[trial.folder].read("weights.safetensors"), []
    for id, small in zip(
        ids, trial.model.predict(weights, Examples(images, images[..., 0] * 0), torch.device("cpu")), strict=True
    ):
        predicted = np.asarray(Image.fromarray(small).resize((96, 96), Image.BILINEAR)) > 0.5
        true = np.asarray(Image.open(drawn / f"masks/{id}.png")) > 0
        scores.append(2 * (predicted & true).sum() / (predicted.sum() + true.sum()))
    assert pd.read_csv(outputs / "results.csv")["value"][0] == pytest.approx(np.mean(scores), abs=0.002)


def test_the_report_keeps_text_as_text_and_reconstructions_out(outputs):
    report, cases = ((outputs / name).read_text() for name in ("report.html", "cases.html"))
    assert "&lt;script&gt;drawn" in report
    assert "<script>" not in report and "<b>" not in report
    assert not re.search(r'(src|href)="(?!data:)', report)
    assert re.findall('alt="Samples of (.*?)"', report) == ["prior"]
    assert re.findall('alt="Samples of (.*?)"', cases) == ["prior", "encoded"]


def test_mlflow_has_flat_parameters_curves_and_scores(folder, outputs):
    client = MlflowClient(f"sqlite:///{folder}/polyplab-store/mlflow/mlflow.db")
    runs = {run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("test").experiment_id])}
    trial = runs["mixed seed 1"]
    assert {"arm": "mixed", "ratio": "1", "seed": "1", "generator": "gan"}.items() <= trial.data.params.items()
    row = pd.read_csv(outputs / "results.csv").query("arm == 'mixed' and seed == 1 and metric == 'dice'")
    assert trial.data.metrics["test_dice"] == pytest.approx(row["value"].item())
    assert len(client.get_metric_history(runs["gan"].info.run_id, "reconstruction")) == 60
    assert runs["mixed summary"].data.params["verdict/drawn/vs real"] in ("helps", "hurts", "undecided")
    artifacts = [each.path for run in runs.values() for each in client.list_artifacts(run.info.run_id)]
    assert sorted(name.rpartition(".")[2] for name in artifacts) == ["csv", "csv", "csv", "html", "png"]


def test_running_again_starts_no_ray_and_changes_nothing(folder, outputs, monkeypatch):
    before = (outputs / "results.csv").read_bytes()
    monkeypatch.setenv("RAY_TMPDIR", "/dev/null/no-ray-can-start")
    polyplab("run", "study.yaml", cwd=folder)
    assert (outputs / "results.csv").read_bytes() == before
    stages = json.loads(polyplab("plan", "study.yaml", "--json", cwd=folder).stdout)["stages"]
    assert {stage["done"] for stage in stages} == {True}
    assert re.search(r"trial +8/12 +4 waiting", polyplab("status", "study.yaml", "--set", "seeds=3", cwd=folder).stdout)


def test_an_mlflow_server_that_is_down_loses_nothing_and_its_password_is_not_shown(folder, outputs, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
        done = polyplab("report", "study.yaml", cwd=folder)
    assert "MLflow was not updated" in done.stderr
    assert "hunter2" not in done.stderr + done.stdout + (outputs / "run.log").read_text()


def test_generate_repeats_the_stored_samples_and_paints_new_masks(folder, tmp_path):
    plan = api.plan(folder / "study.yaml", folder / "polyplab-store")
    api.generate(plan, "prior", tmp_path / "same", count=16)
    stored = shards.read_listing(plan.records[plan.cells[1].added[0].folder])[:16]
    for row in shards.read_rows(plan.store, stored):
        again = np.asarray(Image.open(tmp_path / f"same/images/{row['id']}.png"), int)
        assert np.abs(again - pictures.stored_image(row["image"])).max() <= 1  # other threads round otherwise
    save(tmp_path / "mine/new.png", frame(1, 32, 32)[1])
    polyplab("generate", "study.yaml:prior", "--masks", tmp_path / "mine", "--out", tmp_path / "new", cwd=folder)
    (mask,) = (tmp_path / "new/masks").iterdir()
    assert (np.asarray(Image.open(mask)) == frame(1, 32, 32)[1]).all()


def test_reconstructions_of_patients_leave_the_store_only_when_asked(folder, tmp_path):
    plan = api.plan(folder / "study.yaml", folder / "polyplab-store")
    for write in (api.generate, api.export_set):
        with pytest.raises(UserError, match="--keep-copies"):
            write(plan, "encoded", tmp_path / "out")
    assert api.export_set(plan, "encoded", tmp_path / "out", keep_copies=True).images == 128


def test_an_exported_set_names_its_origin_and_is_never_scored(folder, drawn, tmp_path):
    polyplab("data", "export", "study.yaml:prior", tmp_path / "out", "--format", "coco", cwd=folder)
    card = (tmp_path / "out/README.md").read_text()
    assert '"model": "fcvgan"' in card and drawn.name in card
    with pytest.raises(UserError, match="holds synthetic images"):
        planned(tmp_path, datasets={"fakes": {"source": "out"}})


def test_ui_serves_the_runs_on_loopback_and_ends_with_the_command(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([POLYPLAB, "ui", "--port", str(port)], cwd=folder) as ui:
        try:
            answer = b""
            while not answer and ui.poll() is None:
                time.sleep(0.5)
                with suppress(OSError):
                    address = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name?experiment_name=test"
                    answer = urllib.request.urlopen(address).read()
            family = psutil.Process(ui.pid).children(recursive=True)
        finally:
            ui.terminate()
    assert json.loads(answer)["experiment"]["name"] == "test"
    assert not alive(psutil.wait_procs(family, timeout=30)[1])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.stepz=5", "Did you mean 'steps'?"),
        ("datasets.drawn.source=nowhere", "nowhere does not exist"),
        ("datasets.drawn.source=gappy", "images/drawn-0003.png has no mask"),
        ("generators.gan={model: fcvgan, preset: tiny, workers: 4096, batch: 4096}", "needs 4096 worker(s)"),
    ],
)
def test_a_mistake_ends_the_command_before_any_training(drawn, tmp_path, override, message):
    (shutil.copytree(drawn, tmp_path / "gappy") / "masks/drawn-0003.png").unlink()
    done = polyplab("run", write_study(tmp_path, **generating(drawn)), "--set", override, status=2, cwd=tmp_path)
    assert message in done.stderr
    assert not list(tmp_path.rglob("progress.json"))


def test_own_model_with_a_search_whose_failed_candidate_is_remembered_and_a_failed_trial_that_stops_no_other(
    drawn, tmp_path
):
    own_models(tmp_path / "study")
    arms = {"real": {"learning_rate": {"search": [0.01, 1e30]}}, "wild": {"learning_rate": 1e31}}
    sections = {"datasets": {"a": {"source": drawn}}, "task": {"model": "mine:Shallow", "preset": None}, "arms": arms}
    study = write_study(tmp_path / "study", **sections, seeds=1, search={"candidates": 4, "round": 4})
    printed = polyplab("run", study, status=1, cwd=tmp_path).stdout
    assert re.findall(r"^failed +(.*?): ModelError: Training diverged", printed, re.MULTILINE) == ["trial wild seed 0"]
    outputs = tmp_path / "polyplab-store/studies/test"
    assert set(pd.read_csv(outputs / "results.csv")["arm"]) == {"real"}
    assert "Training diverged" in (outputs / "report.html").read_text()
    outcomes = pd.read_csv(outputs / "search.csv").dropna(subset="outcome").set_index("outcome")["values"].to_dict()
    assert outcomes == {"winner": "arms.real.learning_rate=0.01", "failed": "arms.real.learning_rate=1e+30"}
    client = MlflowClient(f"sqlite:///{tmp_path}/polyplab-store/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("test").experiment_id], "params.kind = 'candidate'")
    assert sorted(run.info.status for run in runs) == ["FAILED", "FINISHED"]
