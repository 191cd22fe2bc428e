"""The tool that talks to DeepTutor's own tutor. A turn is that tutor's work on one message."""

from typing import Annotated, Any

from pydantic import Field

from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.search.knowledge_bases import base_of
from deeptutor_mcp.tools.support.params import Id, Label, Text
from deeptutor_mcp.upstream.api import given, if_offered
from deeptutor_mcp.upstream.turns import TurnState

conversation = Toolset("conversation")

_NEXT_STEPS = {
    "running": "Call again with this turn_id to collect the answer, or with cancel=true as well to stop it.",
    "waiting_input": "Put the questions to the learner, then call again with this turn_id and their answers.",
}


class TurnAnswer(Arguments):
    question_id: Label | None = None
    text: Annotated[Text, NotBlank]


@conversation.write("Talk to DeepTutor's tutor", destructive=True, consent="direct_dt_conversation", open_world=True)
async def send_message_to_deeptutor(
    call: Call,
    capability: Annotated[Label, NotBlank, about("chat, or an id from list_deeptutor_capabilities")],
    message: Annotated[Text, about("Ignored with turn_id")],
    session_id: Annotated[Id, about("From list_deeptutor_sessions")] | None = None,
    knowledge_base: Annotated[Id, about("From list_knowledge_bases")] | None = None,
    turn_id: Id | None = None,
    answers: Annotated[list[TurnAnswer], Field(max_length=20)] | None = None,
    cancel: bool = False,
) -> JsonObject:
    """Send a message to DeepTutor's own tutor, only when the learner asks for that: it spends the owner's model budget
    and can run DeepTutor's tools. If the reply is unfinished, call again with its turn_id to collect, answer or cancel
    it."""
    _require_turns_allowed(call)
    turns = call.runtime.turns
    until = call.wrap_up_at
    if turn_id is None:
        if answers or cancel:
            raise invalid("turn_id", "answers and cancel need the turn_id from this tool's earlier reply.")
        return await _start(call, capability, message, session_id, knowledge_base)
    if cancel:
        return _reply(await turns.cancel(call.api, turn_id, until))
    if answers:
        return _outcome(
            call, await turns.answer(call.api, call.caller, turn_id, _answers_for_deeptutor(answers), until)
        )
    return _outcome(call, await turns.collect(call.api, turn_id, until))


def _require_turns_allowed(call: Call) -> None:
    missing = [] if call.runtime.settings.allow_turns else ["set DEEPTUTOR_MCP_ALLOW_TURNS=true"]
    if call.caller.name != OWNER and not call.caller.allow_turns:
        missing.append(f"run `{MANAGE} set {call.caller.name} --allow-turns`")
    if missing:
        raise ToolError(
            Code.FORBIDDEN,
            "Messages to DeepTutor's own tutor are turned off, because they spend the owner's model budget and can "
            "run commands. Teach with the other tools instead. To turn them on, the owner must "
            f"{' and '.join(missing)}.",
        )


async def _start(call: Call, capability: str, message: str, session_id: str | None, base: str | None) -> Any:
    """Start a turn. If the same call has just started one, return that turn's outcome instead."""
    if not message.strip():
        raise invalid("message", "message must not be blank.")
    turns = call.runtime.turns
    request = given(content=message, capability=capability, session_id=session_id, knowledge_bases=base and [base])
    earlier = turns.earlier_start(call.caller, request)
    if earlier:
        outcome = _outcome(call, await turns.collect(call.api, earlier, call.wrap_up_at))
        return outcome | {"notice": "The same call began this turn a moment ago. To begin another, reword the message."}
    if base:
        # DeepTutor would answer without a base that it does not know.
        await base_of(call, base)
    chosen = {"capability": await _capability_id(call, capability)}
    kept = {}
    if session_id:
        # DeepTutor resets the conversation's language and knowledge bases unless each turn names them again.
        preferences = (await call.api.get("/api/sessions/{}", session_id))["preferences"]
        kept = {name: preferences[name] for name in ("language", "knowledge_bases") if preferences.get(name)}
    return _outcome(call, await turns.start(call.api, call.caller, request, kept | request | chosen, call.wrap_up_at))


async def _capability_id(call: Call, wanted: str) -> str:
    """Return the id for a capability's id or alias. An unknown one is refused before DeepTutor fails on it."""
    registered = None if wanted == "chat" else await if_offered(call.api.get("/api/capabilities/registered"))
    if registered is None:
        return wanted
    for capability in registered["capabilities"]:
        if wanted == capability["id"] or wanted in ((capability.get("manifest") or {}).get("cli_aliases") or ()):
            return str(capability["id"])
    choices = ", ".join(capability["id"] for capability in registered["capabilities"])
    raise invalid("capability", f"capability must be one of: {choices}.")


def _answers_for_deeptutor(answers: list[TurnAnswer]) -> dict[str, Any]:
    if all(answer.question_id for answer in answers):
        return {"answers": [{"questionId": answer.question_id, "text": answer.text} for answer in answers]}
    return {"text": "\n".join(answer.text for answer in answers)}


def _outcome(call: Call, state: TurnState) -> dict[str, Any]:
    """The tool's result for the turn. It raises if the turn failed or was cancelled."""
    if state.status not in ("failed", "cancelled"):
        return _reply(state)
    if call.runtime.turns.has_timed_out(state.turn_id):
        cause = f"it ran past DEEPTUTOR_TURN_TIMEOUT ({call.runtime.settings.turn_timeout:g} s) and was stopped"
    else:
        cause = " ".join(state.errors).rstrip(".") or f"it was {state.status} in DeepTutor"
    raise ToolError(
        Code.TURN_FAILED,
        f"The turn {state.turn_id} in session {state.session_id} gave no answer: {cause}. Tell the learner, and teach "
        "with the other tools. The same call starts no new turn for two minutes.",
    )


def _reply(state: TurnState) -> dict[str, Any]:
    reply = {
        "session_id": state.session_id,
        "turn_id": state.turn_id,
        "status": state.status,
        "answer": state.answer,
        "errors": [clean_message(error) for error in state.errors],
    }
    if state.status == "waiting_input" and state.pause:
        reply |= given(intro=state.pause.get("intro"), questions=state.pause.get("questions"))
    return reply | given(next_step=_NEXT_STEPS.get(state.status))
