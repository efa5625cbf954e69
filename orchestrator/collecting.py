"""Finding and removing what no study refers to."""

import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from infra import leases
from infra.records import Record, Records
from infra.store import File, Store
from orchestrator import references
from trainables.errors import UserError

MADE_BY_PLANNING = ("dataset", "copies", "part", "borrowed", "pretrained")
KINDS = (
    *(*MADE_BY_PLANNING, "prepared", "generator", "block", "annotate", "filtered", "selection", "trial", "scores"),
    *("features", "likeness", "agreement", "quality", "gallery", "candidate"),
)
# Exactly what polyplab writes, since a store's folder may hold other things too.
STAGE = re.compile(
    rf"({'|'.join(KINDS)})/[0-9a-f]{{32}}"
    r"(?=/(manifest\.json$|progress\.json$|checkpoint$|pictures/|[0-9a-f]{12}/|\.[0-9a-f]{32}\.draft$))"
)
GRACE_SECONDS = 24 * 3600
"""Planning lists what it needs only when it ends, so what it makes is kept for this long."""


@dataclass
class Garbage:
    stages: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each folder that loses files, what they are and their bytes."""
    files: list[str] = field(default_factory=list)
    """In the order of removal, so that no stage is ever left without what it was made from."""
    running: list[str] = field(default_factory=list)
    """The studies that are running. While there are any, nothing is removed."""


def collect(store: Store, delete: bool) -> Garbage:
    if not delete:
        return _find(store)
    if running := leases.holders(store, "run"):  # before the lease, since a study that meets one must stop
        return Garbage(running=running)
    with leases.lease(store, "gc", "gc"):
        if running := leases.holders(store, "run"):
            return Garbage(running=running)
        store.write_json(references.COLLECTED, uuid.uuid4().hex)
        garbage = _find(store)
        for path in () if garbage.running else garbage.files:
            store.delete(path)
        store.tidy(garbage.stages)
    return garbage


def _find(store: Store) -> Garbage:
    files, records = store.files(""), Records(store)
    by_stage: dict[str, dict[str, File]] = defaultdict(dict)
    for path, file in files.items():
        if stage := STAGE.match(path):
            by_stage[stage[0]][path] = file
    records.preload(by_stage)
    made_from = {folder: _made_from(records.find(folder)) for folder in by_stage}
    fresh = [
        folder
        for folder, own in by_stage.items()
        if folder.startswith(MADE_BY_PLANNING) and max(f.changed for f in own.values()) > time.time() - GRACE_SECONDS
    ]
    kept, pending = set[str](), [*_referred_to(store, files), *fresh]
    while pending:
        if (folder := pending.pop()) not in kept:
            kept.add(folder)
            pending += made_from.get(folder, ())

    garbage = Garbage(running=leases.holders(store, "run"))
    for folder in reversed(list(TopologicalSorter(made_from).static_order())):
        record, own = records.find(folder), by_stage.get(folder, {})
        if folder not in kept:
            what, paths = record.manifest.get("name", "") if record else "unfinished", list(own)
        else:
            what, paths = "leftovers", [] if folder in fresh or not record else _leftovers(record, own)
        if paths:
            garbage.stages[folder] = what, sum(own[path].size for path in paths)
            garbage.files += sorted(paths, key=lambda path: path != f"{folder}/manifest.json")
    return garbage


def _referred_to(store: Store, paths: Iterable[str]) -> set[str]:
    folders = set[str]()
    for path in paths:
        if re.fullmatch(r"reviews/r[0-9a-f]+\.json", path):
            folders |= set(store.read_json(path)["needs"])
        elif study := re.fullmatch(r"studies/([^/]+)/study\.yaml", path):
            if (needs := references.read(store, study[1])) is None:
                raise UserError(
                    f"The study {study[1]} does not say what it needs. Run `polyplab plan` on it once or, if it is "
                    f"of no more use, delete {store.uri}/studies/{study[1]}."
                )
            folders |= needs
    return folders


def _made_from(record: Record | None) -> list[str]:
    """A listing may point into the shards of any of these."""
    return [*record.manifest.get("inputs", {}).values(), *record.facts.get("pieces", ())] if record else []


def _leftovers(record: Record, paths: Iterable[str]) -> list[str]:
    """Of attempts that lost or were killed."""
    kept = tuple(f"{record.folder}/{name}" for name in ("manifest.json", "progress.json", "pictures/"))
    return [path for path in paths if not path.startswith((record.path(""), *kept))]
