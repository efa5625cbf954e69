"""`search.csv`: every candidate of every search."""

import pandas as pd

from orchestrator.plan import Plan
from search_spaces.grids import show

COLUMNS = ["setting", "arm", "fold", "round", "candidate", "values", "score", "outcome"]


def candidates(plan: Plan) -> pd.DataFrame:
    rows = []
    for search in plan.searches:
        for number, each in enumerate(search.candidates, 1):
            facts = record.facts if (record := plan.records.find(each.folder)) else {}
            outcome = (
                "winner" if each is search.winner else "failed" if "failure" in facts else "" if facts else "to run"
            )
            values = ", ".join(f"{key}={show(value)}" for key, value in each.shown.items())
            rows.append(
                (search.setting, search.arm, search.fold, each.round, number, values, facts.get("score"), outcome)
            )
    return pd.DataFrame(rows, columns=COLUMNS)
