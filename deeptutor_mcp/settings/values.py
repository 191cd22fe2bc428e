"""The kinds of value that settings take. Each check's message completes "<VARIABLE> ..."."""

import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator
from pydantic_settings import NoDecode

LOOPBACK_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]{0,252}))(?::[0-9]{1,5})?")


def host_of(authority: str) -> str | None:
    """The host in `name`, `name:port` or `[v6]:port`; None for anything else."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2]).removesuffix(".") if match else None


def check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be an IANA time zone such as Europe/Berlin or UTC") from None
    return name


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.port != 0 and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        usable = False
    if usable and "@" in parts.netloc:
        raise ValueError("must not hold a user name or password")
    if not usable or not host_of(parts.netloc) or "?" in url or "#" in url:
        raise ValueError("must be an address such as http://127.0.0.1:8001, with no query")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def _host_name(entry: str) -> str:
    # People paste the whole URL that they gave their client.
    authority = entry.split("://", 1)[-1].split("/", 1)[0]
    try:
        host = host_of(authority.encode("idna").decode())
    except UnicodeError:
        host = None
    if host is None:
        raise ValueError("must hold host names such as tutor.example.org, separated by commas, with no wildcard")
    return host


def _comma_separated(value: object) -> object:
    if isinstance(value, str):
        return tuple(entry.strip() for entry in re.split("[,，]", value) if entry.strip())
    return value


def _home_expanded(path: Path) -> Path:
    try:
        if b"\0" in os.fsencode(path):
            raise ValueError("must be a file path")
        return path.expanduser()
    except UnicodeError:
        raise ValueError("has characters that this locale cannot put in a path; use a UTF-8 locale") from None
    except RuntimeError:
        raise ValueError("names a home folder that does not exist") from None


TimeZone = Annotated[str, AfterValidator(check_timezone)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
HostName = Annotated[str, AfterValidator(_host_name)]
HostNames = Annotated[tuple[HostName, ...], NoDecode, BeforeValidator(_comma_separated)]
LocalPath = Annotated[Path, AfterValidator(_home_expanded)]
