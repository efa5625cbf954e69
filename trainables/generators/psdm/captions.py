"""A coarse and a fine prompt for each image: from a ready caption, from attribute columns, or from its report."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from trainables.examples import Examples
from trainables.generators.psdm import attributes
from trainables.generators.psdm.attributes import ATTRIBUTES
from trainables.generators.psdm.settings import is_none
from trainables.pretrained import loading
from trainables.settings import location

CAPTIONS = "captions.json"
BATCH, LONGEST_ANSWER, LONGEST_REPORT = 16, 12, 2000


class Reader:
    """An instruction-tuned language model, run in this process."""

    def __init__(self, name: str, device: torch.device) -> None:
        import transformers

        with loading(f"the language model '{location(name)}'", otherwise="set `language_model: none`"):
            self._echoes = not transformers.AutoConfig.from_pretrained(location(name)).is_encoder_decoder
            kind = transformers.AutoModelForCausalLM if self._echoes else transformers.AutoModelForSeq2SeqLM
            self._model: Any = kind.from_pretrained(location(name), dtype=torch.float32)
            side = "left" if self._echoes else "right"
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(location(name), padding_side=side)
        self._model.to(device).eval()
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def answers(self, questions: Sequence[str]) -> list[str]:
        if chat := bool(self._tokenizer.chat_template):
            turns = [[{"role": "user", "content": each}] for each in questions]
            questions = self._tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        tokens = self._tokenizer(list(questions), padding=True, add_special_tokens=not chat, return_tensors="pt")
        longest = LONGEST_ANSWER * (3 if chat else 1)  # a chat model answers in a sentence
        written = self._model.generate(**tokens.to(self._model.device), max_new_tokens=longest, do_sample=False)
        start = tokens["input_ids"].shape[1] if self._echoes else 0
        return self._tokenizer.batch_decode(written[:, start:], skip_special_tokens=True)


def _question(report: str, name: str) -> str:
    """A small model does far better at choosing than at quoting."""
    options = "".join(f"\n- {each}" for each in (*dict.fromkeys(attributes.stated(name, report)), "not stated"))
    return f"Colonoscopy report: {report}\n\n{ATTRIBUTES[name].question}\nOPTIONS:{options}"


def extract(language_model: str, reports: Iterable[str], device: torch.device) -> dict[str, dict[str, str]]:
    """The attributes of each distinct report. Nothing is asked where no answer could pass the check."""
    found: dict[str, dict[str, str]] = {report: {} for report in reports}
    asked = [
        (each, name)
        for each in sorted(found, key=len)
        for name in ATTRIBUTES
        if attributes.stated(name, each[:LONGEST_REPORT])
    ]
    reader = Reader(language_model, device) if asked else None
    for start in range(0, len(asked), BATCH):
        assert reader
        chunk = asked[start : start + BATCH]
        questions = [_question(report[:LONGEST_REPORT], name) for report, name in chunk]
        for (report, name), answer in zip(chunk, reader.answers(questions), strict=True):
            if value := attributes.checked(name, answer, report):
                found[report][name] = value
    return found


def captions(language_model: str, notes: Sequence[Mapping[str, str]], device: torch.device) -> list[tuple[str, str]]:
    """A column counts for more than the report. A ready caption is a fine prompt."""
    reads = not is_none(language_model)
    read = extract(language_model, (each["report"] for each in notes if "report" in each and reads), device)

    def prompts(note: Mapping[str, str]) -> tuple[str, str]:
        own = {name.replace("color", "colour"): value.lower() for name, value in note.items()}
        values = read.get(note.get("report", ""), {}) | own
        fine = note.get("caption") or attributes.fine_prompt(values) or ("" if reads else note.get("report", ""))
        return attributes.coarse_prompt(values), fine

    return list(map(prompts, notes))


def caption_all(language_model: str, train: Examples, validation: Examples, device: torch.device) -> dict[str, bytes]:
    notes: list[Mapping[str, str]] = []
    for each in (train, validation):
        for row in range(len(each)):
            # The report of a frame with no polyp describes the wall.
            is_clear = each.boxes is not None and each.boxes[row] is not None and not len(each.boxes[row].corners)
            notes.append({} if is_clear or each.notes is None else each.notes[row])
    return {CAPTIONS: json.dumps(captions(language_model, notes, device), indent=0).encode()}
