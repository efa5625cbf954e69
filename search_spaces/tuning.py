"""One setting of a study, with values in place of its searches."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from search_spaces import grids, searches
from search_spaces.document import Document, Place
from search_spaces.resolving import Resolver
from search_spaces.schema import Outline
from search_spaces.searches import Range, Space, WholeRange
from search_spaces.study import Arm, Setting
from trainables.errors import UserError

SECTIONS = ("image_size", "datasets", "generators", "synthetic", "task", "arms", "quality")


class Tuning:
    def __init__(self, outline: Outline, document: Document) -> None:
        self._outline, self._document = outline, document
        self._tree = {name: getattr(outline, name) for name in SECTIONS}
        self._space = dict(searches.find(self._tree, (), document))
        self._stand_ins = {place: searches.ends(domain)[0] for place, domain in self._space.items()}

    def setting(self, name: str) -> Setting:
        setting = self._resolver({}).setting(name)
        for place, domain in self._space.items():
            for value in searches.ends(domain)[1:]:
                self._resolver({place: value}).setting(name)
            if isinstance(domain, Range) and not self._takes(place, domain.low + min(0.5, domain.middle - domain.low)):
                self._space[place] = WholeRange(**dict(domain))
        spaces = {arm.name: space for arm in setting.arms if (space := self._space_of(arm))}
        for place in self._space.keys() - {place for space in spaces.values() for place in space}:
            self._document.fail(place, "no arm depends on this value, so nothing could judge a search for it.")
        searched = tuple(name for name in self._outline.synthetic if self._under(self._sections([name])))
        return replace(setting, spaces=spaces, searched_sets=searched, tuned=self._tuned)

    def _resolver(self, values: dict[Place, Any]) -> Resolver:
        filled = self._outline.model_copy(update=grids.filled(self._tree, (), self._stand_ins | values))
        # Annotators and checkers must not learn with a stand-in, so they take the defaults of searched keys.
        task = filled.task and {key: each for key, each in filled.task.items() if not self._under([("task", key)])}
        searched = {place[1:3] for place in self._space if place[0] == "arms"}
        arms = {arm: {k: v for k, v in own.items() if (arm, k) not in searched} for arm, own in filled.arms.items()}
        return Resolver(filled, filled.model_copy(update={"task": task, "arms": arms}), self._document)

    def _takes(self, place: Place, value: float) -> bool:
        try:
            return bool(self._resolver({place: value}).setting(""))
        except UserError:
            return False

    def _sections(self, sets: Collection[str]) -> list[Place]:
        """Of these synthetic sets, and of their generators."""
        places: list[Place] = [("synthetic", name) for name in sets]
        named = [self._outline.synthetic.get(name, {}).get("generator") for name in sets]
        while named:
            if isinstance(name := named.pop(), str) and ("generators", name) not in places:
                places.append(("generators", name))
                named.append(self._outline.generators[name].get("init_from"))
        return places

    def _under(self, sections: Collection[Place]) -> Space:
        return {place: domain for place, domain in self._space.items() if place[:2] in sections}

    def _space_of(self, arm: Arm) -> Space:
        own = self._outline.arms.get(arm.family, {})
        inherited = [("task", key) for key in type(arm.task).model_fields if key not in own]
        return self._under([*inherited, ("arms", arm.family), *self._sections(arm.mixture.add)])

    def _tuned(self, arm: Arm, values: dict[Place, Any]) -> Arm:
        """As grids of one value, the values of sets and generators go into their names."""
        names = [each.name for each in self._resolver({}).arms_of(arm.family)]
        drawn = [("synthetic", name) for name, entry in self._outline.synthetic.items() if "generator" in entry]
        named = {p: {"grid": [v]} if p[0] == "generators" or p[:2] in drawn else v for p, v in values.items()}
        return replace(list(self._resolver(named).arms_of(arm.family))[names.index(arm.name)], name=arm.name)
