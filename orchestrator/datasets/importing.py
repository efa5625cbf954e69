"""Importing a source into the store as Parquet shards, once for each content."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from infra import bundles, shards
from infra.records import Attempt, Record, Records, digest
from infra.shards import Row
from orchestrator.datasets import metadata
from orchestrator.datasets.layouts import detection
from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.pictures import BadFile
from orchestrator.datasets.problems import examples, refuse, such_as
from orchestrator.datasets.reading import read_row
from orchestrator.datasets.sources import digest_of_files, files_in, locate, visible_files
from orchestrator.datasets.threads import in_threads
from orchestrator.watching import Watcher
from search_spaces import own_models
from search_spaces.datasets import Source
from search_spaces.document import read_text
from search_spaces.grids import without_credentials
from trainables.errors import UserError
from trainables.settings import CONTENT

VERSION = 1
STAGE_SHARD = re.compile(r"(^|/)[0-9a-f]{12}/shards/\d+\.parquet$")
MAX_IMAGES = 500_000


class Importer:
    """Reads what lies outside the store, and remembers it for machines that cannot see it."""

    def __init__(self, records: Records, study: str, folder: Path, watcher: Watcher) -> None:
        self.records, self._study, self._folder, self._watcher = records, study, folder, watcher
        self.warnings: list[str] = []
        self._imported: dict[str, Record] = {}
        self._pretrained: dict[str, Any] = {}
        self.code: dict[str, bytes] = {}
        """The files of the user's own models that lie beside the study."""
        self._texts: dict[str, str] = {}
        self._digests: dict[str, str] = {}

    def dataset(self, source: Source) -> Record:
        if (written := source.model_dump_json()) not in self._imported:
            try:
                self._imported[written] = self._dataset(source)
            except UserError as error:
                raise UserError(without_credentials(f"{source.source}: {error}")) from error
        return self._imported[written]

    def text(self, path: str) -> str:
        """A table or id list that the study names."""
        if path not in self._texts:
            file = self._folder / Path(path).expanduser()
            self._texts[path] = self._remembered(path, read_text(file) if file.exists() else None)
        return self._texts[path]

    def file(self, path: str) -> tuple[Path, str]:
        """Where a file that the study names would be on this machine, and the digest of its content."""
        file = self._folder / Path(path).expanduser()
        if path not in self._digests:
            self._digests[path] = self._remembered(path, digest(file.read_bytes()) if file.is_file() else None)
        return file, self._digests[path]

    def pretrained(self, name: str) -> str:
        """A hub name as it is, or a folder's whole path and the digest of its files."""
        folder = (self._folder / Path(name).expanduser()).resolve()
        if name not in self._pretrained:
            files = visible_files(folder) if folder.is_dir() and name.lower() != "none" else {}
            is_folder = files or self.records.store.read_json(self._memory(name))
            self._pretrained[name] = is_folder and self._remembered(name, digest_of_files(files) if files else None)
            if files and self.records.store.uri.startswith("s3://"):  # such a store's nodes see no folder of this one
                bundles.put(self.records, self._pretrained[name], files)
        return f"{folder}{CONTENT}{self._pretrained[name]}" if self._pretrained[name] else name

    def store_folders(self) -> None:
        for name, content in self._pretrained.items():
            if content and (files := visible_files(self._folder / Path(name).expanduser())):
                bundles.put(self.records, content, files)

    def stored_folders(self) -> tuple[str, ...]:
        return tuple(key for key in self._pretrained.values() if key and self.records.find(f"{bundles.KIND}/{key}"))

    def own_model(self, name: str) -> str:
        """A user's model counts by its code, so its name gets that code's digest."""
        if name not in self._digests:
            self.code |= (files := own_models.beside(module := name.partition(":")[0], self._folder))
            files = files or own_models.installed(module)
            self._digests[name] = digest([[path, digest(source)] for path, source in files.items()])
        return f"{name}@{self._digests[name][:12]}"

    def _dataset(self, source: Source) -> Record:
        table = self.text(source.metadata) if source.metadata else None

        def folder_for(content: str) -> str:
            return "dataset/" + digest(["dataset", VERSION, content, source.identity(), table])

        # Another machine may have fetched it for this store, and this one may be offline.
        earlier = (
            self.records.store.read_json(self._memory(source.source)) if source.source.startswith("http") else None
        )
        if earlier and source.sha256 in (None, earlier) and (record := self.records.find(folder_for(earlier))):
            return record
        located = locate(source.source, self._folder, source.sha256, self._watcher)
        folder = folder_for(self._remembered(source.source, located.content if located else None))
        if record := self.records.find(folder):
            return record
        if not located:
            raise UserError(f"it was imported with other options. {self._absent(source.source)}")
        with located.opened() as root:
            found, count, warnings = _read(root, source, table)
            progress = partial(self._watcher.progress, f"import {without_credentials(source.source)}", total=count)
            return store_rows(self.records, folder, found, progress, warnings, settings=source.identity())

    def _memory(self, written: str) -> str:
        return f"sources/{digest([self._study, written])}.json"

    def _remembered(self, written: str, value: str | None) -> str:
        earlier = self.records.store.read_json(self._memory(written))
        if value is None and earlier is None:
            raise UserError(self._absent(written))
        if value is None:
            self.warnings.append(f"{written} is not on this machine, so its last import into the store is used.")
            return earlier
        if value != earlier:
            self.records.store.write_json(self._memory(written), value)
        return value

    def _absent(self, written: str) -> str:
        return (
            f"{self._folder / written} does not exist. Correct the path or, if the data is on another machine, "
            f"first run `polyplab plan STUDY --store {self.records.store.uri}` there."
        )


def store_rows(
    records: Records,
    folder: str,
    found: Iterable[Row],
    progress: Callable[[int], None],
    warnings: Sequence[str],
    **description: Any,
) -> Record:
    """Write a data set, with one shard in memory at a time."""
    attempt, noted = Attempt(records.store, folder), defaultdict(list)
    listings: list[pa.Table] = []
    stream, count, classes = iter(found), 0, Counter[str]()
    try:
        while shard := list(islice(stream, shards.SHARD_ROWS)):
            listings.append(shards.write_shard(attempt, len(listings), shard))
            for row in shard:
                classes.update(box["label"] for box in row["boxes"] or ())
                for note in json.loads(row["provenance"]).get("notes", ()):
                    noted[note].append(row["id"])
            progress(count := count + len(shard))
    except UserError:
        attempt.discard()
        raise
    shards.write_listing(attempt, listings)
    notes = [f"{len(ids)} {note}.{such_as(ids)}" for note, ids in noted.items()]
    if len(classes) > 1:
        notes.append(
            f"Its classes {examples(sorted(classes), 8)} all count as polyp. "
            "To leave one out, write `labels: {NAME: null}`."
        )
    return records.commit(attempt, {"images": count, "warnings": [*warnings, *notes]}, kind="dataset", **description)


def _read(root: Path, source: Source, table: str | None) -> tuple[Iterator[Row], int, list[str]]:
    files = files_in(root)
    if own := [root / path for path in files if path.endswith(".parquet") and _is_shard(root / path)]:
        if given := source.model_dump(exclude_defaults=True).keys() - {"source", "sha256", "annotations"}:
            raise UserError(f"shards are read as they are. Remove `{min(given)}`, or export them as a folder first.")
        own = _completed(root, own)
        return _from_shards(own), sum(pq.read_metadata(path).num_rows for path in own), []

    items, warnings = detection.find_items(root, files, source)
    if len(items) > MAX_IMAGES:
        raise UserError(f"it holds {len(items):,} images, and the limit is {MAX_IMAGES:,}. Use a part of it.")
    if table is not None:
        warnings += metadata.apply_table(table, str(source.metadata), items, source.group)
    else:
        for path in (path for path in files if path.rpartition("/")[2].lower() == "metadata.csv"):
            # A table inside `images/` or `masks/` is about its neighbours too.
            below = [item for item in items if item.path.startswith(path[: -len("metadata.csv")])] or items
            warnings += metadata.apply_table(read_text(root / path), path, below, source.group)
    items, left_out = detection.settle_unannotated(items, source)
    if source.group:
        metadata.apply_group_pattern(source.group, items)
    detection.give_ids(items)
    return _decoded(root, sorted(items, key=lambda item: item.id), source), len(items), warnings + left_out


def _completed(root: Path, found: list[Path]) -> list[Path]:
    """Of a stage's folder, only the shards that its manifest lists. Others may be of attempts that were cut short."""
    stages = {path: path.parents[2] for path in found if STAGE_SHARD.search(path.relative_to(root).as_posix())}
    listed = [path for path in found if path not in stages]
    for folder in dict.fromkeys(stages.values()):
        manifest = json.loads(file.read_bytes()) if (file := folder / "manifest.json").is_file() else {}
        own = [folder / manifest["attempt"] / name for name in manifest.get("files", ()) if name.startswith("shards/")]
        if not own or not all(map(Path.is_file, own)):
            raise UserError(
                f"the set in {folder.name} lacks its manifest.json or a shard. Copy it whole, once finished."
            )
        listed += own
    return sorted(listed)


def _decoded(root: Path, items: Sequence[Item], source: Source) -> Iterator[Row]:
    def read(item: Item) -> Row | BadFile:
        try:
            return read_row(root, item, source)
        except BadFile as problem:
            return BadFile(str(problem))  # without the traceback, which holds the pixels

    problems = []
    for result in in_threads(read, items):
        if isinstance(result, BadFile):
            problems.append(str(result))
        elif not problems:
            yield result
    refuse(problems, "Mend or remove these files.")


def _is_shard(path: Path) -> bool:
    try:
        return pq.read_schema(path).names == shards.SCHEMA.names
    except pa.ArrowInvalid as error:
        raise UserError(f"{path.name} is corrupt or cut short. Replace or remove it.") from error


def _from_shards(paths: Sequence[Path]) -> Iterator[Row]:
    seen = set()
    for path in paths:
        for batch in pq.ParquetFile(path, page_checksum_verification=True).iter_batches(shards.ROW_GROUP):
            for row in batch.to_pylist():
                if row["id"] in seen:
                    raise UserError(f"two shards hold the id '{row['id']}'. Name the shards of one set only.")
                seen.add(row["id"])
                yield row | {name: row[name] and row[name]["bytes"] for name in shards.PIXELS}
