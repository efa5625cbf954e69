"""The store on S3 and compatible servers. The AWS_* variables give endpoint and credentials."""

import hashlib
import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error, RetriesExceededError
from botocore import exceptions
from botocore.config import Config
from platformdirs import user_cache_path
from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_after_delay, wait_random_exponential

from infra.errors import StoreError
from infra.store import File, Store

CLIENT = Config(retries={"mode": "standard", "total_max_attempts": 2}, connect_timeout=10, max_pool_connections=32)
OUTAGE_SECONDS, LONGEST_PAUSE, FIRST_TRIES = 300, 10, 3
BROKEN_LINE = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
# A conflict means that another conditional write was under way, and may yet have failed.
PASSING_CODES = ("ConditionalRequestConflict", "RequestTimeout", "SlowDown", "TooManyRequests")


def _code(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _may_pass(error: BaseException) -> bool:
    """Denied access, or a bucket that is not there, fails at once."""
    if isinstance(error, exceptions.ClientError):
        return error.response["ResponseMetadata"].get("HTTPStatusCode", 0) >= 500 or _code(error) in PASSING_CODES
    return isinstance(error, (*BROKEN_LINE, RetriesExceededError))


class S3Store(Store):
    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.local_folder = user_cache_path("polyplab") / hashlib.sha256(uri.encode()).hexdigest()[:16]
        self._bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        self._prefix = prefix and f"{prefix}/"
        self._client = self._tried(lambda: boto3.Session().client("s3", config=CLIENT))
        self.has_answered = False

    def read(self, path: str) -> bytes | None:
        return self._tried(lambda: self._client.get_object(**self._at(path))["Body"].read(), ignored="NoSuchKey")

    def write(self, path: str, content: bytes) -> None:
        self._tried(lambda: self._client.upload_fileobj(io.BytesIO(content), **self._at(path)))

    def create(self, path: str, content: bytes) -> None:
        put = self._client.put_object
        self._tried(lambda: put(**self._at(path), Body=content, IfNoneMatch="*"), ignored="PreconditionFailed")

    def files(self, folder: str) -> dict[str, File]:
        items = self._items(folder and f"{folder}/")
        return {path: File(item["Size"], item["LastModified"].timestamp()) for path, item in items.items()}

    def versions(self, folder: str) -> dict[str, str]:
        """For each file below a folder, a tag that changes with its content."""
        return {path: item["ETag"] for path, item in self._items(folder and f"{folder}/").items()}

    def version(self, path: str) -> str | None:
        return self._items(path, Delimiter="/").get(path, {}).get("ETag")

    def download(self, path: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        self._tried(lambda: self._client.download_file(**self._at(path), Filename=str(target)))

    def delete(self, path: str) -> None:
        self._tried(lambda: self._client.delete_object(**self._at(path)))

    def tidy(self, folders: Iterable[str]) -> None:
        """S3 has no folders."""

    def _at(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + path}

    def _items(self, start: str, **options: str) -> dict[str, Any]:
        paginator = self._client.get_paginator("list_objects_v2")
        pages = self._tried(
            lambda: list(paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + start, **options))
        )
        return {item["Key"].removeprefix(self._prefix): item for page in pages for item in page.get("Contents", [])}

    def _tried(self, call: Callable[[], Any], ignored: str | None = None) -> Any:
        """botocore's own retries end within a minute, and never cover a body that breaks off."""
        patience = stop_after_delay(OUTAGE_SECONDS) if self.has_answered else stop_after_attempt(FIRST_TRIES)
        pauses = wait_random_exponential(0.25, LONGEST_PAUSE)
        try:
            answer = Retrying(stop=patience, wait=pauses, retry=retry_if_exception(_may_pass), reraise=True)(call)
        except (exceptions.BotoCoreError, exceptions.ClientError, Boto3Error, ValueError) as error:
            if not (isinstance(error, exceptions.ClientError) and _code(error) == ignored):
                self.has_answered = False  # what cleans up after this must not wait as long again
                raise StoreError(
                    f"Cannot use {self.uri}: {error}\nCheck that the bucket exists, and the AWS_* variables."
                ) from error
            answer = None
        self.has_answered = True
        return answer
