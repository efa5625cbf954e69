"""Finding a study's stored sets by name."""

import json

import pandas as pd

from orchestrator import provisions
from orchestrator.copies import near_copies, refuse_only_copies
from orchestrator.datasets.rows import SYNTHETIC
from orchestrator.handover.cards import card, origin, real_data, stream_card
from orchestrator.plan import Plan
from orchestrator.stages.synthetic import Stream
from search_spaces.study import BroughtSet
from trainables.errors import UserError, choices


def find_stream(plan: Plan, name: str) -> Stream:
    if name not in plan.stream_names:
        raise UserError(f"The study generates no set called '{name}'. {choices(name, plan.stream_names)}")
    stream, *others = plan.stream_names[name].values()
    if others:
        raise UserError(f"'{name}' differs by setting or seed. Name one, such as '{stream.name}'.")
    if not plan.is_done(stream.generator):
        raise UserError(
            f"The generator behind '{name}' is not trained yet. Run `polyplab run` with the same --store first."
        )
    provisions.install(plan.provisions, plan.store)
    return stream


def brought_sets(plan: Plan) -> dict[str, BroughtSet]:
    return {each.name: each for each in plan.study.settings[0].sets if isinstance(each, BroughtSet)}


def stored_set(plan: Plan, name: str, keep_copies: bool) -> tuple[pd.DataFrame, str, int]:
    """A set's listing, its card, and how many near copies of real images were left out."""
    tables = plan.first_catalogue.tables
    if name in tables:
        table, brought = tables[name][tables[name]["split"] != "dropped"], brought_sets(plan).get(name)
        kept = table[~near_copies(plan, None, table)] if brought and not keep_copies else table
        refuse_only_copies(name, len(kept) or not brought)
        marks = [SYNTHETIC if brought else {"split": split} for split in kept["split"]]
        columns = [json.dumps(json.loads(own) | mark) for own, mark in zip(kept["metadata"], marks, strict=True)]
        facts = {
            "study": plan.study.name,
            "origin": origin(brought.source) if brought else real_data(plan.study.settings[0], name),
        }
        title = "Synthetic images made elsewhere" if brought else "Real colonoscopy images"
        return (
            kept.assign(metadata=columns),
            card(title, "They are as the study used them.", facts),
            len(table) - len(kept),
        )

    if name not in (known := [*tables, *plan.stream_names]):
        raise UserError(f"The study has no set called '{name}'. {choices(name, known)}")
    stream = find_stream(plan, name)
    # Sets that differ only in their annotator share a stream, so the name decides.
    used = [
        each for cell in plan.cells for each in cell.selections if each.source.key == stream.key and plan.is_done(each)
    ]
    largest = max((each for each in used if each.source.name == stream.name), key=lambda each: each.count, default=None)
    if not all(map(plan.is_done, holders := [largest] if largest else stream.first_blocks)):
        raise UserError(f"No images of '{name}' are stored yet. Run `polyplab run` first.")
    listing = plan.listing(*holders)
    kept = listing if keep_copies else listing[~near_copies(plan, stream, listing)]
    refuse_only_copies(name, len(kept))
    return kept, stream_card(plan, stream, largest.teacher if largest else None), len(listing) - len(kept)
