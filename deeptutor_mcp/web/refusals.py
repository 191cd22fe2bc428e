"""HTTP-level refusals, in the same shape as tool errors."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

_ROUTER_ADVICE = {404: "There is nothing here. The MCP endpoint is /mcp.", 405: "This method is not served here."}


def refusal_response(error: HTTPException) -> Response:
    status = HTTPStatus(error.status_code)
    message = _ROUTER_ADVICE.get(status, error.detail) if error.detail == status.phrase else error.detail
    # Python renamed 413 in 3.13.
    code = "CONTENT_TOO_LARGE" if status == 413 else status.name
    return JSONResponse({"ok": False, "error": {"code": code, "message": message}}, status, error.headers)


async def handle_refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return refusal_response(error)
