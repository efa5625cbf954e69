"""Whole folders in the store, for nodes that can neither see nor download them."""

import tempfile
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from infra.records import Attempt, Record, Records

KIND = "pretrained"


def put(records: Records, key: str, files: dict[str, Path]) -> Record:
    if record := records.find(folder := f"{KIND}/{key}"):
        return record
    attempt = Attempt(records.store, folder)
    for name, file in files.items():
        attempt.write(name, file.read_bytes())
    return records.commit(attempt, {}, kind=KIND)


def local_copy(records: Records, key: str) -> Path:
    """In this user's cache, where it stays for later runs."""
    (cache := user_cache_path("polyplab") / KIND).mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{key}.lock"):
        if not (cache / key).exists():
            with tempfile.TemporaryDirectory(dir=cache) as aside:
                write_out(records[f"{KIND}/{key}"], draft := Path(aside, "draft"))
                draft.replace(cache / key)
    return cache / key


def write_out(record: Record, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in record.manifest["files"]:
        if (file := (folder / name).resolve()).is_relative_to(folder.resolve()):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(record.read(name))
