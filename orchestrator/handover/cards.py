"""The README of an export: where its images come from."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from orchestrator.plan import Plan
from orchestrator.stages.annotation import Teacher
from orchestrator.stages.synthetic import Stream
from search_spaces.datasets import Dataset, Source
from search_spaces.grids import without_credentials
from search_spaces.study import Setting
from trainables.generators.settings import MaskSampling


def card(title: str, summary: str, facts: dict[str, Any]) -> str:
    details = json.dumps(facts | {"polyplab": version("polyplab")}, indent=2, ensure_ascii=False)
    body = "\n".join(f"    {line}" for line in details.splitlines())  # indented, so that names stay text
    return f"# {title}\n\n{summary} The terms and the credit of the real data apply to these files too.\n\n{body}\n"


def origin(source: Source) -> dict[str, Any]:
    """Without the folders above it, an address's password and query, or the keys that may name files or patients."""
    name = without_credentials(source.source).rstrip("/").rpartition("/")[2]
    return {"source": name} | source.model_dump(
        mode="json", exclude_defaults=True, exclude={"source", "metadata", "split", "images", "masks"}
    )


def real_data(setting: Setting, name: str) -> dict[str, Any]:
    dataset = setting.datasets[name]
    if isinstance(dataset, Dataset):
        return {name: origin(dataset)}
    return {key: value for parent in dataset.parents for key, value in real_data(setting, parent).items()}


def stream_card(plan: Plan, stream: Stream, teacher: Teacher | None = None, given: Mapping[str, Any] = {}) -> str:
    """`given` has what the user asked for in place of the set's own prompts."""
    model, setting = stream.generator.model, plan.setting_of(stream)
    facts: dict[str, Any] = {
        "study": plan.study.name,
        "set": stream.name,
        "generator": {"key": stream.generator.key} | stream.generator.settings,
        "sampling": stream.settings,
        "trained_on": real_data(setting, str(model.train_on)),
        "training_images": stream.generator.train.count,
    }
    for earlier in stream.generator.lineage[1:]:
        facts[f"started from {earlier.name}, trained on"] = real_data(setting, str(earlier.model.train_on))
    annotations = "They have no annotations."
    facts |= {key: value for key, value in given.items() if value}
    if given.get("given_masks") or given.get("given_boxes"):
        annotations = "Each annotation is the one it was given."
    elif isinstance(stream.sampling, MaskSampling) and stream.sampling.paints:
        annotations = "Each annotation is the one it was asked to paint."
        facts["masks_from"] = real_data(setting, str(stream.sampling.masks))
    if teacher:
        annotations = "Their annotations are model-labelled: nobody has checked them."
        facts["annotator"] = {"key": teacher.trial.key} | teacher.trial.settings
        facts["annotator_trained_on"] = real_data(setting, str(teacher.trial.model.train_on))
    return card("Synthetic colonoscopy images", f"A generator made these images. {annotations}", facts)
