"""The README of an export: where its images come from."""

import json
from importlib.metadata import version
from typing import Any

from orchestrator.plan import Plan
from orchestrator.stages.synthetic import Stream
from search_spaces.datasets import Dataset, Source


def card(title: str, summary: str, facts: dict[str, Any]) -> str:
    details = json.dumps(facts | {"polyplab": version("polyplab")}, indent=2, ensure_ascii=False)
    body = "\n".join(f"    {line}" for line in details.splitlines())  # indented, so that names stay text
    return f"# {title}\n\n{summary} The terms and the credit of the real data apply to these files too.\n\n{body}\n"


def origin(source: Source) -> dict[str, Any]:
    """Without the folders above it, or an address's password and query."""
    name = source.source.split("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2]
    return {"source": name} | source.model_dump(mode="json", exclude_defaults=True, exclude={"source", "metadata"})


def real_data(plan: Plan, name: str) -> dict[str, Any]:
    dataset = plan.study.settings[0].datasets[name]
    if isinstance(dataset, Dataset):
        return {name: origin(dataset)}
    return {key: value for parent in dataset.parents for key, value in real_data(plan, parent).items()}


def stream_card(plan: Plan, stream: Stream) -> str:
    model = stream.generator.model
    facts = {
        "study": plan.study.name,
        "set": stream.name,
        "generator": {"key": stream.generator.key} | stream.generator.settings,
        "sampling": stream.settings,
        "trained_on": real_data(plan, str(model.train_on)),
        "training_images": stream.generator.train.count,
        "masks_from": real_data(plan, str(stream.sampling.masks)),
    }
    return card(
        "Synthetic colonoscopy images",
        "A generator made these images. Each mask is the one it was asked to paint.",
        facts,
    )
