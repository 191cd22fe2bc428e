"""The OAuth routes: the SDK's handlers, with the checks that it leaves out."""

import base64
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenErrorResponse, TokenHandler
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.routes import AUTHORIZATION_PATH, REGISTRATION_PATH, REVOCATION_PATH, TOKEN_PATH, build_metadata
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from pydantic import AnyHttpUrl
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message, Scope

from deeptutor_mcp.auth.limits import InFlight
from deeptutor_mcp.auth.oauth.apps import App, DocumentError, is_document_id
from deeptutor_mcp.auth.oauth.provider import CONSENT_PATH, Provider
from deeptutor_mcp.auth.oauth.store import READ, SCOPES, WRITE, scopes_for
from deeptutor_mcp.auth.sign_in import SignIn, address_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.consent import ConsentPage, is_from_a_person, stopped_page

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"
RESOURCE_PATHS = (RESOURCE_METADATA_PATH, f"{RESOURCE_METADATA_PATH}/mcp")
JSON_PATHS = (*RESOURCE_PATHS, SERVER_METADATA_PATH, REGISTRATION_PATH, TOKEN_PATH, REVOCATION_PATH)
MAX_FORM_BYTES = 32 * 1024

Handler = Callable[[Request], Awaitable[Response]]


def oauth_routes(settings: Settings, sign_in: SignIn, provider: Provider) -> list[Route]:
    apps = _AppAuthenticator(provider)
    authorization = AuthorizationHandler(provider)
    tokens = TokenHandler(provider, apps)

    async def authorize(request: Request) -> Response:
        fields = await request.form() if request.method == "POST" else request.query_params
        app_id = str(fields.get("client_id", ""))
        try:
            if settings.oauth_documents and is_document_id(app_id):
                await provider.documents.load(app_id, requester=address_of(request, settings))
        except DocumentError as error:
            if is_from_a_person(request):
                return stopped_page(request, "refused", str(error))
            return JSONResponse({"error": "invalid_client", "error_description": str(error)}, 400)
        response = await authorization.handle(request)
        location = response.headers.get("location", "")
        if location.startswith(f"{provider.issuer}{CONSENT_PATH}?request="):
            return response
        # The SDK has refused the request. Anyone can register a redirect URI, so a person is sent there with the error
        # only if the app is trusted.
        if is_from_a_person(request) and not (location and provider.has_trusted_redirects(app_id)):
            detail = dict(parse_qsl(urlsplit(location).query)).get("error_description")
            return stopped_page(request, "refused", detail) if detail else stopped_page(request, "unknown_app")
        if location:
            response.headers["location"] = provider.return_url(location)
        return response

    async def token(request: Request) -> Response:
        form = await request.form()
        response: Response
        if all(provider.serves(str(resource)) for resource in form.getlist("resource")):
            # Unknown scopes are dropped: apps ask for them again on each refresh, and the SDK would refuse the request.
            known = {"scope": " ".join(scopes_for(str(form["scope"]).split()))} if form.get("scope") else {}
            response = await tokens.handle(_with_body(request.scope, urlencode({**form, **known}).encode()))
        else:
            description = f"The only resource here is {provider.resource}."
            response = tokens.response(TokenErrorResponse(error="invalid_target", error_description=description))
            provider.log_refusal(str(form.get("refresh_token")), "Its refresh named another resource.")
        if response.status_code == 401:
            provider.log_refusal(str(form.get("refresh_token")), "Its refresh came with a wrong app id or secret.")
        return response

    # Registration takes any scope: what counts is what the learner approves.
    registration = RegistrationHandler(provider, ClientRegistrationOptions(default_scopes=[*SCOPES]))
    handlers: dict[str, tuple[Handler, list[str]]] = {
        AUTHORIZATION_PATH: (authorize, ["GET", "POST"]),
        CONSENT_PATH: (ConsentPage(settings, sign_in, provider).handle, ["GET", "POST"]),
        TOKEN_PATH: (token, ["POST"]),
        REGISTRATION_PATH: (registration.handle, ["POST"]),
        REVOCATION_PATH: (RevocationHandler(provider, apps).handle, ["POST"]),
    }
    return _metadata_routes(settings, provider) + [
        Route(path, _open_to_anyone(handler, settings), methods=methods)
        for path, (handler, methods) in handlers.items()
    ]


def _metadata_routes(settings: Settings, provider: Provider) -> list[Route]:
    options = ClientRegistrationOptions(enabled=True, valid_scopes=[*SCOPES])
    metadata = build_metadata(AnyHttpUrl(provider.issuer), None, options, RevocationOptions(enabled=True))
    server = metadata.model_dump(mode="json", exclude_none=True)
    # The SDK adds a slash to a bare issuer, and clients compare it byte for byte with `iss`.
    server |= {"issuer": provider.issuer, "authorization_response_iss_parameter_supported": True}
    server["client_id_metadata_document_supported"] = settings.oauth_documents
    resource = {
        "resource": provider.resource,
        "resource_name": "DeepTutor",
        "authorization_servers": [provider.issuer],
        "scopes_supported": [READ, WRITE],
        "bearer_methods_supported": ["header"],
    }
    documents = {SERVER_METADATA_PATH: server} | dict.fromkeys(RESOURCE_PATHS, resource)
    return [Route(path, JSONResponse(document), methods=["GET"]) for path, document in documents.items()]


def _open_to_anyone(handler: Handler, settings: Settings) -> Handler:
    """Wrap the handler of a route that needs no sign-in, and limit its bodies and its requests in flight."""
    in_flight = InFlight()

    async def limited(request: Request) -> Response:
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise HTTPException(415, "Send the form as application/x-www-form-urlencoded.")
        # The body is read before the request counts as in flight, or senders that stall could use up that limit.
        body = b""
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_FORM_BYTES:
                    raise HTTPException(413, "The request is larger than 32 KiB.")
        except ClientDisconnect:
            return Response(status_code=400)
        buffered = _with_body(request.scope, body)
        # A form that cannot be parsed is refused here; inside the SDK it would be logged as a crash.
        await buffered.body()
        await buffered.form()
        with in_flight.place_for(address_of(request, settings)):
            return await handler(buffered)

    return limited


def _with_body(scope: Scope, body: bytes) -> Request:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(scope, receive)


class _AppAuthenticator(ClientAuthenticator):
    """Checks an app's secret against its hash. The SDK's own check needs the secret stored in the clear."""

    provider: Provider

    async def authenticate_request(self, request: Request) -> App:
        form = await request.form()
        app_id = str(form.get("client_id", ""))
        secret = str(form.get("client_secret", ""))
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                app_id, secret = map(unquote, base64.b64decode(encoded).decode().split(":", 1))
            except ValueError:
                raise AuthenticationError("The Basic header is malformed.") from None
        app = self.provider.stored_app(app_id)
        if app is None or not app.accepts_secret(secret):
            raise AuthenticationError("Unknown client or wrong secret. Register again.")
        return app
