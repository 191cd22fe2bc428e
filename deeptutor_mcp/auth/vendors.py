"""What is known of the hosted clients."""

from pydantic import AnyUrl

POKE_HEADER = "X-Poke-User-Id"
ORIGINS = ("https://chatgpt.com", "https://claude.ai", "https://poke.com")


def sends_header(redirect_uri: AnyUrl, header: str) -> bool | None:
    """Whether the app with that return address sends the client id header. None for an app that is not known."""
    if redirect_uri.host == "poke.com":
        return header.lower() == POKE_HEADER.lower()
    if redirect_uri.scheme == "https" and redirect_uri.host in ("chatgpt.com", "claude.ai"):
        return False
    return None
