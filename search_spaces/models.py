"""From a model's entry in a study file to its settings, with the study's defaults filled in."""

from collections.abc import Collection, Sequence
from typing import Any

from search_spaces import grids, own_models
from search_spaces.document import Document, Place
from search_spaces.quality import Quality
from search_spaces.schema import Annotating, Mixture, Outline
from search_spaces.study import Annotator, Judging, NamedGenerator
from trainables import registry
from trainables.errors import choices
from trainables.quality.settings import UNTRAINED, Lens
from trainables.settings import Model, UnknownKey, listed
from trainables.tasks.settings import Task

Entry = dict[str, Any]
OWN = "train_on"
"""In `test_on`, it stands for the data set that the task trains on."""


def picked(entry: Entry, keys: Collection[str]) -> tuple[Entry, Entry]:
    """The entry's part with these keys, and the rest."""
    return {k: v for k, v in entry.items() if k in keys}, {k: v for k, v in entry.items() if k not in keys}


def require(document: Document, names: Sequence[str], known: Collection[str], kind: str, place: Place) -> None:
    for name in names:
        if name not in known:
            document.fail(place, f"no {kind} is called '{name}'. {choices(name, known)}")


class Models:
    def __init__(self, outline: Outline, document: Document, train_on: str | None) -> None:
        self._outline, self._document, self.train_on = outline, document, train_on

    def _model(self, entry: Entry, models: dict[str, str], place: Place, needs_data: bool = True) -> Any:
        name = own_models.spelling(entry.get("model"))
        with self._document.checking(*place, "model"):
            kind = own_models.find(name, models, self._document.folder)
        shared = {"image_size": self._outline.image_size, "train_on": self.train_on}
        defaults = {key: value for key, value in shared.items() if value is not None}
        with self._document.checking(*place):
            model = kind.model_validate(defaults | entry | {"model": name})
        if model.train_on is None and needs_data:
            self._document.fail(place, "say which data set it learns from, with `train_on`.")
        require(
            self._document, [*filter(None, [model.train_on])], self._outline.datasets, "data set", (*place, "train_on")
        )
        return model

    def lineage(self, name: str, place: Place) -> Entry:
        """The entries of a generator and of those that it starts from."""
        entries: Entry = {}
        while True:
            require(self._document, [name], self._outline.generators, "generator", place)
            if name in entries:
                self._document.fail(place, "generators start from each other in a circle. Remove one `init_from`.")
            entries[name], place = self._outline.generators[name], ("generators", name, "init_from")
            if (parent := entries[name].get("init_from")) is None:
                return entries
            options = parent["grid"] if isinstance(parent, dict) and isinstance(parent.get("grid"), list) else [parent]
            if len(named := {str(each) for each in options if each is not None}) != 1:
                self._document.fail(place, "name one generator. A grid may have it and null.")
            name = named.pop()

    def generator(self, name: str, entries: Entry, names: dict[str, str]) -> NamedGenerator:
        """`entries` is its lineage with no grids left, and `names` has their names with the grids' values."""
        model = self._model(entries[name], registry.GENERATORS, ("generators", name))
        if model.init_from and model.init_from not in entries:
            self._document.fail(("generators", name), "with `init_from`, put grids on its keys and not on the whole.")
        start = self.generator(model.init_from, entries, names) if model.init_from else None
        for key in ("model", *model.architecture) if start else ():
            if start and getattr(model, key) != (needed := getattr(start.model, key)):
                problem = f"it cannot start from {start.name}, whose `{key}` is {needed}. Make the two equal."
                self._document.fail(("generators", name, "init_from"), problem)
        return NamedGenerator(names[name], model, start)

    def task(self, own: Entry, place: Place) -> Task:
        """The study's task under some other keys. Another model takes over those keys that it has too."""
        shared = self._outline.task or {}
        with self._document.checking(*place, "model"):
            name = own.get("model", shared.get("model"))
            kind, shared_kind = (
                own_models.find(own_models.spelling(each), registry.TASKS, self._document.folder)
                for each in (name, shared.get("model", name))
            )
        fields = kind.model_fields
        for key in own:
            if key not in fields:
                others = [*Mixture.model_fields, *Annotating.model_fields] if place[0] == "arms" else []
                self._document.fail((*place, key), str(UnknownKey(key, [*others, *fields])))
        replaced = {"steps", "epochs"} if {"steps", "epochs"} & own.keys() else set()
        if kind.needs != shared_kind.needs:
            replaced |= {
                "learning_rate",
                "schedule",
                "batch",
                "network",
                "classes",
            }  # a detector's recipe does not suit a segmenter
            parts = [str(part).lower() for part in listed(shared.get("augment", "flips"))]
            shared = shared | {"augment": [part for part in parts if part in ("classical", *kind.augmentations)]}
        entry = {k: v for k, v in shared.items() if k in fields and k not in replaced} | own
        if entry.get("steps") and entry.get("epochs"):
            self._document.fail(place, "give `steps` or `epochs`, not both.")
        task = self._model(entry, registry.TASKS, place)
        if task.test_on and OWN not in self._outline.datasets:
            task = task.changed(test_on=tuple(task.train_on if name == OWN else name for name in task.test_on))
        require(self._document, task.test_on or (), self._outline.datasets, "data set", (*place, "test_on"))
        if task.start:
            require(self._document, [task.start.train_on], self._outline.datasets, "data set", (*place, "init_from"))
        return task

    def annotator(self, entry: Entry, place: Place) -> Annotator:
        with self._document.checking(*place):
            given = Annotating.model_validate(entry)
        own, place = given.annotator or {}, (*place, "annotator")
        origin = (
            f"as in the arm {own}" if isinstance(own, str) else f"with {grids.show(own)}" if own else "as in the task"
        )
        if isinstance(own, str):
            real_only = [name for name, arm in self._outline.arms.items() if "add" not in arm]
            require(self._document, [own], real_only, "arm that trains on real images alone", place)
            own = picked(self._outline.arms[own], Mixture.model_fields)[1]
        task = None if self._outline.task is None else self.task(own, place)
        return Annotator(
            task, given.is_about_annotating, f"{task.model} {origin}" if task else "", given.keep, given.no_polyp
        )

    def judging(self, generators: Sequence[Model]) -> Judging:
        task = None if self._outline.task is None else self.task({}, ("task",))
        with self._document.checking("quality"):
            given = Quality.model_validate(self._outline.quality or {})
        reference = given.reference or self.train_on
        require(
            self._document, [*filter(None, [reference])], self._outline.datasets, "data set", ("quality", "reference")
        )
        models = [task] if task else generators
        side = given.image_size or max((each.image_size for each in models), default=self._outline.image_size or 256)
        lpips = given.features.lower() != UNTRAINED if given.lpips is None else given.lpips
        with self._document.checking("quality"):
            lens = Lens(features=given.features, image_size=side, lpips=lpips, cpus=given.cpus, gpus=given.gpus)
        size = {"preset": "tiny"} if not models or any(each.preset for each in models) else {}

        def checker(key: str, default: str, needs: Collection[str]) -> Task | None:
            if (own := getattr(given, key)) is False:
                return None
            if own is True and task and task.needs in needs:
                return task
            entry = {"model": default, "train_on": None} | size | ({} if own is True else own)
            if (model := self._model(entry, registry.TASKS, ("quality", key), needs_data=False)).needs not in needs:
                self._document.fail(("quality", key, "model"), f"{model.model} cannot serve as one. Try {default}.")
            return model.changed(steps=min(model.steps, task.steps)) if task and own is True else model

        checkers = checker("segmenter", "unetpp", ("mask", "boxes")), checker("classifier", "classifier", ("label",))
        return Judging(self._outline.quality is not None, lens, given.samples, reference, *checkers)
