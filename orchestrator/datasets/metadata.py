"""Adding a table's columns, and groups, to a source's images."""

import re
from collections.abc import Sequence

from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.layouts.names import SPLIT_WORDS
from orchestrator.datasets.problems import examples, refuse, such_as
from orchestrator.datasets.tables import FileIndex, column_name, read_rows
from trainables.errors import UserError

# A table that names patients is taken at its word, so that nobody has to know the word `group` to be safe.
_UNITS = ("group", "patient", "subject", "case", "procedure", "video", "sequence")
GROUP_COLUMNS = [unit + ending for unit in _UNITS for ending in ("", "_id", "id")]
SYNONYMS = {"class": "label", "text": "report", "center": "centre"}
ALLOWED = {"split": SPLIT_WORDS, "annotations": {"none": "none", "negative": "negative"}}


def apply_table(text: str, name: str, items: Sequence[Item], group: str | None) -> list[str]:
    """Returns warnings."""
    index, rows = FileIndex(item.path for item in items), read_rows(text, name)
    present = {column for _, _, row in rows for column in row}
    group_column = next((each for each in [column_name(group or ""), *GROUP_COLUMNS] if each in present), None)
    given: dict[int, dict[str, str]] = {}
    unknown, problems = [], []
    for line, file, row in rows:
        row = {new: row[old] for old, new in SYNONYMS.items() if old in row} | row
        if group_column:
            row = {column: cell for column, cell in (row | {"group": row.get(group_column, "")}).items() if cell}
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
    refuse([f"{name}, {problem}" for problem in problems], "Correct these rows.")

    for position, row in given.items():
        items[position].columns |= row
    absent = [item.path for position, item in enumerate(items) if position not in given]
    warnings = [f"{name} names {len(unknown)} file(s) that are not there.{such_as(unknown)}"] if unknown else []
    return warnings + ([f"{name} has no row for {len(absent)} image(s).{such_as(absent)}"] if absent else [])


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
