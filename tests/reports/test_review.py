"""Review pages in a browser, and what becomes of their answers."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from infra import shards
from orchestrator import api
from orchestrator.datasets.pictures import stored_image
from orchestrator.review.scoring import kappa, proportion, recorded
from tests.helpers import polyplab, save
from tests.reports.test_quality_stage import kept
from trainables.errors import UserError


def items(path):
    return json.loads(re.search(r"items = (\[.*\]);", path.read_text())[1])


def answer(browser, path, reader, keys):
    (page := browser.new_page()).goto(path.as_uri())
    if reader:
        page.fill("#reader", reader)
        page.keyboard.press("Enter")
    for key in keys:
        page.keyboard.press(key)
    return page


def download(page):
    with page.expect_download() as saved:
        page.keyboard.press("d")
    return saved.value.path()


def test_answers_by_keyboard_survive_a_closed_tab_and_become_a_filter(browser, judged, replan, tmp_path):
    path = tmp_path / "review.html"
    assert api.review_page(judged[0], "classes", path, count=6) == 6
    answer(browser, path, '=Dr "A"', ["1", "2", "ArrowLeft", "x", "2"]).close()
    page = answer(browser, path, None, [])
    assert page.inner_text("#position") == "4 of 6"
    for key in ("ArrowRight", "x", "1"):
        page.keyboard.press(key)
    assert page.inner_text("#position") == "4 of 6"  # back to the one that was skipped
    saved, ids = pd.read_csv(file := download(page)).fillna(""), [each["id"] for each in items(path)]
    assert saved[["reader", "id", "answer", "label"]].values.tolist() == [
        ['\'=Dr "A"', ids[at], *said]
        for at, said in {
            0: ("accept", "blue"),
            1: ("reject", ""),
            2: ("accept", "red"),
            4: ("reject", ""),
            5: ("accept", "blue"),
        }.items()
    ]
    scores = api.score_review(judged[0], "classes", [file]).set_index("measure")
    assert scores.loc["accepted", ["readers", "value", "images"]].tolist() == ['=Dr "A"', 0.6, 5]

    other = save(tmp_path / "other.csv", f"ID;Answer\n{ids[0]};Accept\n{ids[5]};REJECT\n")
    changes = [
        f"synthetic.classes.keep={{review: [{file}, {other}]}}",
        "task={model: classifier, preset: tiny, train_on: real, test_on: real}",
    ]
    chosen = kept(replan(*changes, "arms={real: {}, kept: {add: classes}}"), tmp_path)
    assert dict(chosen[["id", "label"]].values) == {ids[0]: "blue", ids[2]: "red"}
    with pytest.raises(UserError, match="accepts no image of this set"):
        replan(*changes, "generators.style.steps=2", "arms={}")


def test_a_blinded_page_gives_nothing_away_and_is_scored_by_the_key_in_the_store(browser, judged, tmp_path):
    plan, study = judged[0], judged[0].study.folder / "study.yaml"
    store, path = ["--store", plan.store.uri], tmp_path / "blind.html"
    polyplab("review", f"{study}:astray", "--mode", "blind", "--count", 5, "--out", path, *store)
    shown = items(path)
    files = [base64.b64decode(each.pop("image").partition(",")[2]) for each in shown]
    assert shown == [{"id": str(number), "outlines": []} for number in range(1, 11)]
    assert len({(len(file), file[:54]) for file in files}) == 1

    block = shards.read_listing(plan.records[plan.stream_names["astray"].copy().popitem()[1].first_blocks[0].folder])
    fakes = {stored_image(row["image"]).tobytes() for row in shards.read_rows(plan.store, block)}
    truth = ["s" if stored_image(file).tobytes() in fakes else "r" for file in files]
    assert sorted(truth) == ["r"] * 5 + ["s"] * 5
    page = answer(browser, path, "sharp", truth)
    page.set_viewport_size({"width": 375, "height": 667})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    answers = download(page), download(answer(browser, path, "trusting", "r" * 10))
    printed = polyplab("review", f"{study}:astray", *answers, *store).stdout
    assert re.search(r"sharp +accuracy +1.000 +0.692 to 1.000 +10", printed)
    assert re.search(r"trusting +accuracy +0.500 +0.187 to 0.813", printed)
    assert re.search(r"sharp and trusting +kappa +0.000", printed)
    assert set(recorded(plan).query("set == 'astray'")["readers"]) == {"reader 1", "reader 2", "reader 1 and reader 2"}
    with pytest.raises(UserError, match="about the set 'astray'"):
        api.score_review(plan, "classes", answers)
    (plan.store.local_folder / plan.folder / "reviews.json").unlink()


@pytest.mark.parametrize("name", ["astray", "classes", "planted"])
def test_pages_with_skip_share_no_image(judged, tmp_path, name):
    for skip in (0, 15):
        api.review_page(judged[0], name, tmp_path / f"{skip}.html", 15, skip, keep_copies=True)
    assert len({each["id"] for skip in (0, 15) for each in items(tmp_path / f"{skip}.html")}) == 30


def test_intervals_and_kappa_give_known_numbers():
    for hits in (0, 7, 20):
        assert proportion(hits, 20)[1:] == pytest.approx(tuple(stats.binomtest(hits, 20).proportion_ci()))
    # They agree on 35 of 50, and by chance would on 25.
    assert kappa(np.repeat([1, 1, 0, 0], [20, 5, 10, 15]), np.repeat([1, 0, 1, 0], [20, 5, 10, 15])) == pytest.approx(
        0.4
    )
