"""Facts about public data sets that their downloads do not state."""

import re
from bisect import bisect_right

CLINICDB_SIZE, CLINICDB_FRAMES = (384, 288), 612
CLINICDB_SEQUENCE_STARTS = (
    *(1, 26, 51, 68, 79, 104, 127, 152, 178, 200, 206, 228, 253, 278, 298),
    *(318, 343, 364, 384, 409, 429, 448, 467, 479, 504, 529, 547, 572, 592),
)
NEOPOLYP_CLASSES = {"red": "neoplastic", "green": "non-neoplastic"}


def known_group(stem: str, size: tuple[int, int]) -> str | None:
    """CVC-ClinicDB is known by its frames' size and numbers, so also when mixed into another set."""
    if original := re.fullmatch(r"(.+)\.rf\.[0-9a-zA-Z]+", stem):  # Roboflow's augmented copies of one frame
        return f"roboflow {original[1]}"
    if size == CLINICDB_SIZE and stem.isdecimal() and 1 <= int(stem) <= CLINICDB_FRAMES:
        return f"cvc-clinicdb sequence {bisect_right(CLINICDB_SEQUENCE_STARTS, int(stem))}"
    return None


def is_neopolyp(mask_path: str) -> bool:
    return bool(re.search(r"(^|/)train_gt/[0-9a-f]{32}\.\w+$", mask_path))


def polypgen_columns(folder: str) -> dict[str, str]:
    centre = re.search(r"(?:^|/)images_(C\d)$", folder)
    negative = {"annotations": "negative"} if "negativeonly" in folder.lower().split("/") else {}
    return ({"centre": centre[1]} if centre else {}) | negative
