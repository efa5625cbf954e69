"""Adding a table's columns, and groups, to a source's images."""

import re
from collections.abc import Sequence

import pandas as pd

from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.layouts.names import SPLIT_WORDS
from orchestrator.datasets.problems import examples, refuse, such_as
from orchestrator.datasets.tables import FileIndex, column_name, read_rows
from trainables.errors import UserError

# A table that names patients is taken at its word, so that nobody has to know the word `group` to be safe.
_ENDINGS = ("", "_id", "id", "_no", "_nr", "_number", "_name", "_#")
PATIENT_COLUMNS = [unit + ending for unit in ("patient", "subject", "case") for ending in _ENDINGS]
VIDEO_COLUMNS = [unit + ending for unit in ("procedure", "video", "sequence") for ending in _ENDINGS]
SYNONYMS = {"class": "label", "text": "report", "center": "centre"}
ALLOWED = {"split": SPLIT_WORDS, "annotations": {"none": "none", "negative": "negative"}}


def apply_table(text: str, name: str, items: Sequence[Item], group: str | None) -> list[str]:
    """Returns warnings."""
    index, rows = FileIndex(item.path for item in items), read_rows(text, name)
    group_column = _group_column([row for _, _, row in rows], name, group)
    given: dict[int, dict[str, str]] = {}
    unknown, problems = [], []
    for line, file, row in rows:
        row = {new: row[old] for old, new in SYNONYMS.items() if old in row} | row
        if group_column:
            unit = re.sub(r"^(\d+)\.0$", r"\1", row.get(group_column, ""))  # 7.0, as a spreadsheet may write 7
            row = {column: cell for column, cell in (row | {"group": unit}).items() if cell}
        found = index.find(file)
        if not found:
            unknown.append(file)
            continue
        if len(found) > 1:
            problems.append(
                f"line {line}: '{file}' could be {examples(items[at].path for at in found)}; add its folder"
            )
        for column, values in ALLOWED.items():
            if column in row and row[column].lower() not in values:
                problems.append(f"line {line}: {column} is '{row[column]}', not one of {', '.join(values)}")
            elif column in row:
                row[column] = values[row[column].lower()]
        if given.setdefault(found[0], row) != row:
            problems.append(f"line {line}: '{file}' has an earlier row that says otherwise")
    if not given:
        raise UserError(
            f"{name} names none of the images. It has {examples(unknown) or 'no rows'}, "
            f"and the images are {examples(item.path for item in items)}. Correct its file names."
        )
    refuse(
        [f"{name}, {problem}" for problem in problems],
        "Correct these rows, or choose one folder of images with `images`.",
    )

    for position, row in given.items():
        items[position].columns |= row
    absent = [item.path for position, item in enumerate(items) if position not in given]
    warnings = [f"{name} names {len(unknown)} file(s) that are not there.{such_as(unknown)}"] if unknown else []
    return warnings + ([f"{name} has no row for {len(absent)} image(s).{such_as(absent)}"] if absent else [])


def _group_column(rows: list[dict[str, str]], name: str, chosen: str | None) -> str | None:
    table = pd.DataFrame(rows)
    if chosen:
        return column_name(chosen) if column_name(chosen) in table else None
    found = [column for column in ("group", "group_id", *PATIENT_COLUMNS, *VIDEO_COLUMNS) if column in table]
    patient = next((column for column in found if column in PATIENT_COLUMNS), None)
    if patient and table.groupby(patient)[found[0]].nunique().max() > 1:  # as when `group` is a trial's arm
        raise UserError(f"in {name}, one {patient} has several values of {found[0]}. Write `group: {patient}`.")
    return found[0] if found else None


def apply_group_pattern(pattern: str, items: Sequence[Item]) -> None:
    """Unless it names a column. The group is what the brackets match, or else the whole match."""
    if any(column_name(pattern) in item.columns for item in items):
        for item in items:
            item.columns |= {"group": value} if (value := item.columns.get(column_name(pattern))) else {}
        return
    found = {item.path: re.search(pattern, item.path) for item in items}
    if missed := [path for path, match in found.items() if not match]:
        raise UserError(
            f"`group: {pattern}` is no column of the table, and as a regular expression it is not found in "
            f"{examples(missed)}. For names like p12_frame3.jpg, write group: '(p\\d+)_'."
        )
    for item in items:
        if match := found[item.path]:
            item.columns["group"] = "-".join(filter(None, match.groups())) or match[0]
