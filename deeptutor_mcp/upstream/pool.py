"""Kept-alive HTTP/1.1 connections to one server. httpx2 builds each request and h11 speaks the protocol.

httpx's own transport costs nearly as much as a whole call, and more with each open connection: docs/performance.md.
Nothing here retries, redirects, keeps a cookie or reads a proxy variable.
"""

import asyncio
import ssl
import time
from dataclasses import dataclass, field
from typing import cast

import h11
import httpx2

# uvicorn, which serves DeepTutor, closes an idle connection after 5 s.
IDLE_SECONDS = 4
MAX_HEAD_BYTES = 100 * 1024
# Once the answers under way hold this much together, the large ones take turns to go on.
SHARED_BYTES = 48 * 1024 * 1024
LARGE_BYTES = 1024 * 1024

Answer = tuple[h11.Response, bytes]


class NotConnectedError(Exception):
    """Nothing was sent."""


class BrokenError(Exception):
    """The request may have arrived."""


class TooLargeError(Exception):
    pass


@dataclass
class _Room:
    """The memory that all connections share."""

    max_body_bytes: int
    held_bytes: int = 0
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))


class Pool:
    def __init__(self, base_url: str, *, connect_seconds: float, max_body_bytes: int) -> None:
        url = httpx2.URL(base_url)
        # Loading the system's certificates costs time and memory that plain HTTP has no use for.
        self._tls = ssl.create_default_context() if url.scheme == "https" else None
        self._address = (url.raw_host.decode(), url.port or (443 if self._tls else 80))
        self._connect_seconds = connect_seconds
        self._room = _Room(max_body_bytes)
        self._idle: list[_Link] = []

    async def send(self, request: httpx2.Request) -> Answer:
        link = self._idle_link() or await self._new_link()
        try:
            answer = await link.send(request)
        except BaseException:
            link.close()
            raise
        self._idle.append(link)
        return answer

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        # The loop closes their sockets on its next turn.
        await asyncio.sleep(0)

    def _idle_link(self) -> "_Link | None":
        while self._idle:
            if (link := self._idle.pop()).is_usable:
                return link
            link.close()
        return None

    async def _new_link(self) -> "_Link":
        link, loop = _Link(self._room), asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._connect_seconds):
                # A name's addresses are raced, since its IPv6 one may be silent.
                await loop.create_connection(lambda: link, *self._address, ssl=self._tls, happy_eyeballs_delay=0.25)
        except (OSError, UnicodeError) as error:
            raise NotConnectedError from error
        return link


class _Link(asyncio.Protocol):
    """One connection, with one request at a time."""

    def __init__(self, room: _Room) -> None:
        self._room = room
        self._turn: asyncio.Task[None] | None = None
        self._http = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
        self._body = bytearray()
        self._answer: asyncio.Future[Answer] | None = None
        self._used_at = 0.0

    @property
    def is_usable(self) -> bool:
        return not self._transport.is_closing() and time.monotonic() - self._used_at < IDLE_SECONDS

    async def send(self, request: httpx2.Request) -> Answer:
        if self._transport.is_closing():
            raise NotConnectedError
        try:
            head = h11.Request(method=request.method, target=request.url.raw_path, headers=request.headers.raw)
        except h11.LocalProtocolError:
            # Its message quotes the header, which may hold a token.
            raise NotConnectedError from None
        events = (head, h11.Data(request.read()), h11.EndOfMessage())
        self._transport.write(b"".join(self._http.send(event) or b"" for event in events))
        self._answer = asyncio.get_running_loop().create_future()
        try:
            return await self._answer
        finally:
            if self._turn:
                self._turn.cancel()
                # It may still be paused.
                self.close()
            self._room.held_bytes -= len(self._body)
            self._answer, self._body, self._turn = None, bytearray(), None

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._answer is None or self._answer.done():
            # What nobody asked for must not pass for the next request's answer.
            self.close()
            return
        self._http.receive_data(data)
        try:
            self._read_events(self._answer)
        except h11.ProtocolError:
            self._fail(BrokenError())

    def eof_received(self) -> None:
        self.data_received(b"")

    def connection_lost(self, _: Exception | None) -> None:
        self._fail(BrokenError())

    def _read_events(self, answer: asyncio.Future[Answer]) -> None:
        while not answer.done() and (event := self._http.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Response):
                self._head = event
            elif isinstance(event, h11.Data):
                self._take(event.data, answer)
            elif isinstance(event, h11.EndOfMessage):
                answer.set_result((self._head, bytes(self._body)))
                self._prepare_for_next()
            elif not isinstance(event, h11.InformationalResponse):
                self._fail(BrokenError())

    def _take(self, data: bytes | bytearray, answer: asyncio.Future[Answer]) -> None:
        self._body += data
        self._room.held_bytes += len(data)
        if len(self._body) > self._room.max_body_bytes:
            self._fail(TooLargeError())
        elif len(self._body) > LARGE_BYTES and self._room.held_bytes > SHARED_BYTES and not self._turn:
            self._transport.pause_reading()
            self._turn = asyncio.create_task(self._read_on_in_turn(answer))

    async def _read_on_in_turn(self, answer: asyncio.Future[Answer]) -> None:
        async with self._room.turns:
            self._transport.resume_reading()
            await asyncio.wait([answer])

    def _prepare_for_next(self) -> None:
        has_leftovers = self._http.trailing_data[0] or self._transport.get_write_buffer_size()
        if self._http.our_state is self._http.their_state is h11.DONE and not has_leftovers:
            self._http.start_next_cycle()
            self._used_at = time.monotonic()
        else:
            self.close()

    def _fail(self, error: Exception) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)
        self.close()
