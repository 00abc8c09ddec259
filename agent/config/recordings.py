"""The environment variables that say where recordings are kept."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import SetupError
from .environment import setting

RECORDINGS = "NEVERMUTE_RECORDINGS"

_ENDPOINT, _ADDRESSING = "NEVERMUTE_S3_ENDPOINT", "NEVERMUTE_S3_ADDRESSING"
_KEYS = ("NEVERMUTE_S3_ACCESS_KEY", "NEVERMUTE_S3_SECRET_KEY")
_FORMS = "a folder's full path, or s3://BUCKET/FOLDER"


@dataclass(frozen=True, slots=True)
class BucketSettings:
    name: str
    prefix: str
    """It is empty, or ends with a slash."""
    endpoint: str | None
    """None for Amazon's."""
    region: str
    addressing: str
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)


def chosen_place() -> BucketSettings | Path | None:
    """None stands for the data directory."""
    if not (place := setting(RECORDINGS)):
        return None
    if place.lower().startswith("s3://"):
        return _bucket(place[len("s3://") :])
    if not (folder := Path(place).expanduser()).is_absolute():
        raise SetupError(f"{RECORDINGS} must be {_FORMS}")
    return folder


def is_place_known() -> bool:
    """Machines that share PostgreSQL each have their own data directory, so it will not do."""
    return bool(setting(RECORDINGS) or not setting("NEVERMUTE_DATABASE_URL"))


def check_place() -> None:
    if not is_place_known():
        raise SetupError(
            "with PostgreSQL, every web server must be able to play and erase each recording; "
            f"set {RECORDINGS} to a place that they all share: {_FORMS}"
        )
    chosen_place()


def _bucket(path: str) -> BucketSettings:
    name, *folders = [each for each in path.split("/") if each] or [""]
    endpoint, addressing = setting(_ENDPOINT), setting(_ADDRESSING).lower() or "auto"
    if not name or not set(name).isdisjoint(":@? "):
        raise SetupError(f"{RECORDINGS} must be {_FORMS}")
    if not find_spec("boto3"):
        raise SetupError(f"{RECORDINGS} needs the `s3` extra: pip install 'nevermute[s3]'")
    if missing := [key for key in _KEYS if not setting(key)]:
        raise SetupError(f"{RECORDINGS} names a bucket, so set {' and '.join(missing)}")
    if endpoint and urlsplit(endpoint).scheme not in ("http", "https"):
        raise SetupError(f"{_ENDPOINT} must begin with https:// or http://")
    if addressing not in ("auto", "path", "virtual"):
        raise SetupError(f"{_ADDRESSING} must be auto, path or virtual")
    prefix = "".join(f"{each}/" for each in folders)
    region = setting("NEVERMUTE_S3_REGION").lower() or "us-east-1"
    return BucketSettings(name, prefix, endpoint or None, region, addressing, *map(setting, _KEYS))
