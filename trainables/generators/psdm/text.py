"""Prompts as token sequences, from a frozen encoder. Each distinct prompt is encoded once."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables.devices import without_casts
from trainables.generators.psdm.settings import Psdm, is_none
from trainables.pretrained import loading
from trainables.settings import location

TOKENS, WORD_WIDTH, MOST_KEPT = 24, 64, 8192


def class_prompt(position: int) -> str:
    """The paper's `a V* polyp`, with a rare token for each class."""
    return f"a v{position}* polyp"


def _loaded(name: str, is_pipeline: bool) -> tuple[Any, Any]:
    """A tokenizer, and the part of a model that encodes text."""
    import transformers

    if is_pipeline:
        tokenizer = transformers.CLIPTokenizer.from_pretrained(name, subfolder="tokenizer")
        return tokenizer, transformers.CLIPTextModel.from_pretrained(
            name, subfolder="text_encoder", dtype=torch.float32
        )
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "text_model", model)
    return transformers.AutoTokenizer.from_pretrained(name), encoder


class TextEncoder:
    def __init__(self, settings: Psdm, device: torch.device) -> None:
        self._device, self._is_base, name = device, settings.has_base, settings.text_encoder or settings.base
        self._model: Any = None
        if not is_none(name):
            with loading(f"the text encoder of '{location(name)}'", otherwise="use `preset: tiny`"):
                self._tokenizer, self._model = _loaded(location(name), self._is_base)
                self._model.to(device).eval()
                self.embedded([""])
        self.encode = lru_cache(MOST_KEPT)(self._encoded if self._model else self._hashed)

    def _encoded(self, prompt: str) -> Tensor:
        return self.embedded([prompt])[0].cpu()

    @torch.no_grad()
    def embedded(self, prompts: list[str]) -> Tensor:
        """As in Stable Diffusion, whose U-Net also reads the padding, and whose encoder is not told of it."""
        length = self._tokenizer.model_max_length if self._is_base else TOKENS
        tokens = self._tokenizer(prompts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        mask = None if self._is_base else tokens["attention_mask"].to(self._device)
        with without_casts(self._device):
            return self._model(tokens["input_ids"].to(self._device), attention_mask=mask).last_hidden_state

    def _hashed(self, prompt: str) -> Tensor:
        """The words are repeated to fill the sequence, so that attention need not learn to skip padding."""
        words = np.resize(re.findall(r"\w+", prompt.lower()) or [""], TOKENS)
        vectors = [np.random.default_rng([1, *word.encode()]).standard_normal(WORD_WIDTH) for word in words]
        return torch.tensor(np.stack(vectors), dtype=torch.get_default_dtype())
