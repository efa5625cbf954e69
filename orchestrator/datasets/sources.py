"""Where a source's files are. Each kind can name its content cheaply, and turn into a local folder."""

import base64
import hashlib
import http.client
import os
import re
import shutil
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from platformdirs import user_cache_path

from infra.records import digest
from orchestrator.datasets import archives
from orchestrator.datasets.layouts.names import IMAGE_SUFFIXES
from orchestrator.datasets.problems import refuse
from orchestrator.watching import Watcher
from trainables.errors import UserError

RELEVANT_SUFFIXES = (*IMAGE_SUFFIXES, ".csv", ".txt", ".names", ".json", ".xml", ".yaml", ".yml", ".parquet")


@dataclass(frozen=True)
class Located:
    content: str
    """Changes whenever a file does."""
    opened: Callable[[], AbstractContextManager[Path]]


def locate(source: str, base: Path, sha256: str | None, watcher: Watcher) -> Located | None:
    """None if a local path is absent."""
    if source.startswith("s3://"):
        return _on_s3(source, sha256, watcher)
    if source.startswith(("https://", "http://")):
        return _archive(_downloaded(source, sha256, watcher), sha256)
    if "://" in source:
        raise UserError("a source is a folder, a zip or tar, an s3:// address or an https:// archive.")
    path = base / Path(source).expanduser()
    if path.is_file():
        return _archive(path, sha256)
    if not path.is_dir():
        return None
    _refuse_checksum(sha256)
    names = files_in(path)
    with ThreadPoolExecutor() as pool:
        hashes = pool.map(lambda at: [_sha256(path / name) for name in names[at : at + 64]], range(0, len(names), 64))
        return Located(digest([names, list(hashes)]), lambda: nullcontext(path))


def visible_files(folder: Path) -> dict[str, Path]:
    """All that are not hidden, whatever their kind."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path): folder / path for path in paths if all(map(_is_visible, path.parts))}


def digest_of_files(files: dict[str, Path]) -> str:
    return digest([[name, _sha256(file)] for name, file in files.items()])


def pictures_in(path: Path) -> tuple[Path, list[str]]:
    """A folder and the pictures below it. A file stands for itself."""
    if path.is_file():
        return path.parent, [path.name]
    return path, [name for name in files_in(path) if name.lower().endswith(IMAGE_SUFFIXES)]


def files_in(folder: Path) -> list[str]:
    """Relative paths of all that could be data, without hidden files or a store that lies among them."""
    found: list[str] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        loops = here.is_symlink() and here.resolve() in (above.resolve() for above in here.parents)
        if loops or "store.json" in files:
            folders.clear()
            continue
        folders[:] = filter(_is_visible, folders)
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        found += [prefix + name for name in files if _is_data(name)]
        if len(found) > archives.MAX_FILES:
            raise UserError(f"it holds more than {archives.MAX_FILES:,} files. Name the data set's own folder.")
    refuse(
        [f"{path!a} has a name that is not UTF-8" for path in found if re.search("[\ud800-\udfff]", path)],
        "Rename them.",
    )
    return sorted(found)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _is_data(path: str) -> bool:
    return path.lower().endswith(RELEVANT_SUFFIXES) and all(map(_is_visible, path.split("/")))


def _sha256(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:
            hashed = hashlib.sha256()  # `file_digest` would clear a large buffer for each small file
            while block := file.read(2**18):
                hashed.update(block)
            return hashed.hexdigest()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error


def _verified(archive: Path, expected: str | None) -> str:
    actual = _sha256(archive)
    if expected and actual != expected:
        raise UserError(f"its SHA-256 is {actual}, not {expected}. Get a good copy, or correct `sha256`.")
    return actual


def _refuse_checksum(sha256: str | None) -> None:
    if sha256:
        raise UserError("`sha256` checks an archive, and this is a folder. Remove it.")


@contextmanager
def _filled_folder(fill: Callable[[Path], None]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="source-") as folder:
        fill(Path(folder))
        yield Path(folder)


def _archive(path: Path, sha256: str | None) -> Located:
    return Located(_verified(path, sha256), lambda: _filled_folder(lambda folder: archives.unpack(path, folder)))


def _on_s3(uri: str, sha256: str | None, watcher: Watcher) -> Located:
    from infra.s3 import S3Store

    parent, _, name = uri.rstrip("/").rpartition("/")
    if parent != "s3:/" and (version := S3Store(parent).version(name)):

        def fetch_archive(folder: Path) -> None:
            with tempfile.NamedTemporaryFile() as file:
                S3Store(parent).download(name, Path(file.name))
                _verified(Path(file.name), sha256)
                archives.unpack(Path(file.name), folder)

        return Located(digest([version, sha256]), lambda: _filled_folder(fetch_archive))

    _refuse_checksum(sha256)
    bucket = S3Store(uri.rstrip("/"))
    versions = bucket.versions("")
    stores = tuple(path.removesuffix("store.json") for path in versions if path.endswith("/store.json"))
    versions = {path: version for path, version in versions.items() if _is_data(path) and not path.startswith(stores)}
    if not versions:
        raise UserError("there is nothing at this address. Check the bucket and the path.")

    def fetch_files(folder: Path) -> None:
        with ThreadPoolExecutor(16) as pool:
            fetched = pool.map(lambda path: bucket.download(path, folder / path.lstrip("/")), versions)
            for done, _ in enumerate(fetched, 1):
                watcher.progress(f"fetch {uri}", done, len(versions))

    return Located(digest(versions), lambda: _filled_folder(fetch_files))


def _downloaded(url: str, sha256: str | None, watcher: Watcher) -> Path:
    """Fetched once. Only a whole archive that passes its checksum enters the cache."""
    address = urlsplit(url)
    if address.scheme == "http" and not sha256 and address.hostname not in ("127.0.0.1", "localhost", "::1"):
        raise UserError("http:// does not protect a download. Use https://, or give its `sha256`.")
    request = urllib.request.Request(address._replace(netloc=address.netloc.rpartition("@")[2]).geturl())
    if "@" in address.netloc:  # urllib would take the password for a port, and quote it in its error
        login = base64.b64encode(unquote(address.netloc.rpartition("@")[0]).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {login}")
    target = user_cache_path("polyplab") / "downloads" / digest([url, sha256])
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft, room = Path(folder, "archive"), min(archives.MAX_BYTES, shutil.disk_usage(folder).free)
        try:
            with urllib.request.urlopen(request, timeout=60) as response, draft.open("wb") as file:
                total = int(response.headers.get("Content-Length", 0))
                while chunk := response.read(2**20):
                    file.write(chunk)
                    if max(total, file.tell()) > room:
                        raise OSError(f"it is larger than the {room / 2**30:.0f} GiB that there is room for")
                    watcher.progress(f"fetch {Path(address.path).name}", file.tell(), total)
                if file.tell() < total:
                    raise OSError("the connection ended early")
                if response.headers.get_content_type() == "text/html":
                    raise OSError("the server sent a web page, not an archive")
        except (OSError, http.client.HTTPException) as error:
            raise UserError(
                f"cannot download it: {error}. Try again, or fetch it yourself and name the file."
            ) from error
        _verified(draft, sha256)
        return draft.replace(target)
