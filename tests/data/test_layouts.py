"""Folders as data sets are published and exported."""

import numpy as np
import pytest
from pycocotools import mask as coco

from tests.helpers import corners, frame, save, save_pairs
from trainables.errors import UserError


def assert_paired(rows, numbers=(1, 2, 3)):
    """Each image has its own mask, whatever its id."""
    masks = {row["image"].tobytes(): row["mask"] for row in rows.values()}
    assert len(rows) == len(numbers)
    for image, mask in map(frame, numbers):
        assert (masks[image.tobytes()] == (mask > 0)).all()


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{}.png", "masks/{}.png"),
        ("Images/a{}.PNG", "Masks/A{}.png"),
        ("Original/{}.tif", "Ground Truth/{}.tif"),
        ("ETIS-LaribPolypDB/{}.tif", "Ground Truth/p{}.tif"),
        ("img/img_{}.png", "gt/mask_{}.png"),
        ("polyp-segmentation/frames/{}.png", "polyp-segmentation/annotations/{}-seg.png"),
        ("train/train/{}.png", "train_gt/train_gt/{}.png"),
        ("JPEGImages/{}.png", "SegmentationClass/{}.png"),
        ("{}.png", "{}_mask.png"),
        ("{}.tif", "p{}.tiff"),
        ("{}.png", "masks/{}.png"),
        ("images/{}.bmp", "masks/{}.bmp.png"),
        ("imagesTr/polyp_00{}_0000.png", "labelsTr/polyp_00{}.png"),
        ("case{}/image.png", "case{}/mask.png"),
        ("Image/video{}/1.png", "GT/video{}/1.png"),
    ],
)
def test_usual_names_need_no_options(root, load, images, masks):
    assert_paired(load(save_pairs(root, images, masks)))


@pytest.mark.parametrize(
    ("images", "masks", "patterns"),
    [
        ("a/x{}.png", "b/y{}_1stHO.png", {"images": "a/x*.png", "masks": "b/y*_1stHO.png"}),
        ("top/a/{}.png", "top/b/{}.bmp", {"images": "a", "masks": "b"}),
        ("a/{}/f.png", "b/{}.png", {"images": "a/{id}/f.png", "masks": "b/{id}.png"}),
        ("{}.png", "{}b.png", {"images": "*.png", "masks": "*b.png"}),
    ],
)
def test_patterns_cover_other_names(root, load, images, masks, patterns):
    save_pairs(root, images, masks)
    assert_paired(load(**patterns))


def test_an_image_pattern_picks_a_part_of_a_source(root, load):
    save_pairs(root, "a/images/{}.png", "a/masks/{}.png")
    save_pairs(root, "b/images/{}.png", "b/masks/{}.png", [4, 5])
    assert_paired(load(images="b/images"), [4, 5])


def test_missing_and_doubled_masks_are_errors_and_never_negatives(root, load):
    save_pairs(root)
    (root / "masks/2.png").unlink()
    with pytest.raises(UserError, match=r"images/2\.png has no mask"):
        load(annotations="negative")
    save_pairs(root, mask_name="masks/{}_mask.png")
    with pytest.raises(UserError, match=r"images/1\.png has two masks"):
        load()


def test_a_mask_never_crosses_to_another_folders_image(root, load):
    save_pairs(root, "train/images/{}.png", "train/masks/{}.png")
    save_pairs(root, "test/images/{}.png", "test/masks/{}.png")
    (root / "train/masks/1.png").unlink()
    (root / "test/images/1.png").unlink()
    with pytest.raises(UserError, match=r"test/masks/1\.png is the mask of no image"):
        load()


def test_ids_have_folders_only_where_stems_collide(root, load):
    save_pairs(root, "set/train/images/{}.png", "set/train/masks/{}.png", [1, 2])
    save_pairs(root, "set/Validation/images/{}.png", "set/Validation/masks/{}.png", [2, 3])
    found = {id: row["metadata"]["split"] for id, row in load().items()}
    assert found == {"1": "train", "train/2": "train", "Validation/2": "val", "3": "val"}


def test_polypgen_as_published(root, load):
    top = root / "PolypGen2021_MultiCenterData_v3"
    save_pairs(top, "data_C1/images_C1/a{}.jpg", "data_C1/masks_C1/a{}_mask.jpg", [1])
    save_pairs(top, "data_C3/images_C3/C3_{}_.jpg", "data_C3/masks_C3/C3_{}_mask.jpg", [2])
    save_pairs(top, "data_C1/bbox_image_C1/a{}_mask_bbox.jpg", None, [1])
    save_pairs(top, "imagesAll_positive/a{}.jpg", None, [1])
    save(top / "data_C1/bbox_C1/a1_mask.txt", "polyp 6 8 31 21")
    sequence = "sequenceData/positive/seq7"
    save_pairs(top, f"{sequence}/images_seq7/s{{}}.jpg", f"{sequence}/masks_seq7/s{{}}_mask.jpg", [3, 4])
    save_pairs(top, "sequenceData/negativeOnly/seq1_neg/n{}.jpg", None, [5])
    rows = load()
    assert {id: row["metadata"].get("centre") for id, row in rows.items() if not row["group"]} == {
        "a1": "C1",
        "C3_2_": "C3",
    }
    assert rows["s3"]["group"] == rows["s4"]["group"] != rows["n5"]["group"]
    assert rows["n5"]["boxes"] == []


def test_a_challenges_test_images_without_answers_are_left_out(root, load):
    save_pairs(root, "train/train/{}.png", "train_gt/train_gt/{}.png")
    save_pairs(root, "test/test/{}.png", None, [4])
    assert_paired(load())


def test_bare_images_must_say_what_they_are(root, load):
    save_pairs(root, "{}.png", None)
    with pytest.raises(UserError, match=r"annotations: negative.*annotations: none"):
        load()
    unannotated, negative = load(annotations="none")["1"], load(annotations="negative")["1"]
    assert (unannotated["mask"], unannotated["boxes"]) == (None, None)
    assert (negative["mask"].any(), negative["boxes"]) == (False, [])


def test_a_folder_per_class(root, load):
    save_pairs(root, "train/Flat/{}.png", None, [1])
    save_pairs(root, "test/sessile/{}.png", None, [2])
    found = {id: (row["label"], row["metadata"]["split"], row["mask"]) for id, row in load().items()}
    assert found == {"1": ("flat", "train", None), "2": ("sessile", "test", None)}


def yolo_box(number):
    x0, y0, x1, y1 = corners(number)
    return f"1 {(x0 + x1) / 160} {(y0 + y1) / 128} {(x1 - x0) / 80} {(y1 - y0) / 64}\n"


def polygon(number):
    x0, y0, x1, y1 = corners(number)
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])


def test_yolo_boxes_with_names_and_splits(root, load):
    for number, split in {1: "train", 2: "train", 3: "val"}.items():
        save(root / f"images/{split}/{number}.png", frame(number)[0])
        save(root / f"labels/{split}/{number}.txt", yolo_box(number) if number != 2 else "")
    save(root / "data.yaml", "names: [other, Adenoma]")
    rows = load()
    assert [rows[id]["corners"] for id in "123"] == [[corners(1)], [], [corners(3)]]
    assert (rows["3"]["label"], rows["3"]["mask"], rows["3"]["metadata"]["split"]) == ("adenoma", None, "val")


def test_yolo_polygons_give_masks(root, load):
    save_pairs(root, mask_name=None)
    for number in (1, 2, 3):
        save(root / f"labels/{number}.txt", "0 " + " ".join(map(str, (polygon(number) / [80, 64]).ravel())))
    assert_paired(load())


def test_yolo_in_pixels_is_refused_by_line(root, load):
    save_pairs(root, mask_name=None, numbers=[1])
    save(root / "labels/1.txt", yolo_box(1) + "0 20 30 10 10")
    with pytest.raises(UserError, match=r"labels/1\.txt, line 2: coordinates must be shares"):
        load()


def coco_document(outlines):
    annotations = []
    for number, outline in outlines.items():
        x0, y0, x1, y1 = corners(number)
        box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "segmentation": outline}
        annotations.append({"id": number, "image_id": number, "category_id": 7} | box)
    images = [{"id": number, "file_name": f"{number}.png", "width": 80, "height": 64} for number in (1, 2, 3, 4)]
    return {"images": images, "annotations": annotations, "categories": [{"id": 7, "name": "polyp"}]}


def test_coco_polygons_and_both_run_length_codes(root, load):
    save_pairs(root, "train2017/{}.png", None, [1, 2, 3, 4])
    packed = coco.encode(np.asfortranarray(frame(2)[1] // 255))
    column_major = frame(3)[1].T.ravel()
    runs = np.diff([0, *np.flatnonzero(np.diff(column_major)) + 1, len(column_major)]).tolist()
    outlines = {1: [polygon(1).ravel().tolist()], 2: packed | {"counts": packed["counts"].decode()}}
    save(
        root / "annotations/instances_train2017.json", coco_document(outlines | {3: {"size": [64, 80], "counts": runs}})
    )
    rows = load()
    assert not rows.pop("4")["mask"].any()
    assert_paired(rows)
    assert rows["2"]["corners"] == [corners(2)]


def voc_document(number, width=80):
    x0, y0, x1, y1 = corners(number)
    edges = f"<xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
    size = f"<size><width>{width}</width><height>64</height></size>"
    return f"<annotation>{size}<object><name>flat</name><bndbox>{edges}</bndbox></object></annotation>"


def test_pascal_voc_with_its_image_sets(root, load):
    save_pairs(root, "JPEGImages/{}.png", None)
    for number in (1, 2, 3):
        save(root / f"Annotations/{number}.xml", voc_document(number))
    save(root / "ImageSets/Main/train.txt", "1\n2\n")
    save(root / "ImageSets/Main/test.txt", "3\n")
    row = load()["3"]
    assert (row["corners"], row["label"], row["metadata"]["split"]) == ([corners(3)], "flat", "test")
    save(root / "Annotations/2.xml", voc_document(2, width=160))
    with pytest.raises(UserError, match=r"2\.png is 80×64, but its annotation is for 160×64"):
        load()


def test_two_kinds_of_annotation_are_an_error_that_shows_what_to_write(root, load):
    save_pairs(root, mask_name=None, numbers=[1])
    save(root / "labels/1.txt", yolo_box(1))
    save(root / "Annotations/1.xml", voc_document(1))
    with pytest.raises(UserError, match="`layout: yolo`"):
        load()
    assert load(layout="voc")["1"]["label"] == "flat"


def test_a_patients_folders_are_one_group_wherever_they_lie(root, load):
    for number, folder in enumerate(["TrainDataset/{}/case2_1", "TestEasyDataset/Seen/{}/Case 02_3"]):
        save_pairs(root, folder.format("Frame") + "/{}.png", folder.format("GT") + "/{}.png", [number])
        save_pairs(root, folder.format("Edge") + "/{}.png", None, [number])
    assert [(row["group"], row["metadata"]["split"]) for row in load().values()] == [
        ("case 2", "train"),
        ("case 2", "test"),
    ]


def test_roboflows_augmented_copies_are_one_group(root, load):
    rows = load(save_pairs(root, "images/f_jpg.rf.a{}.png", "masks/f_jpg.rf.a{}_mask.png"))
    assert {row["group"] for row in rows.values()} == {"roboflow f_jpg"}


def test_withheld_test_images_never_become_negatives(root, load):
    save_pairs(root, "train/images/{}.png", "train/masks/{}.png", [1])
    save_pairs(root, "train/normal/{}.png", None, [2])
    save_pairs(root, "test/images/{}.png", None, [3])
    assert {id: row["mask"].any() for id, row in load(annotations="negative").items()} == {"1": True, "2": False}


def test_unrecognised_masks_and_annotations_are_not_taken_for_classes(root, load, tmp_path):
    with pytest.raises(UserError, match=r"Masken/1\.png looks like a mask"):
        load(save_pairs(root, "Bilder/{}.png", "Masken/{}.png"))
    save(tmp_path / "cvat/annotations.xml", "<annotations/>")
    with pytest.raises(UserError, match="in no form that polyplab reads"):
        load(save_pairs(tmp_path / "cvat", "task{}/frame.png", None))


def test_a_sources_own_split_lists_may_not_contradict_each_other(root, load):
    save(save_pairs(root) / "train.txt", "images/1.png masks/1.png\n2")
    save(root / "test.txt", "2\n3")
    with pytest.raises(UserError, match=r"images/2\.png is listed for test and, in train\.txt, for train"):
        load()


def test_a_class_can_be_made_background(root, load):
    save_pairs(root, mask_name=None, numbers=[1])
    save(root / "classes.txt", "polyp\nInstrument")
    save(root / "labels/1.txt", f"0 {' '.join(map(str, (polygon(1) / [80, 64]).ravel()))}\n1 .5 .5 .9 .5 .9 .9")
    assert_paired(load(labels={"instrument": None}), [1])


def test_many_bare_folders_must_be_declared_as_patients_or_classes(root, load):
    save_pairs(root, "Smith {0}/{0}.png", None, range(13))
    with pytest.raises(UserError, match="`group: folder` or `layout: classes`"):
        load(annotations="none")
    assert len({row["label"] for row in load(annotations="none", layout="classes").values()}) == 13
