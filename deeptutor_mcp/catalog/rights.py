"""The one rule for what a caller may see and call."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from deeptutor_mcp.caller import ALL_TOOLS, Caller
from deeptutor_mcp.catalog.tool import Tool
from deeptutor_mcp.errors import Code, SetupError, ToolError, shown

# All that a review link may call: each tool, with the only arguments that the link may send, or None for any.
_FOR_A_REVIEW_LINK: dict[str, set[str] | None] = {
    "show_cards": None,
    "get_due_cards": None,
    "review_card": None,
    "edit_card": {"card", "suspended", "ask_tutor", "confirm"},
}
_RECONNECT = "the learner can reconnect this app to DeepTutor, and leave Read-only unticked on the sign-in page"


class Catalog:
    def __init__(self, tools: Iterable[Tool], presets: Mapping[str, Iterable[str]]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        # What each name in a caller's `tools` stands for.
        self.groups = {ALL_TOOLS: set(self.tools)} | {name: set(members) for name, members in presets.items()}
        for tool in self.tools.values():
            self.groups.setdefault(tool.toolset, set()).add(tool.name)

    def check_groups(self, names: Iterable[str], where: str) -> None:
        for name in names:
            if name not in self.groups:
                raise SetupError(f"{where} has no choice {shown(name)}. Choose from: {', '.join(self.groups)}.")

    def why_barred(self, caller: Caller, tool: Tool) -> str | None:
        """Why the caller may not use the tool, or None if it may."""
        if caller.is_review_link and tool.name not in _FOR_A_REVIEW_LINK:
            return "it is a review link"
        if ALL_TOOLS not in caller.tools and not any(tool.name in self.groups.get(name, ()) for name in caller.tools):
            return f"it lacks the toolset {tool.toolset}"
        if tool.writes and caller.read_only:
            return "it is read-only"
        if tool.spans_workspaces and caller.workspace:
            return "it is tied to one workspace, and DeepTutor's memory spans them all"
        return None

    def check_rights(self, caller: Caller, tool: Tool, sent: Mapping[str, Any]) -> None:
        """Raise unless the caller may use the tool, with the arguments that it has sent."""
        reason = self.why_barred(caller, tool)
        if reason:
            advice = "the owner can change that"
            if caller.may_reconnect_to_write and not self.why_barred(replace(caller, read_only=False), tool):
                advice = _RECONNECT
            message = f"This connection may not use {tool.name}: {reason}. Do not retry; {advice}."
            raise ToolError(Code.FORBIDDEN, message)
        if caller.is_review_link:
            _check_review_link_arguments(tool, sent)

    def allows(self, caller: Caller, name: str) -> bool:
        return not self.why_barred(caller, self.tools[name])

    def visible_to(self, caller: Caller) -> list[str]:
        return [name for name in self.tools if self.allows(caller, name)]


def _check_review_link_arguments(tool: Tool, sent: Mapping[str, Any]) -> None:
    """Refuse any argument that a review link may not send. A session id would let the link write into a chat."""
    allowed = _FOR_A_REVIEW_LINK[tool.name]
    for name in sent:
        if name == "session_id" or (allowed is not None and name not in allowed):
            raise ToolError(Code.FORBIDDEN, f"A review link may not send {shown(name)} to {tool.name}.")


def confine(caller: Caller, arguments: dict[str, Any]) -> str | None:
    """Take `workspace_id` out of the arguments, and return the workspace to use.

    A caller that is tied to one workspace always gets that workspace, and is refused if it names another.
    """
    named: str | None = arguments.pop("workspace_id", None)
    if caller.workspace is None:
        return named
    if named not in (None, caller.workspace):
        raise outside_workspace("workspace_id", "Leave workspace_id out.")
    # For a tied caller, "all workspaces" means its own.
    if "all_workspaces" in arguments:
        arguments["all_workspaces"] = False
    return caller.workspace


def outside_workspace(field: str, advice: str) -> ToolError:
    return ToolError(Code.FORBIDDEN, f"This connection is tied to one workspace. {advice}", field)
