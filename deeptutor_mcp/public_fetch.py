"""The one way to fetch an address that someone else chose. It never reaches this machine or its network."""

import asyncio
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address, ip_network
from typing import BinaryIO
from urllib.parse import urljoin

import httpx
from cachetools import TTLCache

from deeptutor_mcp import __version__
from deeptutor_mcp.transport import response_to

MAX_URL_CHARS = 4000
FETCHES_PER_MINUTE = 60
FETCHES_PER_REQUESTER = 10
MAX_ADDRESSES_TRIED = 3
MAX_REDIRECTS = 5

# All of IPv6's public space. Addresses outside it can embed a private IPv4 address.
_GLOBAL_UNICAST = ip_network("2000::/3")
# Special-use blocks (RFC 6890 and later) that some Python versions call global.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20")))


class FetchError(Exception):
    """The message completes "The address ...". It never holds the address, which may be a secret."""


@dataclass(frozen=True)
class Fetched:
    headers: httpx.Headers
    body: bytes
    # Where the body was found, after any redirects.
    url: str = ""


class _RedirectError(FetchError):
    def __init__(self, status: int, location: str) -> None:
        super().__init__(f"answers with HTTP {status}")
        self.location = location


def is_public(address: str) -> bool:
    ip = ip_address(address)
    is_routed = ip.is_global and not ip.is_multicast and (ip.version == 4 or ip in _GLOBAL_UNICAST)
    return is_routed and not any(ip in block for block in _SPECIAL)


def checked_url(url: str) -> httpx.URL:
    """Parse the address. It raises unless that is a plain HTTPS address with no credentials."""
    if len(url) > MAX_URL_CHARS:
        raise FetchError(f"is longer than {MAX_URL_CHARS} characters")
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError):
        raise FetchError("is not a URL") from None
    if parsed.scheme != "https" or not re.fullmatch(rb"[a-z0-9:][a-z0-9_.:-]*", parsed.raw_host):
        raise FetchError("must begin with https:// and a host name")
    if parsed.userinfo:
        raise FetchError("must not hold a user name or password")
    if parsed.port is not None and not 0 < parsed.port < 65536:
        raise FetchError("has no valid port")
    return parsed


class PublicFetcher:
    def __init__(self) -> None:
        # The number of fetches for each requester, and the total under the key None. Each count is a one-item list that
        # is changed in place, because assigning to the cache would restart the entry's minute.
        self._counts: TTLCache[str | None, list[int]] = TTLCache(4 * FETCHES_PER_MINUTE, 60)
        # A slow name server would otherwise hold the threads that look up DeepTutor.
        self._lookups = ThreadPoolExecutor(4, "lookup")

    async def fetch(
        self,
        url: str,
        *,
        requester: str,
        max_bytes: int,
        seconds: float,
        redirects: int = 0,
        into: BinaryIO | None = None,
    ) -> Fetched:
        """GET the address, and raise unless it answers 200. No proxy or credential is used, and redirects are checked.

        With `into`, the body goes to that file.
        """
        parsed = checked_url(url)
        self._count(requester)
        try:
            async with asyncio.timeout(seconds):
                for _ in range(redirects):
                    try:
                        return await self._fetch_once(parsed, max_bytes, seconds, into)
                    except _RedirectError as moved:
                        parsed = checked_url(moved.location)
                return await self._fetch_once(parsed, max_bytes, seconds, into)
        except TimeoutError:
            raise FetchError(f"gave no whole answer in {seconds:g} s") from None
        except httpx.ConnectError:
            raise FetchError("takes no connection, or has no valid certificate") from None
        except (httpx.HTTPError, OSError, ValueError):
            raise FetchError("broke the connection") from None

    async def _fetch_once(self, url: httpx.URL, max_bytes: int, seconds: float, into: BinaryIO | None) -> Fetched:
        *others, last = (await self._public_addresses(url))[:MAX_ADDRESSES_TRIED]
        trust = await asyncio.to_thread(ssl.create_default_context)
        get = partial(_get, url, trust, max_bytes, into)
        for address in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await get(address, connect_seconds=min(10, seconds / MAX_ADDRESSES_TRIED))
        return await get(last, connect_seconds=None)

    def _count(self, requester: str) -> None:
        """Count a fetch, or raise if the requester or the whole service has had its share for this minute."""
        for who, most in ((requester, FETCHES_PER_REQUESTER), (None, FETCHES_PER_MINUTE)):
            if self._counts.get(who, [0])[0] >= most:
                raise FetchError("was not fetched, because too many were in the last minute")
        for who in (requester, None):
            self._counts.setdefault(who, [0])[0] += 1

    async def _public_addresses(self, url: httpx.URL) -> list[tuple[str, int]]:
        """The host's IP addresses and ports, IPv4 first. It raises unless every one of them is public."""
        look_up = partial(socket.getaddrinfo, url.raw_host.decode(), url.port or 443, type=socket.SOCK_STREAM)
        try:
            records = await asyncio.get_running_loop().run_in_executor(self._lookups, look_up)
        except (OSError, UnicodeError):
            records = []
        addresses = [(str(record[4][0]), int(record[4][1])) for record in records]
        # An unknown name and a private address get the same message, so nobody learns which names this network has.
        if not addresses or not all(is_public(host) for host, _ in addresses):
            raise FetchError("does not lead to a public host")
        # Many home networks announce IPv6 and do not carry it.
        return sorted(addresses, key=lambda address: ":" in address[0])


async def _get(
    url: httpx.URL,
    trust: ssl.SSLContext,
    max_bytes: int,
    into: BinaryIO | None,
    address: tuple[str, int],
    connect_seconds: float | None,
) -> Fetched:
    """GET the URL from the IP address that was checked, because a second lookup could give another."""
    request = httpx.Request(
        "GET",
        url.copy_with(host=address[0], port=address[1]),
        headers={
            "Host": url.netloc.decode(),
            "User-Agent": f"deeptutor-mcp/{__version__}",
            "Accept": "*/*",
            "Accept-Encoding": "identity",
        },
        extensions={"sni_hostname": url.raw_host.decode(), "timeout": {"connect": connect_seconds}},
    )
    async with httpx.AsyncHTTPTransport(verify=trust) as transport, response_to(request, transport) as response:
        if response.has_redirect_location:
            raise _RedirectError(response.status_code, urljoin(str(url), response.headers["location"]))
        if response.status_code != 200:
            raise FetchError(f"answers with HTTP {response.status_code}")
        body = bytearray()
        async for chunk in response.aiter_raw():
            if response.num_bytes_downloaded > max_bytes:
                raise FetchError(f"sends more than {max_bytes:,} bytes")
            if into is None:
                body += chunk
            else:
                await asyncio.to_thread(into.write, chunk)
        return Fetched(response.headers, bytes(body), str(url))
