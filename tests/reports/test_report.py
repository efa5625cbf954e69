"""The report's pages and files."""

import re
import shutil

import pandas as pd
import pytest

from orchestrator import api
from orchestrator.analysis import trends
from orchestrator.analysis.outcome import gather
from orchestrator.report import content
from orchestrator.report.outputs import write_outputs
from tests.reports.conftest import NAME


@pytest.mark.parametrize("name", ["report.html", "cases.html"])
@pytest.mark.parametrize("width", [1280, 375])
def test_a_page_opens_offline_fits_the_screen_and_keeps_names_as_text(browser, outputs, name, width):
    (page := browser.new_page()).set_viewport_size({"width": width, "height": 800})
    page.goto((outputs / name).as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("document.images.length > 3 && [...document.images].every(image => image.naturalWidth)")
    assert not page.locator("script").count()
    assert f"{NAME}[ratio=3]" in page.inner_text("body") and "<script>alert(1)</script>" in page.inner_text("body")
    if name == "report.html":
        assert page.locator("h2").first.inner_text() == "Verdict"
        assert page.locator(".verdicts li").count() == 4


def test_the_report_names_no_patient_and_shows_no_real_image(outputs):
    report, cases = ((outputs / name).read_text() for name in ("report.html", "cases.html"))
    text = re.sub(r'"data:[^"]+"', "", report)
    assert not re.search("drawn-0|drawing-|Ann|Bea", text)
    assert ">Ann (" in cases and "drawn-0" in cases
    sheets = {path.read_bytes() for path in (outputs / "samples").iterdir()}
    assert len(re.findall("data:image/png", report)) == len(sheets) == 2


def test_tables_and_figures_are_files_too_and_names_stay_text(judged, outputs):
    named = set(re.findall(r"<code>((?:tables|figures)/.*?)</code>", (outputs / "report.html").read_text()))
    assert {"figures/forest.pdf", "figures/ratio.pdf", "tables/gap.tex", "tables/test-1-degraded.tex"} <= named
    assert all((outputs / name).read_bytes().startswith(b"%") for name in named)
    shown = pd.read_csv(outputs / "tables/comparisons.csv")
    assert shown["Arm"][0] == f"'{NAME}[ratio=1]"
    assert list(shown["Difference"]) == list((100 * judged[1].comparisons["difference"]).round(1))
    escaped = r"=1+1\textless{}script\textgreater{}\&\_\%\$\textbackslash{}x{[}ratio=1{]} & real & real & "
    assert escaped in (outputs / "tables/comparisons.tex").read_text()


def test_gap_gains_and_the_ratio_curve_follow_from_results_csv(judged, outputs):
    plan, shown = judged
    means = shown.results.query("metric == 'dice'").pivot_table("value", "arm", "test_set")
    gap = pd.read_csv(outputs / "tables/gap.csv")
    assert gap["Gap, points"][0] == round(100 * (means["real"]["real"] - means["outside"]["real"]), 1)
    gain = (means.loc[f"{NAME}[ratio=1]"] / means.loc["real"] - 1)[["real", "outside"]].mean()
    assert pd.read_csv(outputs / "tables/gains.csv")["Mean"][0] == round(100 * gain, 1)
    curve = (
        trends.over_ratio(plan, shown.main_results).query("test_set == 'real'").groupby(["line", "x"])["value"].mean()
    )
    assert curve[NAME].to_dict() == pytest.approx(dict(zip([1, 3, 0], means["real"], strict=True)))


def test_a_curve_over_train_fraction_has_a_line_for_each_arm(replan):
    plan = replan("datasets.real.train_fraction={grid: [0.5, 1]}", "task.steps={grid: [1]}", "arms={a: {}}", "seeds=1")
    scores = pd.DataFrame(
        {"setting": [each.name for each in plan.study.settings], "arm": "a", "seed": 0, "value": [3, 4]}
    )
    assert trends.over_fraction(plan, scores)[["line", "x", "value"]].values.tolist() == [
        ["steps=1 a", 42, 3],
        ["steps=1 a", 84, 4],
    ]


def test_compare_on_the_studys_own_results_has_its_differences(judged, outputs):
    by_seeds, whole = api.compare(outputs / "results.csv"), judged[1].comparisons
    same = ["arm", "test_set", "difference", "wilcoxon_p_adjusted", "tukey_p"]
    pd.testing.assert_frame_equal(by_seeds[same], whole[same])


def test_methods_and_published_figures_say_what_ran(outputs):
    report = (outputs / "report.html").read_text()
    assert "[ratio=3] added 252 images of astray to the real images (flips, 100 steps, 2 seeds)" in report
    assert "for 4 planned comparison(s)" in report
    assert re.search(r"68\.91</td><td>[\d.]+ \(features: none\), not comparable", report)


def test_a_published_gain_stands_beside_ours_and_degraded_images_score_differently(judged, outputs):
    means = judged[1].results.query("test_set == 'real'").groupby(["metric", "arm"])["value"].mean()
    (ours,) = re.findall(r"2\.41</td><td>([^<]+)", (outputs / "report.html").read_text())
    gain = 100 * (means["dice", f"{NAME}[ratio=1]"] / means["dice", "real"] - 1)
    assert float(ours.replace("−", "-")) == pytest.approx(gain, abs=0.01)
    assert (
        means[[("dice" + kind, "real") for kind in ("", "_blur", "_noise", "_brightness", "_contrast")]].nunique() == 5
    )


def test_outputs_are_rewritten_only_when_they_would_differ_and_leave_no_stale_table(
    judged, outputs, tmp_path, monkeypatch
):
    def write(*overrides):
        plan = api.plan(judged[0].study.folder / "study.yaml", tmp_path / "store", overrides)
        write_outputs(plan, shown := gather(plan, {}), anew=False)
        return shown

    shutil.copytree(judged[0].store.local_folder, tmp_path / "store")
    with monkeypatch.context() as patch:
        patch.setattr(content, "files", None)
        assert {path.rpartition("/")[2] for path in write().shareable} == {
            *("report.html", "results.csv", "comparisons.csv", "exploratory.csv", "quality.csv")
        }
    write("arms={real: {}}", "quality=false")
    assert not list(tmp_path.glob("store/studies/test/*/comparisons.*"))
