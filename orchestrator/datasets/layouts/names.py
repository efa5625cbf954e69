"""What the names of folders and files say."""

import os
import re
import unicodedata
from functools import lru_cache

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif")

IMAGE_WORDS = {"image", "images", "img", "imgs", "original", "originals", "frame", "frames", "jpegimages", "raw"}
MASK_WORDS = {"mask", "masks", "gt", "gts", "groundtruth", "groundtruths", "label", "labels", "seg", "segs"}
MASK_WORDS |= {"annotation", "annotations", "ann", "segmentation", "segmentations", "segmentationclass"}
IMAGE_WORDS |= {"imagestr", "imagests"}  # nnU-Net
MASK_WORDS |= {"labelstr", "labelsts"}
PREVIEW_WORDS = {"bbox", "overlay", "overlays", "preview", "previews", "thumbnails", "segmentationobject"}
PREVIEW_WORDS |= {"imagesall", "edge", "scribble", "polygon"}  # PolypGen's second copy; SUN-SEG's weaker labels
SPLIT_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_WORDS |= dict.fromkeys(["val", "valid", "validation"], "val")
_GROUP_FOLDER = re.compile(r"(?<![a-z])(seq|sequence|case|patient|video|subject|procedure)[-_ ]?(\d+)", re.IGNORECASE)


@lru_cache(maxsize=2**16)
def words(name: str) -> tuple[str, ...]:
    """`Ground Truth`, `train_gt` and `train2017` as lower-case words and numbers."""
    name = re.sub(r"ground[-_ ]?truth", "groundtruth", unicodedata.normalize("NFC", name).lower())
    name = re.sub(r"\b(train|val|test)(easy|hard)?(dataset|set|data)\b", r"\1 \2", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", name))


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def stem_of(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def without_roles(name: str) -> tuple[str, ...]:
    """What an image's name and its mask's have in common."""
    return tuple(word for word in words(name) if word not in IMAGE_WORDS and word not in MASK_WORDS)


def holds_masks(folder: str) -> bool:
    """By the innermost folder that has a role: `polyp-segmentation/images` holds images."""
    for name in reversed(folder.split("/")):
        if roles := set(words(name)) & (MASK_WORDS | IMAGE_WORDS):
            return bool(roles & MASK_WORDS)
    return False


def split_of(folder: str) -> str | None:
    """From a name that starts or ends with a split, such as `instances_val2017`, unlike `stool test positive`."""
    for name in reversed(folder.split("/")):
        told = [word for word in without_roles(name) if not word.isdigit()]
        if len(named := {SPLIT_WORDS[word] for word in told[:1] + told[-1:] if word in SPLIT_WORDS}) == 1:
            return named.pop()
        if name.lower() in ("imagestr", "imagests"):
            return "train" if name.lower() == "imagestr" else "test"
    return None


def group_of(folder: str) -> str | None:
    """The first patient or video that a path names. What surrounds it is left out, since merging is the safe error."""
    return f"{match[1].lower()} {int(match[2])}" if (match := _GROUP_FOLDER.search(folder)) else None


def is_preview(folder: str) -> bool:
    """By the innermost folder above those of patients and videos: `with_overlay/images` is none."""
    return bool(
        PREVIEW_WORDS & set(words(next((n for n in reversed(folder.split("/")) if not _GROUP_FOLDER.match(n)), "")))
    )


def common_folder(paths: list[str]) -> str:
    """With its closing slash. What all paths share, such as an archive's own name, says nothing."""
    return "".join(os.path.commonprefix(paths).rpartition("/")[:2])  # noqa: RUF071


def own_folders(folder: str) -> list[str]:
    """The folders of a path that tell neither a role nor a split."""
    telling = [name for name in folder.split("/") if without_roles(name)]
    return [name for name in telling if not set(without_roles(name)) <= SPLIT_WORDS.keys()]
