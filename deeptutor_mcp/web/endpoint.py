"""The MCP endpoint: signs the request in, applies the rate and concurrency limits, and hands it to the SDK."""

from contextlib import ExitStack

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from deeptutor_mcp.auth.keys import READ, WRITE
from deeptutor_mcp.auth.limits import InFlight, RateLimit
from deeptutor_mcp.auth.sign_in import Presented, SignIn
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.server import Context
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.oauth import RESOURCE_METADATA_PATH
from deeptutor_mcp.web.presented import presented_by

# A request takes one place in the limit on requests in flight, and one more for each so many bytes of its body.
BYTES_PER_PLACE = 256 * 1024


def caller_of(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.scope["caller"]
    return caller


class McpEndpoint:
    def __init__(self, settings: Settings, sign_in: SignIn, sdk: StreamableHTTPSessionManager) -> None:
        self._settings = settings
        self._sign_in = sign_in
        self._sdk = sdk
        self._requests = RateLimit(settings.rate_limit, f"This client is over {settings.rate_limit} requests a minute.")
        self._in_flight = InFlight()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        presented = presented_by(Request(scope), self._settings)
        try:
            caller = await self._sign_in.caller_for(presented)
        except HTTPException as refusal:
            if refusal.status_code == 401:
                refusal.headers = {"WWW-Authenticate": self._challenge(presented)}
            raise
        scope["caller"] = caller
        try:
            self._requests.count(caller.name)
        except HTTPException:
            self._sign_in.events.refused(caller.name, "It went over DEEPTUTOR_MCP_RATE_LIMIT.")
            raise
        # The answer is always JSON, and the SDK would refuse clients that do not ask for it by name.
        MutableHeaders(scope=scope)["accept"] = "application/json, text/event-stream"
        with self._in_flight.place_for(caller.name), ExitStack() as more_places:
            await self._sdk.handle_request(scope, self._taking_places(receive, caller, more_places), send)

    def _taking_places(self, receive: Receive, caller: Caller, places: ExitStack) -> Receive:
        """Wrap `receive` to take more places as a large body arrives, because a call holds several copies of it."""
        uncounted_bytes = 0

        async def counting_receive() -> Message:
            nonlocal uncounted_bytes
            message = await receive()
            uncounted_bytes += len(message.get("body", b""))
            while uncounted_bytes >= BYTES_PER_PLACE:
                places.enter_context(self._in_flight.place_for(caller.name))
                uncounted_bytes -= BYTES_PER_PLACE
            return message

        return counting_receive

    def _challenge(self, presented: Presented) -> str:
        """The WWW-Authenticate header of a 401."""
        challenge = 'Bearer realm="deeptutor-mcp"'
        if self._settings.oauth:
            metadata = f"{self._settings.public_url}{RESOURCE_METADATA_PATH}/mcp"
            challenge = f'Bearer resource_metadata="{metadata}", scope="{READ} {WRITE}"'
        return f'{challenge}, error="invalid_token"' if presented.bearer else challenge
