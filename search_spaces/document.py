"""A study file as plain data that remembers its lines, so that every mistake can be pointed at."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from trainables.errors import UserError
from trainables.settings import UnknownKey

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000

NAMED_SECTIONS = ("datasets", "generators", "synthetic", "arms")
FREE_KEYS = ("labels", "where", "test", "val", "values")
"""Settings whose keys are the user's own words."""

Place = tuple[str, ...]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').") from error


class Document:
    def __init__(self, text: str, name: str, overrides: Sequence[str] = ()) -> None:
        self.name, self.folder = name, Path(name).parent.resolve()
        self._origins: dict[Place, str] = {}
        self._values_left = MAX_VALUES
        self.tree = self._plain(_parse(text, name), (), None)
        if not isinstance(self.tree, dict):
            raise UserError(f"{name} holds no study. `polyplab init` writes an example.")
        self.written = repr(self.tree)
        for override in overrides:
            self._override(override)

    def fail(self, place: Place, problem: str) -> NoReturn:
        known = (self._origins.get(place[:length]) for length in range(len(place), 0, -1))
        origin = next(filter(None, known), self.name)
        raise UserError(f"{origin}: {'.'.join(place)}: {problem}" if place else f"{origin}: {problem}")

    @contextmanager
    def checking(self, *place: str) -> Iterator[None]:
        """Turn a validation error within into a message that gives the line."""
        try:
            yield
        except ValidationError as invalid:
            first = invalid.errors()[0]
            cause, inner = first.get("ctx", {}).get("error"), [str(part) for part in first["loc"]]
            if isinstance(cause, UnknownKey):
                self.fail((*place, *inner, cause.key), str(cause))
            if first["type"] == "missing":
                self.fail((*place, *inner), "this key is needed.")
            expected = (
                "should be a set of `key: value` pairs" if first["type"].endswith(("model_type", "dict_type")) else None
            )
            problem = f"{expected or first['msg'].removeprefix('Input ')}, but is {first['input']!r}."
            self.fail((*place, *inner), str(cause or problem))
        except ValueError as error:
            self.fail(place, str(error))

    def _plain(self, node: Any, place: Place, origin: str | None) -> Any:
        """Built-in types, with polyplab's own keys in lower case. The limits also stop runaway aliases."""
        self._values_left -= 1
        if len(place) > MAX_DEPTH or self._values_left < 0:
            self.fail(place[:2], f"a study may hold {MAX_VALUES:,} values, nested {MAX_DEPTH} deep. Simplify it.")
        if isinstance(node, list):
            return [self._plain(item, (*place, str(position)), origin) for position, item in enumerate(node)]
        if not isinstance(node, dict):
            kinds = {ScalarBoolean: bool, bool: bool, int: int, float: float}
            return node and next((to for kind, to in kinds.items() if isinstance(node, kind)), str)(node)
        plain = {}
        for written, value in node.items():
            key = _spelling(place, str(written))
            position = (node.lc.data or {}).get(written)  # type: ignore[attr-defined]
            if where := origin or (position and f"{self.name}, line {position[0] + 1}"):
                self._origins[(*place, key)] = where
            if key in plain:
                self.fail((*place, key), "this key is given twice. Remove one.")
            plain[key] = self._plain(value, (*place, key), origin)
        return plain

    def _override(self, override: str) -> None:
        origin = f"--set {override}"
        dotted, equals, text = override.partition("=")
        if not equals or not dotted.strip():
            raise UserError(f"{origin}: write it as dotted.key=value, such as --set task.steps=100.")
        place: Place = ()
        parent = self.tree
        for written in dotted.strip().split("."):
            if place:
                if not isinstance(parent.get(place[-1]), dict):
                    parent[place[-1]] = {}
                parent = parent[place[-1]]
            place = (*place, _spelling(place, written))
            self._origins.setdefault(place, origin)
        self._origins[place] = origin
        parent[place[-1]] = self._plain(_parse(text, origin), place, origin)


def _spelling(place: Place, key: str) -> str:
    is_name = len(place) == 1 and place[0] in NAMED_SECTIONS
    is_free = len(place) > 2 and place[-1] in FREE_KEYS
    return key if is_name or is_free else key.lower()


def _parse(text: str, name: str) -> Any:
    if len(text) > MAX_BYTES:
        raise UserError(f"{name} is over {MAX_BYTES:,} bytes, which no study file is. Check the path.")
    try:
        return YAML().load(text)
    except RecursionError as error:
        raise UserError(f"{name} is nested more than {MAX_DEPTH} deep. Simplify it.") from error
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}, line {mark.line + 1}" if mark else name
        raise UserError(
            f"{where}: not valid YAML: {getattr(error, 'problem', error)}. "
            "Check brackets, quotes and indentation (spaces, not tabs) here and on the line before."
        ) from error
