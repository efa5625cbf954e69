"""What MLflow shows of a study: a run for each generator, set and trial, and a summary for each arm."""

import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from infra.errors import SetupError
from infra.mirror import LONGEST_PARAMETER, REPORT, Entry, Mirror, explained, is_up_to_date, metric_name, remember
from infra.records import Progress
from orchestrator.analysis.outcome import Outputs
from orchestrator.plan import Cell, Plan
from orchestrator.report.samples import prepared_pictures
from orchestrator.stages.stage import Stage
from search_spaces.study import Arm, GeneratedSet, Setting

SYNC_SECONDS = 15


def _flat(settings: Mapping[str, Any]) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in settings.items():
        own = (
            {f".{key}": each for key, each in _flat(value).items()}
            if isinstance(value, Mapping)
            else {"": str(value)[:LONGEST_PARAMETER]}
        )
        flat |= {".".join(map(metric_name, str(name).split("."))) + key: each for key, each in own.items()}
    return flat


def _arm_parameters(setting: Setting, arm: Arm, cell: Cell) -> dict[str, str]:
    generators = [each.generator.name for each in arm.additions if isinstance(each, GeneratedSet)]
    return {
        "setting": setting.name or "-",
        "arm": arm.name,
        "family": arm.family,
        "ratio": f"{cell.ratio:g}",
        "use": arm.mixture.use,
        "added": "+".join(each.name for each in arm.additions) or "none",
        "generator": "+".join(dict.fromkeys(generators)) or "none",
    }


class _Entries:
    def __init__(self, plan: Plan, running: Collection[str], failed: Collection[str], outputs: Outputs | None) -> None:
        self._plan, self._running, self._failed, self._outputs = plan, running, failed, outputs

    def all(self) -> list[Entry]:
        unique: dict[str, Entry] = {}
        for entry in (
            *self._generators(),
            *self._trials(),
            *self._annotations(),
            *self._quality(),
            *self._candidates(),
            *self._summaries(),
        ):
            if entry:
                unique.setdefault(entry.slot, entry)
        return list(unique.values())

    def _training(self, stage: Stage, parameters: dict[str, str], metrics: dict[str, float]) -> Entry | None:
        status: Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
        if record := self._plan.records.find(stage.folder):
            status = "FINISHED"
            metrics |= {
                metric_name(k): v
                for k, v in record.facts.items()
                if k.startswith("best_") or k in ("seconds", "kept_step")
            }
        elif stage.key in self._running or stage.key in self._failed:
            status = "RUNNING" if stage.key in self._running else "FAILED"
        elif self._outputs and (progress := Progress.read(self._plan.store, stage.folder)).step:
            status = "RUNNING" if progress.is_fresh else "KILLED"
        else:
            return None
        return Entry(stage.key, stage.name, status, _flat(stage.settings) | parameters, metrics, stage.folder)

    def _generators(self) -> Iterator[Entry | None]:
        for generator in self._plan.generators:
            entry = self._training(generator, {"generator": generator.name, "kind": "generator"}, {})
            pictures = [record.path(name) for record, name in prepared_pictures(self._plan, generator)]
            yield entry and replace(entry, artifacts=dict.fromkeys(pictures, ""))
        for stream in self._plan.streams.values():
            if all(map(self._plan.is_done, stream.first_blocks)):
                yield self._set(stream, {"generator": stream.generator.name} | _flat(stream.settings), {})

    def _set(self, stage: Stage, parameters: dict[str, str], metrics: dict[str, float]) -> Entry:
        sheet = self._outputs.sheets.get(stage.key) if self._outputs else None
        artifacts = {sheet: ""} if sheet else {}
        return Entry(stage.key, stage.name, "FINISHED", {"kind": "synthetic"} | parameters, metrics, None, artifacts)

    def _annotations(self) -> Iterator[Entry | None]:
        for selection in self._plan.selections:
            if teacher := selection.teacher:
                yield self._training(teacher.trial, {"kind": "annotator"}, {})
            if selection.sifter and (record := self._plan.records.find(selection.folder)):
                shares = {metric_name("kept", c): n["kept"] / n["drawn"] for c, n in record.facts["classes"].items()}
                about = {"kind": "annotated", "annotator": teacher.description} if teacher else {"kind": "filtered"}
                yield self._set(
                    selection, about | ({"keep": selection.sieve.description} if selection.sieve else {}), shares
                )

    def _quality(self) -> Iterator[Entry | None]:
        for each in self._plan.assessments.values():
            yield from (self._training(check.trial, {"kind": "checker"}, {}) for check, _ in each.checks.values())
        for name, own in self._outputs.quality.groupby("set", sort=False) if self._outputs else ():
            metrics = {metric_name(metric): value for metric, value in own[["metric", "value"]].to_numpy()}
            metrics |= {
                metric_name("real", metric): value for metric, value in own[["metric", "real"]].dropna().to_numpy()
            }
            about = {"kind": "quality", "features": own["features"].iloc[0], "images": str(own["images"].iloc[0])}
            yield Entry(f"quality {name}", f"{name} quality", "FINISHED", about, metrics)

    def _trials(self) -> Iterator[Entry | None]:
        for cell in (cell for cell in self._plan.cells if cell.scores):
            parameters = _arm_parameters(cell.setting, cell.arm, cell)
            metrics: dict[str, float] = {}
            for earlier in cell.trial.phases[:-1]:
                yield self._training(earlier, parameters | {"kind": "pretraining"}, {})
            for test, scores in cell.scores.items():
                if record := self._plan.records.find(scores.folder):
                    metrics |= {metric_name(test, name): value for name, value in record.facts["metrics"].items()}
                    if test == cell.arm.task.train_on:
                        metrics |= {f"test_{name}": value for name, value in record.facts["metrics"].items()}
            yield self._training(cell.trial, parameters | {"kind": "trial"}, metrics)

    def _candidates(self) -> Iterator[Entry | None]:
        for search in self._plan.searches:
            for each in search.candidates:
                facts = record.facts if (record := self._plan.records.find(each.folder)) else {}
                about = {
                    "kind": "candidate",
                    "setting": search.setting or "-",
                    "arm": search.arm,
                    "round": str(each.round),
                }
                about |= _flat({"search": each.shown})
                if "failure" in facts:
                    yield Entry(each.scores.trial.key, each.name, "FAILED", about)
                else:
                    metrics = {"validation_score": facts["score"], "winner": each is search.winner} if facts else {}
                    yield self._training(each.scores.trial, about, metrics)

    def _summaries(self) -> Iterator[Entry]:
        if not self._outputs:
            return
        results, comparisons = self._outputs.results, self._outputs.comparisons
        cells = {(cell.setting.name, cell.arm.name): cell for cell in self._plan.cells}
        for (setting, arm), own in results.groupby(["setting", "arm"], sort=False):
            cell = cells[str(setting), str(arm)]
            main = own[own["metric"] == cell.arm.task.main_metric].groupby("test_set")["value"].mean()
            metrics = {metric_name("mean", str(test), cell.arm.task.main_metric): mean for test, mean in main.items()}
            parameters = _arm_parameters(cell.setting, cell.arm, cell) | {"kind": "summary"}
            for row in comparisons[(comparisons["setting"] == setting) & (comparisons["arm"] == arm)].to_dict(
                "records"
            ):
                versus = row["test_set"], f"vs {row['reference']}"
                parameters[metric_name("verdict", *versus)] = row["verdict"]
                metrics |= {metric_name(k, *versus): row[k] for k in ("difference", "low", "high") if pd.notna(row[k])}
            name = f"{setting} {arm} summary".strip()
            yield Entry(f"summary {setting} {arm}", name, "FINISHED", parameters, metrics)
        if self._outputs.shareable:
            yield Entry(REPORT, "report", "FINISHED", {"kind": "report"}, artifacts=self._outputs.shareable)


class LiveMirror:
    """Syncs in the background while a study runs. MLflow being slow or down never holds the study up."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._mirror: Mirror | None = None
        self._thread, self._due = ThreadPoolExecutor(1), 0.0  # MLflow loads while the workers do
        self._syncing: Future[str | None] | None = None
        self._shown: list[Entry] = []

    def update(self, plan: Plan, running: Collection[str], failed: Collection[str]) -> None:
        if time.monotonic() > self._due and (self._syncing is None or self._syncing.done()):
            self._shown = _Entries(plan, running, failed, None).all()
            self._syncing = self._thread.submit(self._sync, self._shown, False)
            self._due = time.monotonic() + SYNC_SECONDS

    def abandon(self) -> None:
        """Leave no run open."""
        self._thread.shutdown()
        if any(entry.status == "RUNNING" for entry in self._shown):
            self._sync([replace(e, status="KILLED") if e.status == "RUNNING" else e for e in self._shown], False)

    def finish(self, plan: Plan, outputs: Outputs, anew: bool) -> str | None:
        """Returns a warning if MLflow could not be reached."""
        entries = _Entries(plan, (), {stage.key for stage in outputs.failures}, outputs).all()
        self._thread.shutdown()
        if not anew and is_up_to_date(plan.store, plan.study.name, entries):  # loading MLflow takes seconds
            return None
        return self._sync(entries, True)

    def _sync(self, entries: list[Entry], complete: bool) -> str | None:
        try:
            remember(self._plan.store, self._plan.study.name, entries)  # for `polyplab ui` on another machine
            with explained():
                self._mirror = self._mirror or Mirror(self._plan.store, self._plan.study.name)
                self._mirror.sync(entries, complete)
        except SetupError as problem:
            return str(problem)
        return None
