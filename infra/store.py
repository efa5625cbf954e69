"""A store is a tree of files that appear whole or not at all, in a folder or on S3."""

import json
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from infra.errors import SetupError

DEFAULT = "polyplab-store"
FORMAT = 1


class Store(ABC):
    uri: str
    local_folder: Path
    """For what must be a local file: logs, and MLflow's SQLite database."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """The file's content, or None if there is no such file."""

    @abstractmethod
    def write(self, path: str, content: bytes) -> None:
        """Create or replace."""

    @abstractmethod
    def create(self, path: str, content: bytes) -> None:
        """Write only if absent. Of several writers, one wins."""

    @abstractmethod
    def list(self, folder: str) -> list[str]:
        """The paths of all files below a folder, sorted."""

    @abstractmethod
    def delete(self, path: str) -> None: ...

    def require(self, path: str) -> bytes:
        content = self.read(path)
        if content is None:
            raise SetupError(
                f"{self.uri}/{path} is missing. Every node must see the same store: use S3 or a shared folder. "
                "If the file was deleted, delete its stage's manifest.json too, and run again."
            )
        return content

    def read_json(self, path: str) -> Any:
        content = self.read(path)
        return None if content is None else json.loads(content)

    def write_json(self, path: str, value: Any) -> None:
        self.write(path, json.dumps(value).encode())

    def __reduce__(self) -> tuple[Any, ...]:
        # Each process builds its own client: pickling one would drop its retry settings.
        return _connect, (self.uri,)


class DiskStore(Store):
    def __init__(self, folder: str) -> None:
        self.uri, self.local_folder = folder, Path(folder)

    def read(self, path: str) -> bytes | None:
        try:
            return (self.local_folder / path).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: str, content: bytes) -> None:
        with self._draft(path, content) as draft:
            draft.replace(self.local_folder / path)

    def create(self, path: str, content: bytes) -> None:
        with self._draft(path, content) as draft:
            try:
                os.link(draft, self.local_folder / path)
            except FileExistsError:
                return

    def list(self, folder: str) -> list[str]:
        files = (file for file in (self.local_folder / folder).rglob("*") if file.is_file())
        return sorted(file.relative_to(self.local_folder).as_posix() for file in files if file.suffix != ".draft")

    def delete(self, path: str) -> None:
        (self.local_folder / path).unlink(missing_ok=True)

    @contextmanager
    def _draft(self, path: str, content: bytes) -> Iterator[Path]:
        draft = (self.local_folder / path).with_name(f".{uuid.uuid4().hex}.draft")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        except OSError as error:
            raise SetupError(
                f"Cannot write {self.uri}/{path}: {error.strerror}. "
                "Mend that and run again, or give another --store. Finished work is kept."
            ) from error
        finally:
            if draft.exists():
                draft.unlink()


@cache
def _connect(uri: str) -> Store:
    if uri.startswith("s3://"):
        from infra.s3 import S3Store

        return S3Store(uri)
    return DiskStore(uri)


def open_store(location: str | Path | None = None) -> Store:
    """The store at a folder or s3:// address, made if it is new."""
    uri = str(location or os.environ.get("POLYPLAB_STORE") or DEFAULT)
    if "://" in uri and not uri.startswith("s3://"):
        raise SetupError(f"A store is a folder or an s3:// address, and '{uri}' is neither.")
    store = _connect(uri.rstrip("/") if "://" in uri else str(Path(uri).expanduser().resolve()))
    marker = store.read_json("store.json")
    if marker is None:
        if isinstance(store, DiskStore) and not any(store.local_folder.glob("[!.]*")):
            # It holds patients' images, so git and Ray's upload of a working directory must skip it.
            store.create(".gitignore", b"*\n")
        store.create("store.json", json.dumps({"format": FORMAT}).encode())
    elif marker["format"] > FORMAT:
        raise SetupError(f"{store.uri} was written by a newer polyplab. Upgrade, or give another --store.")
    return store
