"""The kinds of value that settings take. Each check's message completes "<VARIABLE> ..."."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import tzlocal
from pydantic import AfterValidator, BeforeValidator

LOOPBACK_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})
POKE_HEADER = "X-Poke-User-Id"
WORKSPACE_ID = "[A-Za-z0-9_-]{1,100}"

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]{0,252}))(?::[0-9]{1,5})?")


def host_of(authority: str) -> str | None:
    """Return the host in `name`, `name:port` or `[v6]:port`, or None for anything else."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2]).removesuffix(".") if match else None


def bracket_ipv6(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def is_on_loopback(url: str) -> bool:
    return urlsplit(url).hostname in LOOPBACK_HOSTS


def check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be an IANA time zone such as Europe/Berlin or UTC") from None
    return name


def machine_timezone() -> str:
    """Return the machine's time zone, or UTC if it names none."""
    try:
        return check_timezone(tzlocal.get_localzone_name() or "")
    except (LookupError, ValueError, OSError):
        return "UTC"


def _time_of_day(value: object) -> str:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3])(?::([0-5][0-9]))?", str(value))
    if match is None:
        raise ValueError("must be an hour from 0 to 23, or a time such as 04:00")
    return f"{int(match[1]):02}:{match[2] or '00'}"


def check_web_address(url: str) -> str:
    """Return the address with its host in lower case and no final slash."""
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


def check_host_name(entry: str) -> str:
    """Return the host name alone. People paste the whole URL that they gave their client."""
    authority = entry.split("://", 1)[-1].split("/", 1)[0]
    try:
        host = host_of(authority.encode("idna").decode())
    except UnicodeError:
        host = None
    if host is None:
        raise ValueError("must hold host names such as tutor.example.org, separated by commas, with no wildcard")
    return host


def _require_https(url: str) -> str:
    if urlsplit(url).scheme != "https" and not is_on_loopback(url):
        raise ValueError("must begin with https://, unless it is on loopback")
    return url


def _bare_origin(url: str) -> str:
    parts = urlsplit(url)
    if parts.path not in ("", "/mcp"):
        raise ValueError("must be an address with no path, such as https://tutor.example.org")
    return _page_origin(url)


def _page_origin(entry: str) -> str:
    """Return the origin as a browser sends it. People paste a page's whole address."""
    match = re.fullmatch(r"([a-z][a-z0-9+.-]*)://([^/?#]+).*", entry.lower())
    if match is None or host_of(match[2]) is None:
        raise ValueError("must hold origins such as https://app.example.org, separated by commas, with no wildcard")
    scheme, authority = match.groups()
    default_port = {"https": ":443", "http": ":80"}.get(scheme, "")
    return f"{scheme}://{authority.removesuffix(default_port)}"


def _key_set_address(url: str) -> str:
    """Check the address of a gateway's keys. Unlike other addresses it is kept exactly as given, with any query."""
    _require_https(check_web_address(url.partition("?")[0]))
    return url


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name) or name.lower() in ("authorization", "cookie"):
        raise ValueError("must be the name of a header of its own, such as X-Poke-User-Id")
    return name


def _command_line(text: str) -> str:
    try:
        shlex.split(text)
    except ValueError:
        raise ValueError("has an unclosed quote") from None
    return text


def split_commas(text: str) -> tuple[str, ...]:
    return tuple(entry.strip() for entry in re.split("[,，]", text) if entry.strip())


def _comma_separated(value: object) -> object:
    return split_commas(value) if isinstance(value, str) else value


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
TimeOfDay = Annotated[str, BeforeValidator(_time_of_day)]
WebAddress = Annotated[str, AfterValidator(check_web_address)]
HostName = Annotated[str, AfterValidator(check_host_name)]
PublicOrigin = Annotated[WebAddress, AfterValidator(_require_https), AfterValidator(_bare_origin)]
# People paste the whole MCP URL.
LocalOrigin = Annotated[WebAddress, AfterValidator(lambda url: "/".join(url.split("/")[:3]))]
PageOrigin = Annotated[str, AfterValidator(_page_origin)]
KeySetAddress = Annotated[str, AfterValidator(_key_set_address)]
CommandLine = Annotated[str, AfterValidator(_command_line)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
_Item = TypeVar("_Item")
CommaSeparated = Annotated[tuple[_Item, ...], BeforeValidator(_comma_separated)]
LocalPath = Annotated[Path, AfterValidator(_home_expanded)]
