"""What is kept of a training: the weights that it changed, and what its prompts need."""

import safetensors.torch
from torch import Tensor, nn

from trainables.generators.psdm.denoiser import Denoiser
from trainables.weights import from_json

VOCABULARY = "vocabulary"


class Product(nn.Module):
    """With adapters it is small, since the base's own weights are not in it."""

    def __init__(self, denoiser: Denoiser, vocabulary: object = None) -> None:
        super().__init__()
        for name, parameter in denoiser.trained().items():
            self.register_parameter(name.replace(".", ":"), parameter)
        self.register_buffer(VOCABULARY, from_json(vocabulary))

    def take_weights(self, weights: bytes) -> Tensor:
        """Load another product's parameters, which must be the same ones. Returns its vocabulary."""
        tensors = safetensors.torch.load(weights)
        self.load_state_dict(tensors | {VOCABULARY: self.get_buffer(VOCABULARY)})
        return tensors[VOCABULARY]
