"""Declaring a tool: one typed async function under one decorator."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar, get_args

from pydantic import Field, create_model

from deeptutor_mcp.catalog.arguments import Arguments, parse_arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.schema import Schema, schema_of
from deeptutor_mcp.errors import Problem
from deeptutor_mcp.settings.values import WORKSPACE_ID

# A tool's return type. DeepTutor's replies are not modelled, so only their outer JSON type is promised.
JsonObject = Annotated[Any, "object"]
JsonList = Annotated[Any, "array"]

# In the result of a tool with `meta`, the key of what goes to its widget alone.
FOR_THE_WIDGET = "_meta"
# In the result of a `bare` tool, the key of a picture that goes beside the text: its media type and its bytes.
AS_AN_IMAGE = "_image"

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
CreateTest = Callable[[Mapping[str, Any]], bool]
# Takes the call, its arguments and the earlier result.
StillThere = Callable[[Call, Mapping[str, Any], Any], Awaitable[bool]]

_Cursor = Annotated[str | None, Field(max_length=40)]
_WorkspaceId = Annotated[str | None, Field(max_length=100, pattern=f"^{WORKSPACE_ID}$")]


@dataclass(frozen=True)
class Tool:
    handler: Callable[..., Awaitable[Any]]
    toolset: str
    title: str
    # For a write, the argument that must be true.
    consent: str | None = None
    destructive: bool = False
    # Whether repeating the call would store a second copy. A function decides that from the call's arguments.
    creates: bool | CreateTest = False
    # Adds `workspace_id`, for ids that may come from an all_workspaces listing.
    takes_workspace: bool = False
    # Bars the tool to callers that are tied to one workspace.
    spans_workspaces: bool = False
    # If set, the result's fields stand at the top of structuredContent, with these schemas, and are never paged.
    bare: dict[str, Schema] | None = None
    open_world: bool = False
    # For a tool that `creates`: checks that an earlier call's item still exists, so that a repeat need store nothing.
    still_there: StillThere | None = None
    # The tool answers from the ledger. The runner asks DeepTutor nothing before the tool runs.
    works_offline: bool = False
    # The list arguments in which a malformed item is left out and reported, and does not fail the call.
    forgiving_lists: tuple[str, ...] = ()
    # The whole result is our text or the learner's, so it is not searched for host paths.
    is_verbatim: bool = False
    # The `_meta` of the tool's definition, which hosts read.
    meta: dict[str, Any] | None = None

    @property
    def writes(self) -> bool:
        return self.consent is not None

    @property
    def name(self) -> str:
        return self.handler.__name__

    @cached_property
    def description(self) -> str:
        text = " ".join((self.handler.__doc__ or "").split())
        return f"WRITE, needs {self.consent}=true. {text}" if self.writes else text

    @cached_property
    def model(self) -> type[Arguments]:
        """The function's parameters after `call`, and the arguments that the runner handles."""
        parameters = list(inspect.signature(self.handler).parameters.values())[1:]
        fields: dict[str, Any] = {}
        for each in parameters:
            # To pydantic, `...` means that the argument is required.
            default = ... if each.default is each.empty else each.default
            fields[each.name] = (each.annotation, default)
        if self.takes_workspace:
            fields["workspace_id"] = (_WorkspaceId, None)
        if self.consent:
            fields[self.consent] = (bool, ...)
        if not self.bare:
            fields["cursor"] = (_Cursor, None)
        return create_model(self.name, __base__=Arguments, **fields)

    @cached_property
    def input_schema(self) -> Schema:
        return schema_of(self.model)

    @cached_property
    def result_type(self) -> str:
        return str(get_args(inspect.signature(self.handler).return_annotation)[1])

    @property
    def output_schema(self) -> Schema:
        result: Schema = {"type": self.result_type}
        if self.bare:
            return result | {"properties": self.bare, "required": list(self.bare)}
        if self.result_type == "array":
            result["items"] = {"type": "object"}
        # A long reply also has `page`, which this schema allows. Naming it for every tool would cost 2 KB.
        return {"type": "object", "properties": {"result": result}}

    def parse(self, sent: dict[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
        """The arguments for the tool's function with `cursor`, and the malformed items that were left out."""
        arguments, skipped = parse_arguments(self.model, self.input_schema, sent, self.forgiving_lists)
        if self.consent:
            del arguments[self.consent]
        return arguments, skipped

    def is_create(self, arguments: Mapping[str, Any]) -> bool:
        return self.creates if isinstance(self.creates, bool) else self.creates(arguments)


class Toolset:
    """Declares tools. `traits` are fields of `Tool`; those given here are the defaults of its tools."""

    def __init__(self, name: str, **traits: Any) -> None:
        self.name = name
        self._usual_traits = traits
        self.tools: list[Tool] = []

    def read(self, title: str, **traits: Any) -> Callable[[Handler], Handler]:
        return self._add(title=title, **traits)

    def write(
        self, title: str, *, destructive: bool, consent: str = "confirm", **traits: Any
    ) -> Callable[[Handler], Handler]:
        """Declare a tool that writes. It is `destructive` if it can delete or overwrite."""
        return self._add(title=title, consent=consent, destructive=destructive, **traits)

    def _add(self, **fields: Any) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.tools.append(Tool(handler, self.name, **self._usual_traits | fields))
            return handler

        return register
