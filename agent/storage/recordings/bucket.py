"""Recordings in S3, or in any storage that speaks its protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ...config.recordings import BucketSettings
from ...errors import first_line

_CONNECTIONS = 32


class Bucket:
    def __init__(self, settings: BucketSettings) -> None:
        self._bucket, self._prefix = settings.name, settings.prefix
        config = Config(
            connect_timeout=3,
            read_timeout=10,
            retries={"mode": "standard", "total_max_attempts": 2},
            max_pool_connections=_CONNECTIONS,
            defaults_mode="legacy",  # `auto` would ask a cloud's metadata service
            s3={"addressing_style": settings.addressing},
            # Many other vendors refuse the checksums that Amazon added in 2025.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        session = boto3.Session(settings.access_key, settings.secret_key, None, settings.region)
        with _as_os_errors():
            self._client = session.client("s3", endpoint_url=settings.endpoint, config=config)

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._prefix}".rstrip("/")

    def put(self, key: str, content: bytes) -> None:
        with _as_os_errors():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=content)

    def get(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        wanted = {"Range": f"bytes={start}-{end - 1}"} if end else {}
        with _as_os_errors():
            answer = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key, **wanted)
            return bytes(answer["Body"].read())

    def files(self, folder: str) -> dict[str, int]:
        found = self._list(folder, "Contents")
        return {each["Key"].removeprefix(self._prefix): each["Size"] for each in found}

    def folders(self, folder: str) -> list[str]:
        return [each["Prefix"].split("/")[-2] for each in self._list(folder, "CommonPrefixes")]

    def delete(self, key: str) -> None:
        with _as_os_errors():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def _list(self, folder: str, kind: str) -> list[dict[str, Any]]:
        with _as_os_errors():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/", Delimiter="/"
            )
            return [each for page in pages for each in page.get(kind, ())]


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        raise (FileNotFoundError if code == "NoSuchKey" else OSError)(f"S3 said {code}") from None
    except (BotoCoreError, ValueError) as error:
        raise OSError(first_line(error)) from None
