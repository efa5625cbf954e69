"""The mapping with either synthesis network."""

from torch import nn

from trainables.generators.stylegan.layers import Mapping
from trainables.generators.stylegan.settings import Stylegan, Stylegan3
from trainables.generators.stylegan.synthesis2 import Synthesis2
from trainables.generators.stylegan.synthesis3 import Synthesis3


class Generator(nn.Module):
    def __init__(self, settings: Stylegan, condition: int) -> None:
        super().__init__()
        self.mapping = Mapping(settings.latent_size, condition, settings.latent_size, settings.mapping_layers)
        self.synthesis = Synthesis3(settings) if isinstance(settings, Stylegan3) else Synthesis2(settings)
        self.latent_size, self.noise_size = settings.latent_size, sum(self.synthesis.noise_sizes)
