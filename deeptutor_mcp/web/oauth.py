"""The OAuth routes: the SDK's handlers, with the checks that it leaves out."""

import base64
from collections.abc import Awaitable, Callable
from urllib.parse import unquote

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenErrorResponse, TokenHandler
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.routes import AUTHORIZATION_PATH, REGISTRATION_PATH, REVOCATION_PATH, TOKEN_PATH, build_metadata
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import AnyHttpUrl
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, request_response
from starlette.types import Receive, Scope, Send

from deeptutor_mcp.auth.limits import InFlight
from deeptutor_mcp.auth.oauth.provider import CONSENT_PATH, Provider
from deeptutor_mcp.auth.oauth.registration import App
from deeptutor_mcp.auth.oauth.tokens import READ, SCOPES, WRITE
from deeptutor_mcp.auth.sign_in import SignIn
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.consent import ConsentPage, stopped_page
from deeptutor_mcp.web.presented import address_of

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"
MAX_FORM_BYTES = 32 * 1024

Handler = Callable[[Request], Awaitable[Response]]


def oauth_routes(settings: Settings, sign_in: SignIn, provider: Provider) -> list[Route]:
    apps = _AppAuthenticator(provider)
    authorization, tokens = AuthorizationHandler(provider), TokenHandler(provider, apps)

    async def authorize(request: Request) -> Response:
        response = await authorization.handle(request)
        location = response.headers.get("location")
        if location is None and "text/html" in request.headers.get("accept", ""):
            return stopped_page("The app is not registered here, or asked to return to an address that is not its own.")
        if location and not location.startswith(f"{provider.issuer}{CONSENT_PATH}?request="):
            response.headers["location"] = provider.return_url(location)
        return response

    async def token(request: Request) -> Response:
        if not all(provider.serves(str(resource)) for resource in (await request.form()).getlist("resource")):
            description = f"The only resource here is {provider.resource}."
            return tokens.response(TokenErrorResponse(error="invalid_target", error_description=description))  # type: ignore[no-any-return]
        return await tokens.handle(request)  # type: ignore[no-any-return]

    # Registration takes any scope: what counts is what the learner approves.
    registration = RegistrationHandler(provider, ClientRegistrationOptions(default_scopes=[*SCOPES]))
    handlers: dict[str, tuple[Handler, list[str]]] = {
        AUTHORIZATION_PATH: (authorize, ["GET", "POST"]),
        CONSENT_PATH: (ConsentPage(settings, sign_in, provider).handle, ["GET", "POST"]),
        TOKEN_PATH: (token, ["POST"]),
        REGISTRATION_PATH: (registration.handle, ["POST"]),
        REVOCATION_PATH: (RevocationHandler(provider, apps).handle, ["POST"]),
    }
    in_flight = InFlight()
    return _metadata_routes(provider) + [
        Route(path, _OpenToAnyone(handler, settings, in_flight), methods=methods)
        for path, (handler, methods) in handlers.items()
    ]


def _metadata_routes(provider: Provider) -> list[Route]:
    options = ClientRegistrationOptions(enabled=True, valid_scopes=[*SCOPES])
    server = build_metadata(AnyHttpUrl(provider.issuer), None, options, RevocationOptions(enabled=True)).model_dump(
        mode="json", exclude_none=True
    )
    # The SDK adds a slash to a bare issuer, and clients compare it byte for byte with `iss`.
    server |= {"issuer": provider.issuer, "authorization_response_iss_parameter_supported": True}
    resource = {
        "resource": provider.resource,
        "resource_name": "DeepTutor",
        "authorization_servers": [provider.issuer],
        "scopes_supported": [READ, WRITE],
        "bearer_methods_supported": ["header"],
    }
    documents = {
        SERVER_METADATA_PATH: server,
        RESOURCE_METADATA_PATH: resource,
        f"{RESOURCE_METADATA_PATH}/mcp": resource,
    }
    return [Route(path, JSONResponse(document), methods=["GET"]) for path, document in documents.items()]


class _OpenToAnyone:
    """These routes come before any sign-in, so their bodies are small and their number is capped."""

    def __init__(self, handler: Handler, settings: Settings, in_flight: InFlight) -> None:
        self._app = RequestBodyLimitMiddleware(request_response(handler), MAX_FORM_BYTES)
        self._settings = settings
        self._in_flight = in_flight

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._in_flight.place_for(address_of(Request(scope), self._settings)):
            await self._app(scope, receive, send)


class _AppAuthenticator(ClientAuthenticator):
    """The SDK's own needs the app's secret stored in the clear."""

    provider: Provider

    async def authenticate_request(self, request: Request) -> App:
        form = await request.form()
        app_id, secret = str(form.get("client_id", "")), str(form.get("client_secret", ""))
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                app_id, secret = map(unquote, base64.b64decode(encoded).decode().split(":", 1))
            except ValueError:
                raise AuthenticationError("The Basic header is malformed.") from None
        app = await self.provider.get_client(app_id)
        if app is None or not app.accepts_secret(secret):
            raise AuthenticationError("Unknown client or wrong secret. Register again.")
        return app
