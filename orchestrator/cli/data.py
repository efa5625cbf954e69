"""`polyplab data`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from orchestrator.cli.options import AsJson, KeepCopies, Overrides, StoreUri, study_and_set

app = typer.Typer(help="Look at a source, or convert it.", no_args_is_help=True)


@app.command()
def inspect(
    source: Annotated[str, typer.Argument(help="A folder, archive or address.")],
    as_json: AsJson = False,
    options: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Show what a source holds and what is suspicious, with a contact sheet."""
    from orchestrator import api
    from orchestrator.cli import printing, terminal

    with terminal.Bars() as bars:
        found = api.inspect(source, store, options or (), bars)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        printing.inspection(found)


@app.command()
def export(
    source: Annotated[str, typer.Argument(help="A folder, archive or address, or STUDY:SET.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    form: Annotated[Literal["folder", "yolo", "coco"], typer.Option("--format")] = "folder",
    keep_copies: KeepCopies = False,
    overrides: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Write images and annotations in the form that other tools read."""
    from orchestrator import api
    from orchestrator.cli import printing, terminal

    with terminal.Bars() as bars:
        if named := study_and_set(source):
            plan = api.plan(named[0], store, overrides or (), watcher=bars)
            written = api.export_set(plan, named[1], folder, form, keep_copies)
        else:
            written = api.export_source(source, folder, form, store, overrides or (), bars)
    printing.written(written, folder)
