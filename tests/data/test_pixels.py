"""Files of every kind give the right pixels, masks and boxes."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from scipy import ndimage

from orchestrator.datasets import masks
from orchestrator.datasets.pictures import BadFile, Picture, resize_mask
from tests.helpers import corners, frame, imported, save, save_pairs
from trainables.errors import UserError

IMAGE, MASK = frame(1)
POLYP = MASK > 0


def palette_mask(path):
    picture = Image.fromarray(POLYP.astype(np.uint8))
    picture.putpalette([0, 0, 0, 0, 0, 90])
    picture.save(path)


def coloured(colour):
    return POLYP[..., None] * np.array(colour, np.uint8)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("png", lambda path: save(path, POLYP.astype(np.uint8))),
        ("png", lambda path: save(path, POLYP)),
        ("png", lambda path: save(path, POLYP * np.uint16(65535))),
        ("png", lambda path: save(path, POLYP.astype(np.uint16))),
        ("png", palette_mask),
        ("png", lambda path: save(path, coloured([0, 0, 0, 255]))),
        ("png", lambda path: save(path, coloured([255, 255, 255, 0]) + np.uint8([0, 0, 0, 255]))),
        ("png", lambda path: save(path, coloured([0, 0, 0, 255]) + np.uint8([255, 255, 255, 0]))),
        ("jpg", lambda path: save(path, MASK, quality=60)),
        ("jpg", lambda path: save(path, coloured([255, 0, 0]), quality=90, subsampling=0)),
        ("tif", lambda path: tifffile.imwrite(path, POLYP.astype(np.float32))),
        ("tif", lambda path: tifffile.imwrite(path, ~MASK, photometric="miniswhite")),
        ("tif", lambda path: save(path, POLYP, compression="group4")),
        ("tif", palette_mask),
        ("bmp", lambda path: save(path, MASK)),
    ],
)
def test_masks_of_every_kind(root, load, suffix, write):
    save(root / "images/1.png", IMAGE)
    (root / "masks").mkdir()
    write(root / f"masks/1.{suffix}")
    row = load()["1"]
    assert (row["mask"] == POLYP).all()
    assert row["corners"] == [corners(1)]


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("png", lambda path: save(path, np.dstack([IMAGE, MASK | 128]))),
        ("tif", lambda path: tifffile.imwrite(path, IMAGE * np.uint16(257), photometric="rgb")),
        ("tif", lambda path: tifffile.imwrite(path, IMAGE, photometric="minisblack", planarconfig="contig")),
        (
            "tif",
            lambda path: tifffile.imwrite(path, IMAGE.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        ),
        ("tiff", lambda path: save(path, IMAGE, compression="tiff_lzw")),
        ("webp", lambda path: save(path, IMAGE, lossless=True)),
        ("BMP", lambda path: save(path, IMAGE)),
    ],
)
def test_images_of_every_kind(root, load, suffix, write):
    save(root / "masks/1.png", MASK)
    (root / "images").mkdir()
    write(root / f"images/1.{suffix}")
    assert (load()["1"]["image"] == IMAGE).all()


def test_a_16_bit_png_keeps_its_colours(root, load):
    import cv2

    save_pairs(root, numbers=[1])
    cv2.imwrite(str(root / "images/1.png"), IMAGE[..., ::-1] * np.uint16(257))
    assert (load()["1"]["image"] == IMAGE).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mask_is_tagged", [True, False])
def test_exif_orientation_lines_image_mask_and_boxes_up(root, load, orientation, mask_is_tagged):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image_file, mask_file = save(root / "images/1.jpg", IMAGE, exif=exif), save(root / "masks/1.png", MASK, exif=exif)
    image, mask = (ImageOps.exif_transpose(Image.open(file)) for file in (image_file, mask_file))
    if not mask_is_tagged:
        save(mask_file, np.asarray(mask))
    row = load()["1"]
    assert (row["image"] == np.asarray(image)).all()
    assert (row["mask"] == (np.asarray(mask) > 0)).all()
    assert row["corners"] == [mask.getbbox()]


def test_specks_make_no_box_and_an_empty_mask_is_a_negative(root, load):
    image, mask = frame(1, 400, 500)
    speck = np.zeros_like(mask)
    speck[0, 0] = speck[390:392, 480:482] = 255
    for name, each in {"polyp": mask | speck, "speck": speck, "empty": mask * 0}.items():
        save(root / f"images/{name}.png", image)
        save(root / f"masks/{name}.png", each)
    rows = load()
    assert [rows[name]["corners"] for name in ("polyp", "speck", "empty")] == [[corners(1)], [], []]
    assert not rows["speck"]["mask"].any()


def test_colours_are_classes_and_can_be_renamed(root, load):
    mask = coloured([0, 255, 0])
    mask[50:60, 50:60] = (255, 0, 0)
    save(root / "images/1.png", IMAGE)
    save(root / "masks/1.png", mask)
    row = load(labels={"Green": "hyperplastic"})["1"]
    assert [box["label"] for box in row["boxes"]] == ["hyperplastic", "red"]
    assert row["label"] == "hyperplastic"


def test_all_bad_files_are_named_in_one_message_and_nothing_is_stored(root, load, tmp_path):
    save_pairs(root, "images/{}.jpg", numbers=range(1, 140))
    whole = (root / "images/131.jpg").read_bytes()
    (root / "images/131.jpg").write_bytes(whole[: len(whole) * 2 // 3])
    (root / "images/95.jpg").write_text("not an image")
    (root / "masks/96.png").write_bytes((root / "masks/96.png").read_bytes()[:70])
    save(root / "masks/97.png", MASK[:40])
    save(root / "masks/98.png", IMAGE)
    save(root / "masks/99.png", POLYP.astype(np.uint8), format="JPEG", quality=100)
    save(root / "images/94.jpg", np.zeros((7100, 7100), np.uint8))
    with pytest.raises(UserError) as refusal:
        load()
    for problem in (
        "images/131.jpg is corrupt or cut short",
        "images/95.jpg is not an image",
        "masks/96.png is corrupt",
        "masks/97.png is 80×40, but its image is 80×64",
        "masks/98.png looks like a photograph",
        "masks/99.png has only faint marks",
        "images/94.jpg is 7100×7100",
    ):
        assert problem in str(refusal.value)
    assert not list((tmp_path / "store").rglob("*.parquet"))


def test_suspicious_files_are_pointed_out(root, tmp_path):
    save_pairs(root)
    save(root / "images/2.png", IMAGE * 0)
    save(root / "masks/3.png", MASK | 255)
    warnings = " ".join(imported(root, tmp_path / "store")[1])
    assert "blank. Such as: 2" in warnings
    assert "inverted. Such as: 3" in warnings


def test_cropping_keeps_the_field_of_view_and_removes_text_and_insets(root, load):
    import cv2

    canvas, mask = np.zeros((300, 480, 3), np.uint8), np.zeros((300, 480), np.uint8)
    cv2.circle(canvas, (320, 150), 140, (200, 110, 90), -1)
    cv2.putText(canvas, "DOE 1961", (10, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    cv2.putText(canvas, "12", (182, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)  # in the crop's corner
    canvas[190:, :230] = (40, 190, 150)
    canvas[100:140, 300:360], mask[100:140, 300:360] = (120, 30, 30), 255
    save(root / "images/1.png", canvas)
    save(root / "masks/1.png", mask)
    row = load(crop=True)["1"]
    assert row["image"].shape[:2] == pytest.approx((280, 280), abs=6)
    assert not (row["image"][..., 1] > 150).any()  # neither white nor green
    assert (row["mask"] == (row["image"] == (120, 30, 30)).all(2)).all()
    assert row["corners"] == [Image.fromarray(row["mask"]).getbbox()]


def test_an_instrument_that_touches_the_polyp_and_vocs_outline_are_left_out(root, load):
    mask = coloured([255, 0, 0])
    mask[21:40, 10:20], mask[7, 5:32] = (0, 0, 255), (224, 224, 192)
    save(root / "images/1.png", IMAGE)
    save(root / "masks/1.png", mask)
    assert (load(labels={"blue": None})["1"]["mask"] == POLYP).all()


@given(st.integers(0, 999), st.floats(0.02, 0.7))
def test_pieces_equal_scipys_labelling(seed, density):
    mask = np.zeros((200, 200), np.uint8)  # so that specks are those under 4 pixels
    mask[:30, :30] = np.random.default_rng(seed).random((30, 30)) < density
    pieces, _ = ndimage.label(mask, np.ones((3, 3)))
    is_large = np.bincount(pieces.ravel()) >= 4
    found = zip(ndimage.find_objects(pieces), is_large[1:], strict=True)
    expected = [masks.box(x.start, y.start, x.stop, y.stop, "polyp") for (y, x), large in found if large]
    kept, boxes, specks = masks.clean(mask)
    assert (kept == (mask & is_large[pieces])).all()
    assert (boxes, specks) == (expected, (~is_large).sum())


@given(st.floats(0.01, 0.99))
def test_a_jpeg_cut_anywhere_is_refused(share):
    Image.fromarray(IMAGE).save(whole := io.BytesIO(), "JPEG")
    with pytest.raises(BadFile):
        Picture(whole.getvalue()[: int(share * whole.tell())]).rgb()


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_palette_image_gets_the_palettes_colours(root, load, suffix):
    save(root / "masks/1.png", MASK)
    (root / "images").mkdir()
    (indexed := Image.fromarray(IMAGE).quantize(64)).save(root / f"images/1.{suffix}")
    assert (load()["1"]["image"] == np.reshape(indexed.getpalette(), (-1, 3))[np.asarray(indexed)]).all()


def test_tiffs_whose_colours_cannot_be_known_are_refused_by_name(root, load):
    save_pairs(root, "images/{}.tif")
    tifffile.imwrite(root / "images/1.tif", IMAGE * np.uint16(16), photometric="rgb")
    tifffile.imwrite(root / "images/2.tif", IMAGE / np.float32(255), photometric="rgb")
    Image.fromarray(IMAGE).convert("CMYK").save(root / "images/3.tif")
    with pytest.raises(UserError) as refusal:
        load()
    for problem in ("1.tif uses 12 or fewer of its 16 bits", "2.tif holds float32", "3.tif is a SEPARATED TIFF"):
        assert problem in str(refusal.value)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_drawn_on_the_stored_pixels_is_turned_with_them_or_pointed_out(root, tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    save(root / "images/1.png", np.where(POLYP[..., None], 255, IMAGE // 2), exif=exif)
    save(root / "masks/1.png", MASK)
    rows, warnings = imported(root, tmp_path / "store")
    sides_swap = orientation > 4
    assert (rows["1"]["mask"] == (rows["1"]["image"][..., 0] == 255)).all() == sides_swap
    assert any("taken as upright" in warning for warning in warnings) != sides_swap


@pytest.mark.parametrize("side", [16, 48, 144])
def test_a_mask_is_resized_to_the_pixels_nearest_to_each_centre(side):
    mask = np.random.default_rng(0).integers(2, size=(48, 80), dtype=np.uint8)
    down, across = (((np.arange(side) + 0.5) * length / side).astype(int) for length in mask.shape)
    assert (resize_mask(mask, side) == mask[down][:, across]).all()


def test_dark_and_sixteen_bit_colour_masks_keep_their_polyp_and_a_small_faint_one_is_refused(root, load):
    image, mask = frame(1, 400, 500)
    mask[:] = 0
    mask[100:200, 100:200] = 1
    for number in (1, 2):
        save(root / f"images/{number}.png", image)
    save(root / "masks/1.jpg", mask[..., None] * np.uint8([128, 0, 0]))
    cv2.imwrite(root / "masks/2.png", np.dstack([mask] * 3).astype(np.uint16))
    assert [row["mask"].sum() for row in load().values()] == [pytest.approx(10_000, rel=0.01), 10_000]
    save(root / "masks/1.jpg", np.pad(np.ones((16, 16), np.uint8), [(0, 384), (0, 484)]), quality=100)
    with pytest.raises(UserError, match="faint marks"):
        load()
