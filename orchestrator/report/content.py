"""The report's files, by their paths in the study's folder."""

from orchestrator.analysis import results, searches, verdicts
from orchestrator.analysis.details import details
from orchestrator.analysis.outcome import Outputs
from orchestrator.datasets.problems import without_names
from orchestrator.datasets.tables import to_csv
from orchestrator.evaluators import evaluator_of
from orchestrator.plan import Plan
from orchestrator.report import scores, sets
from orchestrator.report.cases import Cases
from orchestrator.report.exhibits import Exhibit
from orchestrator.report.methods import methods
from orchestrator.report.pages import page
from orchestrator.report.provenance import provenance
from orchestrator.report.published import published
from orchestrator.report.samples import Samples, prepared_pictures

MOST_SLICES = 12


def files(plan: Plan, outputs: Outputs, samples: list[Samples]) -> dict[str, bytes]:
    detailed, comparisons, searched = details(plan), outputs.comparisons, searches.candidates(plan)
    exhibits: dict[str, list[Exhibit]] = {
        "verdict": [*scores.verdicts(comparisons)],
        "scores": [*scores.overview(plan, outputs.main_results, comparisons)],
        "classical": [*scores.classical(comparisons)],
        "search": [*scores.searches(searched)],
        "published": [*published(plan, outputs)],
        "details": [*scores.in_detail(outputs.results, detailed)],
        "quality": [*sets.quality_tables(outputs.quality), *sets.reviews(plan)],
        "kept": [*sets.kept(plan)],
        "provenance": [*provenance(plan)],
    }
    report = page(
        "report.html",
        plan=plan,
        outputs=outputs,
        exhibits=exhibits,
        verdicts=[(row["verdict"], verdicts.sentence(row)) for row in comparisons.to_dict("records")],
        ranking=verdicts.ranking(outputs.quality),
        caveats=list(map(without_names, outputs.caveats)),
        # Other errors may quote paths and addresses.
        failures={s: why if why.startswith("ModelError") else "see run.log" for s, why in outputs.failures.items()},
        rules=dict.fromkeys(evaluator_of(cells[0].arm.task).rule for cells in plan.by_arm.values()),
        samples=samples,
        pictures=_pictures(plan),
        methods=methods(plan, outputs),
    )
    slices = detailed["slices"]
    few = slices.groupby(["test_set", "column"])["slice"].transform("nunique") <= MOST_SLICES
    private = scores.sliced(slices[few & ~slices["column"].isin(scores.SHAREABLE_COLUMNS)], "")
    cases = page(
        "cases.html", plan=plan, cases=Cases(plan), comparisons=comparisons, samples=samples, slices=[*private]
    )

    always = {"results": outputs.results, "comparisons": comparisons, "slices": detailed.pop("slices")}
    others = {
        "exploratory": results.exploratory(plan, outputs.results),
        "quality": outputs.quality,
        "search": searched,
        **detailed,
    }
    tables = always | {name: table for name, table in others.items() if len(table)}
    return (
        {f"{name}.csv": to_csv(table) for name, table in tables.items()}
        | {path: file for own in exhibits.values() for each in own for path, file in each.files().items()}
        | {"cases.html": cases, "report.html": report}
    )


def _pictures(plan: Plan) -> dict[str, bytes]:
    """Generators that share a picture show it once."""
    owners = {
        (r.folder, name): (g.name, r) for g in reversed(plan.generators) for r, name in prepared_pictures(plan, g)
    }
    return {owner: record.read(name) for (_, name), (owner, record) in owners.items()}
