"""Declaring a tool: one typed async function under one decorator."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar, get_args

from pydantic import Field, create_model

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.schema import Schema, schema_of
from deeptutor_mcp.settings.values import WORKSPACE_ID

# A tool's return type. DeepTutor's replies are not modelled, so only their outer JSON type is promised.
JsonObject = Annotated[Any, "object"]
JsonList = Annotated[Any, "array"]

WRITE_MARKER = "WRITE, needs confirm=true."

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
CreateTest = Callable[[Mapping[str, Any]], bool]

_Cursor = Annotated[str | None, Field(max_length=40)]
_WorkspaceId = Annotated[
    str | None, Field(max_length=100, pattern=f"^{WORKSPACE_ID}$", description="A listing's content_workspace_id")
]


@dataclass(frozen=True)
class Tool:
    handler: Callable[..., Awaitable[Any]]
    toolset: str
    title: str
    takes_workspace: bool = False
    spans_workspaces: bool = False
    writes: bool = False
    destructive: bool = False
    creates: bool | CreateTest = False

    @property
    def name(self) -> str:
        return self.handler.__name__

    @cached_property
    def description(self) -> str:
        text = " ".join((self.handler.__doc__ or "").split())
        return f"{WRITE_MARKER} {text}" if self.writes else text

    @cached_property
    def model(self) -> type[Arguments]:
        """The function's parameters after `call`, and the arguments that the runner handles."""
        parameters = list(inspect.signature(self.handler).parameters.values())[1:]
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default) for each in parameters
        }
        if self.takes_workspace:
            fields["workspace_id"] = (_WorkspaceId, None)
        if self.writes:
            fields["confirm"] = (bool, False)
        fields["cursor"] = (_Cursor, None)
        return create_model(self.name, __base__=Arguments, **fields)

    @cached_property
    def input_schema(self) -> Schema:
        schema = schema_of(self.model)
        if self.writes:
            schema["required"] = [*schema.get("required", ()), "confirm"]
        return schema

    @cached_property
    def result_type(self) -> str:
        return str(get_args(inspect.signature(self.handler).return_annotation)[1])

    @property
    def output_schema(self) -> Schema:
        result: Schema = {"type": self.result_type}
        if self.result_type == "array":
            result["items"] = {"type": "object"}
        return {"type": "object", "properties": {"result": result, "page": {"type": "object"}}, "required": ["result"]}

    def is_create(self, arguments: Mapping[str, Any]) -> bool:
        return self.creates if isinstance(self.creates, bool) else self.creates(arguments)


class Toolset:
    def __init__(self, name: str) -> None:
        self.name = name
        self.tools: list[Tool] = []

    def read(
        self, title: str, *, takes_workspace: bool = False, spans_workspaces: bool = False
    ) -> Callable[[Handler], Handler]:
        """`takes_workspace` adds `workspace_id`, for ids that may come from an all_workspaces listing.

        `spans_workspaces` keeps the tool from callers that are tied to one.
        """
        return self._add(title=title, takes_workspace=takes_workspace, spans_workspaces=spans_workspaces)

    def write(
        self, title: str, *, destructive: bool, creates: bool | CreateTest = False, takes_workspace: bool = False
    ) -> Callable[[Handler], Handler]:
        """`destructive` if it can delete or overwrite; `creates` if repeating the call would store a second copy."""
        return self._add(
            title=title, takes_workspace=takes_workspace, writes=True, destructive=destructive, creates=creates
        )

    def _add(self, **traits: Any) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.tools.append(Tool(handler, self.name, **traits))
            return handler

        return register
