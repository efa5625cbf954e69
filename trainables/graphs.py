"""A network's training passes as CUDA graphs, since Python issues their kernels more slowly than a GPU runs them.

torch's `make_graphed_callables` would fail while a loader's thread pins memory, and would hold a finished trial's
memory until the next garbage collection.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from trainables.devices import mixed_precision


class Graphed:
    """Calls a network in mixed precision. Each call needs one backward pass, which replaces the weights' gradients.

    A replay repeats kernels and no Python, so a network that keeps state outside its tensors must not be `enabled`.
    """

    def __init__(self, network: nn.Module, device: torch.device, enabled: bool = True) -> None:
        self._network, self._device, self._enabled = network, device, enabled and device.type == "cuda"
        self.recordings: dict[tuple[torch.Size, ...], _Recording | None] = {}
        if self._enabled:
            self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def __call__(self, *inputs: Any) -> Any:
        shapes = tuple(each.shape for each in tree_leaves(inputs))
        if self._enabled and shapes not in self.recordings:
            self.recordings[shapes] = self._record(inputs)
        return recording(inputs) if (recording := self.recordings.get(shapes)) else self._plain(*inputs)

    def _plain(self, *inputs: Any) -> Any:
        with mixed_precision(self._device):
            return self._network(*inputs)

    def _record(self, inputs: Any) -> "_Recording | None":
        def rehearse() -> None:
            self._network.zero_grad()
            torch.stack([each.float().sum() for each in tree_leaves(self._plain(*inputs))]).sum().backward()

        torch.cuda.synchronize()
        with _leaving_no_trace(self._network, self._device), torch.cuda.stream(self._stream):
            rehearse()  # here cuDNN chooses its kernels
            needs_the_host = _needs_the_host(rehearse)
            torch.cuda.synchronize()
        capture = partial(torch.cuda.graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local")
        return None if needs_the_host else _Recording(self._plain, inputs, list(self._network.parameters()), capture)


@contextmanager
def _leaving_no_trace(network: nn.Module, device: torch.device) -> Iterator[None]:
    """On batch norm's statistics, the gradients and the random numbers."""
    before = [(each, each.clone()) for each in network.buffers()]
    with torch.random.fork_rng([device]):
        yield
    network.zero_grad()
    for buffer, saved in before:
        buffer.copy_(saved)


def _needs_the_host(work: Callable[[], None]) -> bool:
    """Whether it reads from the GPU, or draws random numbers on the CPU. A replay would do neither."""
    state = torch.get_rng_state()
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return not state.equal(torch.get_rng_state())


class _Recording:
    """Both passes for inputs of one size, with the memory that they read and write."""

    def __init__(self, call: Callable[..., Any], inputs: Any, weights: list[nn.Parameter], capture: Any) -> None:
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        self.inputs = tree_map(Tensor.clone, inputs)
        with capture(self.forward):
            outputs, self.structure = tree_flatten(call(*self.inputs))
        self.outputs, self.output_gradients = [each.detach() for each in outputs], list(map(torch.empty_like, outputs))
        learning = [pair for pair in zip(outputs, self.output_gradients, strict=True) if pair[0].requires_grad]
        with capture(self.backward):
            torch.autograd.backward(*zip(*learning, strict=True))
        self.gradients = [(each, each.grad) for each in weights]

    def __call__(self, inputs: Any) -> Any:
        torch._foreach_copy_(tree_leaves(self.inputs), tree_leaves(inputs))
        return tree_unflatten(_Replay.apply(self, torch.empty(0, requires_grad=True)), self.structure)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, _needs_a_gradient: Tensor) -> tuple[Tensor, ...]:
        context.recording = recording
        recording.forward.replay()
        return tuple(each.detach() for each in recording.outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None]:
        torch._foreach_copy_(context.recording.output_gradients, gradients)
        context.recording.backward.replay()
        for weight, gradient in context.recording.gradients:
            weight.grad = gradient
        return None, None
