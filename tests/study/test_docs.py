"""The manual stays true to the code."""

import inspect
import re
import shlex
import shutil
from pathlib import Path
from pkgutil import resolve_name

import cv2
import numpy as np
import pandas as pd
import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from typer.testing import CliRunner

from infra import shards
from orchestrator import api
from orchestrator.cli.main import app
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.stages.job import carry_out_here
from search_spaces.datasets import Dataset, Split, View
from search_spaces.loading import load_study
from search_spaces.quality import Keep, Quality
from search_spaces.schema import Annotating, Mixture, Outline, Published
from search_spaces.searches import Budget, Range
from tests.helpers import frame, labelled, own_models, save
from tests.study.shrinking import script_the_detector, shrunk
from trainables import registry
from trainables.generators.fcvgan.settings import FcvganSampling, LossWeights
from trainables.generators.psdm.settings import Curriculum, PsdmSampling
from trainables.generators.settings import Deformation
from trainables.generators.stylegan.settings import StyleganSampling
from trainables.tasks.settings import Start

ROOT = Path(__file__).parents[2]
MODELS = map(resolve_name, (registry.GENERATORS | registry.TASKS).values())


@pytest.mark.parametrize(
    "settings",
    [
        Outline,
        Dataset,
        Split,
        View,
        Mixture,
        Annotating,
        Keep,
        Quality,
        Published,
        Budget,
        Range,
        FcvganSampling,
        StyleganSampling,
        PsdmSampling,
        Curriculum,
        LossWeights,
        Deformation,
        Start,
        *MODELS,
    ],
)
def test_every_key_is_documented(settings):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    keys = [field.alias or name for name, field in settings.model_fields.items()]
    assert [key for key in keys if not re.search(f"`{{?{key}[`:]", manual)] == []


def study_on(page):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.S)
    return next((YAML(typ="safe").load(each) for each in examples if "arms:" in each and "datasets:" in each), None)


def commands_on(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    lines = [line for block in blocks for line in block.splitlines() if line.startswith("polyplab ")]
    return [shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines]


PAGES = [str(page.relative_to(ROOT)) for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])]
ON_RAY = ("README.md", "docs/clusters.md", "docs/results.md")
"""Pages whose commands start Ray or a server, which tests/runs and tests/cluster do."""
FILES = [*ROOT.glob("search_spaces/studies/*.yaml"), *ROOT.glob("docs/results/*.yaml")]


@pytest.fixture(scope="module")
def schema():
    Draft202012Validator.check_schema(schema := api.schema())
    return Draft202012Validator(schema)


@pytest.mark.parametrize("place", [*filter(study_on, PAGES), *FILES], ids=lambda place: Path(place).name)
def test_every_study_is_valid_and_suits_the_json_schema(place, schema, tmp_path):
    own_models(tmp_path)
    study = YAML(typ="safe").load(place) if place in FILES else study_on(place)
    assert load_study(save(tmp_path / "study.yaml", study)).settings
    schema.validate(study)


@pytest.mark.parametrize(
    "mistake",
    [
        {"seed": 3},
        {"task": {"model": "unet"}},
        {"task": {"model": "unetpp", "encoder": "resnet18"}},
        {"generators": {"gan": {"model": "fcvgan", "steps": "many"}}},
        {"synthetic": {"prior": {"generator": "gan", "latent": "posterior"}}},
        {"arms": {"mixed": {"ratio": {"grids": [1, 2]}}}},
        {"datasets": {"kvasir": {"source": "here", "split": "half"}}},
    ],
)
def test_the_json_schema_marks_mistakes(mistake, schema):
    assert not schema.is_valid(study_on("README.md") | mistake)


def test_links_lead_to_files_and_headings():
    for page in (ROOT / each for each in PAGES):
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if heading else [""]
            assert heading in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles], (
                page,
                heading,
            )


def test_every_function_of_the_api_is_documented():
    own = [name for name, each in vars(api).items() if inspect.isfunction(each) and each.__module__ == api.__name__]
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in own if not name.startswith("_") and f"`{name}(" not in page] == []


@pytest.fixture(scope="module")
def workspace(drawn, tmp_path_factory):
    """Drawn stand-ins for every file that the manual's commands name."""
    folder = tmp_path_factory.mktemp("manual")
    for seed, name in enumerate(["Kvasir-SEG", "CVC-ClinicDB", "NeoPolyp"], 1):
        draw_dataset(folder / "data" / name, 30, side=32, seed=seed)
    table = pd.read_csv(folder / "data/NeoPolyp/metadata.csv")
    table.assign(label=np.resize(["a", "b", "b"], 30)).to_csv(folder / "data/NeoPolyp/metadata.csv", index=False)
    table.assign(report="a red polyp").to_csv(folder / "data/reports.csv", index=False)
    table = pd.read_csv(labelled(drawn, folder / "data/hospital") / "metadata.csv")
    table.replace("round", "pedunculated").to_csv(folder / "data/hospital/metadata.csv", index=False)
    for name in ("my-masks", "predicted-masks", "true-masks"):
        shutil.copytree(folder / "data/Kvasir-SEG/masks", folder / name)
    shutil.copy(folder / "my-masks/drawn-0000.png", folder / "one.png")
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [2, 2, 9, 9]}
    image = {"id": 1, "file_name": "a.png", "width": 32, "height": 32}
    save(folder / "truth.json", {"images": [image], "annotations": [box], "categories": [{"id": 1, "name": "polyp"}]})
    save(folder / "predictions.json", [box | {"score": 0.9}])
    save(folder / "metadata.csv", "file_name,centre\na.png,C1\n")
    save(folder / "results.csv", "arm,seed,value\nreal,0,0.5\nreal,1,0.6\nmixed,0,0.6\nmixed,1,0.8\n")
    video = cv2.VideoWriter(str(folder / "exam.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (80, 64))
    video.write(frame(0)[0])
    video.release()
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if p not in ON_RAY and (commands_on(p) or "classification" in p)])
def test_a_pages_study_and_commands_run(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "page"))
    monkeypatch.setenv("POLYPLAB_STORE", str(workspace.parent / "manual-store"))  # pages share their training
    script_the_detector(monkeypatch)
    study = shrunk(study_on(page) or study_on("README.md"))
    study |= {} if "quality" in page else {"quality": False}
    for name, each in study["synthetic"].items():
        each |= {"keep": each["keep"] | {"agreement": 0}} if "keep" in each else {}
        each |= {"source": "data/NeoPolyp"} if name == "mine" else {}
    study["datasets"] |= {"clinicdb": {"source": "data/CVC-ClinicDB", "split": "test"}} if "study-file" in page else {}
    study["arms"] = {"mixed": study["arms"]["mixed"] | {"ratio": 1}} if "using" in page else study["arms"]
    plan = api.plan(save(Path("study.yaml"), study))
    for stage in plan.missing():
        carry_out_here(stage, plan.records, tmp_path / "scratch")
    for command in commands_on(page):
        if "answers-*.csv" in command:
            (first,) = shards.read_listing(plan.records[plan.selections[0].folder])["id"][:1]
            (review,) = {*re.findall(r"\br[0-9a-f]{10}\b", Path("review.html").read_text())}
            command[-1] = str(save(Path("answers-a.csv"), f"review,id,answer\n{review},{first},accept\n"))
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert (result.exit_code, bool(result.stdout)) == (0, True), result.output
