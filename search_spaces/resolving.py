"""One setting of a study: its names checked, and each arm expanded over the grids that it depends on."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from search_spaces import grids
from search_spaces.datasets import Dataset, Source, View
from search_spaces.document import Document, Place
from search_spaces.schema import Mixture, Outline
from search_spaces.study import Addition, Arm, BroughtSet, GeneratedSet, RealSet, Setting
from trainables import registry
from trainables.errors import choices
from trainables.generators.settings import Generator
from trainables.settings import UnknownKey
from trainables.tasks.settings import Task

Entry = dict[str, Any]


class Resolver:
    def __init__(self, outline: Outline, document: Document) -> None:
        self._outline, self._document = outline, document

    def setting(self, name: str) -> Setting:
        outline = self._outline
        datasets: dict[str, Dataset | View] = {}
        for dataset, entry in outline.datasets.items():
            datasets[dataset] = self._dataset(dataset, entry, datasets)
        for clash in outline.synthetic.keys() & datasets.keys():
            self._document.fail(("synthetic", clash), "a data set has this name too. Rename one of them.")
        trainable = [n for n, each in datasets.items() if not _is_test_only(each)]
        self._train_on = (outline.task or {}).get("train_on") or (trainable[0] if len(trainable) == 1 else None)

        if outline.task is not None:
            self._task(outline.task, ("task",))
        for generator, entry in outline.generators.items():  # those that no set uses are checked too
            for point, _ in grids.expand(entry, ("generators", generator), self._document):
                self._generator(generator, point)
        alone = [each for name in outline.synthetic for sets, _ in self._additions([name]) for each in sets]
        entries = (outline.arms or {"real": {}}) if outline.task is not None else {}
        arms = [arm for family, entry in entries.items() for arm in self._arms(family, entry)]
        sets = [each for each in alone if not isinstance(each, RealSet)]
        return Setting(name, datasets, sets, arms, self._pairs(arms))

    def _dataset(self, name: str, entry: Entry, earlier: Collection[str]) -> Dataset | View:
        with self._document.checking("datasets", name):
            dataset = View.model_validate(entry) if "from" in entry else Dataset.model_validate(entry)
        if isinstance(dataset, View):
            self._require(dataset.parents, earlier, "data set above it", ("datasets", name, "from"))
        elif isinstance(dataset.match_histogram, str):
            place = ("datasets", name, "match_histogram")
            self._require([dataset.match_histogram], self._outline.datasets, "data set", place)
        return dataset

    def _model(self, entry: Entry, models: dict[str, str], place: Place) -> Any:
        name = entry.get("model") and str(entry["model"]).lower()
        with self._document.checking(*place, "model"):
            kind = registry.find(name, models)
        shared = {"image_size": self._outline.image_size, "train_on": self._train_on}
        defaults = {key: value for key, value in shared.items() if value is not None}
        with self._document.checking(*place):
            model = kind.model_validate(defaults | entry | {"model": name})
        if model.train_on is None:
            self._document.fail(place, "say which data set it learns from, with `train_on`.")
        self._require([model.train_on], self._outline.datasets, "data set", (*place, "train_on"))
        return model

    def _generator(self, name: str, entry: Entry) -> Generator:
        return self._model(entry, registry.GENERATORS, ("generators", name))

    def _task(self, entry: Entry, place: Place) -> Task:
        if entry.get("steps") and entry.get("epochs"):
            self._document.fail(place, "give `steps` or `epochs`, not both.")
        task = self._model(entry, registry.TASKS, place)
        self._require(task.test_on or (), self._outline.datasets, "data set", (*place, "test_on"))
        return task

    def _arms(self, family: str, entry: Entry) -> Iterator[Arm]:
        place = ("arms", family)
        for point, own in grids.expand(entry, place, self._document):
            with self._document.checking(*place):
                mixture = Mixture.model_validate({k: v for k, v in point.items() if k in Mixture.model_fields})
            task = self._arm_task({k: v for k, v in point.items() if k not in Mixture.model_fields}, place)
            known = [*self._outline.synthetic, *self._outline.datasets]
            self._require(mixture.add, known, "synthetic set or data set", (*place, "add"))
            if task.train_on in mixture.add:
                self._document.fail((*place, "add"), "the arm trains on this data set already. Remove it.")
            for additions, upstream in self._additions(mixture.add):
                name = grids.named(family, grids.label(own, skip=2), grids.label(upstream, skip=1))
                yield Arm(name, family, task, mixture, additions)

    def _arm_task(self, own: Entry, place: Place) -> Task:
        shared = self._outline.task or {}
        with self._document.checking(*place, "model"):
            fields = registry.find(str(own.get("model", shared["model"])).lower(), registry.TASKS).model_fields
        for key in own:
            if key not in fields:
                self._document.fail((*place, key), str(UnknownKey(key, [*Mixture.model_fields, *fields])))
        replaced = {"steps", "epochs"} if {"steps", "epochs"} & own.keys() else set()
        return self._task({k: v for k, v in shared.items() if k in fields and k not in replaced} | own, place)

    def _additions(self, names: Sequence[str]) -> Iterator[tuple[tuple[Addition, ...], grids.Choices]]:
        """Sets that share a generator share its grid's value too."""
        outline, document = self._outline, self._document
        wanted = {name: outline.synthetic[name] for name in names if name in outline.synthetic}
        for sets, of_sets in grids.expand(wanted, ("synthetic",), document):
            used = {}
            for name, entry in sets.items():
                if ("generator" in entry) == ("source" in entry):
                    document.fail(("synthetic", name), "give either a `generator` or a `source`.")
                if "generator" in entry:
                    generator = str(entry["generator"])
                    self._require([generator], outline.generators, "generator", ("synthetic", name, "generator"))
                    used[generator] = outline.generators[generator]
            for generators, of_generators in grids.expand(used, ("generators",), document):
                chosen = of_sets | of_generators
                made = {name: self._set(name, entry, generators, chosen) for name, entry in sets.items()}
                yield tuple(made.get(name) or RealSet(name) for name in names), chosen

    def _set(self, name: str, entry: Entry, generators: Entry, chosen: grids.Choices) -> Addition:
        parent = str(entry.get("generator"))
        own = {place: value for place, value in chosen.items() if place[:2] == ("synthetic", name)}
        inherited = {place: value for place, value in chosen.items() if place[:2] == ("generators", parent)}
        full_name = grids.named(name, grids.label(own, skip=2), grids.label(inherited, skip=1))
        with self._document.checking("synthetic", name):
            if "source" in entry:
                return BroughtSet(full_name, Source.model_validate(entry))
            generator = self._generator(parent, generators[parent])
            sampling = generator.sampling.model_validate({"masks": self._train_on or generator.train_on} | entry)
            sampling.check(generator)
        self._require([str(sampling.masks)], self._outline.datasets, "data set", ("synthetic", name, "masks"))
        return GeneratedSet(full_name, sampling, grids.named(parent, grids.label(inherited, skip=2)), generator)

    def _pairs(self, arms: list[Arm]) -> list[tuple[Arm, Arm]]:
        by_name: dict[str, list[Arm]] = {arm.name: [arm] for arm in arms}
        for arm in arms:
            if arm.family != arm.name:
                by_name.setdefault(arm.family, []).append(arm)
        if arms and len(by_name[arms[0].family]) > 1:
            problem = "the first arm is the reference, so it can depend on no grid. Put `real: {}` first."
            self._document.fail(("arms", arms[0].family), problem)
        pairs = {}
        for arm in arms:
            versus = [arms[0].name] if arm.mixture.versus is None else arm.mixture.versus
            self._require(versus, by_name, "arm", ("arms", arm.family, "versus"))
            for reference in (each for name in versus for each in by_name[name] if each is not arm):
                pairs[arm.name, reference.name] = arm, reference
        return list(pairs.values())

    def _require(self, names: Sequence[str], known: Collection[str], kind: str, place: Place) -> None:
        for name in names:
            if name not in known:
                self._document.fail(place, f"no {kind} is called '{name}'. {choices(name, known)}")


def _is_test_only(dataset: Dataset | View) -> bool:
    return isinstance(dataset, Dataset) and dataset.split is not None and dataset.split.test == 1
