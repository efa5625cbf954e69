"""How well a language model reads attributes out of reports. Arguments: its name, and a `kvasir-descriptions.csv`.

The reports in reports.csv are invented, and they and their answers are model-labelled.
"""

import re
import sys
from pathlib import Path

import pandas as pd

from trainables.devices import best_device
from trainables.generators.psdm.captions import extract

TEMPLATE = re.compile(
    r"one (?P<size>\w+) (?P<colour>\w+) (?P<type>\w+) polyp, located in (?P<location>[\w ]+) of the image"
)
MOST_REPORTS = 60


def score(title: str, language_model: str, truth: pd.DataFrame) -> None:
    """`truth` has a row for each report, and an empty cell where an attribute is absent or denied."""
    found = extract(language_model, truth.index, best_device())
    answers = pd.DataFrame(list(found.values()), truth.index).reindex(columns=truth.columns).fillna("").to_numpy()
    true = truth.to_numpy()
    stated, right = true != "", answers == true
    print(
        f"{title}: {len(truth)} reports. Of {stated.sum()} stated attributes {right[stated].sum()} are right, "
        f"{(answers[stated] == '').sum()} missed and {(~right & (answers != ''))[stated].sum()} wrong. "
        f"Of {(~stated).sum()} absent or denied ones, {(~right)[~stated].sum()} are invented."
    )


if __name__ == "__main__":
    score("free text", sys.argv[1], pd.read_csv(Path(__file__).with_name("reports.csv"), index_col=0).fillna(""))
    for path in sys.argv[2:]:
        reports = pd.read_csv(path)["report"].drop_duplicates().sample(frac=1, random_state=0)
        single = {report: match.groupdict() for report in reports if (match := TEMPLATE.fullmatch(report))}
        score("descriptions of one polyp", sys.argv[1], pd.DataFrame(single).T[:MOST_REPORTS])
