"""The U-Net with its prompts: a pretrained one, whole or with adapters, or a small new one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from diffusers import DDPMScheduler, UNet2DConditionModel
from torch import Tensor, nn

from trainables.devices import mixed_precision, place
from trainables.errors import UserError
from trainables.generators.psdm.layouts import one_hot
from trainables.generators.psdm.settings import Psdm
from trainables.generators.psdm.text import TextEncoder
from trainables.pretrained import loading
from trainables.settings import location

ADAPTED = ["to_q", "to_k", "to_v", "to_out.0"]


class Prompt(NamedTuple):
    """A pass sees a text or a mask. With neither it is unconditional."""

    text: str = ""
    mask: np.ndarray | None = None


class Condition(NamedTuple):
    """A batch of prompts as tensors."""

    context: Tensor
    layouts: Tensor


class _WithMask(nn.Module):
    """The first convolution, with two more input channels that start at zero."""

    def __init__(self, latents: nn.Conv2d) -> None:
        super().__init__()
        self.latents, self.mask = latents, nn.Conv2d(2, latents.out_channels, 3, padding=1, bias=False)
        nn.init.zeros_(self.mask.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.latents(x[:, :-2]) + self.mask(x[:, -2:])


def _new(settings: Psdm, channels: int, context: int) -> tuple[Any, Any]:
    """Predicting v on a cosine schedule, it learns a frame's overall colour far sooner than predicting noise would."""
    unet = UNet2DConditionModel(
        in_channels=channels,
        out_channels=channels,
        block_out_channels=(settings.width, 2 * settings.width, 2 * settings.width),
        down_block_types=("DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=8,
        attention_head_dim=4,
        cross_attention_dim=context,
        # Every block also gets the prompt's mean token. Through attention alone, a short training ignores text.
        class_embed_type="projection",
        projection_class_embeddings_input_dim=context,
        resnet_time_scale_shift="scale_shift",
    )
    return unet, DDPMScheduler(beta_schedule="squaredcos_cap_v2", prediction_type="v_prediction")


def _pretrained(settings: Psdm, channels: int) -> tuple[Any, Any]:
    with loading(f"the pipeline '{(base := location(settings.base))}'", otherwise="use `preset: tiny`"):
        unet = UNet2DConditionModel.from_pretrained(base, subfolder="unet")
        schedule = DDPMScheduler.from_pretrained(base, subfolder="scheduler")
    if unet.config.in_channels != channels or unet.config.addition_embed_type or unet.class_embedding:
        raise UserError(f"'{base}' is no text-to-image Stable Diffusion 1.x or 2.x for this VAE. Name one that is.")
    if settings.lora_rank:
        from peft import LoraConfig

        unet.requires_grad_(False)
        unet.add_adapter(LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_rank, target_modules=ADAPTED))
    return unet, schedule


class Denoiser(nn.Module):
    def __init__(self, settings: Psdm, latent_shape: Sequence[int], device: torch.device) -> None:
        super().__init__()
        self.text, self.device, (channels, self.side, _) = TextEncoder(settings, device), device, latent_shape
        context = self.text.encode("").shape[1]
        self.unet, self.schedule = (
            _pretrained(settings, channels) if settings.has_base else _new(settings, channels, context)
        )
        self.mask = nn.Linear(self.side**2, context) if settings.mask_route == "tokens" else None
        if not self.mask:
            self.unet.conv_in = _WithMask(self.unet.conv_in)
        if settings.gradient_checkpointing:
            self.unet.enable_gradient_checkpointing()
        place(self, device)

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def condition(self, prompts: Sequence[Prompt]) -> Condition:
        context = torch.stack([self.text.encode(each.text) for each in prompts]).to(self.device, non_blocking=True)
        return Condition(context, one_hot([each.mask for each in prompts], self.side, self.device))

    def forward(self, latents: Tensor, times: Tensor, condition: Condition) -> Tensor:
        """The noise, or v, as the schedule says."""
        context, layouts = condition
        if self.mask:  # its two tokens are repeated to a text's length, so that any prompts can share a batch
            tokens = self.mask(layouts.flatten(2))[:, torch.arange(context.shape[1], device=self.device) % 2]
            context = torch.where(layouts.flatten(1).any(1)[:, None, None], tokens, context)
        else:
            latents = torch.cat([latents, layouts], dim=1)
        with mixed_precision(self.device):
            latents_last = latents.contiguous(memory_format=torch.channels_last)
            predicted = self.unet(latents_last, times, context, class_labels=context.mean(1)).sample
        return predicted.to(latents.dtype)
