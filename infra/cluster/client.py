"""The driver's handle on a cluster: start work, and hear how it goes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.placement_group import PlacementGroup
from ray.util.queue import Empty, Queue

from infra.cluster import runners
from infra.cluster.start import WORKER_ENVIRONMENT
from infra.cluster.work import Event, Resources, Work
from infra.errors import SetupError

NODE = "ray.io/node-id"
CLOSING_SECONDS = 10


class Cluster:
    def __init__(self) -> None:
        # Coordinators stay with the driver: it is the one node whose loss ends the run anyway.
        here = {NODE: ray.get_runtime_context().get_node_id()}
        self._beside_driver = {"num_cpus": 0, "label_selector": here}
        self._events = Queue(actor_options=self._beside_driver)
        self._earlier_groups = self._placement_groups()
        self.scratch = runners.scratch_folder()
        self._running: dict[ray.ObjectRef, list[str]] = {}

    def check(self, name: str, resources: Resources) -> None:
        """Refuse what would wait for ever."""
        wanted = self._settled(resources)
        if self._seats(wanted) < wanted.workers:
            have = ray.cluster_resources()
            raise SetupError(
                f"{name} needs {wanted.workers} worker(s), each with {wanted.cpus} CPU and {wanted.gpus:g} GPU, "
                f"but there is room for {self._seats(wanted)}: Ray has {have.get('CPU', 0):g} CPU and "
                f"{have.get('GPU', 0):g} GPU. Lower `workers`, `cpus` or `gpus`, or use a larger machine."
            )

    def start_tasks(self, works: Sequence[Work], resources: Resources) -> None:
        resources = self._settled(resources)
        shares = max(1, min(len(works), self._seats(resources)))
        for share in range(shares):
            seat = {"num_cpus": resources.cpus, "num_gpus": resources.gpus}
            self._start(runners.run_tasks, works[share::shares], resources, seat)

    def start_trainer(self, work: Work, resources: Resources) -> None:
        self._start(runners.run_trainer, [work], self._settled(resources), self._beside_driver)

    def start_trials(self, works: Sequence[Work], resources: Resources) -> None:
        self._start(runners.run_trials, works, self._settled(resources), self._beside_driver)

    def events(self, timeout: float) -> list[Event]:
        """What has happened since the last call. Every piece of work ends with `over`."""
        ended, _ = ray.wait(list(self._running), num_returns=len(self._running), timeout=0)
        events = []
        with suppress(Empty):
            events.append(self._events.get(timeout=0.01 if ended else timeout))
            events += self._events.get_nowait_batch(self._events.size())
        for reference in ended:
            error = ""
            try:
                ray.get(reference)
            except RayError as failure:
                error = str(failure).strip().splitlines()[-1]
            events += [Event(key, "over", error) for key in self._running.pop(reference)]
        return events

    def close(self) -> None:
        """Stop what still runs, and leave nothing behind on a Ray that outlives this run."""
        for reference in self._running:
            ray.cancel(reference, force=True)
        ray.wait(list(self._running), num_returns=len(self._running), timeout=CLOSING_SECONDS)
        self._events.shutdown(force=True)
        # Actors go with their owner, but placement groups only with the job.
        for group in self._placement_groups() - self._earlier_groups:
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(group)))
        clear = ray.remote(num_cpus=0, max_retries=0)(runners.clear_scratch)
        nodes = [{NODE: node["NodeID"]} for node in ray.nodes() if node["Alive"]]
        ray.wait(
            [clear.options(label_selector=n).remote() for n in nodes], num_returns=len(nodes), timeout=CLOSING_SECONDS
        )

    def _placement_groups(self) -> set[str]:
        """This job's. A group's id ends with its job's."""
        return {
            group
            for group in ray.util.placement_group_table()
            if group.endswith(ray.get_runtime_context().get_job_id())
        }

    def _start(self, runner: Callable, works: Sequence[Work], resources: Resources, seat: dict[str, Any]) -> None:
        task = ray.remote(runtime_env={"env_vars": WORKER_ENVIRONMENT}, **seat)(runner)
        self._running[task.remote(works, resources, self._events)] = [work.key for work in works]

    def _settled(self, resources: Resources) -> Resources:
        default = min(1, ray.cluster_resources().get("GPU", 0))
        return replace(resources, gpus=default) if resources.gpus is None else resources

    def _seats(self, resources: Resources) -> int:
        """How many such workers fit, given that none can span two nodes."""
        amounts = {"CPU": resources.cpus, "GPU": resources.gpus}
        return sum(
            min(int(node["Resources"].get(name, 0) / amount + 1e-6) for name, amount in amounts.items() if amount)
            for node in ray.nodes()
            if node["Alive"]
        )
