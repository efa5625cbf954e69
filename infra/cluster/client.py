"""The driver's handle on a cluster: start work, and hear how it goes."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ray
from ray._private.state import state
from ray.exceptions import OutOfMemoryError, RayActorError, RayError, WorkerCrashedError
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from infra.cluster import runners
from infra.cluster.board import Board
from infra.cluster.capacity import Capacity
from infra.cluster.start import WORKER_ENVIRONMENT
from infra.cluster.work import Event, Resources, Work
from infra.errors import SetupError

NODE = "ray.io/node-id"
DEATHS = (WorkerCrashedError, OutOfMemoryError, RayActorError)
CLOSING_SECONDS, WAIT_SECONDS = 10, 1800
COORDINATOR_DIED = (
    "The process that coordinates the training was killed, as happens when this machine runs out of memory. "
    "Lower `batch` or `image_size`, or raise `cpus` so that fewer train at once, and run again: finished work is kept."
)


class Cluster:
    def __init__(self) -> None:
        # Coordinators stay with the driver: it is the one node whose loss ends the run anyway.
        here = {NODE: ray.get_runtime_context().get_node_id()}
        self._beside_driver = {"num_cpus": 0, "label_selector": here}
        self._earlier_actors, self._earlier_groups = self._actors(), self._placement_groups()
        self._board: Any = ray.remote(Board).options(**self._beside_driver).remote()
        self._heard = 0
        self.scratch = runners.scratch_folder()
        self._runners: dict[ray.ObjectRef, list[str]] = {}
        self._coordinators: set[ray.ObjectRef] = set()
        self._owners: dict[str, ray.ObjectRef] = {}
        """For each piece of work that is not over, its latest runner."""
        self._capacity = Capacity.now()
        """Defaults follow from this one, so that work waits for a lost GPU and does not move to a CPU."""
        self._short_since: dict[Resources, float] = {}
        own = {name: value for name, value in os.environ.items() if name.startswith("POLYPLAB_")}
        remote = partial(ray.remote, runtime_env={"env_vars": WORKER_ENVIRONMENT | own})
        self._remote = {each: remote()(each) for each in (runners.run_tasks, runners.run_trainer, runners.run_trials)}
        self._remote[runners.run_gpu_tasks] = remote(max_calls=1)(runners.run_gpu_tasks)  # `options` cannot set this
        self._clear([job["JobID"] for job in state.job_table() if job["IsDead"]])  # what killed drivers left

    def check(self, name: str, resources: Resources) -> None:
        """Refuse what could never fit. With POLYPLAB_WAIT_SECONDS, wait for nodes that no autoscaler has announced."""
        deadline = time.monotonic() + float(os.environ.get("POLYPLAB_WAIT_SECONDS", 0))
        while shortfall := self._capacity.shortfall(self._capacity.settled(resources)):
            if time.monotonic() >= deadline:
                raise SetupError(f"{name} {shortfall} Lower `workers`, `cpus` or `gpus`, or use a larger machine.")
            time.sleep(1)
            self._capacity = Capacity.now()

    def watch(self, demands: Mapping[Resources, str]) -> None:
        """Give nodes time to come, or to come back, but not for ever."""
        live, now = Capacity.now(), time.monotonic()
        shortfalls = {each: live.shortfall(self._capacity.settled(each), live.live) for each in demands}
        self._short_since = {each: self._short_since.get(each, now) for each in demands if shortfalls[each]}
        for resources, since in self._short_since.items():
            if now - since > (patience := float(os.environ.get("POLYPLAB_WAIT_SECONDS", WAIT_SECONDS))):
                raise SetupError(
                    f"{demands[resources]} {shortfalls[resources]} No node came in {patience:g} seconds "
                    "(POLYPLAB_WAIT_SECONDS). Add nodes or lower `workers`, and run again: finished work is kept."
                )

    def is_full(self, resources: Resources, beside: Sequence[Resources]) -> bool:
        if "POLYPLAB_WAIT_SECONDS" in os.environ:  # nodes may come unannounced, and perhaps only on demand
            return False
        return replace(self._capacity, live=Capacity.now().live).is_full(self._capacity.settled(resources), beside)

    def ask_other_nodes(self, question: Callable[[], str | None]) -> None:
        """Raise the first answer of a node that could be given work."""
        here = ray.get_runtime_context().get_node_id()
        nodes = [
            node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] != here
        ]
        for node, answer in zip(nodes, self._on_each(nodes, question), strict=True):
            try:
                problem = ray.get(answer, timeout=WAIT_SECONDS)
            except RayError as error:
                is_alive = any(each["Alive"] and each["NodeID"] == node["NodeID"] for each in ray.nodes())
                problem = is_alive and f"cannot run polyplab ({_cause(error)}). Install it on every node."
            if problem:
                raise SetupError(f"The node {node['NodeManagerAddress']} {problem}")

    def start_tasks(self, works: Sequence[Work], resources: Resources) -> None:
        resources = self._capacity.settled(resources)
        shares = max(1, min(len(works), Capacity.now().seats(resources)))
        for share in range(shares):
            seat = {"num_cpus": resources.cpus, "num_gpus": resources.gpus}
            self._start(
                runners.run_gpu_tasks if resources.gpus else runners.run_tasks, works[share::shares], resources, seat
            )

    def start_trainer(self, work: Work, resources: Resources) -> None:
        self._coordinate(runners.run_trainer, [work], resources)

    def start_trials(self, works: Sequence[Work], resources: Resources) -> None:
        self._coordinate(runners.run_trials, works, resources)

    def events(self, timeout: float) -> list[Event]:
        """What has happened since the last call. Every piece of work ends with one `over`."""
        ended, _ = ray.wait(list(self._runners), num_returns=len(self._runners), timeout=0)
        try:
            heard: list[Event] = ray.get(self._board.news.remote(self._heard, 0 if ended else timeout))
        except DEATHS as death:
            raise SetupError(COORDINATOR_DIED) from death
        self._heard += len(heard)
        events = [each for each in heard if each.kind != "over" or self._owners.pop(each.key, None) is not None]
        for runner in ended:
            error = ""
            try:
                ray.get(runner)
            except RayError as failure:
                if runner in self._coordinators and isinstance(failure, DEATHS):
                    raise SetupError(COORDINATOR_DIED) from failure  # only `close` can free the seats that it held
                error = _cause(failure)
            for key in (key for key in self._runners.pop(runner) if self._owners.get(key) == runner):
                events.append(Event(key, "over", error))
                del self._owners[key]
        return events

    def ask_to_stop(self) -> None:
        self._coordinators.clear()  # the death of one must not keep the others from saving
        ray.get(self._board.stop.remote(), timeout=CLOSING_SECONDS)

    def close(self) -> None:
        """Stop what still runs, and leave nothing behind on a Ray that outlives this run."""
        for runner in self._runners:
            ray.cancel(runner, force=True)
        ray.wait(list(self._runners), num_returns=len(self._runners), timeout=CLOSING_SECONDS)
        ray.kill(self._board)
        # Actors go with their owner, but placement groups only with the job. A dying trainer would ask for a new one.
        deadline = time.monotonic() + CLOSING_SECONDS
        while self._actors() - self._earlier_actors and time.monotonic() < deadline:
            time.sleep(0.02)
        for group in self._placement_groups() - self._earlier_groups:
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(group)))
        self._clear([ray.get_runtime_context().get_job_id()])

    def _clear(self, jobs: Sequence[str]) -> None:
        """Their decoded images, on every node."""
        here = ray.get_runtime_context().get_node_id()
        others = [node for node in ray.nodes() if jobs and node["Alive"] and node["NodeID"] != here]
        cleared = self._on_each(others, partial(runners.clear_scratch, jobs))
        runners.clear_scratch(jobs)
        ray.wait(cleared, num_returns=len(cleared), timeout=CLOSING_SECONDS)

    def _on_each(self, nodes: Sequence[dict[str, Any]], function: Callable[[], Any]) -> list[ray.ObjectRef]:
        task = ray.remote(num_cpus=0, max_retries=0, runtime_env={"env_vars": WORKER_ENVIRONMENT})(lambda: function())
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)  # fails if it dies
        return [task.options(scheduling_strategy=place).remote() for place in places]

    def _actors(self) -> set[str]:
        """This job's living ones, but for those that Ray keeps for all jobs."""
        table = state.actor_table(None, ray.JobID.from_hex(ray.get_runtime_context().get_job_id()))
        return {actor for actor, facts in table.items() if facts["State"] != "DEAD" and not facts["IsDetached"]}

    def _placement_groups(self) -> set[str]:
        """This job's. A group's id ends with its job's."""
        job = ray.get_runtime_context().get_job_id()
        return {group for group in ray.util.placement_group_table() if group.endswith(job)}

    def _coordinate(self, runner: Callable, works: Sequence[Work], resources: Resources) -> None:
        seat = self._beside_driver | {"max_retries": 0}  # a second try would wait for ever for the first one's seats
        self._coordinators.add(self._start(runner, works, self._capacity.settled(resources), seat))

    def _start(self, runner: Callable, works: Sequence[Work], resources: Resources, seat: dict) -> ray.ObjectRef:
        reference = self._remote[runner].options(**seat).remote(works, resources, self._board)
        self._runners[reference] = [each.key for work in works for each in (work, *work.then)]
        self._owners |= dict.fromkeys(self._runners[reference], reference)
        return reference


def _cause(error: Exception) -> str:
    if "running low on memory" in str(error):  # Ray's report of that is a page long, and ends in advice on its options
        return "its machine ran out of memory"
    return str(error).strip().splitlines()[-1]
