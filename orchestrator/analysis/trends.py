"""What results say across arms, settings and test sets. None of it has a verdict."""

import re
from collections.abc import Sequence

import pandas as pd

from orchestrator.plan import Plan

POINT = ["line", "x", "setting", "arm", "seed"]


def _without(name: str, key: str) -> str:
    """A name, less one axis of its grid."""
    rest = re.sub(rf"(^|(?<=[\[,]))([^\[\],=]*\.)?({key})=[^,\]]*,?", "", name)
    return re.sub(r",(?=]|$)", "", rest).removesuffix("[]")


def over_ratio(plan: Plan, main: pd.DataFrame) -> pd.DataFrame:
    """For arms with a grid on how much they add. An arm that keeps the real images starts from its reference."""
    rows = []
    for cell in plan.cells:
        if (line := _without(cell.arm.name, "ratio|count")) != cell.arm.name:
            line, reference = f"{cell.setting.name} {line}".strip(), cell.setting.arms[0]
            rows.append((line, cell.ratio, cell.setting.name, cell.arm.name, cell.seed))
            if cell.arm.mixture.use != "only" and not reference.additions and reference.task == cell.arm.task:
                rows.append((line, 0, cell.setting.name, reference.name, cell.seed))
    return _with_scores(rows, main)


def over_fraction(plan: Plan, main: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (f"{rest} {cell.arm.name}".strip(), cell.real.count, cell.setting.name, cell.arm.name, cell.seed)
        for cell in plan.cells
        if (rest := _without(cell.setting.name, "train_fraction")) != cell.setting.name
    ]
    return _with_scores(rows, main)


def _with_scores(points: Sequence[tuple[str, float, str, str, int]], main: pd.DataFrame) -> pd.DataFrame:
    """Folds differ a little in size, so an arm's x is their mean."""
    table = pd.DataFrame(points, columns=POINT).drop_duplicates()
    if table.empty or main.empty:
        return table[:0]
    return table.assign(x=table.groupby(["line", "setting", "arm"])["x"].transform("mean")).merge(main)


def mean_gains(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Each pair's relative gain, as a mean over its settings and test sets."""
    gains = comparisons.groupby(["arm", "reference"], sort=False)["relative"].agg(["mean", "min", "max", "count"])
    return gains[gains["count"] > 1].reset_index()


def gaps(plan: Plan, main: pd.DataFrame) -> pd.DataFrame:
    """Internal test sets come from the arm's own data set. No model of the setting has learnt from the external."""
    rows, by_arm = [], dict(iter(main.groupby(["setting", "arm"])))
    for setting in plan.study.settings:
        touched = set().union(*(setting.learnt_from(arm) for arm in setting.arms))
        for arm in (arm for arm in setting.arms if (setting.name, arm.name) in by_arm):
            means = by_arm[setting.name, arm.name].groupby("test_set")["value"].mean()
            tests, own = setting.without_overlap(means.index), setting.ancestry(str(arm.task.train_on))
            internal = [test for test in tests if setting.ancestry(test) & own]
            external = [test for test in tests if not setting.ancestry(test) & touched]
            if internal and external:
                rows.append((setting.name, arm.name, means[internal].mean(), means[external].mean()))
    table = pd.DataFrame(rows, columns=["setting", "arm", "internal", "external"])
    return table.assign(gap=table["internal"] - table["external"])
