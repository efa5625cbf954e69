"""Writing for the user: nothing is overwritten, and a folder appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainables.errors import UserError


def refuse_existing(file: Path) -> None:
    if file.exists():
        raise UserError(f"{file} exists, and polyplab overwrites nothing. Name another file.")


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty, and polyplab overwrites nothing. Name a new folder.")


@contextmanager
def appearing_whole(folder: Path) -> Iterator[Path]:
    """Gives a draft, which becomes the folder if all goes well."""
    refuse_occupied(folder)
    # An empty folder stays where it is, since it may be a link, a mounted volume or the working directory.
    is_there = folder.is_dir()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder if is_there else folder.parent) as aside:
            (draft := Path(aside, "draft")).mkdir()
            yield draft
            for each in list(draft.iterdir()) if is_there else [draft]:
                shutil.move(each, folder)
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}. Name another folder.") from error


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
