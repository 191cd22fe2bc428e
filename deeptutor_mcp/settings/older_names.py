"""The variables of the existing adapter's earlier versions, which its installations may still use."""

from collections.abc import Mapping

RENAMED = {
    "POKE_MCP_API_KEY_FILE": "DEEPTUTOR_MCP_API_KEY_FILE",
    "POKE_MCP_PUBLIC_HOST": "DEEPTUTOR_MCP_PUBLIC_HOST",
    "POKE_MCP_USER_KEYS_FILE": "DEEPTUTOR_MCP_CLIENT_KEYS_FILE",
    "POKE_MCP_CLIENT_ID_HEADER": "DEEPTUTOR_MCP_CLIENT_ID_HEADER",
    "CF_ACCESS_PUBLIC_HOST": "DEEPTUTOR_MCP_PROXY_JWT_HOST",
    "CF_ACCESS_AUD": "DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE",
    "CF_ACCESS_EMAIL": "DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT",
}
# What else an older variable sets. {} is its value as a bare domain.
_IMPLIED = {
    "POKE_MCP_USER_KEYS_FILE": {"DEEPTUTOR_MCP_CLIENT_ID_HEADER": "X-Poke-User-Id"},
    "CF_ACCESS_PUBLIC_HOST": {"DEEPTUTOR_MCP_PROXY_JWT_HEADER": "cf-access-jwt-assertion"},
    "CF_ACCESS_TEAM_DOMAIN": {
        "DEEPTUTOR_MCP_PROXY_JWT_ISSUER": "https://{}",
        "DEEPTUTOR_MCP_PROXY_JWT_JWKS_URL": "https://{}/cdn-cgi/access/certs",
    },
}
OLDER_NAMES = {*RENAMED, *_IMPLIED}


def set_by_older_names(variables: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Each current variable that is set only by way of an older one, with that one's name and the value."""
    found = {
        name: (older, template.format(variables[older].removeprefix("https://").strip("/")))
        for older, implied in _IMPLIED.items()
        if older in variables
        for name, template in implied.items()
    }
    found |= {name: (older, variables[older]) for older, name in RENAMED.items() if older in variables}
    # Other programs use CF_ACCESS_ names too. As in the adapter, they mean nothing without a gateway's host.
    if "DEEPTUTOR_MCP_PROXY_JWT_HOST" not in found.keys() | variables.keys():
        found = {name: source for name, source in found.items() if not source[0].startswith("CF_ACCESS_")}
    return {name: source for name, source in found.items() if name not in variables}
