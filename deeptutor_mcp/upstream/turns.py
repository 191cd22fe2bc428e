"""Starts, collects, answers and cancels turns of DeepTutor's own tutor, over its WebSocket.

A turn is the tutor's work on one message. To collect a turn is to read its events and return its state. DeepTutor keeps
the events, so the state here only serves to recognise a repeated call, and to cancel a turn that runs too long.
"""

import asyncio
import itertools
import json
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache, TTLCache

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.concurrency import cancel_all
from deeptutor_mcp.errors import Code, ToolError, outcome_unknown
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.http import MAX_REPLY_BYTES, UnansweredError

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

logger = logging.getLogger(__name__)

OPEN_SECONDS = 10
# DeepTutor says nothing at all about a turn that it does not know.
FIRST_EVENT_SECONDS = 5
# Subscribing replays questions that were answered long ago, so a question is open only if no event follows this soon.
QUIET_SECONDS = 0.5
# The seconds to wait before each new try at starting a turn in a busy conversation.
BUSY_PAUSES = (0.1, 0.4, 1.5)
MAX_ERRORS = 5

# An identical request counts as a repeat for this long after its turn has ended.
REPEAT_SECONDS = 120
# The same for a turn whose end we have not seen, counted from when we last saw the turn.
UNFINISHED_SECONDS = 3600
# How long a turn's events are read to learn its present status.
CHECK_SECONDS = 5
MAX_REMEMBERED = 1000


@dataclass
class TurnState:
    turn_id: str = ""
    session_id: str = ""
    # running, waiting_input, completed, failed or cancelled
    status: str = "running"
    answer: str = ""
    errors: list[str] = field(default_factory=list)
    # The questions that the tutor has stopped to ask the learner.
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

        If the conversation is busy, try again: DeepTutor announces a turn's end a moment before it takes another.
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
        """Apply events to `state` until the turn ends or waits for the learner, or the time is up."""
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


@dataclass
class _Start:
    """A start that was sent to DeepTutor, kept so that a repeat of it is recognised."""

    request: dict[str, Any]
    # When the start was sent, or its turn was last seen. Once the turn has ended, this time stays.
    seen_at: float
    # Empty until DeepTutor has confirmed the start.
    turn_id: str = ""
    has_ended: bool = False

    @property
    def is_recent(self) -> bool:
        is_unfinished = self.turn_id and not self.has_ended
        seconds = UNFINISHED_SECONDS if is_unfinished else REPEAT_SECONDS
        return time.monotonic() - self.seen_at < seconds


class Turns:
    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self._starts: LRUCache[Caller, list[_Start]] = LRUCache(MAX_REMEMBERED)
        self._last_answers: TTLCache[Caller, dict[str, Any]] = TTLCache(MAX_REMEMBERED, REPEAT_SECONDS)
        self._watchdogs: dict[str, asyncio.Task[None]] = {}
        self._timed_out: LRUCache[str, bool] = LRUCache(MAX_REMEMBERED)

    def earlier_start(self, caller: Caller, request: dict[str, Any]) -> str | None:
        """The id of the turn that the same request has recently started. It raises if that start is unconfirmed."""
        for start in self._starts.get(caller, []):
            if start.is_recent and start.request == request:
                if not start.turn_id:
                    raise _unconfirmed()
                return start.turn_id
        return None

    async def start(
        self, api: Api, caller: Caller, request: dict[str, Any], payload: dict[str, Any], until: float
    ) -> TurnState:
        state = TurnState()
        async with open_turn_socket(api) as socket:
            start = _Start(request, time.monotonic())
            # Of the caller's earlier starts, only the last nine that have not ended are kept.
            unfinished = [earlier for earlier in self._starts.get(caller, []) if not earlier.has_ended]
            self._starts[caller] = [*unfinished[-9:], start]
            api.began_writing = True
            try:
                state.take(await socket.start(payload))
            except ToolError:
                self._starts[caller].remove(start)
                raise
            except Exception as error:
                raise _unconfirmed() from error
            start.turn_id = state.turn_id
            return await self._follow(api, socket, state, until)

    async def collect(self, api: Api, turn_id: str, until: float) -> TurnState:
        async with open_turn_socket(api) as socket:
            return await self._follow(api, socket, await socket.subscribe(turn_id), until)

    async def answer(self, api: Api, caller: Caller, turn_id: str, reply: dict[str, Any], until: float) -> TurnState:
        request = {"turn_id": turn_id} | reply
        # A repeated answer must not be taken for the answer to the next question.
        if self._last_answers.get(caller) == request:
            return await self.collect(api, turn_id, until)
        async with open_turn_socket(api) as socket:
            state = await socket.subscribe(turn_id)
            await socket.follow(state, CHECK_SECONDS)
            if state.status != "waiting_input":
                message = (
                    f"This turn is {state.status} and waits for no answer. Call again without answers to collect it."
                )
                raise ToolError(Code.CONFLICT, message, "answers")
            api.began_writing = True
            await socket.send("submit_user_reply", **request)
            self._last_answers[caller] = request
            state.status = "running"
            state.pause = None
            return await self._follow(api, socket, state, until)

    async def cancel(self, api: Api, turn_id: str, until: float) -> TurnState:
        async with open_turn_socket(api) as socket:
            state = await socket.subscribe(turn_id)
            await socket.send("cancel_turn", turn_id=turn_id)
            while state.status in ("running", "waiting_input") and time.monotonic() < until:
                state.status = "running"
                await socket.follow(state, until - time.monotonic())
        for starts in self._starts.values():
            starts[:] = [start for start in starts if start.turn_id != turn_id]
        self._track(api, state)
        return state

    def has_timed_out(self, turn_id: str) -> bool:
        return turn_id in self._timed_out

    async def close(self) -> None:
        await cancel_all(*self._watchdogs.values())

    async def _follow(self, api: Api, socket: TurnSocket, state: TurnState, until: float) -> TurnState:
        self._track(api, state)
        await socket.follow(state, until - time.monotonic())
        self._track(api, state)
        return state

    def _track(self, api: Api, state: TurnState) -> None:
        """Run the turn's time limit only while its status is `running`, and note when the turn was seen or ended."""
        for start in itertools.chain(*self._starts.values()):
            if start.turn_id == state.turn_id and not start.has_ended:
                start.seen_at = time.monotonic()
                start.has_ended = state.status not in ("running", "waiting_input")
        if state.status == "running" and state.turn_id not in self._watchdogs:
            self._watchdogs[state.turn_id] = asyncio.create_task(self._end_if_runaway(api, state.turn_id))
        elif state.status != "running" and state.turn_id in self._watchdogs:
            self._watchdogs.pop(state.turn_id).cancel()

    async def _end_if_runaway(self, api: Api, turn_id: str) -> None:
        """Wait out the time limit, and cancel the turn if it is still running then."""
        try:
            await asyncio.sleep(self._limit_seconds)
            async with open_turn_socket(api) as socket:
                state = await socket.subscribe(turn_id)
                await socket.follow(state, 1)
                if state.status == "running":
                    self._timed_out[turn_id] = True
                    await socket.send("cancel_turn", turn_id=turn_id)
                    await socket.follow(state, CHECK_SECONDS)
        except ToolError as error:
            logger.warning("A turn reached DEEPTUTOR_TURN_TIMEOUT and could not be checked (%s).", error.code)
        finally:
            if self._watchdogs.get(turn_id) is asyncio.current_task():
                del self._watchdogs[turn_id]


def _unconfirmed() -> ToolError:
    return outcome_unknown("DeepTutor did not confirm that the turn began; list_deeptutor_sessions would show it.")
