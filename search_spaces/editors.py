"""The study file as a JSON Schema, for completion and hints in editors. `polyplab plan` has the last word."""

from pkgutil import resolve_name
from typing import Any

from pydantic.json_schema import models_json_schema

from search_spaces.datasets import Dataset, Source, View
from search_spaces.quality import Quality
from search_spaces.schema import Annotating, Mixture, Outline
from trainables import registry

Schema = dict[str, Any]

SWEEP = {
    "type": "object",
    "properties": {"grid": {"type": "array", "minItems": 1}, "search": {"type": ["array", "object"]}},
    "additionalProperties": False,
    "minProperties": 1,
}


def json_schema() -> Schema:
    generators, tasks = (
        {k: resolve_name(v) for k, v in each.items()} for each in (registry.GENERATORS, registry.TASKS)
    )
    sets = [Source, Annotating, *(each.sampling for each in generators.values())]
    kinds: list[Any] = [Outline, Dataset, View, Quality, Mixture, *sets, *generators.values(), *tasks.values()]
    defined = models_json_schema([(each, "validation") for each in kinds])[1]["$defs"]
    defined = {name: _entry(own) for name, own in defined.items()} | {"Sweep": SWEEP}

    def keys_of(*classes: type) -> Schema:
        """Where classes share a key, what suits any of them will do."""
        owners = [defined[each.__name__]["properties"] for each in classes]
        ways = {key: [own[key] for own in owners if key in own] for own in owners for key in own}
        return _closed({key: _described(each[0], {"anyOf": each}) for key, each in ways.items()})

    def model(models: dict[str, type]) -> Schema:
        names = _sweepable({"anyOf": [{"enum": list(models)}, {"type": "string", "pattern": ":"}]})
        cases = [
            {"if": {"properties": {"model": {"const": name}}, "required": ["model"]}, "then": _ref(kind.__name__)}
            for name, kind in models.items()
        ]
        return {"type": "object", "properties": {"model": names}, "allOf": cases}

    def named(entry: Schema) -> Schema:
        return {"type": ["object", "null"], "additionalProperties": _sweepable(entry)}

    sections = {
        "datasets": named(keys_of(Dataset, View)),
        "generators": named(model(generators)),
        "synthetic": named(keys_of(*sets)),
        "task": _sweepable(model(tasks)),
        "arms": named(keys_of(Mixture, Annotating, *tasks.values())),
        "quality": {"anyOf": [_ref("Quality"), {"type": "boolean"}]},
    }
    top = _closed(defined.pop("Outline")["properties"] | sections) | {"required": ["datasets"], "$defs": defined}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A polyplab study"} | top


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _closed(properties: Schema) -> Schema:
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


def _sweepable(value: Schema) -> Schema:
    return {"anyOf": [value, _ref("Sweep")]}


def _described(like: Schema, value: Schema) -> Schema:
    return value | {key: like[key] for key in ("description", "default") if key in like}


def _entry(own: Schema) -> Schema:
    """No key is required, since presets and other sections fill some in."""
    return _closed({key: _described(value, _sweepable(_lenient(value))) for key, value in own["properties"].items()})


def _lenient(value: Schema) -> Schema:
    """One value may stand for a list of one, and a number for a name."""
    if "anyOf" in value:
        return {"anyOf": list(map(_lenient, value["anyOf"]))}
    if value.get("type") == "array":
        return {"anyOf": [value | {"items": (item := _lenient(value["items"]))}, item]}
    if isinstance(value.get("additionalProperties"), dict):
        return value | {"additionalProperties": _sweepable(_lenient(value["additionalProperties"]))}
    return value | {"type": ["string", "number"]} if value.get("type") == "string" else value
