"""Everything that the commands do, as functions. A user's mistake raises UserError or SetupError."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from infra import leases, mirror, shards
from infra.records import Record, Records
from infra.store import open_store
from orchestrator import collecting, provisions, references, running
from orchestrator.analysis import foreign
from orchestrator.analysis.caveats import caveats
from orchestrator.analysis.outcome import Outputs, gather
from orchestrator.datasets import exporting, inspection, pictures
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.datasets.importing import Importer
from orchestrator.destinations import refuse_existing, refuse_occupied
from orchestrator.evaluators import files as scored_files
from orchestrator.handover import cards, deploying, generating, models, predicting, sets
from orchestrator.mirroring import LiveMirror
from orchestrator.plan import Plan
from orchestrator.planning.planner import Planner
from orchestrator.report.outputs import write_design, write_outputs
from orchestrator.review import making, scoring
from orchestrator.stages.job import carry_out_here
from orchestrator.stages.stage import walk
from orchestrator.status import StageStatus, failures, statuses
from orchestrator.watching import Watcher
from search_spaces import editors
from search_spaces.datasets import Source
from search_spaces.document import Document
from search_spaces.loading import load_study
from trainables.errors import ModelError, UserError, choices

Location = str | Path | None
QUIET = Watcher()
DEMO_IMAGES, MOST_STRIPS = 400, 100


@dataclass(frozen=True)
class Written:
    images: int
    left_out: int = 0
    """Near copies of real images, and unusable samples."""


def init(path: Path = Path("study.yaml"), template: str = "starter") -> None:
    """Write a built-in study. For `demo`, also draw its images."""
    studies = {file.name.removesuffix(".yaml"): file for file in (files("search_spaces") / "studies").iterdir()}
    if template not in studies:
        raise UserError(f"No built-in study is called '{template}'. {choices(template, sorted(studies))}")
    refuse_existing(path)
    if template == "demo":
        refuse_occupied(path.parent / "drawn")
        draw_dataset(path.parent / "drawn", DEMO_IMAGES)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(studies[template].read_bytes())


def schema() -> dict[str, Any]:
    """The study file's JSON Schema."""
    return editors.json_schema()


def plan(
    study: str | Path,
    store: Location = None,
    overrides: Sequence[str] = (),
    validation_only: bool = False,
    watcher: Watcher = QUIET,
) -> Plan:
    """Validate, import and split. The other functions take the result."""
    loaded = load_study(Path(study), overrides)
    return Planner(loaded, open_store(store), watcher, validation_only).plan()


def describe(plan: Plan) -> dict[str, Any]:
    """The plan's stages and warnings. Also writes `study.yaml` and `splits.csv`."""
    write_design(plan)
    imports = {record.folder: name for each in plan.catalogues.values() for name, record in each.imports.items()}
    datasets = [
        {"kind": "dataset", "name": name, "key": at.split("/")[1], "done": True} for at, name in imports.items()
    ]
    stages = [{"kind": s.kind, "name": s.name, "key": s.key, "done": plan.is_done(s)} for s in plan.stages()]
    return {"stages": datasets + stages, "warnings": caveats(plan)}


def run(plan: Plan, watcher: Watcher = QUIET) -> Outputs:
    """Do what is missing, then report. Failed stages are listed in the result."""
    with leases.lease(plan.store, "run", plan.study.name) as lease:
        write_design(plan)
        live = LiveMirror(plan)
        try:
            references.write(plan := running.run_missing(plan, watcher, live, lease))
        except BaseException:
            live.abandon()
            raise
        return _report(plan, live, watcher, anew=False)


def prefetch(plan: Plan) -> Plan:
    """Put every pretrained model that the study needs into the store. Its runs then download nothing."""
    provisions.install(replace(plan.provisions, downloads=None), plan.store)
    stages = list(walk([*plan.targets, *plan.extremes], plan.records))
    for borrowed in (stage for stage in stages if stage.kind == "borrowed"):
        carry_out_here(borrowed, plan.records, Path())
    plan.importer.store_folders()
    borrowers = filter(None, dict.fromkeys(stage.borrower for stage in stages))
    key = provisions.prefetch(plan.records, plan.provisions.downloads, borrowers)
    plan.store.write_json(f"{plan.folder}/{provisions.PREFETCHED}", key)
    return plan.again()


def gc(store: Location = None, delete: bool = False) -> collecting.Garbage:
    """What no study refers to. It is removed only with `delete`, and only if no study is running."""
    return collecting.collect(open_store(store, may_be_new=False), delete)


def report(plan: Plan, watcher: Watcher = QUIET) -> Outputs:
    """Write the outputs from what has finished, and bring MLflow up to date."""
    write_design(plan)
    return _report(plan, LiveMirror(plan), watcher, anew=True)


def _report(plan: Plan, live: LiveMirror, watcher: Watcher, anew: bool) -> Outputs:
    outputs = gather(plan, failures(plan))
    write_outputs(plan, outputs, anew)
    if problem := live.finish(plan, outputs, anew):
        watcher.note(problem)
    return outputs


def status(plan: Plan) -> list[StageStatus]:
    return statuses(plan)


def generate(
    plan: Plan,
    name: str,
    folder: Path,
    count: int | None = None,
    masks: Path | None = None,
    keep_copies: bool = False,
    boxes: Sequence[str] = (),
    texts: Sequence[str] = (),
) -> Written:
    """Write new images of a set, `count` for each of `texts`: by default one for each of `masks`, or else 16."""
    refuse_occupied(folder)
    if masks and boxes:
        raise UserError("An image follows a mask or boxes. Remove --masks or --box.")
    stream = sets.find_stream(plan, name)
    variants = generating.variants(stream, "mask" if masks else "boxes" if boxes else None, list(dict.fromkeys(texts)))
    with tempfile.TemporaryDirectory() as scratch:
        sources = generating.sources_to_paint(plan, stream, masks, boxes, Path(scratch))
        count = count or (len(sources[0]) if sources and masks else 16)
        rows = (
            row
            for each in variants
            for row in generating.painted(plan, *each, sources, count, keep_copies, bool(masks))
        )
        given = {"given_masks": bool(masks), "given_boxes": list(boxes), "given_texts": list(texts)}
        try:
            written = exporting.export(rows, folder, "folder", cards.stream_card(plan, stream, None, given))
        except ModelError as error:
            raise UserError(f"{name}: {error}") from error
    return Written(written, count * len(variants) - written)


def interpolate(plan: Plan, name: str, folder: Path, count: int | None = None, keep_copies: bool = False) -> Written:
    """Write `interpolation.png`, with 4 strips unless `count` says otherwise."""
    refuse_occupied(folder)
    if (count := count or 4) > MOST_STRIPS:
        raise UserError(f"One picture holds up to {MOST_STRIPS} strips. Lower --count.")
    strips = generating.strips(plan, sets.find_stream(plan, name), count, keep_copies)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "interpolation.png").write_bytes(pictures.encode_image(np.vstack(strips)))
    return Written(len(strips), count - len(strips))


def predict(plan: Plan, arm: str, source: Path, folder: Path, watcher: Watcher = QUIET) -> int:
    """Run an arm's best model on an image, a folder of them or a video. Returns the number of frames."""
    return predicting.predict(models.best_model(plan, arm), source, folder, watcher)


def export(plan: Plan, arm: str, folder: Path) -> list[str]:
    """Write an arm's best model for use without polyplab. Returns the files' names."""
    return deploying.export(plan, models.best_model(plan, arm), folder)


def evaluate(
    predicted: Path,
    truth: Path,
    confidence: float | None = None,
    metadata: Path | None = None,
    curve: Path | None = None,
    watcher: Watcher = QUIET,
) -> dict[str, float]:
    """Score two folders of masks, or two COCO files. `metadata` slices the results, and `curve` is a CSV to write."""
    for path in filter(None, (predicted, truth, metadata)):
        if not path.exists():
            raise UserError(f"{path} does not exist. Correct the path.")
    if predicted.is_file() and truth.is_file() and truth.suffix.lower() == ".json":
        return scored_files.of_coco_files(predicted, truth, confidence, metadata, curve, watcher)
    if not (predicted.is_dir() and truth.is_dir()):
        raise UserError("Name two folders of masks, or two COCO .json files: first the predictions, then the truth.")
    if confidence is not None or curve:
        raise UserError("--confidence and --curve are for boxes. Masks are cut at 0.5.")
    return scored_files.of_mask_folders(predicted, truth, metadata, watcher)


def compare(results: Path, references: Sequence[str] = (), metric: str | None = None) -> pd.DataFrame:
    """`comparisons.csv` for a `results.csv` from anywhere. Its intervals cover seeds only."""
    return foreign.comparisons(results, references, metric)


def review_page(
    plan: Plan, name: str, page: Path, count: int = 100, skip: int = 0, blind: bool = False, keep_copies: bool = False
) -> int:
    """Write a page with `count` images of a set and, if it is `blind`, as many real ones. Returns how many it has."""
    return making.write_page(plan, name, page, count, skip, blind, keep_copies)


def score_review(plan: Plan, name: str, answers: Sequence[Path]) -> pd.DataFrame:
    return scoring.score(plan, name, answers)


def ui(store: Location = None, port: int = 5000, watcher: Watcher = QUIET) -> int:
    """Bring MLflow up to date. Unless it has a server already, serve it on loopback until interrupted."""
    opened = open_store(store)
    pages = mirror.sync_all(opened)
    if mirror.tracking_uri(opened).startswith(("http://", "https://")):
        watcher.note("The server that MLFLOW_TRACKING_URI names is up to date. Open it in a browser.")
        return 0
    watcher.note(f"Starting MLflow at http://127.0.0.1:{port} (Ctrl-C stops it).")
    for study, page in pages.items():
        watcher.note(f"{study}: http://127.0.0.1:{port}{page}")
    return mirror.serve(opened, port)


def _imported(source: str, store: Location, options: Sequence[str], watcher: Watcher) -> tuple[Records, Record, Source]:
    document = Document("{}", "--set", options)
    with document.checking():
        reading = Source.model_validate(document.tree | {"source": source})
    if "://" not in source and not Path(source).expanduser().exists():
        raise UserError(f"{source} does not exist. Correct the path.")
    records = Records(open_store(store))
    try:
        return records, Importer(records, "", Path.cwd(), watcher).dataset(reading), reading
    except UserError as error:
        hint = "\nWithout a study file, give keys as --set key=value." if "`" in str(error) else ""
        raise UserError(f"{error}{hint}") from error


def inspect(
    source: str, store: Location = None, options: Sequence[str] = (), watcher: Watcher = QUIET
) -> dict[str, Any]:
    """What a source holds. `options` are a data set's keys, such as `crop=true`."""
    records, dataset, _ = _imported(source, store, options, watcher)
    return inspection.describe(records, dataset)


def export_source(
    source: str,
    folder: Path,
    form: exporting.Format = "folder",
    store: Location = None,
    options: Sequence[str] = (),
    watcher: Watcher = QUIET,
) -> Written:
    refuse_occupied(folder)
    records, dataset, reading = _imported(source, store, options, watcher)
    card = cards.card("Colonoscopy images", "polyplab converted them.", {"origin": cards.origin(reading)})
    return Written(exporting.export(shards.read_rows(records.store, shards.read_listing(dataset)), folder, form, card))


def export_set(
    plan: Plan, name: str, folder: Path, form: exporting.Format = "folder", keep_copies: bool = False
) -> Written:
    """A data set with its splits, or a synthetic set without its near copies of real images."""
    listing, card, left_out = sets.stored_set(plan, name, keep_copies)
    return Written(exporting.export(shards.read_rows(plan.store, listing), folder, form, card), left_out)
