"""Filling the templates."""

import base64
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def inline(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def page(template: str, **content: Any) -> bytes:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters["inline"] = inline
    return environment.get_template(template).render(content, version=version("polyplab")).encode()
