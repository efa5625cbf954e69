"""What a worker needs that no stage holds: the user's own code, and pretrained networks."""

import importlib
import os
import pickle
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from infra import bundles
from infra.cluster.work import Seat
from infra.records import Records
from infra.store import Store
from orchestrator.datasets.sources import digest_of_files
from orchestrator.stages.job import carry_out
from orchestrator.stages.stage import Borrower
from trainables.settings import COPIES

PREFETCHED = "prefetched.json"


@dataclass(frozen=True)
class Provisions:
    code: tuple[tuple[str, bytes], ...] = ()
    """Python files, by their paths below the study's folder."""
    folders: tuple[str, ...] = ()
    """The keys of models that the study names by folder, and that the store has."""
    downloads: str | None = None
    """The key of all that `plan --prefetch` downloaded."""


@cache
def install(provisions: Provisions, store: Store, scratch: Path | None = None) -> None:
    """Once in each process. The driver has the code already, and gives no `scratch`."""
    if provisions.code and scratch:
        root = scratch / f"code-{os.getpid()}"
        for name, source in provisions.code:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(source)
        sys.path.insert(0, str(root))
        importlib.invalidate_caches()
    COPIES.update({key: partial(bundles.local_copy, Records(store), key) for key in provisions.folders})
    if provisions.downloads:
        _use_cache(bundles.local_copy(Records(store), provisions.downloads), offline=True)


def carry_out_pickled(stage: bytes, provisions: Provisions, store: Store, seat: Seat) -> None:
    """The stage may name the user's classes, so it is unpickled only once their code is there."""
    install(provisions, store, seat.scratch)
    carry_out(pickle.loads(stage), store, seat)


def prefetch(records: Records, earlier: str | None, users: Iterable[Borrower]) -> str:
    """Let them download into an empty cache, which so holds all that they need, and store that. Returns its key."""
    with tempfile.TemporaryDirectory() as scratch:
        if earlier:
            bundles.write_out(records[f"{bundles.KIND}/{earlier}"], Path(scratch))
        _use_cache(Path(scratch), offline=False)
        for user in users:
            user.prefetch()
        # Blobs are there once more as snapshots. A hidden folder notes which files a model does not have.
        found = {str(file.relative_to(scratch)): file for file in sorted(Path(scratch).rglob("*")) if file.is_file()}
        files = {name: file for name, file in found.items() if not {"blobs", ".locks"} & set(Path(name).parts)}
        bundles.put(records, key := digest_of_files(files), files)
    _use_cache(bundles.local_copy(records, key), offline=True)
    return key


def _use_cache(folder: Path, offline: bool) -> None:
    from huggingface_hub import constants

    os.environ["TORCH_HOME"] = str(folder / "torch")
    # The variables behind these are read on import, which may have happened.
    constants.HF_HUB_CACHE, constants.HF_HUB_OFFLINE = str(folder / "hub"), offline
