"""From a study file to a `Study`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from search_spaces import grids
from search_spaces.datasets import Dataset, View
from search_spaces.document import Document, read_text
from search_spaces.schema import Outline
from search_spaces.study import GeneratedSet, Setting, Study
from search_spaces.tuning import Tuning

DEFAULT_SEEDS = 6
MAX_TRIALS = 100_000


def load_study(path: Path, overrides: Sequence[str] = ()) -> Study:
    document = Document(read_text(path), str(path), overrides)
    with document.checking():
        outline = Outline.model_validate({"name": path.stem} | document.tree)
    if outline.task is None and (outline.arms or not outline.synthetic):
        document.fail(("task",), "name the model to train, such as task: {model: unetpp}.")

    settings, trials = [], 0
    for setting in _settings(outline, document):
        settings.append(setting)
        trials += len(setting.arms) * len(outline.seeds or range(DEFAULT_SEEDS))
        trials += len(setting.spaces) * outline.search.candidates
        if trials > MAX_TRIALS:
            document.fail((), f"a study may have {MAX_TRIALS:,} trials. Use smaller grids or fewer seeds.")
    folds = _folds(settings, outline, document)
    seeds = outline.seeds or tuple(range(folds or DEFAULT_SEEDS))
    resolved = outline.model_dump(mode="json", exclude_none=True) | {"seeds": list(seeds)}
    resolved.setdefault("quality", False)
    if len(settings) == 1 and not settings[0].spaces:
        _write_out_defaults(resolved, settings[0])
    written = path.name, document.written, tuple(overrides), grids.without_credentials(resolved)
    return Study(
        outline.name, outline.note, document.folder, seeds, folds, settings, outline.search, outline.published, *written
    )


def _settings(outline: Outline, document: Document) -> Iterator[Setting]:
    shared = {"image_size": outline.image_size, "datasets": outline.datasets, "task": outline.task}
    for point, choices in grids.expand(shared, (), document):
        yield Tuning(outline.model_copy(update=point), document).setting(grids.label(choices, skip=1))


def _folds(settings: list[Setting], outline: Outline, document: Document) -> int | None:
    datasets = [each for setting in settings for each in setting.datasets.values() if isinstance(each, Dataset)]
    counts = {each.split.folds for each in datasets if each.split and each.split.folds}
    if len(counts) > 1:
        document.fail(("datasets",), "seed k uses fold k, so every `folds` must be the same number.")
    folds = next(iter(counts), None)
    if folds and outline.seeds and len(outline.seeds) != folds:
        document.fail(("seeds",), f"with {folds} folds there are {folds} seeds. Remove `seeds`.")
    return folds


def _write_out_defaults(resolved: dict[str, Any], setting: Setting) -> None:
    def spelt_out(settings: Any) -> dict[str, Any]:
        unset = {name for name, value in settings if value is None and name not in settings.model_fields_set}
        return settings.model_dump(mode="json", by_alias=True, exclude=unset)

    entries: list[tuple[str, str, Any]] = [("datasets", name, each) for name, each in setting.datasets.items()]
    for each in setting.sets:
        if isinstance(each, GeneratedSet):
            entries += [
                ("synthetic", each.name, each.sampling),
                ("generators", each.generator.name, each.generator.model),
            ]
    for section, name, settings in entries:
        if name in resolved[section] and not isinstance(settings, View):
            resolved[section][name] |= spelt_out(settings)
    # Arms and annotators that change the model would inherit another model's defaults.
    annotators = [each.get("annotator") for each in (*resolved["arms"].values(), *resolved["synthetic"].values())]
    overrides = [*resolved["arms"].values(), *(each for each in annotators if isinstance(each, dict))]
    if setting.arms and not any({"model", "preset", "epochs", "grid"} & set(each) for each in overrides):
        plain = [
            arm.task for arm in setting.arms if not set(resolved["arms"].get(arm.family, ())) & set(dict(arm.task))
        ]
        if plain and not plain[0].epochs:
            resolved["task"] = spelt_out(plain[0])
