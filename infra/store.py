"""A store is a tree of files that appear whole or not at all, in a folder or on S3."""

import json
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from infra.errors import SetupError, StoreError

DEFAULT = "polyplab-store"
FORMAT = 1


class File(NamedTuple):
    size: int
    changed: float


class Store(ABC):
    uri: str
    local_folder: Path
    """For what must be a local file: logs, and MLflow's SQLite database."""
    has_answered = False
    """Once it has, silence is an outage to wait out, and no longer a wrong address."""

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
    def files(self, folder: str) -> dict[str, File]:
        """All below a folder, by path. Drafts that killed writers left are among them."""

    @abstractmethod
    def delete(self, path: str) -> None: ...

    @abstractmethod
    def tidy(self, folders: Iterable[str]) -> None:
        """Remove these, or what is below them, where no file is left."""

    def list(self, folder: str) -> list[str]:
        return sorted(path for path in self.files(folder) if not path.endswith(".draft"))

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
        return _reconnect, (self.uri,)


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

    def files(self, folder: str) -> dict[str, File]:
        found = {}
        for parent, _, names in os.walk(self.local_folder / folder, onerror=_unless_absent, followlinks=True):
            for file in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):  # a draft that has just taken its name
                    found[file.relative_to(self.local_folder).as_posix()] = File((s := file.stat()).st_size, s.st_mtime)
        return found

    def tidy(self, folders: Iterable[str]) -> None:
        for top in folders:
            for folder, _, _ in os.walk(self.local_folder / top, topdown=False):
                with suppress(OSError):  # it is not empty
                    Path(folder).rmdir()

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
            raise StoreError(
                f"Cannot write {self.uri}/{path}: {error.strerror}. "
                "Mend that and run again, or give another --store. Finished work is kept."
            ) from error
        finally:
            if draft.exists():
                draft.unlink()


def _unless_absent(error: OSError) -> None:
    """A folder that cannot be read must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


@cache
def _connect(uri: str) -> Store:
    if uri.startswith("s3://"):
        from infra.s3 import S3Store

        return S3Store(uri)
    return DiskStore(uri)


def _reconnect(uri: str) -> Store:
    (store := _connect(uri)).has_answered = True  # to the process that handed it over
    return store


def cannot_see(uri: str, path: str) -> str | None:
    """Why this node cannot read a file that was just written elsewhere, if it cannot."""
    try:
        if _connect(uri).read(path):
            return None
    except SetupError as error:
        return f"cannot reach the store. {error} Set them on every node, or in the job's runtime environment."
    return f"does not share the store {uri}. Give --store an s3:// address, or a folder that all nodes have mounted."


def open_store(location: str | Path | None = None, may_be_new: bool = True) -> Store:
    """The store at a folder or s3:// address."""
    uri = str(location or os.environ.get("POLYPLAB_STORE") or DEFAULT)
    if "://" in uri and not uri.startswith("s3://"):
        raise SetupError(f"A store is a folder or an s3:// address, and '{uri}' is neither.")
    store = _connect(uri.rstrip("/") if "://" in uri else str(Path(uri).expanduser().resolve()))
    marker = store.read_json("store.json")
    if marker is None and not may_be_new:
        raise SetupError(f"There is no store at {store.uri}. Name one with --store.")
    if marker is None:
        if isinstance(store, DiskStore) and not any(store.local_folder.glob("[!.]*")):
            # It holds patients' images, so it is not for other users, git, or Ray's upload of a working directory.
            with suppress(OSError):  # the next write says why
                store.local_folder.mkdir(mode=0o700, parents=True)  # one that a team has made keeps its mode
            store.create(".gitignore", b"*\n")
        store.create("store.json", json.dumps({"format": FORMAT}).encode())
    elif marker["format"] > FORMAT:
        raise SetupError(f"{store.uri} was written by a newer polyplab. Upgrade, or give another --store.")
    return store
