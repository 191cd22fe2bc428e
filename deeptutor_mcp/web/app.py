"""Assembles the HTTP service."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Route

from deeptutor_mcp.auth.sign_in import SignIn
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.processes import configure_logging, tune_process
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.state.locks import serving_from
from deeptutor_mcp.web.endpoint import McpEndpoint, caller_of
from deeptutor_mcp.web.files import FilePages
from deeptutor_mcp.web.guard import Cors, Guard, HideSecretsFromAccessLog, Origins
from deeptutor_mcp.web.health import Readiness, liveness
from deeptutor_mcp.web.oauth import JSON_PATHS, oauth_routes
from deeptutor_mcp.web.pages import handle_page_refusal
from deeptutor_mcp.web.progress import ProgressPage
from deeptutor_mcp.web.review import ReviewPage


def create_app(settings: Settings) -> Starlette:
    runner = create_runner(settings)
    sdk = StreamableHTTPSessionManager(create_server(runner, caller_of), json_response=True, stateless=True)
    sign_in = SignIn(settings)
    endpoint = McpEndpoint(settings, sign_in, sdk)
    routes = [Route(path, endpoint) for path in ("/mcp", "/mcp/", "/mcp/{key}", "/mcp/{key}/")]
    routes += [Route("/health", liveness), Route("/health/ready", Readiness(settings.state_dir, runner).handle)]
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

    origins = Origins(settings.accepted_hosts, settings.allowed_origins)
    app = Starlette(
        routes=routes,
        middleware=[
            Middleware(HideSecretsFromAccessLog, public_paths={route.path for route in routes}),
            Middleware(Cors, origins=origins, paths={"/mcp", *JSON_PATHS}),
            Middleware(Guard, origins=origins),
        ],
        exception_handlers={HTTPException: handle_page_refusal},
        lifespan=lifespan,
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
