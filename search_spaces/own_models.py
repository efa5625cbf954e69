"""Finding a model by its name: a built-in one, or the user's own as `package.module:Name`."""

import importlib
import inspect
import sys
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from trainables import registry
from trainables.generators.settings import Generator
from trainables.tasks.segmentation.settings import Segmenter
from trainables.tasks.settings import Classification, Detection

POLYPLAB = ("trainables", "search_spaces", "orchestrator", "infra")


def spelling(name: object) -> str | None:
    return None if name is None else str(name) if ":" in str(name) else str(name).lower()


def find(name: str | None, models: dict[str, str], folder: Path) -> Any:
    """The user's module may lie beside the study file, or be installed."""
    if not name or ":" not in name:
        return registry.find(name, models)
    module, _, attribute = name.partition(":")
    if module == "__main__":
        raise ValueError("workers cannot import a script's or a notebook's own class. Move it to a module.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        kind = getattr(importlib.import_module(module), attribute)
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


def source_files(name: str) -> tuple[Path, dict[str, bytes]]:
    """Its module and all that this imports from the same place, also inside functions, by their paths below it."""
    module = name.partition(":")[0]
    file = Path(str(sys.modules[module].__file__)).resolve()
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    # Among installed packages the search would go through torch, so only the model's own is looked at.
    others = {each.name.partition(".")[0] for each in root.iterdir()} - {module.partition(".")[0]}
    is_installed = any(root.glob("*.dist-info"))
    finder = ModuleFinder([str(root)], excludes=[*(others if is_installed else ()), *POLYPLAB])
    finder.import_hook(module)
    files = {file, *(Path(each.__file__) for each in finder.modules.values() if each.__file__)}  # type: ignore[attr-defined]
    return root, {
        each.relative_to(root).as_posix(): each.read_bytes() for each in sorted(files) if each.suffix == ".py"
    }
