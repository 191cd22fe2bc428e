"""DeepTutor's WebSocket for turns, and what a turn's events add up to."""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.http import MAX_REPLY_BYTES, UnansweredError

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

OPEN_SECONDS = 10
# DeepTutor says nothing at all about a turn that it does not know.
FIRST_EVENT_SECONDS = 5
# Subscribing replays questions that were answered long ago, so a pause counts only if no event follows this soon.
QUIET_SECONDS = 0.5
# The seconds to wait before each new try at starting a turn in a busy conversation.
BUSY_PAUSES = (0.1, 0.4, 1.5)
MAX_ERRORS = 5


@dataclass
class TurnState:
    turn_id: str = ""
    session_id: str = ""
    # running, waiting_input, completed, failed or cancelled
    status: str = "running"
    answer: str = ""
    errors: list[str] = field(default_factory=list)
    pause: dict[str, Any] | None = None

    def take(self, event: dict[str, Any]) -> None:
        """Bring the state up to date with one event."""
        self.turn_id = event.get("turn_id") or self.turn_id
        self.session_id = event.get("session_id") or self.session_id
        metadata = event.get("metadata") or {}
        pause = (metadata.get("tool_metadata") or {}).get("ask_user")
        if pause:
            self.pause = pause
        elif metadata.get("ask_user_resolved"):
            self.pause = None
        elif event["type"] == "result":
            self.answer = metadata.get("response") or self.answer
        elif event["type"] == "error" and len(self.errors) < MAX_ERRORS:
            self.errors.append(str(event.get("content"))[:500])
        elif event["type"] == "done":
            self.status = metadata.get("status") or "failed"
            self.pause = None


class TurnSocket:
    def __init__(self, connection: "ClientConnection") -> None:
        self._connection = connection

    async def send(self, kind: str, **fields: object) -> None:
        if kind in ("cancel_turn", "submit_user_reply"):
            fields["command_id"] = uuid.uuid4().hex
        await self._connection.send(json.dumps({"type": kind, "protocol_version": "2.0", **fields}))

    async def start(self, payload: dict[str, Any]) -> dict[str, Any]:
        """Start a turn, and return its first event.

        A busy conversation is tried again, because DeepTutor announces a turn's end a moment before it frees it.
        """
        pauses = list(BUSY_PAUSES)
        while True:
            await self.send("start_turn", **payload)
            try:
                return await self.receive()
            except ToolError as error:
                if not pauses or "already has an active" not in error.message:
                    raise
            await asyncio.sleep(pauses.pop(0))

    async def subscribe(self, turn_id: str) -> TurnState:
        """Ask for an earlier turn's events, and return its state after the first of them."""
        state = TurnState()
        await self.send("subscribe_turn", turn_id=turn_id)
        try:
            async with asyncio.timeout(FIRST_EVENT_SECONDS):
                state.take(await self.receive())
        except TimeoutError:
            message = "DeepTutor knows no such turn. Take turn_id from this tool's earlier reply."
            raise ToolError(Code.NOT_FOUND, message, "turn_id") from None
        return state

    async def follow(self, state: TurnState, seconds: float) -> None:
        """Take events until the turn ends or waits for the learner, or the time is up."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while state.status == "running" and loop.time() < deadline:
            try:
                async with asyncio.timeout(QUIET_SECONDS if state.pause else deadline - loop.time()):
                    state.take(await self.receive())
            except TimeoutError:
                if state.pause:
                    state.status = "waiting_input"

    async def receive(self) -> dict[str, Any]:
        event: dict[str, Any] = json.loads(await self._connection.recv())
        if event["type"] == "protocol_error":
            reason = str(event.get("message"))[:400].rstrip(".")
            raise ToolError(Code.TURN_REFUSED, f"DeepTutor refused the turn: {reason}. Do not repeat it unchanged.")
        return event


@asynccontextmanager
async def open_turn_socket(api: Api) -> AsyncIterator[TurnSocket]:
    # Loaded on first use: most installations never send a turn.
    from websockets.asyncio.client import connect
    from websockets.exceptions import WebSocketException

    # A refused handshake gives no reason, so a cheap request first renews the token and names any failure.
    await api.get("/api/sessions", limit=1)
    # The socket takes no bearer token, and one in the query would reach DeepTutor's log.
    cookie = {"Cookie": f"dt_token={api.login.token}"} if api.login.token else {}
    try:
        async with connect(
            "ws" + api.login.connection.base_url.removeprefix("http") + "/ws",
            additional_headers=api.headers | cookie,
            proxy=None,
            open_timeout=OPEN_SECONDS,
            close_timeout=1,
            max_size=MAX_REPLY_BYTES,
        ) as connection:
            yield TurnSocket(connection)
    except (OSError, WebSocketException) as error:
        cause = "The WebSocket connection to DeepTutor failed."
        raise UnansweredError(Code.DEEPTUTOR_UNREACHABLE, cause, "Try again shortly.") from error
