"""What fits on a cluster: on the nodes that are up, and on those that its autoscaler may add."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import ray
from ray._private.state import state

from infra.cluster.work import Resources

MOST_CPUS_FOR_A_GPU = 8
UNLIMITED = 10**6

Nodes = Sequence[tuple[Mapping[str, float], int]]
"""Kinds of node, each with its number."""


def _totals(nodes: Nodes) -> list[float]:
    return [sum(count * node.get(kind, 0) for node, count in nodes) for kind in ("CPU", "GPU")]


@dataclass(frozen=True)
class Capacity:
    live: Nodes
    possible: Nodes = ()

    @classmethod
    def now(cls) -> Self:
        config = state.get_cluster_config()  # as Ray Train and Ray Data read it. There is no public call.
        groups = config.node_group_configs if config else ()
        return cls(
            [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]],
            [(dict(each.resources), each.max_count % UNLIMITED) for each in groups if each.max_count],
        )

    def settled(self, resources: Resources) -> Resources:
        """With its defaults filled in."""
        shares = [node.get("CPU", 0) / node["GPU"] for node, _ in (*self.live, *self.possible) if node.get("GPU")]
        gpus = float(bool(shares)) if resources.gpus is None else resources.gpus
        cpus = int(min(MOST_CPUS_FOR_A_GPU, *shares) * gpus) if shares else 1
        return replace(resources, cpus=resources.cpus or max(1, cpus), gpus=gpus)

    def seats(self, resources: Resources, nodes: Nodes | None = None) -> int:
        """How many such workers could fit, given that none can span two nodes or GPUs."""
        if nodes is None:
            return max(self.seats(resources, self.live), self.seats(resources, self.possible))
        on_a_gpu = int(1 / resources.gpus + 1e-6) if resources.gpus else 0
        return sum(
            count
            * int(
                min(
                    node.get("CPU", 0) // (resources.cpus or 1),
                    node.get("GPU", 0) * on_a_gpu if on_a_gpu else UNLIMITED,
                )
            )
            for node, count in nodes
        )

    def is_full(self, resources: Resources, beside: Iterable[Resources]) -> bool:
        """Whether these others leave no room for one such worker, wherever they are placed."""
        placed = [each for each in map(self.settled, beside) if not self.shortfall(each)]  # the rest lost their nodes
        demands = [self.settled(resources), *placed]
        cpus, gpus = (sum(each.workers * getattr(each, kind) for each in demands) for kind in ("cpus", "gpus"))
        return all(
            cpus > most[0] or (demands[0].gpus and gpus > most[1]) for most in map(_totals, (self.live, self.possible))
        )

    def shortfall(self, resources: Resources, nodes: Nodes | None = None) -> str | None:
        """In words, if the workers do not all fit."""
        if (room := self.seats(resources, nodes)) >= resources.workers:
            return None
        grows = nodes is None and self.possible
        cpus, gpus = _totals(grows or self.live)
        return (
            f"needs {resources.workers} worker(s), each with {resources.cpus} CPU and {resources.gpus:g} GPU, but "
            f"there is room for {room}: Ray {'can grow to' if grows else 'has'} {cpus:g} CPU and {gpus:g} GPU."
        )
