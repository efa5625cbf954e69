"""Work as Ray Tune trials."""

from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune.logger import LoggerCallback

from infra.cluster.runners import perform
from infra.cluster.work import RETRIES, Event, Resources, Work

DIED = "its worker died, as happens when memory runs out or a step stalls"


class _Trial(tune.Trainable):
    """A class, because Tune polls a function's thread, which costs each trial a fifth of a second."""

    def setup(self, config: dict[str, int], **given: Any) -> None:
        self._works, self._resources, self._board = given["works"], given["resources"], given["board"]

    def reset_config(self, config: dict[str, int]) -> bool:
        return True

    def step(self) -> dict[str, bool]:
        perform(ray.get(self._works[self.config["number"]]), self._resources, self._board)
        return {"done": True}


class _GivenUp(LoggerCallback):
    """Reports a trial as soon as Tune stops trying it."""

    def __init__(self, works: Sequence[Work], board: Any) -> None:
        self._works, self._board = works, board

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        work = self._works[trial.config["number"]]
        ray.get(self._board.tell.remote(*(Event(each.key, "over", DIED) for each in (*work.then, work))))


_task_failed = RayActorManager._actor_task_failed


def _failed_or_killed(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
    """Tune does not expect that a trial is killed for its memory, and would end with all that are queued."""
    is_killed = type(exception) is OutOfMemoryError
    _task_failed(manager, tracked_actor_task, RayActorError(error_msg=str(exception)) if is_killed else exception)


@patch.object(RayActorManager, "_actor_task_failed", _failed_or_killed)
def tune_all(works: Sequence[Work], resources: Resources, board: Any, folder: str) -> None:
    trial = tune.with_parameters(_Trial, works=list(map(ray.put, works)), resources=resources, board=board)
    tune.Tuner(
        tune.with_resources(trial, {"cpu": resources.cpus or 1, "gpu": resources.gpus or 0}),
        param_space={"number": tune.grid_search(list(range(len(works))))},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=folder,
            verbose=0,
            callbacks=[_GivenUp(works, board)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            failure_config=tune.FailureConfig(max_failures=RETRIES),
        ),
    ).fit()
