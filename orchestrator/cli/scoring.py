"""The commands that judge files from anywhere, with no study."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import AsJson

app = typer.Typer()


@app.command()
def evaluate(
    predicted: Annotated[Path, typer.Argument(metavar="PREDICTED", help="A folder of masks, or COCO results.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A folder of masks, or a COCO file.")],
    confidence: Annotated[
        float | None, typer.Option(min=0, max=1, help="For boxes: choose it on validation data. Default: 0.25.")
    ] = None,
    metadata: Annotated[Path | None, typer.Option(metavar="CSV", help="Also score by each of its columns.")] = None,
    curve: Annotated[Path | None, typer.Option(metavar="CSV", help="For boxes: write precision and recall.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score any model's masks or boxes as studies do."""
    from orchestrator import api
    from orchestrator.cli import printing, terminal

    with terminal.Bars() as bars:
        metrics = api.evaluate(predicted, truth, confidence, metadata, curve, bars)
    if as_json:
        print(json.dumps(metrics, indent=1))
    else:
        printing.metrics(metrics)


@app.command()
def compare(
    results: Annotated[Path, typer.Argument(metavar="RESULTS.csv", help="With arm, seed and value, at least.")],
    references: Annotated[
        list[str] | None, typer.Option("--reference", metavar="ARM", help="May repeat. Default: the first arm.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="Default: dice, map50 or auc, or the only one.")] = None,
) -> None:
    """Compare arms over their seeds, and print comparisons.csv."""
    from orchestrator import api
    from orchestrator.datasets.tables import to_csv

    sys.stdout.buffer.write(to_csv(api.compare(results, references or (), metric)))
    print("note: these intervals cover seeds only, and not the choice of test patients.", file=sys.stderr)
