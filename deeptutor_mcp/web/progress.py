"""The progress page, behind a secret link."""

import hmac
from dataclasses import replace
from datetime import date
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.limits import InFlight, RateLimit
from deeptutor_mcp.auth.progress_links import ProgressLinks
from deeptutor_mcp.caller import ALL_TOOLS, OWNER, Caller, owner_caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.charts import benchmark_lines, calendar_of, weekly_totals
from deeptutor_mcp.web.languages import language_for, words_in
from deeptutor_mcp.web.pages import page
from deeptutor_mcp.web.progress_data import PROGRESS_PAGE

VIEWS_PER_MINUTE = 60
VIEWS_AT_ONCE = 16


class ProgressPage:
    def __init__(self, settings: Settings, runner: Runner, demo_secret: str | None) -> None:
        self._settings = settings
        self._runner = runner
        self._demo_secret = demo_secret
        self._directory = Directory(settings)
        self._links = ProgressLinks(settings.state_dir)
        self._views = RateLimit(settings.rate_limit and VIEWS_PER_MINUTE, "This page was opened too often.")
        self._in_flight = InFlight(VIEWS_AT_ONCE)

    async def handle(self, request: Request) -> Response:
        caller = self._caller_behind(request.path_params["secret"])
        self._views.count(caller.name)
        language = language_for(request.headers.get("accept-language", ""))
        query = request.query_params
        number = query.get("page", "")[:6]
        sent = {"subject": query.get("subject", "")[:60], "status": query.get("status", "")[:20]}
        try:
            with self._in_flight.place_for(caller.name):
                data = await self._runner.run_whole(
                    caller, PROGRESS_PAGE, sent | {"page": int(number) if number.isdecimal() else 1}
                )
        except ToolError as error:
            passing = error.code in (Code.DEEPTUTOR_UNREACHABLE, Code.DEEPTUTOR_TIMEOUT)
            return _page(
                "notice.html", language, 503, topic="unreachable" if passing else "broken", code=error.code.value
            )
        if data["is_empty"]:
            return _page("notice.html", language, topic="empty", code=None)
        today = date.fromisoformat(data["today"])
        return _page(
            "progress.html",
            language,
            data=data,
            today=today,
            calendar=calendar_of(today, data["daily"], data["sessions_by_day"]),
            weeks=weekly_totals(data["daily"]),
            lines=benchmark_lines(data["benchmarks"]),
        )

    def _caller_behind(self, secret: str) -> Caller:
        is_demo = self._demo_secret and hmac.compare_digest(secret.encode(errors="replace"), self._demo_secret.encode())
        name = OWNER if is_demo else self._links.client_of(secret)
        if name == OWNER:
            caller = owner_caller(self._settings)
        elif name and (client := self._directory.client(name)) and not client.has_expired:
            caller = client.as_caller(self._settings)
        else:
            raise HTTPException(404)
        # The link is for the client's account and workspace, whichever tools its key has.
        return replace(caller, read_only=True, tools=(ALL_TOOLS,))


def _page(template: str, language: str, status: int = 200, **values: Any) -> Response:
    response = page(template, status, words=words_in(language), **values)
    response.headers["Content-Security-Policy"] += "; form-action 'none'"
    response.headers.update({"Referrer-Policy": "no-referrer", "Vary": "Accept-Language"})
    return response
