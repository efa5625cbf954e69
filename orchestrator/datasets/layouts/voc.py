"""Pascal VOC: an XML file of boxes for each image."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from orchestrator.datasets.layouts.item import Item, Shape
from orchestrator.datasets.layouts.names import stem_of
from orchestrator.datasets.layouts.pairing import Owners
from trainables.examples import POLYP


def find(root: Path, files: Sequence[str], items: Sequence[Item]) -> list[str]:
    owners = Owners(items)
    # CVAT's single `annotations.xml` has no stem of its own.
    return [
        path for path in files if path.lower().endswith(".xml") and stem_of(path) != "annotations" and owners.of(path)
    ]


def attach(root: Path, documents: Sequence[str], files: Sequence[str], items: Sequence[Item]) -> list[str]:
    owners, problems = Owners(items), []
    for path in documents:
        item, *others = owners.of(path)
        if others or item.shapes is not None:
            problems.append(f"{path} and {item.path} do not pair one to one")
        try:
            annotation = ElementTree.parse(root / path).getroot()
            if annotation.tag != "annotation":
                raise ValueError("it has no <annotation>")
            item.shapes = [_shape(each) for each in annotation.findall("object")]
            width, height = (int(float(annotation.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
            item.size = (width, height) if width and height else None
        except (ElementTree.ParseError, ValueError) as error:
            problems.append(f"{path} is not valid Pascal VOC ({error})")
    return problems


def _shape(element: ElementTree.Element) -> Shape:
    x0, y0, x1, y1 = (float(element.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax"))
    # VOC counts pixels from 1, and includes both ends.
    return Shape((element.findtext("name") or POLYP).strip(), (x0 - 1, y0 - 1, x1, y1))
