"""What a layout knows of one image before it is decoded."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Shape:
    """One annotated object."""

    label: str
    corners: tuple[float, ...]
    """x0, y0, x1, y1."""
    outline: Any = None
    """In COCO's terms: a list of polygons, or a run-length code."""
    relative: bool = False
    """Whether coordinates are shares of the image's sides, not pixels."""


@dataclass
class Item:
    path: str
    id: str = ""
    mask: str | None = None
    shapes: list[Shape] | None = None
    """None if no file annotates it; empty if one says that there is no polyp."""
    outlined: bool = False
    """Whether the shapes come with outlines, which then make up the mask."""
    size: tuple[int, int] | None = None
    """Width and height, as the annotation has them."""
    columns: dict[str, str] = field(default_factory=dict)
    """`group`, `label`, `report`, `split`, `annotations` and any others."""

    @property
    def is_annotated(self) -> bool:
        return self.mask is not None or self.shapes is not None
