"""The commands on studies. Each is a thin call into `orchestrator.api`."""

import io
import json
import signal
import sys
from gc import freeze
from pathlib import Path
from typing import Annotated

import typer

from infra.errors import SetupError
from orchestrator.cli import data, scoring, using
from orchestrator.cli.options import AsJson, Overrides, StoreUri, StudyFile, ValidationOnly
from trainables.errors import UserError

STAGE_FAILED, MISTAKE, SIGNALLED = 1, 2, 128

app = typer.Typer(
    help="Find out whether synthetic colonoscopy images make your model better.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(using.app)
app.add_typer(scoring.app)
app.add_typer(data.app, name="data")


@app.command()
def init(
    path: Annotated[Path, typer.Argument(metavar="[STUDY]", help="Where to write it.")] = Path("study.yaml"),
    template: Annotated[
        str, typer.Option("--from", metavar="NAME", help="starter, demo, or a paper's study.")
    ] = "starter",
) -> None:
    """Write a commented study file."""
    from orchestrator import api

    api.init(path, template)
    print(f"Wrote {path}. Next: polyplab run {path}")


@app.command()
def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from orchestrator import api

    print(json.dumps(api.schema(), indent=1))


@app.command()
def plan(
    study: StudyFile,
    prefetch: Annotated[bool, typer.Option("--prefetch", help="Put its pretrained models into the store.")] = False,
    as_json: AsJson = False,
    overrides: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Check a study, import its data, and show what would run."""
    from orchestrator import api
    from orchestrator.cli import printing, terminal

    with terminal.Bars() as bars:
        planned = api.plan(study, store, overrides or (), watcher=bars)
        described = api.describe(api.prefetch(planned) if prefetch else planned)
    if as_json:
        print(json.dumps(described, indent=1))
    else:
        printing.plan(described)


@app.command()
def run(
    study: StudyFile = Path("study.yaml"),
    validation_only: ValidationOnly = False,
    overrides: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Do what is missing, and give the verdicts."""
    from orchestrator import api
    from orchestrator.cli import printing, terminal

    with terminal.Bars() as bars:
        planned = api.plan(study, store, overrides or (), validation_only, bars)
        log = planned.store.local_folder / planned.folder / "run.log"
        bars.note(f"Running {planned.study.name}. Log: {log}")
        try:
            with terminal.noise_to(log):
                outputs = api.run(planned, bars)
        except KeyboardInterrupt as interruption:
            bars.note("Stopped. The same command goes on from here.")
            raise typer.Exit(SIGNALLED + (interruption.args or [signal.SIGINT])[0]) from None
    printing.outputs(outputs)
    raise typer.Exit(STAGE_FAILED if outputs.unfinished else 0)


@app.command()
def status(
    study: StudyFile, validation_only: ValidationOnly = False, overrides: Overrides = None, store: StoreUri = None
) -> None:
    """Show how far a study has come."""
    from orchestrator import api
    from orchestrator.cli import printing

    printing.status(api.status(api.plan(study, store, overrides or (), validation_only)))


@app.command()
def report(
    study: StudyFile, validation_only: ValidationOnly = False, overrides: Overrides = None, store: StoreUri = None
) -> None:
    """Write the report from what has finished."""
    from orchestrator import api
    from orchestrator.cli import printing, terminal

    with terminal.Bars() as bars:
        planned = api.plan(study, store, overrides or (), validation_only, bars)
        with terminal.noise_to(planned.store.local_folder / planned.folder / "run.log"):
            outputs = api.report(planned, bars)
    printing.outputs(outputs)


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000, store: StoreUri = None) -> None:
    """Open MLflow's UI on the store."""
    from orchestrator import api
    from orchestrator.cli import terminal

    with terminal.Bars() as bars:
        raise typer.Exit(api.ui(store, port, bars))


@app.command()
def gc(
    delete: Annotated[bool, typer.Option("--delete", help="Remove it, and not only show it.")] = False,
    store: StoreUri = None,
) -> None:
    """Show, or remove, what no study refers to."""
    from orchestrator import api
    from orchestrator.cli import printing

    printing.garbage(api.gc(store, delete), delete)


def _interrupt(number: int, frame: object) -> None:
    """Clean up as on Ctrl-C. Schedulers may send their signal twice, which must not cut that short."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt(number)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character must not cost the verdict
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:  # not under nohup
            signal.signal(ending, _interrupt)
    try:
        app()
    except (UserError, SetupError, OSError) as mistake:
        print(f"error: {mistake}", file=sys.stderr)
        sys.exit(MISTAKE)
    finally:
        freeze()  # or leaving would walk all that was imported
