"""A gateway on loopback: publishes keys and signs assertions, in the shape that Cloudflare Access documents."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

HOST = "gateway.example.org"
OWNER_EMAIL = "owner@example.org"
PRIVATE_KEYS = {name: rsa.generate_private_key(65537, 2048) for name in ("first", "second")}


class FakeGateway:
    def __init__(self):
        self.published = ["first"]
        self.is_down = False
        self.fetches = 0
        self.url = None
        self.app = Starlette(routes=[Route("/certs", self._certs)])

    async def _certs(self, _):
        self.fetches += 1
        as_jwk = jwt.algorithms.RSAAlgorithm.to_jwk
        keys = [
            as_jwk(PRIVATE_KEYS[name].public_key(), True) | {"kid": name, "alg": "RS256"} for name in self.published
        ]
        return JSONResponse({"keys": keys}, 503 if self.is_down else 200)

    @property
    def variables(self):
        values = {
            "HOST": HOST,
            "ISSUER": "https://issuer.example.org",
            "JWKS_URL": f"{self.url}/certs",
            "AUDIENCE": "ours",
            "ALLOWED_SUBJECT": OWNER_EMAIL,
        }
        return {f"DEEPTUTOR_MCP_PROXY_JWT_{name}": value for name, value in values.items()}

    def headers(self, email=OWNER_EMAIL, *, kid="first", key=..., algorithm="RS256", **claims):
        usual = {"iss": "https://issuer.example.org", "aud": ["ours"], "exp": time.time() + 600, "email": email}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        key = PRIVATE_KEYS.get(kid, PRIVATE_KEYS["first"]) if key is ... else key
        return {"Host": HOST, "x-mcp-auth-assertion": jwt.encode(claims, key, algorithm, {"kid": kid})}
