"""Tables and figures, each for the page and for a paper."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from orchestrator.datasets.tables import to_csv

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\r": " "}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # at the start of a row they would be options of \\
    | {"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "→": r"$\rightarrow$"}
)


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    cells: pd.DataFrame
    """Text, as it is shown."""
    labels: int = 1
    """How many of the columns, from the left, name the row."""

    def files(self) -> dict[str, bytes]:
        figures = self.cells.iloc[:, self.labels :].map(_as_number)
        table = pd.concat([self.cells.iloc[:, : self.labels], figures], axis=1)
        return {f"tables/{self.name}.csv": to_csv(table), f"tables/{self.name}.tex": self._latex().encode()}

    def _latex(self) -> str:
        head, *rows = (
            " & ".join(str(cell).translate(_LATEX) for cell in row) + r" \\"
            for row in (self.cells.columns, *self.cells.to_numpy())
        )
        columns = "l" * self.labels + "r" * (self.cells.shape[1] - self.labels)
        start = [r"% Needs \usepackage{booktabs}.", r"\begin{table}", r"\centering\small"]
        start += [rf"\caption{{{self.caption.translate(_LATEX)}}}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        return "\n".join([*start, head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    svg: bytes
    pdf: bytes

    def files(self) -> dict[str, bytes]:
        return {f"figures/{self.name}.pdf": self.pdf}


Exhibit = Table | Figure


def _as_number(cell: str) -> object:
    return float(cell.replace("−", "-")) if re.fullmatch(r"[+−][\d.]+", cell) else cell


def table(name: str, caption: str, labels: Mapping[str, object], figures: Mapping[str, object]) -> Table:
    """From columns by their heads. Those that are empty throughout are left out."""
    frames = (pd.DataFrame(each, dtype=object).fillna("").map(str) for each in (labels, figures))
    left, right = (frame.loc[:, (frame != "").any()].reset_index(drop=True) for frame in frames)
    return Table(name, caption, pd.concat([left, right], axis=1), left.shape[1])


def number(value: float, decimals: int = 3, sign: str = "") -> str:
    return "" if pd.isna(value) else f"{value:{sign}.{decimals}f}".replace("-", "−")


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value)
