"""A pipeline with random weights, saved as Stable Diffusion's are."""

import string
from pathlib import Path
from typing import Any

from diffusers import AutoencoderKL, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

SD_1_5 = {
    "unet": {"cross_attention_dim": 768},
    "vae": {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2},
    "text": {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12},
}


def networks(sizes: dict[str, Any]) -> tuple[Any, Any]:
    blocks = {
        f"{way.lower()}_block_types": (f"{way}{part}Block2D",) * 4
        for way, part in (("Down", "Encoder"), ("Up", "Decoder"))
    }
    return UNet2DConditionModel(**sizes["unet"]), AutoencoderKL(**blocks, **sizes["vae"])


def save_pipeline(folder: Path, sizes: dict[str, Any], prediction: str = "epsilon") -> None:
    letters = [each + end for each in string.printable.strip() for end in ("", "</w>")]
    vocabulary = {token: number for number, token in enumerate(["<|startoftext|>", *letters, "<|endoftext|>"])}
    tokens: dict[str, Any] = {"bos_token_id": 0, "eos_token_id": len(vocabulary) - 1}
    unet, vae = networks(sizes)
    noise = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}
    pipeline: Any = StableDiffusionPipeline(
        vae=vae,
        text_encoder=CLIPTextModel(CLIPTextConfig(**tokens, **sizes["text"])),
        tokenizer=CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        unet=unet,
        scheduler=PNDMScheduler(**noise, prediction_type=prediction, set_alpha_to_one=False, skip_prk_steps=True),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.save_pretrained(folder)
