"""Reads a request's credentials and its sender's address."""

import contextlib
from ipaddress import IPv6Address, IPv6Network, ip_address

from starlette.requests import Request

from deeptutor_mcp.auth.credential import CLIENT_ID
from deeptutor_mcp.auth.sign_in import Presented
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import host_of


def presented_by(request: Request, settings: Settings) -> Presented:
    headers = request.headers
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    client_ids = headers.getlist(settings.client_id_header)
    at_gateway = settings.gateway_host and host_of(headers["host"]) == settings.gateway_host
    return Presented(
        address=address_of(request, settings),
        client_id=client_ids[0] if len(client_ids) == 1 and CLIENT_ID.fullmatch(client_ids[0]) else None,
        bearer=bearer.strip() if scheme.lower() == "bearer" else None,
        url_key=request.path_params.get("key"),
        assertion=headers.get(settings.gateway_header) if at_gateway else None,
    )


def address_of(request: Request, settings: Settings) -> str:
    """The address that limits are counted against. For IPv6 it is the /64, all of which one machine can have."""
    peer = request.client.host if request.client else "local"
    try:
        address = ip_address(peer)
    except ValueError:
        return peer
    forwarded = request.headers.getlist(settings.address_header)
    if forwarded and any(address in network for network in settings.trusted_proxies):
        # The proxy itself wrote the last entry; the client may have written those before it.
        with contextlib.suppress(ValueError):
            address = ip_address(forwarded[-1].rpartition(",")[2].strip()[:45])
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)
