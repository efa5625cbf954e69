"""`polyplab compare`, on tables from anywhere."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from orchestrator import api
from tests.helpers import polyplab, save
from trainables.errors import UserError

REAL = np.array([0.80, 0.82, 0.81, 0.83, 0.79])
ARMS = {
    "real": REAL,
    "=1+1": np.add(REAL, [-0.01, 0.02, 0.03, 0.04, 0.05]),
    "worse": REAL - [0.05, 0.06, 0.05, 0.06, 0.05],
}
TABLE = pd.DataFrame(
    [("", arm, seed, "kvasir", "dice", value) for arm, values in ARMS.items() for seed, value in enumerate(values)],
    columns=["setting", "arm", "seed", "test_set", "metric", "value"],
)


@pytest.fixture
def compare(tmp_path):
    def compared(table, *options):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        return api.compare(save(tmp_path / "results.csv", text), *options)

    return compared


def test_the_command_prints_corrected_paired_t_tests_and_says_what_they_cover(tmp_path):
    done = polyplab("compare", save(tmp_path / "results.csv", TABLE.sample(frac=1).sort_index().to_csv(index=False)))
    rows, peer = pd.read_csv(io.StringIO(done.stdout)), stats.ttest_rel(ARMS["=1+1"], REAL)
    assert "seeds only" in done.stderr
    assert rows[["arm", "verdict"]].to_numpy().tolist() == [["'=1+1", "undecided"], ["worse", "hurts"]]
    assert list(rows.loc[0, ["low", "high", "p_adjusted", "wilcoxon_p_adjusted", "relative"]]) == pytest.approx(
        [*peer.confidence_interval(0.975), 2 * peer.pvalue, 0.25, 0.026 / 0.81]
    )


@pytest.mark.parametrize(
    "saved",
    [
        "My results\n\n" + TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n") + ";;;;;\r\n",
        TABLE.rename(columns=lambda name: name.title().replace("_", " ")).assign(Metric="Dice").to_csv(sep="\t"),
        pd.concat([TABLE[:1], TABLE[:0:-1], TABLE.assign(metric="iou", value=0.5)]).to_csv(index=False),
        pd.concat([TABLE, TABLE[:1].assign(seed=9, value=np.nan)]).to_csv(index=False),
    ],
)
def test_a_table_as_people_save_it_gives_the_same(compare, saved):
    expected, found = (compare(each).set_index("arm").sort_index() for each in (TABLE, saved))
    pd.testing.assert_frame_equal(found, expected)


def test_arms_are_paired_by_seed_and_folds_are_corrected(compare):
    (row,) = compare(TABLE.drop([2, 14]), ["worse"]).query("arm == 'real'").to_dict("records")
    assert (row["seeds"], row["difference"]) == (3, pytest.approx(0.17 / 3))
    plain, folded = (compare(each)["detectable"] for each in (TABLE, TABLE.assign(fold=TABLE["seed"])))
    assert list(folded / plain) == pytest.approx([((1 / 5 + 1 / 4) * 5) ** 0.5] * 2)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.drop(columns="seed"), (), "no column `seed`"),
        (pd.concat([TABLE, TABLE[:1]]), (), "line 17: .* have a value already"),
        (TABLE.assign(value="83%"), (), "line 2: '83%' is no number"),
        (pd.concat([TABLE.assign(metric="a"), TABLE.assign(metric="b")]), (), "Name one of a, b with --metric"),
        (TABLE, (["rael"],), "Did you mean 'real'"),
        (pd.concat([TABLE[:4], TABLE[4:].replace("real", "Real")]), (), "line 6: 'Real' may be 'real'"),
        (TABLE[:5], (), "no two arms"),
        (TABLE[:0], (), "no two arms"),
    ],
)
def test_a_table_that_is_unclear_is_refused(compare, table, options, message):
    with pytest.raises(UserError, match=message):
        compare(table, *options)
