"""Turns a review link's secret into a Caller. `catalog/rights.py` says what such a caller may do."""

from collections.abc import Callable
from dataclasses import replace

from starlette.exceptions import HTTPException

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.limits import RateLimit
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.page_links import ReviewLinks

# A phone that comes back online sends up to 200 cards' answers, and fetches the next cards' media.
REQUESTS_PER_MINUTE = 1200


class ReviewAccess:
    def __init__(self, settings: Settings, allows: Callable[[Caller, str], bool]) -> None:
        """`allows` says whether a caller may use the named tool."""
        self._allows = allows
        self._directory = Directory(settings)
        self._links = ReviewLinks(settings.state_dir)
        # An owner who turns the service's rate limit off, with 0, turns this one off too.
        limit = REQUESTS_PER_MINUTE if settings.rate_limit else 0
        self._requests = RateLimit(limit, "This link was used too often.")

    def caller_for(self, secret: str) -> Caller:
        """The caller behind a review link. Call this once for each request. It stores nothing.

        It raises a 404 if the link is unknown or has ended, and a 429 if the link is used too often.
        """
        caller = self.holder_of(secret)
        if caller is None:
            raise HTTPException(404)
        self._requests.count(caller.name)
        return caller

    def holder_of(self, secret: str) -> Caller | None:
        """The caller behind a review link, or None if the link is unknown or has ended. No request is counted."""
        link = self._links.find(secret)
        if link is None or not self._directory.is_working_key(link.client, link.key_reference):
            return None
        caller = self._directory.caller_named(link.client)
        if caller is None or not self._allows(caller, "review_card"):
            return None
        return replace(caller, is_review_link=True)
