"""One setting of a study: its names checked, and each arm expanded over the grids that it depends on."""

from collections.abc import Collection, Iterator, Sequence

from search_spaces import grids
from search_spaces.datasets import Dataset, Source, View
from search_spaces.document import Document, Place
from search_spaces.models import Entry, Models, picked, require
from search_spaces.schema import Annotating, Mixture, Outline
from search_spaces.study import Arm, BroughtSet, GeneratedSet, NamedGenerator, RealSet, Setting
from trainables.generators.settings import MaskSampling


class Resolver:
    def __init__(self, outline: Outline, unsearched: Outline, document: Document) -> None:
        self._outline, self._document = outline, document
        self._datasets = datasets = dict[str, Dataset | View]()
        for dataset, entry in outline.datasets.items():
            datasets[dataset] = self._dataset(dataset, entry, datasets)
        for clash in outline.synthetic.keys() & datasets.keys():
            self._document.fail(("synthetic", clash), "a data set has this name too. Rename one of them.")
        trainable = [n for n, each in datasets.items() if not each.is_test_only]
        train_on = (outline.task or {}).get("train_on") or (trainable[0] if len(trainable) == 1 else None)
        self._models, self._helpers = (Models(each, document, train_on) for each in (outline, unsearched))

    def setting(self, name: str) -> Setting:
        outline = self._outline
        task = None if outline.task is None else self._models.task(outline.task, ("task",))
        for generator in outline.generators:  # those that no set uses are checked too
            lineage = self._models.lineage(generator, ("generators", generator))
            for entries, chosen in grids.expand(lineage, ("generators",), self._document):
                self._generator(generator, entries, chosen)
        sets = [found[name] for name in outline.synthetic for found, _ in self._sets([name])]
        arms = [arm for family in outline.arms or ["real"] if task for arm in self.arms_of(family)]
        for arm in arms:
            if task and arm.task.main_metric != task.main_metric:
                problem = (
                    f"{arm.task.model} is judged by {arm.task.main_metric} and {task.model} by {task.main_metric}, so "
                    "they cannot be compared. To run the study for both, put a grid on the task's `model`."
                )
                self._document.fail(("arms", arm.family, "model"), problem)
        for arm, reference in (pairs := self._pairs(arms)):
            if set(arm.task.told_apart) != set(reference.task.told_apart):
                problem = f"it tells other classes apart than {reference.name}, so their scores cannot be compared."
                self._document.fail(("arms", arm.family), f"{problem} Put `classes` on the task.")
        generators = [each.generator.model for each in sets if isinstance(each, GeneratedSet)]
        return Setting(name, self._datasets, sets, arms, pairs, self._helpers.judging(generators))

    def _dataset(self, name: str, entry: Entry, earlier: Collection[str]) -> Dataset | View:
        with self._document.checking("datasets", name):
            dataset = View.model_validate(entry) if "from" in entry else Dataset.model_validate(entry)
        if isinstance(dataset, View):
            self._require(dataset.parents, earlier, "data set above it", ("datasets", name, "from"))
        elif isinstance(dataset.match_histogram, str):
            place = ("datasets", name, "match_histogram")
            self._require([dataset.match_histogram], self._outline.datasets, "data set", place)
        return dataset

    def arms_of(self, family: str) -> Iterator[Arm]:
        place = ("arms", family)
        for point, own in grids.expand(self._outline.arms.get(family, {}), place, self._document):
            mixing, rest = picked(point, Mixture.model_fields)
            annotating, overrides = picked(rest, Annotating.model_fields)
            with self._document.checking(*place):
                mixture = Mixture.model_validate(mixing)
            task = self._models.task(overrides, place)
            known = [*self._outline.synthetic, *self._outline.datasets]
            self._require(mixture.add, known, "synthetic set or data set", (*place, "add"))
            if task.train_on in mixture.add:
                self._document.fail((*place, "add"), "the arm trains on this data set already. Remove it.")
            if annotating and not self._outline.datasets.keys() & set(mixture.add):
                problem = "on an arm, this is for an added data set. For a synthetic set, move it to that set."
                self._document.fail((*place, min(annotating)), problem)
            annotator = self._helpers.annotator(annotating, place)
            for sets, upstream in self._sets([name for name in mixture.add if name in self._outline.synthetic]):
                name = grids.named(family, grids.label(own, skip=2), grids.label(upstream, skip=1))
                yield Arm(name, family, task, mixture, tuple(sets.get(n) or RealSet(n, annotator) for n in mixture.add))

    def _sets(self, names: Sequence[str]) -> Iterator[tuple[dict[str, GeneratedSet | BroughtSet], grids.Choices]]:
        """Sets that share a generator share its grid's value too."""
        wanted = {name: self._outline.synthetic[name] for name in names}
        for sets, of_sets in grids.expand(wanted, ("synthetic",), self._document):
            used: Entry = {}
            for name, entry in sets.items():
                if ("generator" in entry) == ("source" in entry):
                    self._document.fail(("synthetic", name), "give either a `generator` or a `source`.")
                if "generator" in entry:
                    used |= self._models.lineage(str(entry["generator"]), ("synthetic", name, "generator"))
            for generators, of_generators in grids.expand(used, ("generators",), self._document):
                chosen = of_sets | of_generators
                yield {name: self._set(name, entry, generators, chosen) for name, entry in sets.items()}, chosen

    def _set(self, name: str, entry: Entry, generators: Entry, chosen: grids.Choices) -> GeneratedSet | BroughtSet:
        place = ("synthetic", name)
        annotating, entry = picked(entry, Annotating.model_fields)
        annotator, own = self._helpers.annotator(annotating, place), _under(chosen, "synthetic", [name])
        if "source" in entry:
            with self._document.checking(*place):
                return BroughtSet(grids.named(name, grids.label(own, skip=2)), annotator, Source.model_validate(entry))
        lineage = self._models.lineage(str(entry["generator"]), place)
        generator = self._generator(str(entry["generator"]), generators, chosen)
        kind, default_masks = generator.model.sampling, self._models.train_on or generator.model.train_on
        with self._document.checking(*place):
            sampling = kind.model_validate(({"masks": default_masks} if issubclass(kind, MaskSampling) else {}) | entry)
            sampling.check(generator.model)
        if isinstance(sampling, MaskSampling):
            self._require([str(sampling.masks)], self._outline.datasets, "data set", (*place, "masks"))
            if annotator.is_stated and sampling.paints == "mask" and annotator.task and annotator.task.needs != "label":
                self._document.fail((*place, min(annotating)), "its samples come with their masks. Remove this key.")
        labels = grids.label(own, skip=2), grids.label(_under(chosen, "generators", lineage), skip=1)
        return GeneratedSet(grids.named(name, *labels), annotator, sampling, generator)

    def _generator(self, name: str, entries: Entry, chosen: grids.Choices) -> NamedGenerator:
        names = {}
        for each in entries:
            own, *earlier = self._models.lineage(each, ("generators", each))
            labels = (grids.label(_under(chosen, "generators", n), skip=skip) for n, skip in (([own], 2), (earlier, 1)))
            names[each] = grids.named(each, *labels)
        return self._models.generator(name, entries, names)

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
        require(self._document, names, known, kind, place)


def _under(chosen: grids.Choices, section: str, names: Collection[str]) -> grids.Choices:
    return {place: value for place, value in chosen.items() if place[0] == section and place[1] in names}
