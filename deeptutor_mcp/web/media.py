"""Serves a learner's pictures and sounds to the pages behind their secret links."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.media import read_media
from deeptutor_mcp.text.media_marks import media_type_of
from deeptutor_mcp.web.pages import PRIVATE_HEADERS

# An SVG that is opened by itself could otherwise run a script.
_HEADERS = PRIVATE_HEADERS | {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


async def media_response(runner: Runner, caller: Caller, name: str) -> Response:
    try:
        content = await read_media(StudyService(await runner.checked_call_for(caller)), name)
    except ToolError:
        raise HTTPException(503) from None
    if content is None:
        raise HTTPException(404)
    return Response(content, headers=_HEADERS, media_type=media_type_of(name))
