"""Tables as people save them, and tables that spreadsheets cannot mistake for formulas."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import pandas as pd

from orchestrator.datasets.layouts.names import IMAGE_SUFFIXES
from trainables.errors import UserError

FILE_COLUMNS = (
    *("file_name", "filename", "file", "image", "image_name", "image_file", "image_file_name", "image_path"),
    *("path", "img"),
    *("image_id", "frame_id", "id", "name"),
)
MAX_TITLE_ROWS = 20
_FORMULA = r"'*[=+\-@\t\r]"


def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def read_table(text: str, name: str, keys: Sequence[str]) -> tuple[list[str], list[tuple[int, dict[str, str]]]]:
    """The header, which has one of `keys`, and for each row its line and its filled cells."""
    lines = io.StringIO(text, newline="").readlines()
    start, separator, header = _header(lines, name, keys)
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise UserError(f"{name} has two columns called '{twice[0]}'. Rename one.")
    reader, rows = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True), []
    try:
        for written in reader:
            line, cells = start + 1 + reader.line_num, [_unprotected(cell.strip()) for cell in written]
            if any(cells[len(header) :]):
                raise csv.Error(f"more cells than the header has. Put quotes around text that holds '{separator}'")
            row = {column: cell for column, cell in zip(header, cells, strict=False) if column and cell}
            rows.append((line, row))
    except csv.Error as error:
        raise UserError(f"{name}, line {start + 1 + reader.line_num}: {error}.") from error
    return header, rows


def read_rows(text: str, name: str) -> list[tuple[int, str, dict[str, str]]]:
    """For each row its line, the file that it names, and its other filled cells."""
    header, rows = read_table(text, name, FILE_COLUMNS)
    # Beside a column of real file names, one called `id` merely counts the rows.
    named = {column for _, row in rows for column, cell in row.items() if cell.lower().endswith(IMAGE_SUFFIXES)}
    file_column = next(
        column for column in [*(c for c in FILE_COLUMNS if c in named), *FILE_COLUMNS] if column in header
    )
    return [(line, row.pop(file_column), row) for line, row in rows if file_column in row]


def _header(lines: list[str], name: str, keys: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line with the earliest of `keys`. Those above it are titles."""
    candidates = []
    for number, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
        for separator in ",;\t|":
            header = list(
                map(column_name, next(csv.reader([line[:9999]], delimiter=separator, skipinitialspace=True), []))
            )
            candidates += [(keys.index(c), number, -len(header), separator, header) for c in header if c in keys]
    if not candidates:
        raise UserError(f"{name} has no column `{keys[0]}`. Head one so.")
    _, number, _, separator, header = min(candidates)
    return number, separator, header


class FileIndex:
    """Finds a file by any ending of its path: in any case, with or without its extension or leading zeros."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._exact: dict[tuple[str, ...], list[int]] = {}
        self._loose: dict[tuple[str, ...], list[int]] = {}
        for position, path in enumerate(paths):
            parts = _parts(path)
            for start in range(len(parts)):
                self._exact.setdefault(parts[start:], []).append(position)
            self._loose.setdefault(_without_zeros(parts[-1:]), []).append(position)

    def find(self, written: str) -> list[int]:
        """The positions of the files that match the longest ending of what is written."""
        parts = _parts(written)
        endings = (self._exact.get(parts[start:]) for start in range(len(parts)))
        # A spreadsheet turns 007 into 7.
        return next(filter(None, endings), self._loose.get(parts, []))

    def listed(self, text: str) -> dict[str, list[int]]:
        """What each line of an id list finds. A line may go on with a mask or a class."""
        lines = (line.strip(" \t,;\"'") for line in text.splitlines())
        ids = [each for each in lines if each and not each.startswith("#") and column_name(each) not in FILE_COLUMNS]
        return {each: self.find(each) or self.find(re.split(r"[\s,;]", each)[0]) for each in ids}


def _parts(path: str) -> tuple[str, ...]:
    pure = PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/").casefold())
    return (pure.with_suffix("") if pure.suffix in IMAGE_SUFFIXES else pure).parts


def _without_zeros(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple((part.lstrip("0") or "0") if part.isdigit() else part for part in parts)


def _unprotected(cell: str) -> str:
    return cell[1:] if re.match("'" + _FORMULA, cell) else cell


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def protected(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell

    return table.rename(columns=protected).map(protected).to_csv(index=False, lineterminator="\n").encode()
