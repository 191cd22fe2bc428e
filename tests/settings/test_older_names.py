"""An installation of the existing adapter that still uses its earlier variables."""

import json

import pytest

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import load_settings
from deeptutor_mcp.settings.loading import exported_variables
from tests.support.service import http_client, serving, status

ACCESS = {
    "CF_ACCESS_PUBLIC_HOST": "Gateway.example.org",
    "CF_ACCESS_AUD": "aud",
    "CF_ACCESS_EMAIL": "owner@example.org",
    "CF_ACCESS_TEAM_DOMAIN": "team.cloudflareaccess.com/",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(in_file, **exported):
        (tmp_path / "env").write_text("".join(f"{name}={value}\n" for name, value in in_file.items()))
        for name, value in (exported | {"DEEPTUTOR_MCP_ENV_FILE": tmp_path / "env"}).items():
            monkeypatch.setenv(name, str(value))
        return load_settings(use_working_directory=False)

    return load


def test_its_keys_and_host_still_let_clients_in(state, tmp_path):
    owner, poke = "kP3v9-Qw7Zr2_xT5mN8bL1cY6hJ4dF0s", "Zr2_xT5mN8bL1cY6hJ4dF0s-kP3v9Qw7"
    (tmp_path / "key").write_text(owner)
    (tmp_path / "keys.json").write_text(json.dumps({"user-1": poke}))
    older = {"API_KEY_FILE": "key", "USER_KEYS_FILE": "keys.json", "PUBLIC_HOST": "tutor.example.org"}
    with (
        serving(state, **{f"POKE_MCP_{name}": value for name, value in older.items()}) as service,
        http_client(service.url, headers={"Host": "tutor.example.org"}) as http,
    ):
        assert [status(http, owner), status(http, poke, {"X-Poke-User-Id": "user-1"}), status(http, poke)] == [
            200,
            200,
            401,
        ]


def test_cloudflare_access(load):
    settings = load(ACCESS)
    assert {name: value for name, value in settings if name.startswith("gateway_")} == {
        "gateway_host": "gateway.example.org",
        "gateway_header": "cf-access-jwt-assertion",
        "gateway_issuer": "https://team.cloudflareaccess.com",
        "gateway_jwks_url": "https://team.cloudflareaccess.com/cdn-cgi/access/certs",
        "gateway_audience": "aud",
        "gateway_identity_claim": "email",
        "gateway_subjects": ("owner@example.org",),
    }
    assert load({"CF_ACCESS_AUD": "another program's"}).gateway_audience is None


def test_a_current_name_wins_wherever_it_is_set(load, tmp_path):
    current = {"DEEPTUTOR_MCP_PUBLIC_HOST": "new.example.org", "DEEPTUTOR_MCP_CLIENT_ID_HEADER": "X-Mine"}
    exported = {"POKE_MCP_PUBLIC_HOST": "old.example.org", "POKE_MCP_USER_KEYS_FILE": "/keys.json"}
    settings = load(current | {"POKE_MCP_API_KEY_FILE": "key"}, **exported)
    assert (settings.public_hosts, settings.client_id_header) == (("new.example.org",), "X-Mine")
    assert settings.api_key_file == tmp_path / "key"
    assert exported_variables(settings) == {"DEEPTUTOR_MCP_CLIENT_KEYS_FILE": "/keys.json"}


def test_an_error_and_the_doctor_name_the_variable_as_it_was_written(load, doctor):
    assert (
        "comes from the older variable POKE_MCP_PUBLIC_HOST"
        in doctor(POKE_MCP_PUBLIC_HOST="localhost", DEEPTUTOR_MCP_ENV_FILE="/dev/null")["settings"]
    )
    with pytest.raises(SetupError, match=r"^POKE_MCP_PUBLIC_HOST must hold host names"):
        load({"POKE_MCP_PUBLIC_HOST": "*"})
