import pytest

from tests.models.helpers import CPU
from trainables.generators.psdm import captions
from trainables.generators.psdm.attributes import checked, stated


@pytest.mark.parametrize(
    ("name", "report", "expected"),
    [
        ("type", "Not pedunculated but sessile.", ["sessile"]),
        ("type", "Neither flat, depressed, nor elevated; round.", ["round"]),
        ("pathology", "Carcinoma was ruled out. Tubular adenoma", ["tubular adenoma"]),
        ("pathology", "A non-neoplastic polyp with no adenoma", ["non-neoplastic"]),
        ("size", "No ulcer. It measures 1.5 cm", ["1.5 cm"]),
        ("type", "A non-bleeding sessile polyp", ["sessile"]),
        ("pathology", "Not consistent with carcinoma. Malignant: no. Histology: adenoma", ["adenoma"]),
        ("colour", "Covered, and ulcerated", []),
    ],
)
def test_only_whole_terms_that_are_not_denied_count_as_stated(name, report, expected):
    assert stated(name, report) == expected


@pytest.mark.parametrize(("answer", "value"), [("It is Red.", "red"), ("pale", None), ("white", None)])
def test_an_answer_passes_only_if_the_report_states_it(answer, value):
    assert checked("colour", answer, "The polyp is red, not pale.") == value


def test_captions_columns_and_reports_fill_the_papers_templates(monkeypatch):
    class Parrot:
        """Answers with the whole question, the patient and all."""

        def __init__(self, *_):
            self.answers = list

    monkeypatch.setattr(captions, "Reader", Parrot)
    report = "Patient 4711, seen 2 May: 6 mm red polyp in the rectum, sharp edge, adenoma."
    notes = [{"report": report}, {"report": report, "color": "Pale", "type": "flat"}, {"caption": "my words"}, {}]
    assert captions.captions("parrot", notes, CPU) == [
        ("6 mm polyp located at rectum", "polyp with red surface and sharp border, diagnosed as adenoma"),
        ("6 mm polyp located at rectum", "flat polyp with pale surface and sharp border, diagnosed as adenoma"),
        ("", "my words"),
        ("", ""),
    ]
    assert captions.captions("none", notes[:1], CPU) == [("", report)]


@pytest.mark.downloads
def test_a_real_language_model_reads_a_report():
    report = "The polyp is red. It is located in the sigmoid colon. It is not pedunculated."
    assert captions.extract("google/flan-t5-small", [report], CPU) == {
        report: {"colour": "red", "location": "sigmoid colon"}
    }
