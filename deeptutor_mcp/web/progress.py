"""The progress page, behind a secret link."""

import asyncio
from datetime import date

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp.auth.limits import InFlight, RateLimit
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.catalog.tool import JsonObject, Tool
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.service import reports
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.tools.support.params import Label
from deeptutor_mcp.web.charts import benchmark_lines, calendar_of, weekly_totals
from deeptutor_mcp.web.links import PageLinks
from deeptutor_mcp.web.media import media_response
from deeptutor_mcp.web.pages import failure_page, linked_page

VIEWS_PER_MINUTE = 60
FILES_PER_MINUTE = 1200
VIEWS_AT_ONCE = 16
# The query's names for the lists' page numbers. `page` is for the cards.
PAGED = ("page", "due", "misconceptions", "mistakes", "debriefs")


async def progress_page(
    call: Call,
    pages: dict[str, int],
    subject: Label | None = None,
    status: Label | None = None,
    misconception: Label | None = None,
) -> JsonObject:
    """The page's data. It is run like a tool, but no client is offered it."""
    return await reports.progress_page(await StudyService.open(call), subject, status, misconception, pages)


PROGRESS_PAGE = Tool(progress_page, "study", "Progress page", is_verbatim=True, works_offline=True)


class ProgressPage:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self._runner = runner
        self._links = PageLinks(settings)
        self._views = RateLimit(settings.rate_limit and VIEWS_PER_MINUTE, "This page was opened too often.")
        self._files = RateLimit(settings.rate_limit and FILES_PER_MINUTE, "This page was opened too often.")
        self._in_flight = InFlight(VIEWS_AT_ONCE)

    async def handle(self, request: Request) -> Response:
        caller = self._links.holder_of("progress", request.path_params["secret"])
        if caller is None:
            raise HTTPException(404)
        query = request.query_params
        if "media" in query:
            self._files.count(caller.name)
            return await media_response(self._runner, caller, query["media"])
        self._views.count(caller.name)
        sent = {name: query.get(name, "")[:200] for name in ("subject", "status", "misconception")}
        pages = {name: int(query[name][:6]) for name in PAGED if query.get(name, "")[:6].isdecimal()}
        try:
            with self._in_flight.place_for(caller.name):
                data = await self._runner.run_whole(caller, PROGRESS_PAGE, sent | {"pages": pages})
        except ToolError as error:
            return failure_page(request, error)
        if data["is_empty"]:
            return linked_page(request, "notice.html", topic="empty", code=None)
        today = date.fromisoformat(data["today"])
        response = await asyncio.to_thread(
            linked_page,
            request,
            "progress.html",
            data=data,
            query={name: value for name, value in sent.items() if value} | pages | {"subject": data["subject_id"]},
            calendar=calendar_of(today, data["reviews_by_day"], data["sessions_by_day"]),
            weeks=weekly_totals(today, data["reviews_by_day"], data["mistakes_by_day"]),
            lines=benchmark_lines(data["benchmarks"]),
            opened=query.get("open"),
            review_path=self._links.path_to("review", caller, request),
        )
        self._links.remember("progress", caller, request, response)
        return response
