"""MLflow as a mirror of the store. Syncing is idempotent, so it can run live, late, or twice."""

import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from filelock import FileLock

from infra.errors import SetupError
from infra.records import Progress, digest
from infra.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run, RunTag

SLOT, VERSION, OWNER, CURRENT = "polyplab.slot", "polyplab.version", "polyplab.store", "current"
LONGEST_PARAMETER = 6000
SAMPLES, REPORT = "samples", "report"
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # the next sync is the retry
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@dataclass(frozen=True)
class Entry:
    """What one MLflow run should show."""

    slot: str
    """Stable over resumes: a study has one run for each slot."""
    name: str
    status: Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
    parameters: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)
    curves: str | None = None
    """The folder of the stage whose curves and pictures it shows."""
    artifacts: dict[str, str] = field(default_factory=dict)
    """Paths in the store, each with a version of its content."""


@cache
def metric_name(*parts: str) -> str:
    """Within the characters that MLflow allows."""
    return "/".join(re.sub(r"[^\w\- ]", "_", part)[:80] for part in parts)


def tracking_uri(store: Store) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{store.local_folder / 'mlflow' / 'mlflow.db'}"


def remember(store: Store, study: str, entries: Sequence[Entry]) -> None:
    """Keep the entries in the store, from which any machine can then build the mirror."""
    store.write_json(f"studies/{study}/mlflow.json", [asdict(entry) for entry in entries])


def is_up_to_date(store: Store, study: str, entries: Sequence[Entry]) -> bool:
    """Whether the last thing that happened to the store's own database was a complete sync of these entries."""
    with suppress(OSError):
        return (store.local_folder / "mlflow" / "synced").read_text() == _receipt(store, study, entries)
    return False


def _receipt(store: Store, study: str, entries: Sequence[Entry]) -> str:
    changed = (store.local_folder / "mlflow" / "mlflow.db").stat().st_mtime_ns
    return digest([tracking_uri(store), changed, study, list(map(asdict, entries))])


def sync_all(store: Store) -> dict[str, str]:
    """Returns each study's page in the UI."""
    pages = {}
    for study in (path.split("/")[1] for path in store.list("studies") if path.split("/")[2:] == ["mlflow.json"]):
        entries = [Entry(**entry) for entry in store.read_json(f"studies/{study}/mlflow.json")]
        is_complete = any(entry.slot == REPORT for entry in entries)
        with explained():
            pages[study] = f"/#/experiments/{Mirror(store, study).sync(entries, is_complete)}/runs"
    return pages


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only the kind of error is shown: its text may quote an address with a password in it.
        raise SetupError(
            f"MLflow was not updated ({type(error).__name__}), but nothing is lost. If MLFLOW_TRACKING_URI is set, "
            "it must name a server or database that is up. `polyplab report` tries again."
        ) from error


def serve(store: Store, port: int) -> int:
    """Run MLflow's UI on loopback until it is interrupted."""
    command = ["server", "--no-serve-artifacts", "--workers", "1"]
    artifacts = ["--default-artifact-root", (store.local_folder / "mlflow").as_uri()]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    environment = (
        os.environ
        | ENVIRONMENT
        | dict.fromkeys(["MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"], "false")
    )
    environment["MLFLOW_BACKEND_STORE_URI"] = tracking_uri(store)  # not an argument, which others could read
    (store.local_folder / "mlflow").mkdir(parents=True, exist_ok=True)
    arguments = [sys.executable, "-m", "mlflow", *command, *artifacts, *address]
    with subprocess.Popen(arguments, env=environment, start_new_session=True) as server:
        try:
            return server.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)  # its web workers too


def _keep_quiet() -> None:
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def _tags(values: dict[str, str]) -> list["RunTag"]:
    from mlflow.entities import RunTag

    return [RunTag(*pair) for pair in values.items()]


class Mirror:
    """One study's experiment."""

    def __init__(self, store: Store, study: str) -> None:
        _keep_quiet()
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._store, self._study, self._folder = store, study, store.local_folder / "mlflow"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._folder / "lock")  # SQLite wants one writer
        with self._lock:
            if not os.environ.get("MLFLOW_TRACKING_URI"):
                self._create_database()
            self._client = MlflowClient(tracking_uri(store))

    def _create_database(self) -> None:
        """Build it aside: killed halfway through its migrations, MLflow could never open it again."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        if not (self._folder / "mlflow.db").exists():
            with tempfile.TemporaryDirectory(dir=self._folder) as aside:
                SqlAlchemyStore(f"sqlite:///{aside}/mlflow.db", self._folder.as_uri()).engine.dispose()
                Path(aside, "mlflow.db").replace(self._folder / "mlflow.db")

    def sync(self, entries: Sequence[Entry], complete: bool = True) -> str:
        """If the entries are `complete`, all other runs are outdated. Returns the experiment's id."""
        _keep_quiet()  # again, since a Ray session ends by restoring the environment
        with self._lock:
            experiment = self._experiment()
            runs = self._runs(experiment)
            for entry in entries:
                self._sync(entry, runs.pop(entry.slot, None), experiment)
            for outdated in (run for run in runs.values() if complete and run.data.tags.get(CURRENT) != "no"):
                if outdated.info.status == "RUNNING":
                    self._client.set_terminated(outdated.info.run_id, "KILLED")
                self._client.log_batch(outdated.info.run_id, tags=_tags({VERSION: "", CURRENT: "no"}))
            if complete and not os.environ.get("MLFLOW_TRACKING_URI"):
                (self._folder / "synced").write_text(_receipt(self._store, self._study, entries))
        return experiment

    def _experiment(self) -> str:
        location = None if os.environ.get("MLFLOW_TRACKING_URI") else (self._folder / "artifacts").as_uri()
        name, owner = self._study, digest(self._store.uri)[:8]
        experiment = self._client.get_experiment_by_name(name)
        if experiment and not location and experiment.tags.get(OWNER, owner) != owner:  # another store's study
            experiment = self._client.get_experiment_by_name(name := f"{name} ({owner})")
        if experiment:
            if experiment.lifecycle_stage == "deleted":
                self._client.restore_experiment(experiment.experiment_id)
            if OWNER not in experiment.tags:
                self._client.set_experiment_tag(experiment.experiment_id, OWNER, owner)
            if location in (None, experiment.artifact_location):
                return experiment.experiment_id
            # MLflow's paths are absolute, so a store that was moved would write to where it once lay.
            self._client.rename_experiment(experiment.experiment_id, f"{name} (moved {experiment.experiment_id})")
        return self._client.create_experiment(name, location, {OWNER: owner})

    def _runs(self, experiment: str) -> dict[str, "Run"]:
        pages = [self._client.search_runs([experiment])]
        while pages[-1].token:
            pages.append(self._client.search_runs([experiment], page_token=pages[-1].token))
        runs: dict[str, Run] = {}
        ours = (run for page in pages for run in page if SLOT in run.data.tags)
        for run in sorted(ours, key=lambda run: (run.info.start_time, run.info.run_id)):
            if runs.setdefault(run.data.tags[SLOT], run) is not run:  # two machines made it at once
                self._client.delete_run(run.info.run_id)
        return runs

    def _sync(self, entry: Entry, run: "Run | None", experiment: str) -> None:
        from mlflow.entities import Metric, Param

        version = digest(asdict(entry))
        if run and run.data.tags.get(VERSION) == version and entry.status != "RUNNING":
            return
        if run and any(entry.parameters.get(name) != value for name, value in run.data.params.items()):
            self._client.delete_run(run.info.run_id)  # MLflow cannot change a parameter, as after a renaming
            run = None
        run = run or self._client.create_run(experiment, run_name=entry.name, tags={SLOT: entry.slot})
        run_id, now = run.info.run_id, int(time.time() * 1000)

        points = [Metric(k, value, now, 0) for k, value in entry.metrics.items() if run.data.metrics.get(k) != value]
        progress = Progress.read(self._store, entry.curves) if entry.curves else Progress()
        for name, curve in ((metric_name(*name.split("/")), curve) for name, curve in progress.curves.items()):
            shown = {p.step for p in self._client.get_metric_history(run_id, name)} if name in run.data.metrics else ()
            points += [Metric(name, value, now, int(step)) for step, value in curve.items() if int(step) not in shown]
        parameters = [Param(*pair) for pair in entry.parameters.items()]
        self._client.log_batch(run_id, points, parameters, _tags({CURRENT: "yes"}))
        there = (
            {Path(each.path).name for each in self._client.list_artifacts(run_id, SAMPLES)} if progress.pictures else ()
        )
        self._upload(run_id, [path for path in progress.pictures if Path(path).name not in there], SAMPLES)
        self._upload(run_id, entry.artifacts, None)
        if entry.status == "RUNNING":
            self._client.update_run(run_id, entry.status)
        else:
            self._client.set_terminated(run_id, entry.status)
        self._client.set_tag(run_id, VERSION, version)  # last, so that a sync cut short is done again

    def _upload(self, run_id: str, paths: Iterable[str], folder: str | None) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for path in paths:
                copy = Path(scratch, Path(path).name)
                copy.write_bytes(self._store.require(path))
                self._client.log_artifact(run_id, str(copy), folder)
