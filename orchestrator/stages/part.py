"""Some rows of a data set, keyed by their content. Planning stores them, since it alone holds the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from infra import shards
from infra.records import Attempt, Records, digest
from orchestrator.datasets.columns import user_columns
from orchestrator.stages.stage import Stage


@dataclass(frozen=True, eq=False)
class Part(Stage):
    kind = "part"

    content: str
    count: int

    @property
    def settings(self) -> dict[str, Any]:
        return {"rows": self.content}

    @classmethod
    def stored(cls, records: Records, name: str, rows: pd.DataFrame, columns: Sequence[str] = ()) -> "Part":
        """`columns` are those of the user's that a model reads, and that therefore count as content."""
        content = [rows[["id", "digest"]].to_numpy().tolist()]
        content += [user_columns(rows).filter(columns).fillna("").to_dict("list")] if columns else []
        part = cls(name, digest(content), len(rows))
        if not records.find(part.folder):
            attempt = Attempt(records.store, part.folder)
            shards.write_listing(attempt, rows)
            datasets = sorted({"/".join(shard.split("/")[:2]) for shard in rows["shard"].unique()})
            inputs = {f"dataset {number}": folder for number, folder in enumerate(datasets)}
            records.commit(
                attempt, {"images": len(rows)}, kind=cls.kind, name=name, settings=part.settings, inputs=inputs
            )
        return part
