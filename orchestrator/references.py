"""What each study refers to in the store, so that `gc` keeps it.

Its folder `needs` has a list for each place that its file lies in, and for each way that it was planned there, as with
`--set`. Editing the file outdates that place's lists, and those that jobs wrote for the same content.
"""

import os

from infra import leases
from infra.errors import SetupError
from infra.records import digest
from infra.store import Store
from orchestrator.plan import Plan

COLLECTED = "gc.json"
"""It changes with each `gc` that deletes."""
JOB = "job"


def write(plan: Plan) -> None:
    store, study, folder = plan.store, plan.study, f"{plan.folder}/needs"
    is_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ  # its folder is a new one each time
    place, content = JOB if is_job else digest(str(study.folder / study.file))[:8], digest(study.written)[:8]
    way = digest([study.overrides, plan.validation_only])[:8]
    store.write_json(f"{folder}/{place}/{content}/{way}.json", sorted(plan.records.looked_up))
    lists = {path: path.split("/")[-3:-1] for path in store.list(folder)}
    outdated = {its for where, its in lists.values() if where == place and its != content and not is_job}
    for path in (path for path, (where, its) in lists.items() if where in (place, JOB) and its in outdated):
        store.delete(path)
    # A `gc` that starts from now on sees the list. One that started sooner may have removed what planning found.
    if leases.holders(store, "gc") or store.read_json(COLLECTED) != plan.last_collection:
        raise SetupError(f"`polyplab gc` was at work on {store.uri} meanwhile. Run the command again when it ends.")


def read(store: Store, study: str) -> set[str] | None:
    """None for a study that no version with `gc` has planned."""
    lists = [store.read_json(path) or () for path in store.list(f"studies/{study}/needs") if path.endswith(".json")]
    return set().union(*lists) if lists else None
