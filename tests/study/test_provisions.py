"""The user's own code and pretrained networks, on a node that has neither."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from infra.cluster.capacity import Capacity
from infra.cluster.work import Resources
from orchestrator import api
from tests.helpers import own_models, planned, polyplab, run_here, save, write_study
from trainables.errors import UserError

WORKER = """
import pathlib, pickle, sys
from infra.cluster.work import Seat
from orchestrator.provisions import carry_out_pickled
carry_out_pickled(*pickle.load(sys.stdin.buffer), Seat(1, False, pathlib.Path("scratch").resolve()))
"""


def on_a_bare_node(plan, stage, folder):
    """Its caches are empty, and the hub's address is a closed port."""
    (folder := folder / "node").mkdir()
    empty = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"], str(folder))
    work = pickle.dumps((pickle.dumps(stage), plan.provisions, plan.store))
    environment = os.environ | empty | {"HF_ENDPOINT": "http://127.0.0.1:9"}
    subprocess.run([sys.executable, "-c", WORKER], input=work, cwd=folder, env=environment, check=True)
    return plan.records.refresh(stage.folder)


def test_the_manuals_own_models_run(drawn, tmp_path):
    own_models(tmp_path)
    example = re.search(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/own-model.md").read_text(), re.S)[1]
    small = ["image_size=32", "seeds=1", "quality=false", f"datasets.kvasir.source={drawn}", "generators.toy.workers=1"]
    outputs = run_here(plan := api.plan(save(tmp_path / "study.yaml", example), tmp_path / "store", small))
    assert outputs.main_results["value"].min() > 0.3
    assert plan.records[plan.generators[0].folder].facts["best_val_error"] < 0.2


def test_own_code_counts_by_content_and_travels_with_all_that_it_imports(drawn, tmp_path):
    def trial():
        plan = planned(tmp_path, datasets={"a": {"source": drawn}}, task={"model": "lab.nets:Net", "preset": None})
        return plan, plan.cells[0].trial

    nets = "from trainables.tasks.segmentation.settings import Segmenter\nclass Net(Segmenter):\n"
    save(tmp_path / "lab/nets.py", nets + "  def network(self, download):\n    import conv\n    return conv.make()")
    save(tmp_path / "conv.py", "import torch\nmake = lambda: torch.nn.Conv2d(3, 1, 3, padding=1)")
    key = trial()[1].key
    save(tmp_path / "unrelated.py", "")
    assert trial()[1].key == key
    save(tmp_path / "conv.py", "import torch\nmake = lambda: torch.nn.Conv2d(3, 1, 1)")
    assert trial()[1].key != key
    assert on_a_bare_node(*trial(), tmp_path).facts["parameters"] == 4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent:Net", "No module named 'absent'"),
        ("pathlib:Path", "must be a subclass of Segmenter"),
        ("trainables.tasks.settings:Detection", "lacks learner, predict, threshold"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(drawn, tmp_path, model, message):
    with pytest.raises(UserError, match=f"line \\d+: task.model: .*{message}"):
        planned(tmp_path, datasets={"a": {"source": drawn}}, task={"model": model})


@pytest.mark.downloads
def test_prefetched_weights_serve_a_node_with_no_hub(drawn, tmp_path):
    task = {"model": "smp", "encoder": "tu-resnet18.a1_in1k", "pretrained": True, "steps": 1}
    study = write_study(tmp_path, datasets={"a": {"source": drawn}}, task=task)
    polyplab("plan", study, "--prefetch", cwd=tmp_path)
    plan = api.plan(study, tmp_path / "polyplab-store")
    assert on_a_bare_node(plan, plan.cells[0].trial, tmp_path).facts["steps"] == 1
    refused = polyplab("run", study, "--set", "task.encoder=tu-resnet34.a1_in1k", status=2, cwd=tmp_path)
    assert "Run `polyplab plan --prefetch` again" in refused.stderr


def test_a_model_in_a_folder_reaches_the_nodes_of_an_s3_store(drawn, bucket, tmp_path):
    from diffusers import AutoencoderKL

    AutoencoderKL(block_out_channels=[4], norm_num_groups=2).save_pretrained(tmp_path / "vae")
    psdm = {"model": "psdm", "preset": "tiny", "vae": "vae"}
    sections = {"datasets": {"a": {"source": drawn}}, "generators": {"g": psdm}, "synthetic": {"s": {"generator": "g"}}}
    here = api.plan(study := write_study(tmp_path, **sections), f"s3://{bucket}")
    shutil.rmtree(tmp_path / "vae")
    job = api.plan(study, f"s3://{bucket}")
    assert job.generators[0].key == here.generators[0].key
    assert on_a_bare_node(job, job.generators[0].prepared["latents"], tmp_path)


def test_defaults_use_the_gpus_that_are_there_or_can_come():
    head, gpus = ({"CPU": 4}, 1), ({"CPU": 24, "GPU": 4}, 2)
    assert Capacity([head]).settled(Resources(2, None, None)) == Resources(2, 1, 0)
    for capacity in (Capacity([head, gpus]), Capacity([head], [head, gpus])):
        assert capacity.settled(Resources(2, None, None)) == Resources(2, 6, 1)
        assert capacity.seats(capacity.settled(Resources(1, None, 0.25))) == 32
        assert capacity.shortfall(Resources(8, 6, 1)) is None
    assert capacity.shortfall(Resources(9, 6, 1)).endswith("room for 8: Ray can grow to 52 CPU and 8 GPU.")
    assert capacity.shortfall(Resources(1, 6, 1), capacity.live).endswith("room for 0: Ray has 4 CPU and 0 GPU.")


def test_a_cluster_is_full_only_if_it_cannot_grow_and_lacks_what_the_worker_needs():
    laptop, gpus, both = ({"CPU": 2}, 1), ({"CPU": 16, "GPU": 2}, 1), Resources(2, None, None)
    assert Capacity([laptop]).is_full(Resources(), [both])
    assert not Capacity([laptop]).is_full(Resources(), [Resources()])
    assert not Capacity([laptop]).is_full(Resources(), [Resources(workers=3)])
    assert not Capacity([laptop], [laptop, laptop]).is_full(Resources(), [both])
    assert Capacity([gpus]).is_full(Resources(1, 1, 0.25), [Resources(2, 1, 1)])
    assert not Capacity([gpus]).is_full(Resources(1, 1, 0), [Resources(2, 1, 1)])


def test_an_address_keeps_its_password_out_of_outputs_and_errors(tmp_path):
    source = "https://me:hunter2@127.0.0.1:9/data.zip?token=hunter2"
    done = polyplab("plan", study := write_study(tmp_path, datasets={"a": {"source": source}}), status=2, cwd=tmp_path)
    assert "127.0.0.1:9/data.zip" in done.stderr and "hunter2" not in done.stderr
    assert api.load_study(study).resolved["datasets"]["a"]["source"] == "https://127.0.0.1:9/data.zip"
