"""Writing a study's folder."""

import io
from importlib.metadata import version
from typing import Any

from ruamel.yaml import YAML

from infra.records import digest
from orchestrator import references
from orchestrator.analysis import results
from orchestrator.analysis.outcome import Outputs
from orchestrator.datasets.tables import to_csv
from orchestrator.plan import Plan
from orchestrator.report.samples import samples
from orchestrator.review.scoring import REVIEWS

PRIVATE = ("cases.html", "slices.csv")
"""They show patients' images, or quote the user's columns."""


def write_design(plan: Plan) -> None:
    """What is known before any training."""
    references.write(plan)
    text = io.BytesIO()
    YAML().dump(plan.study.resolved, text)
    plan.store.write(f"{plan.folder}/study.yaml", text.getvalue())
    plan.store.write(f"{plan.folder}/splits.csv", to_csv(results.splits(plan)))


def write_outputs(plan: Plan, outputs: Outputs, anew: bool) -> None:
    """Unless `anew`, files that show this very state of the study are left as they are."""
    index, state, present = f"{plan.folder}/outputs.json", _state(plan, outputs), set(plan.store.list(plan.folder))
    earlier = written = plan.store.read_json(index) or {"state": None, "files": {}}
    if anew or earlier["state"] != state or not present >= earlier["files"].keys():
        written = _write(plan, outputs) | {"state": state}
        for outdated in present & earlier["files"].keys() - written["files"].keys():
            plan.store.delete(outdated)
        plan.store.write_json(index, written)
    outputs.sheets.update(written["sheets"])
    for path, content in written["files"].items():
        if "/" not in (name := path.removeprefix(f"{plan.folder}/")) and name not in PRIVATE:
            outputs.shareable[path] = content


def _state(plan: Plan, outputs: Outputs) -> str:
    finished = [record.path("") for stage in plan.stages() if (record := plan.records.find(stage.folder))]
    imports = [record.folder for each in plan.catalogues.values() for record in each.imports.values()]
    said = outputs.caveats, list(outputs.failures.values()), plan.store.read_json(f"{plan.folder}/{REVIEWS}")
    return digest([version("polyplab"), repr(plan.study.resolved), finished, imports, *said])


def _write(plan: Plan, outputs: Outputs) -> dict[str, Any]:
    from orchestrator.report import content  # matplotlib is slow to load

    shown = samples(plan)
    sheets = {
        each.stage.key: (f"samples/{each.stage.key[:8]}.png", each.sheet) for each in shown if not each.is_private
    }
    files = dict(sheets.values()) | content.files(plan, outputs, shown)
    for name, file in files.items():
        plan.store.write(f"{plan.folder}/{name}", file)
    return {
        "files": {f"{plan.folder}/{name}": digest(file) for name, file in files.items()},
        "sheets": {key: f"{plan.folder}/{name}" for key, (name, _) in sheets.items()},
    }
