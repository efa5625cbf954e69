"""Tables as people save them, and tables that spreadsheets cannot mistake for formulas."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import pandas as pd

from orchestrator.datasets.layouts.names import IMAGE_SUFFIXES
from trainables.errors import UserError

FILE_COLUMNS = (
    *("file_name", "filename", "file", "image", "image_name", "image_file", "image_path", "path"),
    *("image_id", "frame_id", "id", "name"),
)
MAX_TITLE_ROWS = 20
_FORMULA = r"'*[=+\-@\t\r]"


def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def read_rows(text: str, name: str) -> list[tuple[int, str, dict[str, str]]]:
    """For each row its line, the file that it names, and its other filled cells."""
    lines = io.StringIO(text, newline="").readlines()
    start, separator, header = _header(lines, name)
    file_column = next(column for column in FILE_COLUMNS if column in header)
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise UserError(f"{name} has two columns called '{twice[0]}'. Rename one.")
    reader, rows = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True), []
    try:
        for written in reader:
            line, cells = start + 1 + reader.line_num, [_unprotected(cell.strip()) for cell in written]
            if any(cells[len(header) :]):
                raise csv.Error(f"more cells than the header has. Put quotes around text that holds '{separator}'")
            row = {column: cell for column, cell in zip(header, cells, strict=False) if column and cell}
            if file := row.pop(file_column, None):
                rows.append((line, file, row))
    except csv.Error as error:
        raise UserError(f"{name}, line {start + 1 + reader.line_num}: {error}.") from error
    return rows


def _header(lines: list[str], name: str) -> tuple[int, str, list[str]]:
    """The first line that has a column of file names. Those above it are titles."""
    for number, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
        readings = {
            mark: next(csv.reader([line[:9999]], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"
        }
        for separator, cells in sorted(readings.items(), key=lambda reading: -len(reading[1])):
            header = list(map(column_name, cells))
            if set(header) & set(FILE_COLUMNS):
                return number, separator, header
    raise UserError(f"{name} has no column of file names. Head one `file_name`.")


def read_ids(text: str) -> list[str]:
    """A file with an id or file name on each line."""
    ids = [line.strip(" \t,;\"'") for line in text.splitlines()]
    return [each for each in ids if each and not each.startswith("#") and column_name(each) not in FILE_COLUMNS]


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


def _parts(path: str) -> tuple[str, ...]:
    pure = PurePosixPath(path.replace("\\", "/").casefold())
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
