"""What each study refers to in the store, so that `gc` keeps it.

Its folder `needs` has a list for each way in which the study's present file has been planned, as with `--set`.
"""

from infra import leases
from infra.errors import SetupError
from infra.records import digest
from infra.store import Store
from orchestrator.plan import Plan

COLLECTED = "gc.json"
"""It changes with each `gc` that deletes."""


def write(plan: Plan) -> None:
    store, folder = plan.store, f"{plan.folder}/needs"
    way = digest([plan.study.overrides, plan.validation_only])
    store.write_json(f"{folder}/{plan.study.version}-{way}.json", sorted(plan.records.looked_up))
    for earlier in (path for path in store.list(folder) if plan.study.version not in path):
        store.delete(earlier)
    # A `gc` that starts from now on sees the list. One that started sooner may have removed what planning found.
    if leases.holders(store, "gc") or store.read_json(COLLECTED) != plan.last_collection:
        raise SetupError(
            f"`polyplab gc` was at work on {store.uri} meanwhile. Run the command again when it has ended."
        )


def read(store: Store, study: str) -> set[str] | None:
    """None for a study that no version with `gc` has planned."""
    lists = [store.read_json(path) or () for path in store.list(f"studies/{study}/needs")]
    return set().union(*lists) if lists else None
