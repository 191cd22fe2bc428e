"""Assembles the HTTP service, and serves its MCP endpoint."""

import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from deeptutor_mcp.auth.limits import InFlight, RateLimit
from deeptutor_mcp.auth.oauth.store import READ, WRITE
from deeptutor_mcp.auth.sign_in import Presented, SignIn, presented_by
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.processes import configure_logging, tune_process
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.server import Context, create_runner, create_server
from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.state.locks import serving_from
from deeptutor_mcp.web.files import FilePages
from deeptutor_mcp.web.guard import Guard
from deeptutor_mcp.web.health import ReadinessProbe, liveness
from deeptutor_mcp.web.oauth import JSON_PATHS, RESOURCE_METADATA_PATH, oauth_routes
from deeptutor_mcp.web.pages import handle_page_refusal
from deeptutor_mcp.web.progress import ProgressPage
from deeptutor_mcp.web.review import ReviewPage

# A request takes one place in the limit on requests in flight, and one more per BYTES_PER_PLACE of its body.
BYTES_PER_PLACE = 256 * 1024


def create_app(settings: Settings) -> Starlette:
    runner = create_runner(settings)
    sdk = StreamableHTTPSessionManager(create_server(runner, _caller_of), json_response=True, stateless=True)
    sign_in = SignIn(settings)
    endpoint = McpEndpoint(settings, sign_in, sdk)
    routes = [Route(path, endpoint) for path in ("/mcp", "/mcp/", "/mcp/{key}", "/mcp/{key}/")]
    routes += [Route("/health", liveness), Route("/health/ready", ReadinessProbe(runner.runtime).handle)]
    routes.append(Route("/progress/{secret}", ProgressPage(settings, runner).handle))
    routes += ReviewPage(settings, runner).routes()
    files = FilePages(settings, runner)
    routes += [
        Route("/upload/{secret}", files.upload, methods=("GET", "POST")),
        Route("/download/{secret}", files.download),
    ]
    if sign_in.oauth:
        routes += oauth_routes(settings, sign_in, sign_in.oauth)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with serving_from(settings.state_dir):
            async with sdk.run():
                yield
        if sign_in.oauth:
            sign_in.oauth.close()

    guard = Middleware(Guard, settings, cors_paths={"/mcp", *JSON_PATHS}, public_paths={each.path for each in routes})
    app = Starlette(
        routes=routes, middleware=[guard], exception_handlers={HTTPException: handle_page_refusal}, lifespan=lifespan
    )
    app.router.redirect_slashes = False
    return app


def app_from_environment() -> Starlette:
    """The app, for an ASGI server that imports it. A bad setting ends the process with one line."""
    configure_logging()
    try:
        settings = load_settings(use_working_directory=True)
        if settings.embedded:
            raise SetupError(f"DEEPTUTOR_MCP_EMBEDDED is on, and only `{MANAGE} serve` runs that DeepTutor.")
        app = create_app(settings)
    except SetupError as error:
        sys.exit(str(error))
    tune_process()
    return app


def _caller_of(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.scope["caller"]
    return caller


class McpEndpoint:
    """Signs a request in, applies the rate and concurrency limits, and hands the request to the SDK."""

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
