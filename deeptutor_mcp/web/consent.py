"""The page on which someone lets an app in by entering a key.

`browser` is the random value of the page's cookie. It ties the form, and what was allowed, to one browser.
"""

import hmac
import re
import secrets
from urllib.parse import urlencode, urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from deeptutor_mcp.auth.limits import RateLimit
from deeptutor_mcp.auth.oauth.apps import destination_of, is_document_id
from deeptutor_mcp.auth.oauth.provider import CONSENT_PATH, Pending, Provider
from deeptutor_mcp.auth.oauth.store import WRITE
from deeptutor_mcp.auth.sign_in import SignIn, address_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import POKE_HEADER
from deeptutor_mcp.web.pages import page, words_for

# After a refusal the form is shown again with a message. These are the messages' names, by status. For any other
# status, the refusal's detail is the name.
_PROBLEM_OF_STATUS = {429: "too_many", 503: "unavailable"}


def is_from_a_person(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def stopped_page(request: Request, reason: str, detail: str = "") -> Response:
    """The page that says why sign-in cannot go on. `detail` is for the app's maker, and in English."""
    words = words_for(request)
    return page("stopped.html", 400, words=words, reason=words["stopped"][reason], detail=detail)


class ConsentPage:
    def __init__(self, settings: Settings, sign_in: SignIn, provider: Provider) -> None:
        self._settings = settings
        self._sign_in = sign_in
        self._provider = provider
        self._approvals = RateLimit(settings.rate_limit, "This key has approved too many apps.")
        self._secure = provider.issuer.startswith("https:")
        # The prefix keeps a neighbouring subdomain from planting the cookie.
        self._cookie = "__Host-consent" if self._secure else "consent"

    async def handle(self, request: Request) -> Response:
        posted = request.method == "POST"
        sent = await request.form() if posted else request.query_params
        fields = {name: str(value) for name, value in sent.items()}
        # A browser is redirected after a POST, because its Back button shows an error for a page that a POST returned.
        should_redirect = posted and is_from_a_person(request)
        is_cancelling = posted and fields.get("decision") == "deny"
        pending = self._provider.pending(fields.get("request", ""), even_if_expired=is_cancelling)
        if pending is None:
            return _see_other(CONSENT_PATH) if should_redirect else stopped_page(request, "expired")
        if not posted:
            if self._provider.is_connected(pending, request.cookies.get(self._cookie, "")):
                return self._connected_page(request, pending, fields["request"])
            return self._form(request, pending, fields)
        try:
            return await self._decide(request, pending, fields)
        except HTTPException as refusal:
            kept = {name: value for name, value in fields.items() if name in ("request", "read_only")}
            kept["problem"] = _PROBLEM_OF_STATUS.get(refusal.status_code, refusal.detail)
            if should_redirect:
                return _see_other(f"{CONSENT_PATH}?{urlencode(kept)}")
            response = self._form(request, pending, kept, refusal.status_code)
            response.headers.update(refusal.headers or {})
            return response

    async def _decide(self, request: Request, pending: Pending, fields: dict[str, str]) -> Response:
        """Act on the posted form: allow or deny the request, and send the browser back to the app."""
        browser = request.cookies.get(self._cookie, "")
        expected = self._provider.signature("csrf", browser, pending.id)
        if not browser or not hmac.compare_digest(fields.get("csrf", "").encode(), expected.encode()):
            raise HTTPException(403, "no_cookie")
        if fields.get("decision") == "deny":
            await self._provider.deny(pending, browser)
            return self._back_to_app(pending, error="access_denied")
        code = await self._allow(request, pending, fields, browser)
        if code:
            return self._back_to_app(pending, code=code)
        if is_from_a_person(request):
            return _see_other(f"{CONSENT_PATH}?{urlencode({'request': fields['request']})}")
        return self._connected_page(request, pending, fields["request"])

    async def _allow(self, request: Request, pending: Pending, fields: dict[str, str], browser: str) -> str | None:
        """Check the key, and return an authorization code. None if the app is connected already."""
        client, key = await self._sign_in.holder_of(fields.get("key", "").strip(), address_of(request, self._settings))
        sends_client_id = self._sends_client_id(pending)
        if sends_client_id is None:
            # For an app that we do not know, the form asks the person.
            sends_client_id = "sends_client_id" in fields
        if client.credential.client_id and not sends_client_id:
            cause = "Its key was entered on the consent page for an app that does not send its client id."
            self._sign_in.events.refused(client.name, cause)
            raise HTTPException(403, "needs_client_id")
        self._approvals.count(client.name)
        return await self._provider.approve(pending, client, key, read_only="read_only" in fields, browser=browser)

    def _connected_page(self, request: Request, pending: Pending, signed: str) -> Response:
        csrf = self._provider.signature("csrf", request.cookies[self._cookie], pending.id)
        return page("connected.html", words=words_for(request), app=pending.app.client_name, signed=signed, csrf=csrf)

    def _sends_client_id(self, pending: Pending) -> bool | None:
        """Whether the app sends the client id header. None for an app that we do not know."""
        redirect_uri = pending.params.redirect_uri
        if redirect_uri.host == "poke.com":
            return self._settings.client_id_header.lower() == POKE_HEADER.lower()
        if redirect_uri.scheme == "https" and redirect_uri.host in ("chatgpt.com", "claude.ai"):
            return False
        return None

    def _form(self, request: Request, pending: Pending, fields: dict[str, str], status: int = 200) -> Response:
        browser = request.cookies.get(self._cookie, "")
        if not re.fullmatch(r"[0-9a-f]{32}", browser):
            browser = secrets.token_hex(16)
        words = words_for(request)
        app = pending.app
        problem = fields.get("problem")
        response = page(
            "consent.html",
            status,
            words=words,
            app=app.client_name,
            publisher=is_document_id(app.client_id) and urlsplit(app.client_id).hostname,
            destination=destination_of(pending.params.redirect_uri, words["destination"]),
            is_local=pending.params.redirect_uri.scheme != "https",
            wants_write=WRITE in (pending.params.scopes or ()),
            read_only="read_only" in fields,
            signed=fields["request"],
            csrf=self._provider.signature("csrf", browser, pending.id),
            problem=words["problem"].get(problem),
            header=self._settings.client_id_header,
            asks_about_header=problem == "needs_client_id" and self._sends_client_id(pending) is None,
        )
        response.set_cookie(self._cookie, browser, secure=self._secure, httponly=True, samesite="lax")
        return response

    def _back_to_app(self, pending: Pending, **answer: str) -> Response:
        redirect_uri = str(pending.params.redirect_uri)
        return _see_other(self._provider.return_url(redirect_uri, state=pending.params.state, **answer))


def _see_other(url: str) -> Response:
    # 303, so that the browser does not post the key on.
    return RedirectResponse(url, 303, {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
