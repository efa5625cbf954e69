"""Metadata as people save it."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.datasets.tables import read_rows, to_csv
from tests.helpers import save, save_pairs
from trainables.errors import UserError


@pytest.fixture(autouse=True)
def pictures(root):
    save_pairs(root, "images/00{}.png", "masks/00{}.png", [1, 2])


@pytest.mark.parametrize(
    "table",
    [
        'file_name,group,label,report,centre\n001.png,a,flat,"red, raised",C1\n002.png,b,sessile,,C2\n',
        "\ufefffile_name;group;label;report;centre\r\n001.png;a;flat;red, raised;C1\r\n002.png;b;sessile;;C2\r\n",
        "File Name\tGROUP\tLabel\tReport\tCentre\n002.PNG\tb\tSessile\t\tC2\n001\ta\tFLAT\tred, raised\tC1",
        "Our polyps, 2026\n,,,,\n\nid,patient_id,class,text,centre\n"
        '1, a ,flat,"red, raised",C1\n,,,,\n2,b,sessile,,C2\n',
        'Name,Study\nid,img,Patient No,label,report,centre\n2,001.png,a,flat,"red, raised",C1\n3,002.png,b,sessile,,C2',
        "sep=;\npath;group;label;report;centre;\n"
        "D:\\x\\images\\001.jpg;a;flat;red, raised;C1;\nimages/002;b;sessile;;C2;",
    ],
)
def test_every_way_of_saving_gives_the_same_result(root, load, table):
    save(root / "metadata.csv", table)
    found = [(row["group"], row["label"], row["text"], row["metadata"]["centre"]) for row in load().values()]
    assert found == [("a", "flat", "red, raised", "C1"), ("b", "sessile", None, "C2")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file_name,group\nx.png,a", "names none of the images. It has x.png"),
        ("who,group\n001.png,a", "no column `file_name`"),
        ("file_name,group\n001.png,a\n001.png,b", "line 3: '001.png' has an earlier row"),
        ("file_name,split\n001.png,holdout", "line 2: split is 'holdout'"),
        ("file_name,report\n001.png,red, raised", "line 2: more cells than the header"),
        ('file_name,report\n001.png,"red\n002.png,pale', "unexpected end of data"),
        ("file_name,patient_id,group\n001.png,7,a\n002.png,7,b", "Write `group: patient_id`"),
        ("file_name,Group,group\n001.png,a,b", "two columns called 'group'"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(root, load, table, message):
    save(root / "metadata.csv", table)
    with pytest.raises(UserError, match=message):
        load()


def test_a_named_table_a_chosen_column_and_renamed_classes(load, tmp_path):
    table = save(tmp_path / "clinic.csv", "file,Visit No,label\n001,v1,IIa\n002,v2,Ip")
    rows = load(metadata=str(table), group="Visit No", labels={"iia": "flat"})
    assert [(row["group"], row["label"]) for row in rows.values()] == [("v1", "flat"), ("v2", "ip")]


def test_groups_from_a_pattern_on_the_path(load):
    assert [row["group"] for row in load(group=r"images/(\d\d)").values()] == ["00", "00"]
    with pytest.raises(UserError, match="no column of the table"):
        load(group="patient")


@given(st.text("=+-@'a,;\"\n1", min_size=1).filter(lambda text: text == text.strip()))
def test_text_stays_text_in_a_spreadsheet_and_reads_back(text):
    written = to_csv(pd.DataFrame({"file_name": ["x"], "note": [text], "value": [-1.5]})).decode()
    assert list(csv.reader(io.StringIO(written)))[1][1][0] not in "=+-@"
    assert read_rows(written, "table")[0][2] == {"note": text, "value": "-1.5"}
