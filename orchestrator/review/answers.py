"""Reading the files that review pages give back."""

from collections.abc import Mapping
from functools import lru_cache

import pandas as pd

from orchestrator.datasets.tables import read_rows
from trainables.errors import UserError

ACCEPT, REJECT, REAL, SYNTHETIC = "accept", "reject", "real", "synthetic"
MODES = {"accept": (ACCEPT, REJECT), "blind": (REAL, SYNTHETIC)}
COLUMNS = ["review", "reader", "id", "answer", "label"]


def read(files: Mapping[str, str], allowed: tuple[str, ...]) -> pd.DataFrame:
    """From each file's name and text. Images with no answer are left out."""
    answers: list[tuple[str | None, ...]] = []
    for name, text in files.items():
        earlier = len(answers)
        for line, id, row in read_rows(text, name):
            if "answer" not in row:
                continue
            if (answer := row["answer"].lower()) not in allowed:
                raise UserError(
                    f"{name}, line {line}: '{row['answer']}' is no answer here. Write {' or '.join(allowed)}."
                )
            label = row.get("label", "").lower() or None
            answers.append((row.get("review", "").lower(), row.get("reader", name), id, answer, label))
        if len(answers) == earlier:
            raise UserError(f"{name} has no filled column `answer`. Name the file that the review page saved.")
    table = pd.DataFrame(answers, columns=COLUMNS, dtype=object).drop_duplicates()
    if len(twice := table[table.duplicated(["review", "reader", "id"])]):
        reader, id = twice[["reader", "id"]].iloc[0]
        raise UserError(f"{reader} gave two different answers on {id}. Name only the latest file of each reader.")
    return table


@lru_cache  # every seed of every arm asks
def accepted(*files: tuple[str, str]) -> dict[str, str | None]:
    """The images that all their readers accepted, and on whose class none disagree, each with that class."""
    by_image: dict[str, list[tuple[str, str | None]]] = {}
    for id, answer, label in read(dict(files), MODES["accept"])[["id", "answer", "label"]].itertuples(index=False):
        by_image.setdefault(id, []).append((answer, label))
    classes = {id: {label for _, label in own if label} for id, own in by_image.items() if REJECT not in dict(own)}
    return {id: min(named, default=None) for id, named in classes.items() if len(named) < 2}
