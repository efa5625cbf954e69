"""The pictures of `cases.html`: all that shows patients' images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from infra import shards
from orchestrator.analysis.evidence import Evidence
from orchestrator.datasets import outlines, pictures
from orchestrator.datasets.classes import classes_of
from orchestrator.datasets.rows import mask_of
from orchestrator.plan import Cell, Plan
from orchestrator.stages.stage import Stage

SIDE, ACROSS, MOST_CLASSES, MOST_COMPARISONS = 192, 6, 12, 12


@dataclass(frozen=True)
class Tile:
    png: bytes
    caption: str
    truth: outlines.Outlines
    found: outlines.Outlines


Strips = Mapping[str, Sequence[Tile | None]]
"""Rows of tiles, by their labels."""


class Cases:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._judged = [each for each in plan.assessments.values() if plan.is_done(each.quality.sample)]

    def _listing(self, stage: Stage) -> pd.DataFrame:
        return shards.read_listing(self._plan.records[stage.folder])

    def _tiles(self, rows: pd.DataFrame, captions: Any = None, found: Any = None, marked: bool = False) -> list[Tile]:
        """By default each is captioned with its id."""
        captions, found = (rows["id"] if captions is None else captions), ([[]] * len(rows) if found is None else found)
        return [
            Tile(
                pictures.encode_image(pictures.resize_image(pictures.stored_image(row["image"]), SIDE)),
                caption,
                outlines.of_row(row) if marked else [],
                own,
            )
            for row, caption, own in zip(shards.read_rows(self._plan.store, rows), captions, found, strict=True)
        ]

    def by_class(self) -> Iterator[tuple[str, Strips]]:
        """The first images of each class. A set that has no classes stands under all."""
        stages = {f"real: {p.name}": p for stream in self._plan.streams.values() for p in stream.real_parts}
        stages |= {f"real: {(p := each.quality.sample.reference.images).name}": p for each in self._judged}
        listings = {name: self._listing(stage) for name, stage in stages.items()}
        listings |= {each.name: self._listing(each.quality.sample.images) for each in self._judged}
        labelled = [each for each in listings.values() if each["label"].notna().any()]
        for label in list(dict.fromkeys(name for each in labelled for name in classes_of(each)))[:MOST_CLASSES] or [
            None
        ]:
            chosen = {
                name: rows[classes_of(rows) == label] if label and rows["label"].notna().any() else rows
                for name, rows in listings.items()
            }
            if strips := {name: self._tiles(rows[:ACROSS]) for name, rows in chosen.items() if len(rows)}:
                yield label or "All images", strips

    def one_mask(self) -> Iterator[tuple[str, Strips]]:
        unique = {e.gallery.key: e.gallery for e in reversed(self._plan.assessments.values()) if e.gallery}
        galleries = list(filter(self._plan.is_done, reversed(unique.values())))
        for masks in {each.stream.masks.key: each.stream.masks for each in galleries if each.stream.masks}.values():
            painted = {
                e.name: self._listing(e) for e in galleries if e.stream.masks and e.stream.masks.key == masks.key
            }
            ids = list(dict.fromkeys(mask_of(origin) for rows in painted.values() for origin in rows["provenance"]))
            real = self._listing(masks).set_index("id", drop=False).loc[ids]
            strips: dict[str, Sequence[Tile | None]] = {f"real: {masks.name}": self._tiles(real, marked=True)}
            for name, rows in painted.items():
                tiles = self._tiles(rows, [""] * len(rows), marked=True)
                strips[name] = list(map(dict(zip(map(mask_of, rows["provenance"]), tiles, strict=True)).get, ids))
            yield masks.name, strips

    def nearest_pairs(self) -> Iterator[tuple[str, Strips]]:
        for each in self._judged:
            likeness = each.quality.sample
            scores, own = likeness.per_image(self._plan.records).reset_index(), self._listing(likeness.images)
            real, strips = likeness.seen_listing(self._plan.records), {}
            for measure, partner, closest in (
                ("distance", "nearest", scores.nsmallest(ACROSS, "distance")),
                ("correlation", "correlated", scores.nlargest(ACROSS, "correlation")),
            ):
                flags = closest["is_copy"].map({True: ", near copy", False: ""})
                captions = closest[measure].map(f"{measure} {{:.2f}}".format) + flags
                strips[f"closest samples by {measure}"] = self._tiles(own.iloc[closest.index], captions)
                strips[f"their real partners by {measure}"] = self._tiles(real.iloc[closest[partner].to_numpy()])
            yield each.name, strips

    def better_and_worse(self, comparisons: pd.DataFrame) -> Iterator[tuple[str, Strips]]:
        evidence = Evidence(self._plan)
        for row in comparisons[:MOST_COMPARISONS].to_dict("records"):
            test, arms = row["test_set"], (self._plan.by_arm[row["setting"], row[key]] for key in ("arm", "reference"))
            pairs = [p for p in zip(*arms, strict=True) if all(evidence.metrics(cell, test) for cell in p)]
            changes = pd.concat(self._changes(evidence, test, *pair) for pair in pairs)
            changes["mean"] = changes.groupby("id")["change"].transform("mean")
            typical = changes.iloc[(changes["change"] - changes["mean"]).abs().argsort()].drop_duplicates("id")
            measure, strips = pairs[0][0].scores[test].evaluator.per_image_name, {}
            for word, chosen in (
                ("better", typical[typical["mean"] > 0].nlargest(ACROSS, "mean")),
                ("worse", typical[typical["mean"] < 0].nsmallest(ACROSS, "mean")),
            ):
                for key in ("reference", "arm") if len(chosen) else ():
                    captions = chosen["id"] + chosen[f"{key} score"].map(": {:.2f}".format)
                    strips[f"{word}: {row[key]}"] = self._tiles(chosen, captions, chosen[f"{key} found"], marked=True)
            if strips:
                yield (
                    f"{row['setting']} {row['arm']} against {row['reference']} on {test}, by {measure}".strip(),
                    strips,
                )

    def _changes(self, evidence: Evidence, test: str, arm: Cell, reference: Cell) -> pd.DataFrame:
        rows = evidence.rows(arm, test).reset_index(drop=True)
        for key, scores in (("arm", arm.scores[test]), ("reference", reference.scores[test])):
            scored = scores.read(self._plan.records)
            rows[f"{key} score"] = scores.evaluator.per_image(scored)
            rows[f"{key} found"] = scored.records.get("outlines", pd.Series([[]] * len(rows)))
        return rows.assign(change=rows["arm score"] - rows["reference score"])
