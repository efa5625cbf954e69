"""The one evaluator on files: any model's predictions against the truth."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from orchestrator.datasets import masks
from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.layouts.pairing import Owners, attach_masks, separate
from orchestrator.datasets.metadata import apply_table
from orchestrator.datasets.pictures import BadFile, Picture
from orchestrator.datasets.problems import refuse
from orchestrator.datasets.sources import pictures_in
from orchestrator.datasets.tables import FileIndex, to_csv
from orchestrator.datasets.threads import in_threads
from orchestrator.destinations import refuse_existing
from orchestrator.evaluators import slices
from orchestrator.watching import Watcher
from search_spaces.document import read_text
from trainables.errors import UserError
from trainables.examples import Boxes
from trainables.metrics.boxes import USUAL_CONFIDENCE, Detections, Matches, match
from trainables.metrics.masks import count_pixels, summarise


class _Counts(NamedTuple):
    """A prediction under both readings, and its least and greatest value above 0."""

    as_probabilities: dict[str, int]
    as_numbers: dict[str, int]
    faintest: float
    strongest: float


def of_mask_folders(predicted: Path, truth: Path, metadata: Path | None, watcher: Watcher) -> dict[str, float]:
    items = [Item(path) for path in _mask_files(truth)]
    owners = Owners(items)
    problems = attach_masks({path: owners.of(path) for path in _mask_files(predicted)})
    problems += [f"{item.path} has no prediction" for item in items if not item.mask]
    refuse(problems, "Give each true mask one prediction of the same name.")

    def counts(item: Item) -> _Counts | str:
        try:
            true = masks.clean(masks.binarise(Picture((path := truth / item.path).read_bytes())))[0]
            strength = masks.probabilities(Picture((path := predicted / str(item.mask)).read_bytes()))
        except BadFile as problem:
            return f"{path} {problem}"
        extremes = strength.min(initial=1, where=strength > 0), strength.max()
        return _Counts(count_pixels(strength, true), count_pixels(np.sign(strength), true), *extremes)

    results = list(in_threads(counts, items))
    refuse([each for each in results if isinstance(each, str)], "Name folders that hold only masks.")
    # One faint file may be a map of a clear frame. If all are faint or of one shade, they hold class numbers.
    faintest, strongest = min(each.faintest for each in results), max(each.strongest for each in results)
    are_numbers = faintest == strongest or strongest <= masks.MOST_CLASS_VALUES / 255
    records = pd.DataFrame([each.as_numbers if are_numbers else each.as_probabilities for each in results])
    return summarise(records) | _named(slices.of_masks(records, _columns(items, metadata, watcher)))


def _mask_files(folder: Path) -> list[str]:
    """All its pictures, or only the masks if it holds images too."""
    if not (pictures := pictures_in(folder)[1]):
        raise UserError(f"{folder} holds no masks. Name a folder of image files.")
    return separate(pictures)[1] or pictures


def of_coco_files(
    predicted: Path, truth: Path, confidence: float | None, metadata: Path | None, curve: Path | None, watcher: Watcher
) -> dict[str, float]:
    try:
        document = json.loads(read_text(path := truth))
        images = sorted(document["images"], key=lambda image: image["id"])
        lesions = _by_image(document["annotations"], document, needs_scores=False)
        areas = [int(image["width"]) * int(image["height"]) for image in images]
        found = _by_image(_renumbered(json.loads(read_text(path := predicted)), document), document, needs_scores=True)
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{path} is not valid COCO: {cause}. The predictions come first, each with image_id, category_id, bbox "
            "and score; then the truth, with images, annotations and categories."
        ) from error
    matches = Matches(map(match, found, (Boxes(each.corners, each.classes) for each in lesions), areas))
    if len(matches.classes) and len(matches.found_at) and not np.isin(matches.classes, matches.true_classes).any():
        raise UserError(
            f"The predictions have the category_id {matches.classes[0]}, and the true boxes {matches.true_classes[0]}. "
            "Number the classes as the truth does."
        )
    confidence = USUAL_CONFIDENCE if confidence is None else confidence
    columns = _columns([Item(_file_name(image)) for image in images], metadata, watcher)
    metrics = matches.summary(confidence) | _named(slices.of_boxes(matches, confidence, columns))
    if curve:
        refuse_existing(curve)
        curve.write_bytes(to_csv(pd.DataFrame(matches.curve())))
    return metrics | ({"best_f1_confidence": matches.best_confidence()} if len(matches.found_at) else {})


def _renumbered(results: Any, truth: dict[str, Any]) -> list[dict[str, Any]]:
    """Other tools number images and classes in their own way, so names count wherever the predictions have them."""
    entries = results
    if isinstance(results, dict):
        files = {each["id"]: each.get("file_name") for each in results.get("images", ())}
        true_ids = {each.get("name"): each["id"] for each in truth["categories"]}
        ids = {each["id"]: true_ids.get(each["name"], each["name"]) for each in results.get("categories", ())}
        entries = [
            {"score": 1, "file_name": files.get(each["image_id"])}
            | each
            | {"category_id": ids.get(each["category_id"], each["category_id"])}
            for each in results["annotations"]
        ]
    index = FileIndex(map(_file_name, truth["images"]))

    @cache
    def image_id(name: str) -> Any:
        if len(found := index.find(name)) != 1:
            raise ValueError(f"the truth has {len(found) or 'no'} images called {name}")
        return truth["images"][found[0]]["id"]

    return [each | {"image_id": image_id(each["file_name"])} if each.get("file_name") else each for each in entries]


def _file_name(image: dict[str, Any]) -> str:
    return str(image.get("file_name", image["id"]))


def _by_image(annotations: Iterable[dict[str, Any]], truth: dict[str, Any], needs_scores: bool) -> list[Detections]:
    """For each of the truth's images, in the order of their ids."""
    rows: dict[Any, list[Any]] = {image["id"]: [] for image in sorted(truth["images"], key=lambda image: image["id"])}
    categories = {category["id"] for category in truth["categories"]}
    if not 0 < len(rows) == len(truth["images"]):
        raise ValueError("it needs images, each with an id of its own")
    for each in annotations:
        for key, known in (("image_id", rows), ("category_id", categories)):
            if each[key] not in known:
                raise ValueError(f"the truth has no {key} {each[key]!r}, only such as {next(iter(known), None)!r}")
        if int(each.get("iscrowd") or 0):
            raise ValueError("crowd regions are not scored here")
        x, y, width, height, score = numbers = np.array([*each["bbox"], each["score"] if needs_scores else 1], float)
        if not np.isfinite(numbers).all() or min(width, height) < 0:
            raise ValueError(f"{each['bbox']} with the score {score} is no box")
        rows[each["image_id"]].append((x, y, x + width, y + height, score, each["category_id"]))
    tables = (np.array(own, object).reshape(-1, 6) for own in rows.values())
    return [Detections(own[:, :4].astype(float), own[:, 5].astype(str), own[:, 4].astype(float)) for own in tables]


def _columns(items: Sequence[Item], metadata: Path | None, watcher: Watcher) -> pd.DataFrame:
    for warning in apply_table(read_text(metadata), str(metadata), items, None) if metadata else ():
        watcher.note(warning)
    return pd.DataFrame([item.columns for item in items], index=range(len(items)))


def _named(found: Iterable[slices.Slice]) -> dict[str, float]:
    return {
        f"{metric}_{name}" if column == slices.SIZE else f"{metric}[{column}={name}]": value
        for column, name, metric, value, _ in found
    }
