"""Images in Parquet, real and synthetic alike.

A *shard* holds images with all that is known of them. A *listing* is a table without pixels, whose
`shard` and `row` columns say where each image is. Sets of images are listings, so they copy no pixels.
"""

import io
import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from infra.errors import SetupError
from infra.records import Attempt, Record
from infra.store import Store

SHARD_ROWS = 128
ROW_GROUP = 16

_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_BOX = pa.struct([*((edge, pa.float32()) for edge in ("x0", "y0", "x1", "y1")), ("label", pa.string())])
PIXELS = ["image", "mask"]
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("image", _PICTURE),
        ("mask", _PICTURE),
        ("boxes", pa.list_(_BOX)),
        ("label", pa.string()),
        ("group", pa.string()),
        ("text", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("polyp_share", pa.float64()),
        ("digest", pa.string()),
        ("fingerprint", pa.binary()),
        ("metadata", pa.string()),
        ("provenance", pa.string()),
    ],
    # With this, Hugging Face `datasets` shows the two columns as pictures.
    metadata={"huggingface": json.dumps({"info": {"features": {name: {"_type": "Image"} for name in PIXELS}}})},
)
LISTING = pa.schema([*(f for f in SCHEMA if f.name not in PIXELS), ("shard", pa.string()), ("row", pa.int32())])

Row = dict[str, Any]


def _parquet(table: pa.Table, **options: Any) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(table, buffer, write_page_checksum=True, **options)
    return buffer.getvalue()


def write_shard(attempt: Attempt, number: int, rows: Sequence[Row]) -> pa.Table:
    """Store rows, whose `image` and `mask` are encoded bytes, and return their listing."""
    wrapped = [row | {name: row[name] and {"bytes": row[name]} for name in PIXELS} for row in rows]
    table = pa.Table.from_pylist(wrapped, SCHEMA)
    content = _parquet(
        table, row_group_size=ROW_GROUP, compression="none", use_dictionary=False, write_statistics=False
    )
    path = attempt.write(f"shards/{number:05}.parquet", content, rows=len(rows))
    places = [pa.array([path] * len(rows), pa.string()), pa.array(range(len(rows)), pa.int32())]
    return pa.table([*table.drop_columns(PIXELS).columns, *places], LISTING)


def write_table(attempt: Attempt, name: str, table: pd.DataFrame | pa.Table) -> None:
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    attempt.write(name, _parquet(table), rows=len(table))


def read_table(record: Record, name: str) -> pd.DataFrame:
    return pq.read_table(pa.BufferReader(record.read(name))).to_pandas()


def write_listing(attempt: Attempt, listing: pd.DataFrame | Sequence[pa.Table]) -> None:
    table = _as_listing(listing) if isinstance(listing, pd.DataFrame) else pa.concat_tables(listing)
    write_table(attempt, "listing.parquet", table)


def _as_listing(listing: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(listing, LISTING, preserve_index=False)


def read_listing(record: Record) -> pd.DataFrame:
    return read_table(record, "listing.parquet")


def read_rows(store: Store, listing: pd.DataFrame, pixels: Sequence[str] = PIXELS) -> Iterator[Row]:
    """The listing's rows in order, with the encoded `pixels`. Two shards at most are in memory."""

    @lru_cache(maxsize=2)
    def shard(path: str) -> pa.Table:
        try:
            file = pq.ParquetFile(pa.BufferReader(store.require(path)), page_checksum_verification=True)
            return file.read(pixels, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise SetupError(f"{store.uri}/{path} is damaged ({error}). Restore it from a backup.") from error

    for batch in _as_listing(listing).to_batches(SHARD_ROWS):
        for row in batch.to_pylist():
            pictures = {name: shard(row["shard"])[name][row["row"]].as_py() for name in pixels}
            yield row | {name: picture and picture["bytes"] for name, picture in pictures.items()}
