"""Finding a model by its name: a built-in one, or the user's own as `package.module:Name`."""

import ast
import importlib
import inspect
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from trainables import registry
from trainables.generators.settings import Generator
from trainables.tasks.segmentation.settings import Segmenter
from trainables.tasks.settings import Classification, Detection

POLYPLAB = ("trainables", "search_spaces", "orchestrator", "infra")

Sources = dict[str, bytes]
"""Python files, by their paths."""
_imported: dict[str, tuple[Path, Sources]] = {}


def spelling(name: object) -> str | None:
    return None if name is None else str(name) if ":" in str(name) else str(name).lower()


def find(name: str | None, models: dict[str, str], folder: Path) -> Any:
    """The user's module may lie beside the study file, or be installed."""
    if not name or ":" not in name:
        return registry.find(name, models)
    module, _, attribute = name.partition(":")
    if module == "__main__":
        raise ValueError("workers cannot import a script's or a notebook's own class. Move it to a module.")
    try:
        kind = getattr(_fresh(module, folder), attribute)
    except Exception as error:  # the user's code may raise anything
        raise ValueError(
            f"cannot import {name} ({type(error).__name__}: {error}). "
            "Put its module beside the study file or install it, and check that `python` can import it."
        ) from error
    bases = (Generator,) if models is registry.GENERATORS else (Segmenter, Detection, Classification)
    if not (isinstance(kind, type) and issubclass(kind, bases)):
        raise ValueError(f"{name} must be a subclass of {' or '.join(each.__name__ for each in bases)}.")
    if inspect.isabstract(kind):
        raise ValueError(f"{name} lacks {', '.join(sorted(kind.__abstractmethods__))}. Define that.")
    return kind


def _fresh(module: str, folder: Path) -> Any:
    """In a notebook, the code may have been edited since, or another study's may have had this name."""
    if (files := beside(module, folder)) and _imported.get(module) != (folder, files):
        packages = {Path(path).parts[0].removesuffix(".py") for path in files}
        for loaded in [each for each in sys.modules if each.partition(".")[0] in packages]:
            del sys.modules[loaded]
        _imported[module], sys.path[:0] = (folder, files), [str(folder)]
        importlib.invalidate_caches()
    with patch.object(sys, "dont_write_bytecode", True):  # a cached one would miss an edit within the second
        return importlib.import_module(module)


def beside(module: str, folder: Path, within: str = "") -> Sources:
    """The module, if it lies in the folder, and all there that it imports, also inside functions."""
    files, pending = Sources(), [module]
    while pending:
        parts = pending.pop().split(".")
        stems = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)] if within in ("", parts[0]) else []
        for path in (f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py")):
            if parts[0] not in POLYPLAB and path not in files and (folder / path).is_file():
                files[path] = (folder / path).read_bytes()
                pending += _imports(files[path], Path(path).parent.parts)
    return dict(sorted(files.items()))


def installed(module: str) -> Sources:
    """The same within an installed package."""
    file = Path(str(sys.modules[module].__file__))
    return beside(module, file.parents[module.count(".") + (file.stem == "__init__")], module.partition(".")[0])


@lru_cache
def _imports(source: bytes, package: tuple[str, ...]) -> list[str]:
    def names(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*(package[: len(package) + 1 - node.level] if node.level else ()), *filter(None, [node.module])]
            yield from (".".join([*base, each.name]) for each in node.names)

    return [name for node in ast.walk(ast.parse(source)) for name in names(node)]
