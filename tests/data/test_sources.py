"""Folders, archives, S3, downloads and shards."""

import hashlib
import io
import os
import shutil
import ssl
import subprocess
import tarfile
import threading
import urllib.request
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest

from orchestrator import api
from orchestrator.datasets import archives
from tests.helpers import frame, imported, save, save_pairs
from trainables.errors import UserError


def digests(rows):
    return {id: (row["digest"], row["group"]) for id, row in rows.items()}


@pytest.fixture
def expected(root, load):
    save_pairs(root)
    save(root / "metadata.csv", "file_name,group\n1,a\n2,a\n3,b")
    save(root / "__MACOSX/images/._1.png", "junk")
    return digests(load())


def packed(root, kind="zip"):
    return Path(shutil.make_archive(root.parent / "packed", kind, root.parent, root.name))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_equals_its_folder(root, load, expected, kind):
    assert digests(load(packed(root, kind))) == expected


def test_s3_folders_and_archives(root, load, expected, s3, bucket):
    for file in (path for path in root.rglob("*") if path.is_file()):
        s3.upload_file(str(file), bucket, f"sets/a/{file.relative_to(root)}")
    s3.upload_file(str(packed(root)), bucket, "sets/a.zip")
    assert digests(load(f"s3://{bucket}/sets/a")) == digests(load(f"s3://{bucket}/sets/a.zip")) == expected
    with pytest.raises(UserError, match="nothing at this address"):
        load(f"s3://{bucket}/sets/b")


def test_shards_are_a_source_and_open_in_pandas(load, expected, tmp_path):
    (shards,) = (tmp_path / "store").glob("dataset/*/*/shards")
    assert list(pd.read_parquet(shards)["id"]) == ["1", "2", "3"]
    assert digests(imported(shards.parent.parent, tmp_path / "other")[0]) == expected


def test_an_edit_that_keeps_length_and_date_is_noticed(root, load):
    save_pairs(root, "images/{}.bmp", numbers=[1])
    before, stat = load()["1"]["digest"], (root / "images/1.bmp").stat()
    os.utime(save(root / "images/1.bmp", frame(2)[0]), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert load()["1"]["digest"] != before


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `tmp_path` over HTTPS on loopback, and lists the requests."""
    key, certificate, requests = tmp_path / "key.pem", tmp_path / "certificate.pem", []
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*command, *subject], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr(urllib.request, "_opener", None)  # it keeps the certificates of its first use
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        http.socket = context.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{http.server_port}", requests
        http.shutdown()


def test_an_archive_is_fetched_once_and_checked(root, load, expected, server, tmp_path):
    (address, requests), checksum = server, hashlib.sha256(packed(root).read_bytes()).hexdigest()
    with pytest.raises(UserError, match=f"its SHA-256 is {checksum}"):
        load(f"{address}/packed.zip", sha256="0" * 64)
    for store in ("first", "first", "second"):
        assert digests(imported(f"{address}/packed.zip", tmp_path / store, sha256=checksum)[0]) == expected
    assert requests == ["/packed.zip"] * 2
    with pytest.raises(UserError, match="cannot download it: HTTP Error 404"):
        load(f"{address}/absent.zip")


def test_the_starter_study_plans_from_its_archive(drawn, server, tmp_path):
    shutil.make_archive(tmp_path / "kvasir-seg", "zip", drawn.parent, drawn.name)
    api.init(study := tmp_path / "study.yaml")
    assert "https://datasets.simula.no/downloads/kvasir-seg.zip" in study.read_text()
    study.write_text(study.read_text().replace("https://datasets.simula.no/downloads", server[0]))
    assert len(api.plan(study, tmp_path / "store").cells) == 12


@pytest.mark.parametrize("name", ["../escaped.png", "/escaped.png", "a/../../escaped.png", "..\\escaped.png"])
def test_a_zip_cannot_write_outside_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("fine.png", "x")
        archive.writestr(name, "x")
    (out := tmp_path / "out").mkdir()
    with pytest.raises(UserError, match="outside its folder"):
        archives.unpack(tmp_path / "bad.zip", out)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["bad.zip", "out"]


def test_a_tar_with_a_link_or_a_vast_entry_is_refused_before_it_is_read(tmp_path, load):
    link, vast = tarfile.TarInfo("images"), tarfile.TarInfo("vast.png")
    link.type, link.linkname, vast.size = tarfile.SYMTYPE, str(tmp_path), 2**32
    for entry, message in ((link, "is a link"), (vast, "unpacks to more than")):
        (tmp_path / "bad.tar").write_bytes(entry.tobuf() + bytes(1024))
        with pytest.raises(UserError, match=message):
            load(tmp_path / "bad.tar")


def test_a_truncated_archive_is_refused(root, load, expected):
    archive = packed(root)
    archive.write_bytes(io.BytesIO(archive.read_bytes()).read(2000))
    with pytest.raises(UserError, match="cannot unpack"):
        load(archive)


def test_a_stages_folder_is_a_source_only_with_its_manifest(drawn, tmp_path):
    imported(drawn, tmp_path / "first")
    (stage,) = (tmp_path / "first/dataset").iterdir()
    shutil.copytree(next(stage.glob("*/")), stage / ("0" * 12))  # an attempt that lost
    assert len(imported(stage, tmp_path / "second")[0]) == 60
    (stage / "manifest.json").unlink()
    with pytest.raises(UserError, match="lacks its manifest"):
        imported(stage, tmp_path / "second")
