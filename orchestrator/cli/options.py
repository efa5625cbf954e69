"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from trainables.errors import UserError

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, such as task.steps=100.")
]
StoreUri = Annotated[
    str | None,
    typer.Option(
        "--store", metavar="URI", help="A folder or s3:// address. Default: POLYPLAB_STORE, or ./polyplab-store."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ValidationOnly = Annotated[
    bool, typer.Option("--validation-only", help="Score validation data, and leave test data unread.")
]
KeepCopies = Annotated[bool, typer.Option("--keep-copies", help="Also write near copies of real images.")]


def study_and_set(written: str) -> tuple[Path, str] | None:
    """Split STUDY:SET. Either half may hold a colon too."""
    colons = (at for at, mark in enumerate(written) if mark == ":")
    at = next((at for at in colons if written[:at].lower().endswith((".yaml", ".yml"))), None)
    return None if at is None else (Path(written[:at]), written[at + 1 :])


def target_of(written: str, kind: str) -> tuple[Path, str]:
    if not (named := study_and_set(written)):
        raise UserError(f"'{written}' names no {kind.lower()}. Write it as STUDY:{kind}, such as study.yaml:NAME.")
    return named
