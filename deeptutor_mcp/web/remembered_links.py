"""Lets the progress page and the review page lead to each other, for a browser that has opened both.

Each page leaves its own secret in a cookie that only the other page is sent. Neither link can be had from the other.
"""

from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.review_links import ReviewAccess
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.page_links import ProgressLinks
from deeptutor_mcp.tools import CATALOG

PageName = Literal["progress", "review"]

# Browsers keep no cookie for longer.
COOKIE_SECONDS = 400 * 86400
_OTHER_PAGE = {"progress": "review", "review": "progress"}


class RememberedLinks:
    def __init__(self, settings: Settings) -> None:
        self._public_origins = settings.public_origins
        self._directory = Directory(settings)
        self._progress_links = ProgressLinks(settings.state_dir)
        self._review_access = ReviewAccess(settings, CATALOG.allows)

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
        holder = self._holder_of(page, secret) if secret else None
        return f"/{page}/{secret}" if holder and _learner_id(holder) == _learner_id(caller) else None

    def _holder_of(self, page: PageName, secret: str) -> Caller | None:
        if page == "review":
            return self._review_access.holder_of(secret)
        link = self._progress_links.find(secret)
        return self._directory.caller_named(link.client) if link else None


def _cookie_name(page: PageName, caller: Caller) -> str:
    """Each learner has cookies of their own, since a household may share a tablet."""
    return f"{page}-{_learner_id(caller)}"


def _learner_id(caller: Caller) -> str:
    return digest_of(repr((caller.account, caller.username, caller.workspace)))[:16]
