"""Two real workers against one that has the whole batch."""

import pytest
import torch
import torch.distributed as dist

from tests.models.helpers import learner, tiny
from trainables.generators.fcvgan import training
from trainables.run import LocalRun

STEPS = 3


def phases(run):
    """Everything that the networks hold after each optimiser update, and the validation score."""
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    trainee, states = learner(tiny("fcvgan", width=4, max_width=16, spade_width=4), run), []
    descend = training.descend

    def recorded(optimiser, loss):
        descend(optimiser, loss)
        states.append({k: v.clone() for k, v in trainee.networks.state_dict().items() if v.is_floating_point()})

    training.descend = recorded
    for step in range(STEPS):
        trainee.step(step)
    trainee.networks.eval()
    batch, draws = trainee.batches.at(0)
    return {"states": states, "score": trainee.validate(), "images": batch.images, "noise": draws.normal(2)}


def worker(number, folder):
    """Processes 0 and 1 train together, and process 2 alone."""
    torch.set_num_threads(1)
    if number < 2:
        dist.init_process_group("gloo", f"file://{folder}/meeting", rank=number, world_size=2)
    torch.save(phases(LocalRun(rank=number, world_size=2) if number < 2 else LocalRun()), folder / f"{number}.pt")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(worker, (folder,), nprocs=3)
    return [torch.load(folder / f"{number}.pt") for number in range(3)]


def test_workers_hold_equal_weights_after_every_phase_though_their_data_differs(outcomes):
    first, second, _ = outcomes
    assert len(first["states"]) == 2 * STEPS
    torch.testing.assert_close(first["states"], second["states"], rtol=0, atol=0)
    assert first["score"] == second["score"]
    assert not torch.equal(first["images"], second["images"])
    assert not torch.equal(first["noise"], second["noise"])


def test_two_workers_train_the_model_that_one_would(outcomes):
    first, second, alone = outcomes
    assert torch.equal(torch.cat([first["images"], second["images"]]), alone["images"])
    torch.testing.assert_close(first["states"], alone["states"], rtol=1e-5, atol=1e-7)
    assert first["score"] == pytest.approx(alone["score"])
