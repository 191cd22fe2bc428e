"""Turns the secret of a progress link or a review link into a Caller, and lets the two pages lead to each other.

Each page leaves its own secret in a cookie that only the other page is sent. So a browser that has opened both pages
can go from one to the other, and neither link can be had from the other.
"""

from dataclasses import replace
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.caller import ALL_TOOLS, Caller
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.links import Links, ProgressLink, ReviewLink
from deeptutor_mcp.tools import CATALOG

PageName = Literal["progress", "review"]

# Browsers keep no cookie for longer.
COOKIE_SECONDS = 400 * 86400
_OTHER_PAGE = {"progress": "review", "review": "progress"}


class PageLinks:
    def __init__(self, settings: Settings) -> None:
        self._public_origins = settings.public_origins
        self._directory = Directory(settings)
        self._links = Links(settings.state_dir)

    def holder_of(self, page: PageName, secret: str) -> Caller | None:
        """The caller behind a link to that page, or None if the link is unknown or has ended. Nothing is stored."""
        return self._reviewer(secret) if page == "review" else self._reader_of_progress(secret)

    def _reviewer(self, secret: str) -> Caller | None:
        """The caller behind a review link, or None if the link no longer works. `catalog/rights.py` limits it."""
        link = self._links.find(ReviewLink, secret)
        if link is None or not self._directory.is_working_key(link.client, link.key_reference):
            return None
        caller = self._directory.caller_named(link.client)
        if caller is None or not CATALOG.allows(caller, "review_card"):
            return None
        return replace(caller, is_review_link=True)

    def _reader_of_progress(self, secret: str) -> Caller | None:
        link = self._links.find(ProgressLink, secret)
        caller = self._directory.caller_named(link.client) if link else None
        # The link is for the client's account and workspace, whichever tools its key has.
        return replace(caller, read_only=True, tools=(ALL_TOOLS,)) if caller else None

    def remember(self, page: PageName, caller: Caller, request: Request, response: Response) -> None:
        """Have the browser keep the link that it has just opened, whose secret is in the request's path."""
        response.set_cookie(
            _cookie_name(page, caller),
            request.path_params["secret"],
            max_age=COOKIE_SECONDS,
            path=f"/{_OTHER_PAGE[page]}/",
            secure=f"https://{request.url.netloc}" in self._public_origins,
            httponly=True,
        )

    def path_to(self, page: PageName, caller: Caller, request: Request) -> str | None:
        """The path of the same learner's `page`, if this browser has opened it and that link still works."""
        secret = request.cookies.get(_cookie_name(page, caller))
        holder = self.holder_of(page, secret) if secret else None
        return f"/{page}/{secret}" if holder and _learner_id(holder) == _learner_id(caller) else None


def _cookie_name(page: PageName, caller: Caller) -> str:
    """Name the page's cookie after the learner, since a household may share a tablet."""
    return f"{page}-{_learner_id(caller)}"


def _learner_id(caller: Caller) -> str:
    return digest_of(repr((caller.account, caller.username, caller.workspace)))[:16]
