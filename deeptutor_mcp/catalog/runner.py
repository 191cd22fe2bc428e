"""The one path that every tool call takes."""

import asyncio
import difflib
import logging
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import clean_message, clean_result
from deeptutor_mcp.catalog.paging import Page, check_cursor, page_of
from deeptutor_mcp.catalog.rights import Catalog, confine
from deeptutor_mcp.catalog.tool import AS_AN_IMAGE, FOR_THE_WIDGET, Tool
from deeptutor_mcp.catalog.writes import Writes
from deeptutor_mcp.errors import Code, Problem, ToolError, outcome_unknown, shown
from deeptutor_mcp.runtime import Runtime
from deeptutor_mcp.state.audit import AuditLog
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.http import not_deeptutor

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# Leaves time to answer within 45 s; clients give up at 60 s, and some then repeat the call.
DEADLINE_SECONDS = 43
WRAP_UP_SECONDS = 35

# The ids that may be written to the audit log. A sentence or one of our keys, sent as an id, does not match.
_PLAIN_ID = re.compile(r"(?!.*dtmcp_)[A-Za-z0-9_.:-]{1,100}")


class Runner:
    def __init__(
        self, catalog: Catalog, runtime: Runtime, before_asking_deeptutor: Callable[[Call], Awaitable[None]]
    ) -> None:
        self._catalog = catalog
        self.runtime = runtime
        self.settings = runtime.settings
        self._audit = AuditLog(runtime.settings.state_dir)
        self._writes = Writes()
        self._before_asking_deeptutor = before_asking_deeptutor

    async def run(self, caller: Caller, name: str, sent: dict[str, Any]) -> Page:
        """Run a tool and return one page of its result. Any failure is raised as a ToolError that is safe to send."""
        tool = self._catalog.tools.get(name)
        with self._recorded(caller, tool, sent):
            if tool is None:
                raise self._unknown_tool_error(caller, name)
            return _page_for(tool, *await self._run(caller, tool, sent))

    async def run_whole(self, caller: Caller, tool: Tool, sent: dict[str, Any]) -> Any:
        """Run a tool without paging, for a result that no model reads."""
        with self._recorded(caller, tool, sent):
            result, _ = await self._run(caller, tool, sent)
            return clean_result(result, is_verbatim=tool.is_verbatim)[0]

    async def run_for(
        self, caller: Caller, name: str, work: Callable[[Call], Awaitable[Result]], seconds: float = DEADLINE_SECONDS
    ) -> Result:
        """Run `work` in place of the named tool's function, with that tool's rights and audit line.

        This is for work outside an MCP call, such as an upload, a download or an owner's command.
        """
        tool = self._catalog.tools[name]
        call = self.call_for(caller, tool=name)
        with self._recorded(caller, tool, {}):
            self._catalog.check_rights(caller, tool, {})
            try:
                async with asyncio.timeout(seconds):
                    await self._prepare(call, tool)
                    return await work(call)
            except TimeoutError:
                raise ToolError(
                    Code.DEEPTUTOR_TIMEOUT, f"DeepTutor did not finish within {seconds:g} seconds."
                ) from None

    async def run_as_of(self, caller: Caller, name: str, sent: dict[str, Any], at: float) -> Any:
        """Run a study tool as if it had been called at the earlier time `at`. The caller's rights are not checked."""
        tool = self._catalog.tools[name]
        arguments, _ = tool.parse(sent)
        del arguments["cursor"]
        return await tool.handler(self.call_for(caller, tool=name, now=at), **arguments)

    def call_for(self, caller: Caller, workspace: str | None = None, **about_the_call: Any) -> Call:
        """A call in the caller's own workspace, or in another that `confine` has allowed."""
        api = Api(self.runtime.accounts.login_for(caller.account, caller.username), workspace or caller.workspace)
        may_use = partial(self._catalog.allows, caller)
        return Call(caller, api, self.runtime, may_use, time.monotonic() + WRAP_UP_SECONDS, **about_the_call)

    async def checked_call_for(self, caller: Caller) -> Call:
        """Return a call that reads the ledger outside any tool. Raise if DeepTutor has refused the caller's account."""
        await self.runtime.accounts.require_not_refused(caller.account, caller.username)
        return self.call_for(caller)

    @contextmanager
    def _recorded(self, caller: Caller, tool: Tool | None, sent: dict[str, Any]) -> Iterator[None]:
        """Write the call's audit line, and turn any failure into a ToolError without host paths."""
        began = time.monotonic()
        outcome = "ABANDONED"
        try:
            yield
            outcome = "ok"
        except ToolError as error:
            outcome = error.code
            raise ToolError(error.code, clean_message(error.message), error.field) from None
        except Exception:
            outcome = Code.INTERNAL_ERROR
            logger.exception("The tool %s crashed.", tool and tool.name)
            message = "The service hit an unexpected error. Tell the owner; its log has the detail."
            raise ToolError(Code.INTERNAL_ERROR, message) from None
        finally:
            self._audit.add(
                client=caller.name,
                tool=tool.name if tool else "(unknown)",
                write=bool(tool and tool.writes),
                targets=_targets(tool, sent) if tool else {},
                outcome=outcome,
                ms=round((time.monotonic() - began) * 1000),
            )

    async def close(self) -> None:
        await self._writes.finish()
        await self.runtime.close()

    def _unknown_tool_error(self, caller: Caller, name: str) -> ToolError:
        close = difflib.get_close_matches(name[:80], self._catalog.visible_to(caller), n=3)
        advice = f"Did you mean {' or '.join(close)}?" if close else "Use a name from the tool list."
        return ToolError(Code.UNKNOWN_TOOL, f"There is no tool {shown(name)}. {advice}")

    async def _run(self, caller: Caller, tool: Tool, sent: dict[str, Any]) -> tuple[Any, str | None]:
        """Check the rights, consent and arguments, and run the tool. Return its result and the cursor that was sent."""
        self._catalog.check_rights(caller, tool, sent)
        if tool.consent and sent.get(tool.consent) is not True:
            raise ToolError(
                Code.CONFIRMATION_REQUIRED,
                f"Nothing was changed. If the learner wants this, call again with {tool.consent} set to the boolean "
                "true.",
                tool.consent,
            )
        arguments, skipped = tool.parse(sent)
        cursor = arguments.pop("cursor", None)
        if cursor:
            check_cursor(cursor)
        self._writes.remember_subject(caller, arguments)
        if not tool.writes:
            result = await self._execute(caller, tool, arguments, skipped)
            self._writes.forget_failed_writes(caller)
        elif cursor:
            result = self._writes.result_of(caller, tool, arguments)
        else:
            start = partial(self._execute, caller, tool, arguments, skipped)
            check = partial(self._still_exists, caller, tool, arguments)
            result = await self._writes.run(caller, tool, arguments, start, check)
        return result, cursor

    async def _prepare(self, call: Call, tool: Tool) -> None:
        """Check the caller's account. A tool that works offline does not wait for DeepTutor to confirm it."""
        caller = call.caller
        if tool.works_offline:
            await self.runtime.accounts.require_not_refused(caller.account, caller.username)
            return
        if caller.account:
            await self.runtime.presence.unless_hung(self.runtime.accounts.confirm(caller.account, caller.username))
        await self._before_asking_deeptutor(call)

    async def _still_exists(self, caller: Caller, tool: Tool, arguments: dict[str, Any], result: Any) -> bool:
        """Whether the item that an earlier call created still exists. If DeepTutor cannot tell, assume that it does."""
        call = self.call_for(caller, confine(caller, dict(arguments)))
        try:
            return tool.still_there is None or await tool.still_there(call, arguments, result)
        except ToolError as error:
            return error.code is not Code.NOT_FOUND

    async def _execute(self, caller: Caller, tool: Tool, arguments: dict[str, Any], skipped: list[Problem]) -> Any:
        arguments = dict(arguments)
        call = self.call_for(caller, confine(caller, arguments), tool=tool.name, skipped=skipped)
        api = call.api
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                await self._prepare(call, tool)
                result = await tool.handler(call, **arguments)
        except ToolError as error:
            raise _with_id_sources(error, tool) from None
        except TimeoutError:
            cause = f"DeepTutor did not finish within {DEADLINE_SECONDS} seconds."
            if api.began_writing:
                raise outcome_unknown(cause, is_outage=True) from None
            raise ToolError(Code.DEEPTUTOR_TIMEOUT, f"{cause} Nothing was changed. Try again shortly.") from None
        except Exception:
            if not api.began_writing:
                raise
            logger.exception("The tool %s crashed after it began to write.", tool.name)
            raise outcome_unknown("The service hit an unexpected error.") from None
        if isinstance(result, {"array": list, "object": dict}[tool.result_type]):
            return result
        unusable = not_deeptutor(200)
        if api.began_writing:
            raise outcome_unknown(unusable.cause)
        raise unusable


def _page_for(tool: Tool, result: Any, cursor: str | None) -> Page:
    """The page of the result that the model reads. What is for a widget, and any picture, go beside the page."""
    meta = None
    if tool.meta and FOR_THE_WIDGET in result:
        # A write's result is kept for repeats, so it is copied before it is changed.
        result = dict(result)
        meta, _ = clean_result({"deeptutor": result.pop(FOR_THE_WIDGET)}, is_verbatim=True)
    image = result.pop(AS_AN_IMAGE, None) if tool.bare else None
    page = page_of(*clean_result(result, is_verbatim=tool.is_verbatim), cursor)
    return replace(page, meta=meta, image=image)


def _targets(tool: Tool, sent: dict[str, Any]) -> dict[str, str]:
    """The ids that the call names, for the audit log. A value that does not look like an id becomes "?"."""
    targets = {}
    for name in tool.input_schema["properties"]:
        value = sent.get(name)
        if value and (name.endswith("_id") or name == "kb_name"):
            is_plain = type(value) in (str, int) and _PLAIN_ID.fullmatch(str(value))
            targets[name] = str(value) if is_plain else "?"
    return targets


def _with_id_sources(error: ToolError, tool: Tool) -> ToolError:
    """Add to a not-found error which tool gives each id, as the arguments' descriptions ("From ...") say."""
    if error.code is not Code.NOT_FOUND or error.field:
        return error
    sources = {
        name: schema["description"].removeprefix("From ")
        for name, schema in tool.input_schema["properties"].items()
        if schema.get("description", "").startswith("From ")
    }
    if not sources:
        return ToolError(error.code, f"{error.message} Check the arguments.")
    advice = " and ".join(f"{name} from {source}" for name, source in sources.items())
    field = next(iter(sources)) if len(sources) == 1 else None
    return ToolError(error.code, f"{error.message} Take {advice}.", field)
