"""The report's tables on the added images."""

from collections.abc import Iterator

import pandas as pd

from orchestrator.plan import Plan
from orchestrator.report.exhibits import Table, number, table
from orchestrator.review.scoring import recorded
from trainables.quality.settings import ORIGINAL, UNTRAINED

# For each table, the metrics' heads and decimals.
DISTRIBUTION = {
    "fid": ("FID", 1),
    "kid": ("KID", 3),
    "precision": ("Precision", 2),
    "recall": ("Recall", 2),
    "inception_score": ("IS", 2),
}
MEMORISATION = {
    "correlation": ("Highest correlation", 3),
    "high_correlation": ("Share above 0.9", 2),
    "distance": ("Distance to nearest", 2),
    "unusually_near": ("Share unusually near", 2),
    "near_copies": ("Share of near copies", 2),
}
PAIRS = {
    "lpips_within": ("LPIPS, within", 2),
    "lpips_nearest": ("LPIPS, nearest", 2),
    "ssim_nearest": ("SSIM, nearest", 2),
    "psnr_nearest": ("PSNR, nearest", 1),
    "lpips_source": ("LPIPS, source", 2),
    "ssim_source": ("SSIM, source", 2),
    "psnr_source": ("PSNR, source", 1),
}
AGREEMENT = {"agreement": ("Polyp in place", 2), "class_agreement": ("Class as asked", 2)}


def network_name(features: str) -> str:
    if features.lower() == ORIGINAL:
        return "the original Inception weights of 2015, as in published FIDs"
    name = "untrained filters" if features.lower() == UNTRAINED else features
    return f"{name}, so they cannot be compared with published FIDs"


def _measures(name: str, caption: str, quality: pd.DataFrame, heads: dict[str, tuple[str, int]]) -> Iterator[Table]:
    if len(rows := quality[quality["metric"].isin(heads)]):
        cells: dict[str, dict[str, str]] = {head: {} for head, _ in heads.values()}
        for each in rows.to_dict("records"):
            head, decimals = heads[each["metric"]]
            real = "" if pd.isna(each["real"]) else f" ({number(each['real'], decimals)})"
            cells[head][each["set"]] = number(each["value"], decimals) + real
        counts = rows.groupby("set", sort=False)["images"].first()
        figures = {"n": list(counts)} | {head: list(map(own.get, counts.index)) for head, own in cells.items()}
        yield table(name, caption, {"Set": counts.index}, figures)


def quality_tables(quality: pd.DataFrame) -> Iterator[Table]:
    if quality.empty:
        return
    caption = (
        "n samples against n real training images. In brackets, n other real images against the same: the floor at "
        f"this n. The features are from {network_name(quality['features'].iloc[0])}."
    )
    yield from _measures("quality", caption, quality, DISTRIBUTION)
    caption = (
        "Whether samples show what was asked, to a model that learnt from real images: its Dice (a detector's F1) "
        "against their annotations, and a classifier's accuracy. In brackets, the same on real validation images."
    )
    yield from _measures("agreement", caption, quality, AGREEMENT)
    caption = (
        "Each sample against the real images behind its set: by Pearson's r at 64 px, in features, and by "
        "fingerprint, also turned or displaced. Unusually near is nearer than 95% of validation images are. "
        "In brackets, validation images."
    )
    yield from _measures("memorisation", caption, quality, MEMORISATION)
    kinds = {m: (m.partition("[")[2][:-1] or "All classes", 2) for m in quality["metric"] if m.startswith("diversity")}
    caption = "Diversity: the typical distance between two samples' features. In brackets, between two real images'."
    yield from _measures("diversity", caption, quality, kinds)
    caption = (
        "Means over up to 100 pairs: of two samples (within), of a sample and the real image nearest in features, "
        "and of a sample and the source of its mask. In brackets, real images in the samples' place."
    )
    yield from _measures("pairs", caption, quality, PAIRS)


def kept(plan: Plan) -> Iterator[Table]:
    rows = [
        (
            each.name,
            name,
            each.sifter or "not being black or flat",
            n["drawn"],
            f"{n['kept'] / n['drawn']:.0%}",
            n["used"],
        )
        for each in plan.selections
        if (record := plan.records.find(each.folder))
        for name, n in record.facts["classes"].items()
        if each.sifter or n["kept"] < n["drawn"]
    ]
    if rows:
        cells = pd.DataFrame(rows, columns=["Set", "Class", "Kept by", "Looked at", "Kept", "Used"]).astype(str)
        yield Table("kept", "What annotators, limits and reviewers kept.", cells, 3)


def reviews(plan: Plan) -> Iterator[Table]:
    if len(rows := recorded(plan)):
        interval = ("[" + rows["low"].map(number) + ", " + rows["high"].map(number) + "]").where(rows["low"].notna())
        labels = {"Set": rows["set"], "Readers": rows["readers"], "Measure": rows["measure"]}
        figures = {"Value": rows["value"].map(number), "95% interval": interval, "n": rows["images"]}
        yield table(
            "reviews", "What readers said. Intervals are exact binomial ones; kappa is Cohen's.", labels, figures
        )
