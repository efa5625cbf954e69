"""What a prompt can say of a polyp, and the check that lets only such words out of a report."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Attribute(NamedTuple):
    question: str
    terms: str
    """A regular expression for its possible values."""


ATTRIBUTES = {
    "size": Attribute(
        "What is the size of the polyp?",
        r"\d+(?:[.,]\d+)?(?: ?(?:x|×|-|–|to) ?\d+(?:[.,]\d+)?)?[ -]?[mc]m|diminutive|tiny|small|medium|large|giant",
    ),
    "location": Attribute(
        "Where is the polyp located?",
        r"(?:top|bottom|upper|lower)[ -](?:left|right)|(?:ascending|transverse|descending|sigmoid|right|left) colon|"
        r"(?:hepatic|splenic) flexure|ca?ec(?:um|al)|rectosigmoid|sigmoid|rect(?:um|al)|top|bottom|left|right|"
        r"cent(?:er|re)|middle",
    ),
    "colour": Attribute(
        "What color is the polyp?",
        r"red(?:dish)?|pink(?:ish)?|whit(?:e|ish)|yellow(?:ish)?|brown(?:ish)?|orange|tan|pale|gr[ae]y(?:ish)?|"
        r"black|purple|blu(?:e|ish)|green(?:ish)?|erythematous|translucent",
    ),
    "surface": Attribute(
        "What is the surface of the polyp like?",
        r"smooth|rough|(?:non-?)?granular|nodular|lobulated|lobed|villous|ulcerated|eroded|friable|glossy|mucus cap|"
        r"congested|depression",
    ),
    "border": Attribute(
        "What are the borders of the polyp like?",
        r"(?:well|ill|poorly)[ -](?:defined|demarcated)|(?:in)?distinct|(?:ir)?regular|sharp|blurred",
    ),
    "type": Attribute(
        "What shape is the polyp?",
        r"(?:semi-?|sub-?)?pedunculated|sessile|flat|depressed|elevated|(?:0-)?(?:isp|ip|ii[abc])|0-is|"
        r"0-lsp|(?:short |long )?pedicle|round|circle|oval|ovoid|triangular",
    ),
    "pathology": Attribute(
        "What is the diagnosis of the polyp?",
        r"(?:tubulovillous|tubular|villous|serrated) adenoma|serrated lesion|adenoma(?:tous)?|hyperplastic|"
        r"(?:adeno)?carcinoma|inflammatory|(?:non-?)?neoplastic|benign|malignant",
    ),
}
COLUMNS = ("report", "caption", "color", *ATTRIBUTES)

_CLAUSE_ENDS = re.compile(
    r"[;\n]|:(?! *(?:no|none|absent)\b)|\.(?!\d)|, (?!(?:\w+,? )?n?or\b)|"
    r"\b(?:but|however|although|rather|and is|(?<!consistent )(?<!compatible )with(?! no\b))\b"
)
_DENIES_WHAT_FOLLOWS = re.compile(
    r"\b(?:no|not|without|neither|nor|never|negative for|free of|absence of|than)\b|n't|\bnon $"
)
_DENIES_WHAT_PRECEDES = re.compile(
    r"\b(?:ruled out|excluded|absent|unlikely|not (?:seen|found|present|observed))\b|: *no"
)


def _terms(name: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"(?<![\w-])(?:{ATTRIBUTES[name].terms})\b", text.lower()))


def stated(name: str, report: str) -> list[str]:
    """The attribute's terms that the report has, and does not deny."""
    return [
        term[0]
        for clause in _CLAUSE_ENDS.split(report.lower())
        for term in _terms(name, clause)
        if not _DENIES_WHAT_FOLLOWS.search(clause[: term.start()])
        and not _DENIES_WHAT_PRECEDES.search(clause[term.end() :])
    ]


def checked(name: str, answer: str, report: str) -> str | None:
    """The first term in a language model's answer that the report states. No name or date can pass."""
    allowed = stated(name, report)
    return next((term[0] for term in _terms(name, answer) if term[0] in allowed), None)


def coarse_prompt(values: Mapping[str, str]) -> str:
    place = f"located at {values['location']}" if "location" in values else None
    return " ".join(filter(None, [values.get("size"), "polyp", place])) if place or "size" in values else ""


def fine_prompt(values: Mapping[str, str]) -> str:
    """The paper's template, without the parts that are unknown."""
    looks = {"surface": " ".join(filter(None, map(values.get, ("colour", "surface")))), "border": values.get("border")}
    shown = " and ".join(f"{value} {part}" for part, value in looks.items() if value)
    prompt = " ".join(filter(None, [values.get("type"), "polyp", shown and f"with {shown}"]))
    prompt += f", diagnosed as {values['pathology']}" if "pathology" in values else ""
    return "" if prompt == "polyp" else prompt
