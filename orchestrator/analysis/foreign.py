"""Comparing the arms of a `results.csv` from anywhere. It has no per-image records, so only seeds can be covered."""

import math
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from orchestrator.analysis.comparing import Question, compare
from orchestrator.analysis.interval import over_seeds
from orchestrator.analysis.results import OVERALL
from orchestrator.datasets.tables import read_table
from search_spaces.document import read_text
from trainables.errors import UserError, choices

MAIN_METRICS = ("dice", "map50", "auc")
NEEDED = ("arm", "seed", "value")
PLACE = ["setting", "arm", "seed", "test_set", "metric"]
MISSING = ("", "nan", "na", "n/a")


def comparisons(path: Path, references: Sequence[str], metric: str | None) -> pd.DataFrame:
    results, questions = _read(path), []
    if results["test_set"].nunique() > 2:
        results = results[results["test_set"] != OVERALL]  # as in a study: it is a mean of the others
    for name in references:
        if name not in (arms := list(results["arm"].unique())):
            raise UserError(f"{path} has no arm called '{name}'. {choices(name, arms)}")
    for setting, own in results.groupby("setting", sort=False):
        judged, arms = _main_metric(list(own["metric"].unique()), metric, path), list(own["arm"].unique())
        tests = own[own["metric"] == judged].groupby("arm")["test_set"].unique()
        questions += [
            Question(str(setting), arm, reference, test, judged)
            for arm in arms
            for reference in dict.fromkeys(references or arms[:1])
            for test in tests.get(arm, ())
            if arm != reference and test in tests.get(reference, ())
        ]
    folds = results["fold"].nunique() if results["fold"].nunique() > 1 else None
    table = compare(results, questions, lambda _, differences: over_seeds(differences.to_numpy(), folds))
    if table.empty:
        raise UserError(f"{path} has no two arms with a seed in common. Give each arm the same seeds.")
    return table


def _main_metric(known: list[str], named: str | None, path: Path) -> str:
    if named and named.lower() not in known:
        raise UserError(f"{path} has no metric called '{named}'. {choices(named.lower(), known)}")
    main = [named.lower()] if named else [each for each in MAIN_METRICS if each in known] or known
    if len(main) > 1:
        raise UserError(f"{path} has several metrics. Name one of {', '.join(main)} with --metric.")
    return main[0]


def _read(path: Path) -> pd.DataFrame:
    header, rows = read_table(read_text(path), str(path), ["arm"])
    if lacking := [column for column in NEEDED if column not in header]:
        raise UserError(f"{path} has no column `{lacking[0]}`. It needs arm, seed and value.")
    kept = []
    for line, row in rows:
        if (written := row.get("value", "")).lower() in MISSING:  # a trial that failed
            continue
        if not {"arm", "seed"} <= row.keys():
            raise UserError(f"{path}, line {line}: a value needs its arm and its seed. Fill them in.")
        kept.append(dict.fromkeys(PLACE, "") | row | {"value": _number(written, f"{path}, line {line}"), "line": line})
    table = pd.DataFrame(kept, columns=[*PLACE, "value", "fold", "line"])
    table["metric"] = table["metric"].map(str.lower)
    for column in PLACE:
        spellings: dict[str, str] = {}
        for name, line in table[[column, "line"]].drop_duplicates(column).to_numpy():
            if (first := spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
                raise UserError(f"{path}, line {line}: '{name}' may be '{first}'. Spell them alike, or more apart.")
    if len(again := table[table.duplicated(PLACE)]):
        raise UserError(
            f"{path}, line {again['line'].iloc[0]}: this arm, seed, test set and metric have a value already. "
            "Remove one, or tell them apart in a column `setting`."
        )
    return table


def _number(written: str, where: str) -> float:
    try:
        number = float(written.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{where}: '{written}' is no number. Write it like 0.83, or leave it empty.")
    return number
