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


class TextEncoder:
    def __init__(self, settings: Psdm, device: torch.device) -> None:
        self._device, self._is_base, name = device, settings.has_base, settings.text_encoder or settings.base
        self._model: Any = None
        if not is_none(name):
            from transformers import AutoModel, AutoTokenizer

            tokenizer, encoder = ("tokenizer", "text_encoder") if self._is_base else ("", "")
            with loading(f"the text encoder of '{location(name)}'", otherwise="use `preset: tiny`"):
                self._tokenizer: Any = AutoTokenizer.from_pretrained(location(name), subfolder=tokenizer)
                self._model = AutoModel.from_pretrained(location(name), subfolder=encoder, dtype=torch.float32)
            self._model.to(device).eval()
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
