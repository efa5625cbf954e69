"""Each paper's study plans at its own size, and runs at a tiny one."""

import shutil

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from orchestrator import api
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.report.published import published
from tests.helpers import labelled, run_here, save
from tests.study.shrinking import script_the_detector, shrunk

SOURCES = "Kvasir-SEG CVC-ClinicDB Kvasir-Sessile ETIS-LaribPolypDB CVC-300 CVC-ColonDB PolypGen SUN PIBA"
# The number of trials for one seed, and of generators.
STUDIES = {
    "fcvgan": (12, 4),
    "fcvgan-ablations": (24, 5),
    "stylegan-labels": (4, 1),
    "stylegan-labels-ablations": (8, 2),
    "stylegan-centroids": (4, 10),
    "stylegan-centroids-ablations": (0, 16),
    "psdm-segmentation": (9, 1),
    "psdm-detection": (3, 1),
    "psdm-classification": (2, 1),
}


@pytest.fixture(scope="module")
def data(drawn, tmp_path_factory):
    """Drawn stand-ins, under the names that the studies use."""
    data = tmp_path_factory.mktemp("papers") / "data"
    for seed, name in enumerate(SOURCES.split(), 1):
        draw_dataset(data / name, 16, side=32, seed=seed)
    table = pd.read_csv(data / "PolypGen/metadata.csv")
    table.assign(centre=np.repeat([f"C{n}" for n in range(1, 7)], [4, 2, 2, 2, 2, 4])).to_csv(
        data / "PolypGen/metadata.csv", index=False
    )
    table[["file_name"]].assign(colour="red").to_csv(data / "reports.csv", index=False)
    for name in ("kvasir", "clinicdb"):
        save(data / f"{name}-test.txt", "drawn-0000\ndrawn-0001\n")
    table = pd.read_csv(labelled(drawn, data / "internal") / "metadata.csv")
    classes = np.resize(["subtle", "sessile", "flat", "sessile", "pedunculated", "sessile", "subtle"], len(table))
    table.assign(label=table["label"].mask(table["label"].notna(), classes)).to_csv(
        data / "internal/metadata.csv", index=False
    )
    shutil.rmtree(shutil.copytree(data / "internal", data / "lesions") / "masks")
    table.assign(label=np.resize(["benign"] * 3 + ["malignant"] * 2, 60)).to_csv(
        data / "lesions/metadata.csv", index=False
    )
    return data


def test_every_built_in_study_is_tested_here_or_is_a_template(tmp_path):
    with pytest.raises(api.UserError) as refusal:
        api.init(tmp_path / "study.yaml", "?")
    assert set(str(refusal.value).partition("from: ")[2].strip(".").split(", ")) == {*STUDIES, "starter", "demo"}


@pytest.mark.papers
@pytest.mark.parametrize("name", STUDIES)
def test_it_plans_and_runs_and_every_published_figure_finds_its_match(name, data, monkeypatch):
    api.init(path := data.parent / f"{name}.yaml", name)
    whole = api.plan(path, data.parent / "store")
    assert (len(whole.cells) / len(whole.study.seeds), len(whole.generators)) == STUDIES[name]

    script_the_detector(monkeypatch)
    save(path, shrunk(YAML(typ="safe").load(path)))
    outputs = run_here(plan := api.plan(path, data.parent / "store"))
    assert not outputs.unfinished
    assert len(outputs.quality) and len(outputs.comparisons) >= len(plan.study.settings[0].pairs)
    for table in published(plan, outputs):
        unmatched = table.cells[(table.cells["Here"] == "none") & (table.cells["Metric"] != "relative_gain")]
        # Untrained filters give no IS or LPIPS, and the quoted GANs are not in the study.
        assert set(unmatched["Arm or set"][~unmatched["Metric"].isin(["IS", "lpips_nearest"])]) <= {
            "DCGAN",
            "WGAN-GP",
            "StyleGAN2",
        }
