"""The store on S3 and compatible servers. The AWS_* variables give endpoint and credentials."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    ReadTimeoutError,
    ResponseStreamingError,
)
from platformdirs import user_cache_path

from infra.errors import SetupError
from infra.store import Store

PATIENCE = Config(retries={"mode": "standard", "max_attempts": 10}, connect_timeout=10, max_pool_connections=32)
TRIES = 5


class S3Store(Store):
    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.local_folder = user_cache_path("polyplab") / hashlib.sha256(uri.encode()).hexdigest()[:16]
        self._bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        self._prefix = prefix and f"{prefix}/"
        with self._explained():
            self._client = boto3.Session().client("s3", config=PATIENCE)

    def read(self, path: str) -> bytes | None:
        with self._explained():
            for tries_left in reversed(range(TRIES)):
                try:
                    return self._client.get_object(Bucket=self._bucket, Key=self._prefix + path)["Body"].read()
                except self._client.exceptions.NoSuchKey:
                    break
                except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):  # botocore retries no body
                    if not tries_left:
                        raise
        return None

    def write(self, path: str, content: bytes) -> None:
        with self._explained():
            self._client.upload_fileobj(io.BytesIO(content), self._bucket, self._prefix + path)

    def create(self, path: str, content: bytes) -> None:
        with self._explained():
            for tries_left in reversed(range(TRIES)):
                try:
                    self._client.put_object(Bucket=self._bucket, Key=self._prefix + path, Body=content, IfNoneMatch="*")
                    return
                except ClientError as error:
                    code = error.response["Error"]["Code"]
                    if code == "PreconditionFailed":
                        return
                    # A conflict means that another write was under way, and may yet have failed.
                    if code != "ConditionalRequestConflict" or not tries_left:
                        raise

    def list(self, folder: str) -> list[str]:
        return sorted(self.versions(folder))

    def versions(self, folder: str) -> dict[str, str]:
        """For each file below a folder, a tag that changes with its content."""
        return self._tags(folder and f"{folder}/")

    def version(self, path: str) -> str | None:
        return self._tags(path, Delimiter="/").get(path)

    def _tags(self, start: str, **options: str) -> dict[str, str]:
        with self._explained():
            paginator = self._client.get_paginator("list_objects_v2")
            pages = paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + start, **options)
            items = [item for page in pages for item in page.get("Contents", [])]
        return {item["Key"].removeprefix(self._prefix): item["ETag"] for item in items}

    def download(self, path: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._client.download_file(self._bucket, self._prefix + path, str(target))

    def delete(self, path: str) -> None:
        with self._explained():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, Boto3Error, ClientError) as error:
            raise SetupError(
                f"Cannot use {self.uri}: {error}\nCheck that the bucket exists, and the AWS_* variables."
            ) from error
