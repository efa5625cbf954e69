"""The commands that use what a study has trained. None starts Ray, and only `export` needs a test set."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from orchestrator.cli.options import KeepCopies, Overrides, StoreUri, ValidationOnly, target_of
from trainables.errors import UserError

app = typer.Typer()
ArmOfStudy = Annotated[str, typer.Argument(metavar="STUDY:ARM", help="Such as study.yaml:mixed.")]


@app.command()
def generate(
    target: Annotated[str, typer.Argument(metavar="STUDY:SET", help="Such as study.yaml:prior.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("generated"),
    masks: Annotated[Path | None, typer.Option(help="A mask, or a folder of them. Default: the set's own.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Default: one for each of --masks, or else 16.")] = None,
    boxes: Annotated[
        list[str] | None, typer.Option("--box", metavar="X0,Y0,X1,Y1", help="As shares. May repeat.")
    ] = None,
    texts: Annotated[list[str] | None, typer.Option("--text", help="May repeat: the same images under each.")] = None,
    strip: Annotated[bool, typer.Option("--strip", help="Write one picture of interpolations instead.")] = False,
    keep_copies: KeepCopies = False,
    overrides: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Make images with a trained generator, without Ray."""
    from orchestrator import api
    from orchestrator.cli import printing

    study, name = target_of(target, "SET")
    planned = api.plan(study, store, overrides or (), validation_only=True)
    if strip and (masks or boxes or texts):
        raise UserError("A strip follows no masks, boxes or text. Remove them, or --strip.")
    if strip:
        printing.written(api.interpolate(planned, name, out, count, keep_copies), out / "interpolation.png", "strips")
    else:
        printing.written(api.generate(planned, name, out, count, masks, keep_copies, boxes or (), texts or ()), out)


@app.command()
def predict(
    target: ArmOfStudy,
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="An image, a folder of them, or a video.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("predicted"),
    overrides: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Run an arm's best model on new images."""
    from orchestrator import api
    from orchestrator.cli import terminal

    study, arm = target_of(target, "ARM")
    with terminal.Bars() as bars:
        count = api.predict(
            api.plan(study, store, overrides or (), validation_only=True, watcher=bars), arm, source, out, bars
        )
    print(f"Wrote predictions and overlays for {count} image(s) to {out}.")


@app.command()
def export(
    target: ArmOfStudy,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    validation_only: ValidationOnly = False,
    overrides: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Write an arm's best model: weights, ONNX, how to use it, and a model card."""
    from orchestrator import api

    study, arm = target_of(target, "ARM")
    written = api.export(api.plan(study, store, overrides or (), validation_only), arm, folder)
    print(f"Wrote {', '.join(written)} to {folder}.")


@app.command()
def review(
    target: Annotated[str, typer.Argument(metavar="STUDY:SET", help="Such as study.yaml:prior.")],
    answers: Annotated[list[Path] | None, typer.Argument(help="Files that readers sent back, to score.")] = None,
    mode: Annotated[
        Literal["accept", "blind"], typer.Option(help="Accept or reject; or real or synthetic.")
    ] = "accept",
    count: Annotated[int, typer.Option(min=1, help="Synthetic images on the page.")] = 100,
    skip: Annotated[int, typer.Option(min=0, help="Images that earlier pages had.")] = 0,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file.")] = Path("review.html"),
    keep_copies: KeepCopies = False,
    overrides: Overrides = None,
    store: StoreUri = None,
) -> None:
    """Write a page on which clinicians judge images, or score their answers."""
    from orchestrator import api
    from orchestrator.cli import printing

    study, name = target_of(target, "SET")
    planned = api.plan(study, store, overrides or (), validation_only=True)
    if answers:
        printing.readers(api.score_review(planned, name, answers))
        print(
            "The next report shows these, in place of earlier scores of this set. So name all readers' files at once."
        )
        return
    shown = api.review_page(planned, name, out, count, skip, mode == "blind", keep_copies)
    print(
        f"Wrote {out}, with {shown} images." + " Half are real, so share it as you would the data." * (mode == "blind")
    )
    print(f"When the answers are back: polyplab review {target} ANSWERS.csv ...")
