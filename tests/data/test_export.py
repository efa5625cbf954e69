import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pycocotools.coco import COCO

from orchestrator import api
from tests.helpers import KINDS, frame, planned, polyplab, save, save_pairs
from trainables.errors import UserError


@pytest.fixture(autouse=True)
def varied(root):
    """Colliding stems, two classes in one mask, a negative, and text that needs quoting."""
    save_pairs(root, "a/images/{}.jpg", "a/masks/{}.png")
    save_pairs(root, "b/images/{}.png", "b/masks/{}.png", [3, 4])
    mask = frame(1)[1][..., None] * np.uint8([1, 0, 0])
    mask[40:60, 50:70] = (0, 255, 0)
    save(root / "a/masks/1.png", mask)
    save(root / "a/masks/2.png", mask * 0)
    save(root / "metadata.csv", 'file_name,group,report,site\n1,p1,"=1+1, ""raised""",colon\n2,p1,,rectum')


@pytest.mark.parametrize("form", ["folder", "yolo", "coco"])
def test_an_export_reads_back_equal(root, load, tmp_path, form):
    assert api.export_source(str(root), tmp_path / "out", form, tmp_path / "store").images == 5
    before, after = load(), load(tmp_path / "out")
    assert list(before) == list(after) == ["1", "2", "4", "a/3", "b/3"]
    for id, row in before.items():
        for name in ("image", "mask", "boxes", "label", "group", "text"):
            assert np.array_equal(row[name], after[id][name]), (id, name)
        assert row["metadata"].items() <= after[id]["metadata"].items()


def test_pycocotools_reads_the_masks_and_boxes(root, load, tmp_path):
    api.export_source(str(root), tmp_path / "out", "coco", tmp_path / "store")
    coco, row = COCO(tmp_path / "out/annotations.json"), load()["1"]
    (image,) = (each for each in coco.imgs.values() if each["file_name"] == "1.png")
    annotations = coco.loadAnns(coco.getAnnIds(image["id"]))
    assert (sum(map(coco.annToMask, annotations)) == row["mask"]).all()
    assert [(coco.cats[each["category_id"]]["name"], each["bbox"]) for each in annotations] == [
        ("red", [6, 8, 25, 13]),
        ("green", [50, 40, 20, 20]),
    ]


def test_a_studys_data_set_is_exported_with_its_splits_and_card(drawn, tmp_path):
    plan = planned(tmp_path, datasets={"mine": {"source": drawn}})
    api.export_set(plan, "mine", tmp_path / "out", "yolo")
    assert len(list((tmp_path / "out/labels/train").iterdir())) == plan.cells[0].real.count
    assert "test: images/test" in (tmp_path / "out/data.yaml").read_text()
    card = (tmp_path / "out/README.md").read_text()
    assert drawn.name in card
    assert str(drawn.parent) not in card


def test_nothing_is_overwritten_and_a_refused_export_leaves_nothing(root, tmp_path):
    with pytest.raises(UserError, match="not empty"):
        api.export_source(str(root), root, "folder", tmp_path / "store")
    save_pairs(tmp_path / "bare", "{}.png", None)
    with pytest.raises(UserError, match="YOLO would take them for free of polyps"):
        api.export_source(str(tmp_path / "bare"), tmp_path / "out", "yolo", tmp_path / "store", ["annotations=none"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bare", "source", "store"]


def test_inspect_counts_and_draws(root, tmp_path):
    found = json.loads(polyplab("data", "inspect", root, "--json", cwd=tmp_path).stdout)
    expected = {"images": 5, "with_polyp": 4, "boxes": 5, "groups": 1, "labels": {"green": 1}, "duplicates": 1}
    assert {name: found[name] for name in expected} == expected
    assert found["duplicate_ids"] == [["a/3", "b/3"]]
    colours = {colour for _, colour in Image.open(found["contact_sheet"]).getcolors(10**6)}
    assert (255, 255, 0) in colours
    assert "a/3, b/3" in polyplab("data", "inspect", root, cwd=tmp_path).stdout


@pytest.mark.parametrize("form", ["folder", "yolo", "coco"])
def test_exports_are_upright_whatever_the_exif_orientation(tmp_path, form):
    source, out, exif = tmp_path / "turned", tmp_path / "out", Image.Exif()
    for orientation in range(1, 9):
        exif[ExifTags.Base.Orientation] = orientation
        save(source / f"images/{orientation}.jpg", frame(1)[0], exif=exif)
        save(source / f"masks/{orientation}.png", frame(1)[1], exif=exif)
    api.export_source(str(source), out, form, tmp_path / "store")
    for number in range(1, 9):
        image, mask = (ImageOps.exif_transpose(Image.open(next(source.glob(f"{k}/{number}.*")))) for k in KINDS)
        written = Image.open(next(out.glob(f"images/**/{number}.png")))
        assert np.array_equal(written, image) and not written.getexif()
        near, far = np.reshape(mask.getbbox(), (2, 2))
        if form == "yolo":
            box = np.loadtxt(out / f"labels/train/{number}.txt")[1:] * np.tile(image.size, 2)
            assert box == pytest.approx([*(near + far) / 2, *(far - near)], abs=1e-3)
        elif form == "coco":
            coco = COCO(out / "annotations.json")
            (annotation,) = coco.imgToAnns[number]
            assert annotation["bbox"] == [*near, *(far - near)]
            assert np.array_equal(coco.annToMask(annotation) * 255, mask)
        else:
            assert np.array_equal(Image.open(out / f"masks/{number}.png"), mask)
