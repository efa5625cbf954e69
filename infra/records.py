"""How stages lie in a store. There are no locks.

<kind>/<key>/<attempt>/...      what one attempt wrote
<kind>/<key>/manifest.json      names the winning attempt; the stage exists once this does
<kind>/<key>/progress.json      steps done, and curves so far
<kind>/<key>/pictures/          samples along the way
<kind>/<key>/checkpoint         the last training state, until the stage exists
"""

import hashlib
import json
import time
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from infra.errors import SetupError
from infra.store import Store

FRESH_SECONDS = 60


def digest(value: Any) -> str:
    """A name for bytes, or for anything that JSON can hold."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class Record:
    """A finished stage."""

    store: Store
    folder: str
    manifest: dict[str, Any]

    @property
    def facts(self) -> dict[str, Any]:
        return self.manifest["facts"]

    def path(self, name: str) -> str:
        return f"{self.folder}/{self.manifest['attempt']}/{name}"

    def read(self, name: str) -> bytes:
        content = self.store.require(self.path(name))
        if digest(content) != self.manifest["files"][name]["digest"]:
            raise SetupError(
                f"{self.store.uri}/{self.path(name)} is damaged. "
                f"Delete {self.folder}/manifest.json, and run again to make it anew."
            )
        return content


class Attempt:
    """One try at a stage. Nobody reads its files unless it commits, and commits first."""

    def __init__(self, store: Store, folder: str) -> None:
        self.store, self.folder, self.id = store, folder, uuid.uuid4().hex[:12]
        self._files: dict[str, dict[str, Any]] = {}

    def write(self, name: str, content: bytes, **notes: Any) -> str:
        path = f"{self.folder}/{self.id}/{name}"
        self.store.write(path, content)
        self._files[name] = {"bytes": len(content), "digest": digest(content), **notes}
        return path

    def commit(self, facts: dict[str, Any], **description: Any) -> Record:
        """The stage's record: this attempt's, or that of one which finished sooner."""
        finished = datetime.now(UTC).isoformat(timespec="seconds")
        manifest = {"attempt": self.id, "finished": finished, **description, "facts": facts, "files": self._files}
        self.store.create(f"{self.folder}/manifest.json", json.dumps(manifest, indent=1).encode())
        winner = Record(self.store, self.folder, json.loads(self.store.require(f"{self.folder}/manifest.json")))
        if winner.manifest["attempt"] != self.id:
            self.discard()
        return winner

    def discard(self) -> None:
        for name in self._files:
            self.store.delete(f"{self.folder}/{self.id}/{name}")


class Records:
    """The finished stages of a store. Each is looked up once, unless it is refreshed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: dict[str, Record | None] = {}

    def find(self, folder: str) -> Record | None:
        return self._known[folder] if folder in self._known else self.refresh(folder)

    @property
    def looked_up(self) -> set[str]:
        """The folders of all stages that were asked for, finished or not."""
        return set(self._known)

    def refresh(self, folder: str) -> Record | None:
        manifest = self.store.read_json(f"{folder}/manifest.json")
        record = self._known[folder] = manifest and Record(self.store, folder, manifest)
        return record

    def commit(self, attempt: Attempt, facts: dict[str, Any], **description: Any) -> Record:
        """Commit an attempt made in this process, and know its stage as finished from here on."""
        record = self._known[attempt.folder] = attempt.commit(facts, **description)
        return record

    def preload(self, folders: Iterable[str]) -> None:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self.find, [folder for folder in folders if folder not in self._known]))

    def __getitem__(self, folder: str) -> Record:
        if record := self.find(folder):
            return record
        raise SetupError(
            f"{self.store.uri}/{folder} is not there. Every node must see the same store: use S3 or a shared folder."
        )


@dataclass
class Progress:
    step: int = 0
    updated: float = 0.0
    curves: dict[str, dict[str, float]] = field(default_factory=dict)
    """By metric and step, so that a step which is trained again replaces its point."""
    pictures: list[str] = field(default_factory=list)
    """Their paths in the store."""
    saved: int = 0
    """The step of the last checkpoint."""

    @property
    def is_fresh(self) -> bool:
        """Whether a worker seems to be on it now."""
        return time.time() - self.updated < FRESH_SECONDS

    @classmethod
    def read(cls, store: Store, folder: str) -> "Progress":
        return cls(**store.read_json(f"{folder}/progress.json") or {})

    def write(self, store: Store, folder: str) -> None:
        store.write_json(f"{folder}/progress.json", asdict(self))
