"""Two real workers against one that has the whole batch."""

import pytest
import torch
import torch.distributed as dist

from tests.models.helpers import TRAIN, learner, tiny
from trainables import distributed
from trainables.batches import Batches
from trainables.run import LocalRun

STEPS = 5
STYLEGAN = {"batch": 16, "ada_images": 50}
MODELS = {
    "fcvgan": ({"width": 4, "max_width": 16, "spade_width": 4}, 2 * STEPS),
    "psdm": ({}, STEPS),
    "stylegan2": (STYLEGAN | {"condition": "centroid", "guidance": 1, "oversample": True}, 2 * STEPS + 2 + 1),
    "stylegan3": (STYLEGAN | {"batch": 8, "max_width": 2}, 2 * STEPS + 1),
}
"""Each with the number of its phases."""


def phases(name, run, **changes):
    """Everything that the networks hold after each optimiser update and at the end, and the validation scores."""
    torch.manual_seed(0)
    trainee, states = learner(tiny(name, workers=run.world_size, **MODELS[name][0] | changes), run), []

    def record(*_):
        states.append({k: v.clone() for k, v in trainee.networks.state_dict().items() if v.is_floating_point()})

    for optimiser in trainee.optimisers.values():
        optimiser.register_step_post_hook(record)
    if "stylegan" in name:
        trainee.control.p.fill_(0.5)
    for step in range(STEPS):
        trainee.step(step)
    record()
    trainee.networks.eval()
    batch, draws = Batches([TRAIN], 4, ["flips"], 0, run).at(0)
    with torch.no_grad():
        return {"states": states, "scores": trainee.validate(), "images": batch.images, "noise": draws.noise(2)}


def worker(number, folder):
    """Processes 0 and 1 train together. Process 2 trains alone, and StyleGAN2 also in passes of 4."""
    torch.set_num_threads(1)
    distributed.BUCKET = 10_000
    torch.set_default_dtype(torch.float64)
    if number < 2:
        dist.init_process_group("gloo", f"file://{folder}/meeting", rank=number, world_size=2)
    run = LocalRun(rank=number, world_size=2) if number < 2 else LocalRun()
    passes = {"passes": phases("stylegan2", run, micro_batch=4)} if number == 2 else {}
    torch.save({name: phases(name, run) for name in MODELS} | passes, folder / f"{number}.pt")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(worker, (folder,), nprocs=3)
    return [torch.load(folder / f"{number}.pt") for number in range(3)]


@pytest.mark.parametrize("name", MODELS)
def test_workers_hold_equal_weights_after_every_phase_though_their_data_differs(outcomes, name):
    first, second, _ = (each[name] for each in outcomes)
    assert len(first["states"]) == MODELS[name][1] + 1
    torch.testing.assert_close(first["states"], second["states"], rtol=0, atol=0)
    assert first["scores"] == second["scores"]
    assert not torch.equal(first["images"], second["images"])
    assert not torch.equal(first["noise"], second["noise"])


@pytest.mark.parametrize("name", MODELS)
def test_two_workers_train_the_model_that_one_would(outcomes, name):
    first, second, alone = (each[name] for each in outcomes)
    assert torch.equal(torch.cat([first["images"], second["images"]]), alone["images"])
    torch.testing.assert_close(first["states"], alone["states"], rtol=1e-5, atol=1e-6)
    assert first["scores"] == pytest.approx(alone["scores"], rel=1e-4)


def test_passes_whose_gradients_add_up_train_the_same_model(outcomes):
    torch.testing.assert_close(
        outcomes[2]["passes"]["states"], outcomes[2]["stylegan2"]["states"], rtol=1e-5, atol=1e-6
    )
