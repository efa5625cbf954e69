"""All the data of one setting and fold: imported, split, checked for leaks, and cut into parts."""

import pandas as pd

from infra import shards
from infra.records import Record, digest
from orchestrator.datasets import fingerprints, leaks, splitting
from orchestrator.datasets.classes import classes_of
from orchestrator.datasets.colours import colour_matched
from orchestrator.datasets.columns import user_columns, where
from orchestrator.datasets.importing import Importer
from orchestrator.datasets.leaks import Member
from orchestrator.datasets.problems import about
from orchestrator.stages.part import Part
from orchestrator.watching import Watcher
from search_spaces.datasets import Dataset, View
from search_spaces.study import BroughtSet, Setting
from trainables.errors import UserError
from trainables.examples import UNLABELLED, Annotation

PART_NAMES = {"train": "training", "val": "validation", "test": "test"}
LACKS = {
    "mask": ("masks", "Use data with masks or outlines, or a detector such as `model: yolo`."),
    "label": ("labels", "Give its images a `label` column, or a folder for each class."),
    "boxes": ("boxes", "Use data with boxes or masks."),
}


def having(rows: pd.DataFrame, needs: Annotation | None) -> pd.Series:
    """Which rows have it. Every mask has its boxes too, and every annotated image a class."""
    if needs == "label":
        return classes_of(rows) != UNLABELLED
    return rows[{"mask": "polyp_share", "boxes": "boxes", None: "id"}[needs]].notna()


def shuffled(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("id", key=lambda ids: ids.map(digest))


class Catalogue:
    def __init__(self, setting: Setting, fold: int, importer: Importer, watcher: Watcher) -> None:
        self.warnings: list[str] = []
        self._setting, self._records = setting, importer.records
        self._parts: dict[tuple[str, str, Annotation | None, tuple[str, ...]], Part] = {}
        self.colour_references: dict[str, pd.DataFrame] = {}
        self._samples: dict[tuple[str, str, Annotation | None, int | None], Part] = {}
        self._has: dict[tuple[str, str, Annotation | None], bool] = {}
        self._test_sets: dict[Annotation, list[str]] = {}
        self._offers: dict[tuple[str, Annotation, int], tuple[Part | None, Part | None]] = {}
        self._datasets = {name: each for name, each in setting.datasets.items() if isinstance(each, Dataset)}

        members: list[Member] = []
        for name, dataset in self._datasets.items():
            members.append(self._split(name, dataset, fold, importer, members))
        for brought in (each for each in setting.sets if isinstance(each, BroughtSet)):
            record = importer.dataset(brought.source)
            listing = shards.read_listing(record)
            table = listing.assign(split="train", reason="", unit=listing["id"])
            members.append(Member(brought.name, record, table, is_brought=True))
        self.imports: dict[str, Record] = {member.name: member.record for member in members}
        self.warnings += [f"{name}: {text}" for name, each in self.imports.items() for text in each.facts["warnings"]]
        self.warnings += leaks.drop_leaks(self._records, members)

        self.tables = {member.name: member.table for member in members}
        for name, dataset in self._datasets.items():
            splitting.shrink(self.tables[name], dataset)
        self._make_views()
        self._match_colours(watcher)

    def has(self, name: str, split: str, needs: Annotation | None = None) -> bool:
        if (key := (name, split, needs)) not in self._has:
            self._has[key] = bool(((self.tables[name]["split"] == split) & having(self.tables[name], needs)).any())
        return self._has[key]

    def rows(self, name: str, split: str, needs: Annotation | None = None) -> pd.DataFrame:
        """The images of a part that have what a model needs."""
        table = self.tables[name]
        rows = table[table["split"] == split]
        if rows.empty:
            counts = ", ".join(f"{count} {part}" for part, count in table["split"].value_counts().items())
            raise UserError(
                f"{name} has no {PART_NAMES[split]} images ({counts}; {table['unit'].nunique()} groups). "
                "Check its `split`, that it has enough groups, and that no test set holds the same images."
            )
        usable = rows[having(rows, needs)]
        if needs and usable.empty:
            raise UserError(f"{name} has no {LACKS[needs][0]}, and this model needs them. {LACKS[needs][1]}")
        if needs and (lacking := len(rows) - len(usable)):
            self.warnings.append(f"{lacking} {PART_NAMES[split]} images of {name} have no {needs}, and are not used.")
        return usable

    def part(self, name: str, split: str, needs: Annotation | None, columns: tuple[str, ...] = ()) -> Part:
        if (key := (name, split, needs, columns)) not in self._parts:
            self._parts[key] = Part.stored(self._records, f"{name} {split}", self.rows(name, split, needs), columns)
        return self._parts[key]

    def sample(self, name: str, split: str, needs: Annotation | None, count: int | None = None) -> Part:
        """Up to `count` images of a part, by a fixed shuffle. With no `count`, all in the shuffled order."""
        if (key := (name, split, needs, count)) not in self._samples:
            rows = shuffled(self.rows(name, split, needs))
            self._samples[key] = Part.stored(
                self._records, f"{name} {split}", rows[:count].sort_index() if count else rows
            )
        return self._samples[key]

    def test_sets(self, needs: Annotation) -> list[str]:
        """Those that can be scored, or must be. A view that has just another set's test images is left out."""
        if needs not in self._test_sets:
            found: dict[frozenset[str], str] = {}
            for name, dataset in self._setting.datasets.items():
                if self.has(name, "test", None if dataset.is_test_only else needs):
                    found.setdefault(frozenset(self.rows(name, "test", needs)["digest"]), name)
            self._test_sets[needs] = list(found.values())
        return self._test_sets[needs]

    def offered(self, name: str, needs: Annotation, count: int) -> tuple[Part | None, Part | None]:
        """For an arm that adds them: up to `count` annotated training images and, if that is too few, the others.

        Both follow a fixed shuffled order, so that fewer images lie inside more.
        """
        if (name, needs, count) not in self._offers:
            rows = shuffled(self.rows(name, "train"))
            ready = rows[having(rows, needs)][:count].sort_index()
            bare = rows[~having(rows, needs) & (len(ready) < count)]
            named = {f"{name} train ×{len(ready)}": ready, f"{name} unannotated": bare}
            first, second = (Part.stored(self._records, *each) if len(each[1]) else None for each in named.items())
            self._offers[name, needs, count] = first, second
        return self._offers[name, needs, count]

    def _split(self, name: str, dataset: Dataset, fold: int, importer: Importer, earlier: list[Member]) -> Member:
        record = importer.dataset(dataset.reading)
        listing = shards.read_listing(record)
        # A patient whom an earlier data set has dealt to a part goes to the same part here.
        relatives = [each.table for each in earlier if dataset.cohort and each.cohort == dataset.cohort]
        dealt = [table for table in relatives if table["split"].nunique() > 1]
        settled = {str(g).casefold(): part for table in dealt for g, part in table[["group", "split"]].dropna().values}
        with about(name):
            table = splitting.split_dataset(
                listing,
                leaks.copies(self._records, record, record),
                dataset,
                fold=fold,
                needs_validation=self._is_trained_on(name),
                read_text=importer.text,
                settled=settled,
            )
            scored = table[table["split"].isin(["val", "test"])]
            if "yes" in set(user_columns(scored).get("synthetic", ())):
                raise UserError("it holds synthetic images, and only real ones are scored. List it under `synthetic`.")
        given = user_columns(table).get("split")
        if dataset.split is None and given is not None and (unplaced := given.isna().sum()) > 0:
            self.warnings.append(
                f"{unplaced} images of {name} are in none of its ready-made splits, and may be trained on."
            )
        if table["split"].nunique() > 1 and (unknown := table["group"].isna().sum()):
            self.warnings.append(
                f"{name} names no patient or video for {unknown} images. Near copies are kept together, but other "
                "views of one polyp may lie on both sides of the split. A `group` column would prevent that."
            )
        return Member(name, record, table, dataset.cohort, dataset.allow_overlap)

    def _is_trained_on(self, name: str) -> bool:
        views = (
            other for other, each in self._setting.datasets.items() if isinstance(each, View) and name in each.parents
        )
        return name in self._setting.trained_on or any(map(self._is_trained_on, views))

    def _make_views(self) -> None:
        for name, view in self._setting.datasets.items():
            if isinstance(view, View):
                with about(name):
                    self.tables[name] = self._view(view)

    def _view(self, view: View) -> pd.DataFrame:
        table = pd.concat([self.tables[name].assign(parent=name) for name in view.parents], ignore_index=True)
        table = table[table["split"] != "dropped"]
        table = table[where(table, view.where)].reset_index(drop=True)
        if table.empty:
            raise UserError("no image passes its `where`. Loosen it.")
        if len(view.parents) > 1:
            pairs = fingerprints.matches(list(table["fingerprint"]))
            first, second = (table.iloc[pairs[:, end]].reset_index() for end in (0, 1))
            again = (first["parent"] != second["parent"]) & (first["split"] == second["split"])
            table = table.drop(second["index"][again].unique())
            cohorts = {name: each.cohort for name, each in self._datasets.items() if each.cohort}
            table["unit"] = table["parent"].replace(cohorts) + "/" + table["unit"]
            table["id"] = table["id"].mask(table["id"].duplicated(keep=False), table["parent"] + "/" + table["id"])
        splitting.shrink(table, view)
        return table

    def _match_colours(self, watcher: Watcher) -> None:
        default = self._setting.arms[0].task.train_on if self._setting.arms else None
        matched = {}
        for name, dataset in self._datasets.items():
            if dataset.match_histogram:
                reference = dataset.match_histogram if isinstance(dataset.match_histogram, str) else default or name
                rows = self.colour_references[name] = self.rows(reference, "train")
                record = colour_matched(self._records, name, self.imports[name], rows, watcher)
                matched[name] = shards.read_listing(record).join(self.tables[name][["unit", "split", "reason"]])
        if matched:
            self.tables |= matched
            self._make_views()
