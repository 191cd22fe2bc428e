"""A stand-in for the public internet: every name leads to one HTTPS server on loopback."""

import socket
from contextlib import contextmanager
from ipaddress import ip_address

import trustme
from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp import public_fetch
from tests.support.service import in_thread

NAMES = ("chatgpt.com", "claude.ai", "app.example.org")


class Internet:
    def __init__(self):
        # From a URL to the ASGI app that answers it.
        self.pages = {}
        self.requests = []
        self.lookups = []

    async def app(self, scope, receive, send):
        if scope["type"] == "http":
            request = Request(scope)
            self.requests.append(request)
            await self.pages.get(str(request.url), Response(status_code=404))(scope, receive, send)


@contextmanager
def internet_on_loopback(folder, monkeypatch):
    internet, authority, resolve = Internet(), trustme.CA(), socket.getaddrinfo
    authority.cert_pem.write_to_path(folder / "trusted.pem")
    authority.issue_cert(*NAMES).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "trusted.pem"))
    monkeypatch.setattr(public_fetch, "is_public", lambda address: ip_address(address).is_loopback)
    with in_thread(internet.app, ssl_certfile=folder / "server.pem", interface="asgi3") as url:
        internet.port = int(url.rpartition(":")[2])

        def look_up(host, port, *arguments, **options):
            if host not in ("127.0.0.1", b"127.0.0.1"):
                internet.lookups.append(host)
                port = internet.port
            return resolve("127.0.0.1", port, *arguments, **options)

        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        yield internet
