"""From a study to its plan."""

from dataclasses import replace
from functools import partial
from typing import Any

from infra import bundles
from infra.records import Records, digest
from infra.store import Store
from orchestrator import references
from orchestrator.datasets.catalogue import Catalogue
from orchestrator.datasets.importing import Importer
from orchestrator.plan import Cell, Plan, Search
from orchestrator.planning import searching
from orchestrator.planning.cells import make_cell
from orchestrator.planning.judging import Judge
from orchestrator.planning.pairing import Pairing
from orchestrator.planning.replicate import Replicate
from orchestrator.provisions import PREFETCHED, Provisions
from orchestrator.stages.candidate import Candidate
from orchestrator.stages.scores import Scores
from orchestrator.watching import Watcher
from search_spaces import searches
from search_spaces.study import Addition, Arm, BroughtSet, GeneratedSet, RealSet, Setting, Study

LAST_SEED = 2**32 - 1


class Planner:
    """It keeps what it has imported and split, so that planning again is quick."""

    def __init__(self, study: Study, store: Store, watcher: Watcher, validation_only: bool) -> None:
        self._study, self._watcher, self._validation_only = study, watcher, validation_only
        self._last_collection = store.read_json(references.COLLECTED)
        self._importer = Importer(Records(store), study.name, study.folder, watcher)
        self._catalogues: dict[str, Catalogue] = {}
        self._pairing = Pairing(self._importer.records)

    def plan(self) -> Plan:
        study, plan = self._study, self._empty_plan()
        for setting in study.settings:
            tuned: dict[tuple[str, int], Arm | None] = {}
            for position, seed in enumerate(study.seeds):
                fold = position if study.folds else 0
                stages = self._replicate(plan, setting, seed, fold)
                for each in setting.fixed_sets:  # also those that no arm adds
                    _add_set(stages, each)
                for arm in setting.arms:
                    if (arm.name, fold) not in tuned:
                        tuned[arm.name, fold] = self._tuned(stages, arm) if arm.name in setting.spaces else arm
                    plan.cells.append(self._cell(stages, arm, tuned[arm.name, fold]))
        plan.notes += self._importer.warnings + [each for own in self._catalogues.values() for each in own.warnings]
        downloads = plan.store.read_json(f"{plan.folder}/{PREFETCHED}")
        downloads = downloads if downloads and plan.records.find(f"{bundles.KIND}/{downloads}") else None
        plan.provisions = Provisions(tuple(self._importer.code.items()), self._importer.stored_folders(), downloads)
        plan.records.preload(stage.folder for stage in plan.stages())
        return plan

    def _empty_plan(self) -> Plan:
        return Plan(self._study, self._importer, self._validation_only, self.plan, self._last_collection)

    def _replicate(self, plan: Plan, setting: Setting, seed: int, fold: int) -> Replicate:
        if (setting.name, fold) not in plan.catalogues:
            brought = [(each.name, each.source) for each in setting.sets if isinstance(each, BroughtSet)]
            is_matched = any(getattr(each, "match_histogram", None) for each in setting.datasets.values())
            colours = [arm.task.train_on for arm in setting.arms[:1] if is_matched]
            data = digest([repr(setting.datasets), repr(brought), sorted(map(str, setting.trained_on)), colours, fold])
            if data not in self._catalogues:
                self._catalogues[data] = Catalogue(setting, fold, self._importer, self._watcher)
            plan.catalogues[setting.name, fold] = self._catalogues[data]
        return Replicate(plan, self._pairing, setting, seed, fold)

    def _aside(self, stages: Replicate, seed: int, validation_only: bool) -> Replicate:
        """For stages that the report does not list among the study's sets."""
        plan = replace(self._empty_plan(), catalogues=stages.plan.catalogues, validation_only=validation_only)
        return self._replicate(plan, stages.setting, seed, stages.fold)

    def _cell(self, stages: Replicate, arm: Arm, tuned: Arm | None) -> Cell:
        if not tuned:  # it has no scores until its search has a winner
            cell = make_cell(self._aside(stages, stages.seed, self._validation_only), arm)
            return replace(cell, scores={}, degraded={})
        for each in tuned.additions if tuned is not arm else ():
            _add_set(stages, each)
        return make_cell(stages, tuned)

    def _tuned(self, stages: Replicate, arm: Arm) -> Arm | None:
        """Each fold has a search of its own, since one fold's validation images are another's test images."""
        setting, name = stages.setting, stages.name(arm.name, seeded=False)
        seed = next(each for each in range(LAST_SEED, -1, -1) if each not in self._study.seeds)
        space, plan, aside = setting.spaces[arm.name], stages.plan, self._aside(stages, seed, validation_only=True)
        for end in (setting.tuned(arm, {place: value}) for place in space for value in searches.ends(space[place])):
            aside.plan.cells.append(make_cell(aside, end))
            for each in end.additions:
                _add_set(aside, each)
        plan.extremes += aside.plan.targets

        candidates = searching.replay(
            name, space, self._study.search, plan.records, partial(_validation_scores, aside, arm)
        )
        is_open = not all(map(plan.is_done, candidates))
        scores: dict[Candidate, Any] = {
            each: plan.records[each.folder].facts.get("score") for each in (() if is_open else candidates)
        }
        winner = max((each for each in scores if scores[each] is not None), key=scores.__getitem__, default=None)
        plan.searches.append(Search(setting.name, arm.name, stages.fold, candidates, is_open, winner))
        return setting.tuned(arm, winner.values) if winner else None


def _validation_scores(stages: Replicate, arm: Arm, values: searching.Values, name: str) -> Scores:
    (scores,) = make_cell(stages, stages.setting.tuned(arm, values)).scores.values()
    return replace(scores, name=name, trial=replace(scores.trial, name=name))


def _add_set(stages: Replicate, each: Addition) -> None:
    if isinstance(each, GeneratedSet):
        stages.stream(each)
    if (
        stages.setting.judging.is_reported
        and not isinstance(each, RealSet)
        and (found := Judge(stages, each).assessment())
    ):
        stages.plan.assessments.setdefault(found.identity, found).serves.add((stages.setting.name, each.name))
