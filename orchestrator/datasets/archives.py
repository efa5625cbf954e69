"""Unpacking zip and tar files, within limits."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from trainables.errors import UserError

MAX_FILES = 2_000_000
MAX_BYTES = 2**40
MAX_EXPANSION = 100
"""Images hardly compress. This holds past the first GiB."""


def unpack(archive: Path, folder: Path) -> None:
    """Every entry is checked before any is written."""
    room = min(MAX_BYTES, max(2**30, MAX_EXPANSION * archive.stat().st_size), shutil.disk_usage(folder).free)
    try:
        if tarfile.is_tarfile(archive):  # first, since a tar that holds a zip passes for one
            with tarfile.open(archive) as tar:
                _check(((entry.name, entry.size, entry.isfile() or entry.isdir()) for entry in tar), room)
                tar.extractall(folder, filter="data")
        else:
            with zipfile.ZipFile(archive) as zipped:
                _check(((entry.filename, entry.file_size, True) for entry in zipped.infolist()), room)
                for entry in zipped.infolist():
                    entry.filename = entry.filename.replace("\\", "/")  # as some Windows tools write them
                    zipped.extract(entry, folder)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise UserError(
            f"cannot unpack it as a zip or tar: {error}. Get a whole copy, or unpack it and name the folder."
        ) from error


def _check(entries: Iterable[tuple[str, int, bool]], room: int) -> None:
    total = 0
    for count, (name, size, is_plain) in enumerate(entries, 1):
        path = PureWindowsPath(name)  # knows both kinds of slash
        if path.anchor or ".." in path.parts or not is_plain:
            raise UserError(
                f"the archive's entry '{name}' is a link, or would be written outside its folder. "
                "Pack the data again, with plain files and relative names."
            )
        total += size
        if count > MAX_FILES or total > room:
            raise UserError(
                f"the archive unpacks to more than {MAX_FILES:,} files or {room / 2**30:.1f} GiB (the limit for "
                "its size and the free disk space). If you trust it, unpack it and name the folder."
            )
