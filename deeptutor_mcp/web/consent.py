"""The page on which someone lets an app in by entering a key."""

import hmac
import re
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from deeptutor_mcp.auth.limits import RateLimit
from deeptutor_mcp.auth.oauth.provider import Pending, Provider
from deeptutor_mcp.auth.oauth.registration import destination_of
from deeptutor_mcp.auth.oauth.tokens import WRITE
from deeptutor_mcp.auth.sign_in import Presented, SignIn
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.pages import page
from deeptutor_mcp.web.presented import address_of


def stopped_page(reason: str, status: int = 400) -> Response:
    return page("stopped.html", status, reason=reason)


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
        fields = {
            name: str(value) for name, value in (await request.form() if posted else request.query_params).items()
        }
        signed = fields.get("request", "")
        pending = self._provider.pending(signed)
        if pending is None:
            return stopped_page("This sign-in link has expired or is incomplete.")
        browser = request.cookies.get(self._cookie, "")
        if not posted:
            known = re.fullmatch(r"[0-9a-f]{32}", browser)
            return self._form(pending, signed, browser if known else secrets.token_hex(16))
        if not browser or not hmac.compare_digest(
            fields.get("csrf", "").encode(), self._csrf(browser, signed).encode()
        ):
            return stopped_page("This form did not come from this page, or the browser blocks its cookie.", 403)
        if fields.get("decision") == "deny":
            return self._back_to_app(pending, error="access_denied")
        read_only = "read_only" in fields
        try:
            source = Presented(address_of(request, self._settings))
            client, key = await self._sign_in.holder_of(fields.get("key", "").strip(), source)
            self._approvals.count(client.name)
            code = await self._provider.approve(pending, client, key, read_only=read_only)
        except HTTPException as refusal:
            return self._form(pending, signed, browser, refusal, read_only=read_only)
        return self._back_to_app(pending, code=code)

    def _form(
        self, pending: Pending, signed: str, browser: str, refusal: HTTPException | None = None, read_only: bool = False
    ) -> Response:
        response = page(
            "consent.html",
            refusal.status_code if refusal else 200,
            app=pending.app.client_name,
            destination=destination_of(pending.params.redirect_uri),
            wants_write=WRITE in (pending.params.scopes or ()),
            read_only=read_only,
            signed=signed,
            csrf=self._csrf(browser, signed),
            problem=refusal and refusal.detail,
        )
        response.headers.update(refusal.headers or {} if refusal else {})
        response.set_cookie(self._cookie, browser, secure=self._secure, httponly=True, samesite="lax")
        return response

    def _csrf(self, browser: str, signed: str) -> str:
        return hmac.digest(self._provider.page_key.encode(), f"csrf {browser} {signed}".encode(), "sha256").hex()

    def _back_to_app(self, pending: Pending, **answer: str) -> Response:
        url = self._provider.return_url(str(pending.params.redirect_uri), state=pending.params.state, **answer)
        # 303, so that the browser does not post the key on to the app.
        return RedirectResponse(url, 303, {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
