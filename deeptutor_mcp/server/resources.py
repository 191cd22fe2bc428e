"""MCP resources. Each is either a read tool's result, with that tool's rights and audit line, or a widget's HTML."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from mcp import MCPError, types

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.memory.document import MEMORY_KEYS
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.reports import subject_names
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.widgets.documents import MIME_TYPE, WIDGETS

JSON = "application/json"
MAX_URI_CHARS = 2000
# Protocol versions before the one below have an error code of their own for a missing resource.
_RESOURCE_NOT_FOUND = -32002
_RESOURCE_NOT_FOUND_UNTIL = "2026-07-28"


@dataclass(frozen=True)
class View:
    """A read tool, offered as a resource."""

    # The URI template. Its variables are the tool's arguments.
    template: str
    name: str
    description: str
    tool: str

    def arguments_in(self, uri: str) -> dict[str, str] | None:
        """The tool's arguments in a URI, or None if the URI is not this view's."""
        pattern = re.sub(r"\{(\w+)}", r"(?P<\1>[^/?]+)", self.template) + r"(?:\?cursor=(?P<cursor>.+))?"
        match = re.fullmatch(pattern, uri)
        return {name: unquote(value) for name, value in match.groupdict().items() if value} if match else None

    def resource(self, name: str, **ids: str) -> types.Resource:
        uri = self.template.format(**{variable: quote(value, safe="") for variable, value in ids.items()})
        return types.Resource(uri=uri, name=name, description=self.description, mime_type=JSON)


STATUS = View("deeptutor://status", "status", "Whether DeepTutor answers, and its workspaces.", "deeptutor_status")
COURSE = View(
    "deeptutor://courses/{course_id}", "course", "A course's outline and how far it has come.", "get_course_state"
)
PATH = View("deeptutor://paths/{path_id}", "path", "A mastery path with each point's status.", "get_mastery_path")
MEMORY = View(
    "deeptutor://memory/{layer}/{key}", "memory", "A document of DeepTutor's memory.", "get_deeptutor_memory_doc"
)
VIEWS = (STATUS, COURSE, PATH, MEMORY)


def views_for(caller: Caller) -> list[View]:
    return [view for view in VIEWS if CATALOG.allows(caller, view.tool)]


def templates_for(caller: Caller) -> list[types.ResourceTemplate]:
    return [
        types.ResourceTemplate(uri_template=view.template, name=view.name, description=view.description, mime_type=JSON)
        for view in views_for(caller)
        if view is not STATUS
    ]


async def list_resources(runner: Runner, caller: Caller) -> list[types.Resource]:
    views = views_for(caller)
    listed = [STATUS.resource("status")] if STATUS in views else []
    for view, variable in ((COURSE, "course_id"), (PATH, "path_id")):
        if view in views:
            choices = await choices_for(runner, caller, variable)
            listed += [view.resource(name, **{variable: value}) for value, name in choices.items()]
    if MEMORY in views:
        listed += [
            MEMORY.resource(f"memory {layer}/{key}", layer=layer, key=key)
            for layer, keys in MEMORY_KEYS.items()
            for key in keys
        ]
    return listed


async def read_resource(runner: Runner, caller: Caller, uri: str, protocol_version: str) -> list[Any]:
    widget = WIDGETS.get(uri)
    if widget:
        meta = widget.resource_meta(runner.settings.widget_domain)
        return [types.TextResourceContents(uri=uri, mime_type=MIME_TYPE, text=widget.html, _meta=meta)]
    for view in VIEWS:
        arguments = view.arguments_in(uri) if len(uri) <= MAX_URI_CHARS else None
        if arguments is None:
            continue
        try:
            page = await runner.run(caller, view.tool, arguments)
        except ToolError as error:
            raise _as_protocol_error(error, uri, protocol_version) from None
        texts = [page.text]
        if page.info:
            cursor = page.info["next_cursor"]
            next_uri = f"{uri.partition('?')[0]}?cursor={cursor}" if cursor else None
            texts.append(compact({"next_uri": next_uri, "parts": page.info["parts"]}))
        return [types.TextResourceContents(uri=uri, mime_type=JSON, text=text) for text in texts]
    missing = ToolError(Code.NOT_FOUND, "There is no such resource. Take a URI from the resource list.")
    raise _as_protocol_error(missing, uri, protocol_version)


async def choices_for(runner: Runner, caller: Caller, argument: str, layer: str | None = None) -> dict[str, str]:
    """Map each value that the argument can take to its label. `layer` narrows the keys of memory documents.

    A tool's failure gives no choices and no error, because some clients drop a server whose listing fails.
    """

    async def result_of(tool: str) -> Any:
        with contextlib.suppress(ToolError):
            if CATALOG.allows(caller, tool):
                return await runner.run_whole(caller, CATALOG.tools[tool], {})
        return {}

    match argument:
        case "course_id":
            return {row["id"]: row["name"] for row in (await result_of("list_courses")).get("courses", ())}
        case "path_id":
            return {row["path_id"]: row["name"] for row in (await result_of("list_mastery_paths")).get("topics", ())}
        case "topic":
            return await choices_for(runner, caller, "path_id") | await choices_for(runner, caller, "course_id")
        case "subject" if CATALOG.allows(caller, "start_session"):
            # start_session shows the same names, but calling it would open a session.
            with contextlib.suppress(ToolError):
                service = await StudyService.open(await runner.checked_call_for(caller))
                return {name: name for name in await subject_names(service)}
        case "layer":
            return {name: name for name in MEMORY_KEYS}
        case "key":
            return {key: key for name, keys in MEMORY_KEYS.items() if layer in (None, name) for key in keys}
    return {}


def _as_protocol_error(error: ToolError, uri: str, protocol_version: str) -> MCPError:
    is_callers_fault = error.code in (Code.NOT_FOUND, Code.FORBIDDEN, Code.INVALID_ARGUMENT, Code.CONFLICT)
    code = types.INVALID_PARAMS if is_callers_fault else types.INTERNAL_ERROR
    if error.code is Code.NOT_FOUND and protocol_version < _RESOURCE_NOT_FOUND_UNTIL:
        code = _RESOURCE_NOT_FOUND
    return MCPError(code, error.message, error.as_json()["error"] | {"uri": uri[:MAX_URI_CHARS]})
