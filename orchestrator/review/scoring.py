"""What readers' answers show."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from orchestrator.analysis.interval import ALPHA
from orchestrator.plan import Plan
from orchestrator.review import answers
from search_spaces.document import read_text
from trainables.errors import UserError

REVIEWS = "reviews.json"
COLUMNS = ["readers", "measure", "value", "low", "high", "images"]

Line = tuple[Any, ...]


def score(plan: Plan, name: str, files: Sequence[Path]) -> pd.DataFrame:
    """The report shows the result too, with the readers numbered."""
    texts = {str(file): read_text(file) for file in files}
    given = answers.read(texts, (*answers.MODES["accept"], *answers.MODES["blind"]))
    keys = {review: _key(plan, name, review) for review in given["review"].unique()}
    if len(modes := {key["mode"] for key in keys.values()}) > 1:
        raise UserError("These files mix a blinded test with a review. Score each kind by itself.")
    given = answers.read(texts, answers.MODES[mode := modes.pop()])
    given["truth"] = [keys[review]["key"].get(id) for review, id in given[["review", "id"]].to_numpy()]
    if len(unknown := given["id"][given["truth"].isna()]):
        raise UserError(f"The page had no image called {unknown.iloc[0]}. Leave the column `id` as it was saved.")
    given["image"] = given["review"] + given["id"] if mode == "blind" else given["id"]

    numbers = {reader: f"reader {number}" for number, reader in enumerate(given["reader"].unique(), 1)}
    unnamed = _table(given.assign(reader=given["reader"].map(numbers)), mode).assign(set=name)
    earlier = plan.store.read_json(path := f"{plan.folder}/{REVIEWS}") or {}
    stream = next(iter(keys.values()))["stream"]
    plan.store.write_json(path, earlier | {f"{mode} {name}": {"stream": stream, "rows": unnamed.to_dict("records")}})
    return _table(given, mode)


def recorded(plan: Plan) -> pd.DataFrame:
    """The scores of sets that the study still has."""
    entries = (plan.store.read_json(f"{plan.folder}/{REVIEWS}") or {}).values()
    return pd.DataFrame([row for each in entries if each["stream"] in (None, *plan.streams) for row in each["rows"]])


def key_path(review: str) -> str:
    return f"reviews/{review}.json"


def _key(plan: Plan, name: str, review: str) -> dict[str, Any]:
    if not (key := review.isalnum() and plan.store.read_json(key_path(review))):
        raise UserError(
            f"This store made no review page called '{review}'. Keep the column `review` as it was saved, and give "
            "the --store that made the page."
        )
    if key["set"] != name:
        raise UserError(f"These answers are about the set '{key['set']}'. Name that one.")
    return key


def _table(given: pd.DataFrame, mode: str) -> pd.DataFrame:
    by_reader = dict(iter(given.drop_duplicates(["reader", "image"], keep="last").groupby("reader", sort=False)))
    lines = [(reader, *line) for reader, own in by_reader.items() for line in _of_reader(own, mode)]
    for (first, one), (second, other) in combinations(by_reader.items(), 2):
        both = one.merge(other, on="image")
        for measure, column in (("kappa", "answer"), ("kappa on the class", "label")):
            if len(said := both[[f"{column}_x", f"{column}_y"]].dropna().to_numpy(str)):
                lines.append((f"{first} and {second}", measure, kappa(*said.T), np.nan, np.nan, len(said)))
    return pd.DataFrame(lines, columns=COLUMNS)


def _of_reader(own: pd.DataFrame, mode: str) -> Iterator[Line]:
    if mode == "blind":
        is_real = own["answer"] == answers.REAL
        shares = {"accuracy": own["answer"] == own["truth"]}
        shares |= {f"{kind} taken for real": is_real[own["truth"] == kind] for kind in answers.MODES[mode]}
    else:
        named = own[own["label"].notna() & (own["truth"] != "")]
        shares = {"accepted": own["answer"] == answers.ACCEPT, "class as asked": named["label"] == named["truth"]}
    yield from (
        (measure, *proportion(hits.sum(), len(hits)), len(hits)) for measure, hits in shares.items() if len(hits)
    )


def proportion(hits: int, count: int) -> tuple[float, float, float]:
    """With its Clopper–Pearson interval."""
    low = betaincinv(hits, count - hits + 1, ALPHA / 2) if hits else 0
    high = betaincinv(hits + 1, count - hits, 1 - ALPHA / 2) if hits < count else 1
    return float(hits / count), float(low), float(high)


def kappa(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's. NaN if both always say the same one thing."""
    from sklearn.metrics import cohen_kappa_score  # slow to load

    return float(cohen_kappa_score(first, second)) if len({*first, *second}) > 1 else np.nan
