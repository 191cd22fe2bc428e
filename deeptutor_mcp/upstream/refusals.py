"""Turns DeepTutor's failure replies into errors that a model can act on."""

from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.upstream.http import Reply, UnansweredError

MAX_DETAIL_CHARS = 400


def not_deeptutor(status: int) -> UnansweredError:
    return UnansweredError(
        Code.DEEPTUTOR_ERROR,
        f"The answer (HTTP {status}) was not DeepTutor's JSON.",
        "Try again; if it lasts, the owner should check that DEEPTUTOR_BASE_URL names DeepTutor's API server.",
    )


def refusal(reply: Reply, route: str) -> ToolError:
    """The error for a reply that is not a success."""
    status = reply.status
    detail, field = _detail_of(reply)
    if status in (502, 503, 504):
        cause = f"DeepTutor is not available (HTTP {status})."
        return UnansweredError(Code.DEEPTUTOR_UNREACHABLE, cause, "Try again shortly.")
    if status >= 500:
        # The detail is an exception's own text, which can hold anything from DeepTutor's settings.
        cause = f"DeepTutor failed with HTTP {status}."
        return UnansweredError(Code.DEEPTUTOR_ERROR, cause, "If it happens again, its log has the reason.")
    if status == 429:
        return ToolError(Code.DEEPTUTOR_ERROR, "DeepTutor is limiting requests. Try again in a minute.")
    if detail is None:
        error = not_deeptutor(status)
        return ToolError(error.code, error.message)
    if status == 405 or (status == 404 and detail == "Not Found"):
        return ToolError(
            Code.DEEPTUTOR_ROUTE_MISSING,
            f"This DeepTutor version has no route {route}. Do without this tool until the owner upgrades DeepTutor.",
        )
    said = detail.rstrip(".") + "."
    if status == 404 and "workspace" in said.lower():
        return ToolError(Code.NOT_FOUND, f"{said} deeptutor_status lists the workspaces.", "workspace_id")
    if status == 404:
        return ToolError(Code.NOT_FOUND, said)
    if status == 403 and "learning account" in said:
        return ToolError(
            Code.FORBIDDEN,
            "This DeepTutor account has the learner preset, which bars it from notebooks, books, imports and memory. "
            "Do not retry. Courses, paths, questions and readings work; for the rest, DeepTutor's administrator "
            "must give the learner a standard account.",
        )
    if status == 403:
        return ToolError(
            Code.FORBIDDEN,
            f"DeepTutor does not allow its account to do this: {said} Do not retry; DeepTutor's administrator "
            "can change the account's rights.",
        )
    if status == 409:
        return ToolError(Code.CONFLICT, f"{said} Read the current state, then try again.")
    return invalid(field, f"DeepTutor refused the request: {said} Correct the arguments and call again.")


def _detail_of(reply: Reply) -> tuple[str | None, str | None]:
    """FastAPI's `detail` as text, and the field that it blames."""
    field = None
    try:
        detail: Any = reply.json()["detail"]
        if isinstance(detail, list):
            field = ".".join(map(str, detail[0]["loc"][1:]))
            detail = f"{field}: {detail[0]['msg']}"
        elif isinstance(detail, dict):
            detail = detail.get("message") or detail.get("code")
    except (ValueError, LookupError, TypeError):
        return None, None
    return str(detail)[:MAX_DETAIL_CHARS], field
