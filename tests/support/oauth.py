"""An OAuth app and its user's browser, one step at a time."""

import base64
import hashlib
import re
from urllib.parse import parse_qsl, urlsplit

from tests.support.service import free_port

REDIRECT = "https://app.example.org/callback"
VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")


def oauth_variables():
    """With `port`, for the `serve` fixture."""
    port = free_port()
    return {"port": port, "DEEPTUTOR_MCP_OAUTH": "true", "DEEPTUTOR_MCP_PUBLIC_URL": f"http://127.0.0.1:{port}"}


def answer_in(response):
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def consent_form(http, authorization):
    page = http.get(authorization.headers["location"])
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def error_of(response):
    return response.status_code, response.json()["error"]


def register(http, **metadata):
    return http.post("/register", json={"client_name": "Test app", "redirect_uris": [REDIRECT]} | metadata)


class OAuthApp:
    def __init__(self, http, client_id=None, **metadata):
        """It registers, unless its id is the address of a document."""
        self.http = http
        registered = {"client_id": client_id} if client_id else register(http, **metadata).json()
        self.id, self.secret = registered["client_id"], registered.get("client_secret")

    def authorize(self, **changes):
        usual = {"client_id": self.id, "response_type": "code", "redirect_uri": REDIRECT, "state": "a b&c"}
        pkce = {"code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        return self.http.get("/authorize", params=usual | pkce | {"resource": f"{self.http.base_url}/mcp"} | changes)

    def consent(self, key, form=None, **authorize):
        fields = consent_form(self.http, self.authorize(**authorize))
        return self.http.post("/consent", data=fields | {"key": key} | (form or {}))

    def post(self, path, **form):
        return self.http.post(path, data={"client_id": self.id, "client_secret": self.secret or ""} | form)

    def exchange(self, code, **changes):
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER, "redirect_uri": REDIRECT}
        return self.post("/token", **form | changes)

    def refresh(self, tokens, **changes):
        return self.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)

    def connect(self, key, form=None, **authorize):
        code = answer_in(self.consent(key, form, **authorize))["code"]
        return self.exchange(code, redirect_uri=authorize.get("redirect_uri", REDIRECT)).json()
