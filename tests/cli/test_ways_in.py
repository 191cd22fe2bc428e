"""A command that ends one way in names the others, and the command that it gives for each one works."""

import re

import pytest

from deeptutor_mcp.upstream.accounts import Account

GATEWAY = {
    "DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT": "owner@example.org",
    "DEEPTUTOR_MCP_PROXY_JWT_HOST": "tutor.example.org",
    "DEEPTUTOR_MCP_PROXY_JWT_ISSUER": "https://gateway.example.org",
    "DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE": "tutor",
    "DEEPTUTOR_MCP_PROXY_JWT_JWKS_URL": "https://gateway.example.org/keys",
}


@pytest.fixture
def accounts(state):
    for name, username in {"pupil1": "pupil1", "alias": "pupil1", "pupil2": "pupil2"}.items():
        Account(username=username, password="secret").write(state / f"accounts/{name}.json")
    Account(username="admin", password="secret", is_administrator=True).write(state / "accounts/admin.json")


def test_rotate_names_each_way_that_is_left_with_a_command_that_ends_it(manage):
    manage("add", "phone", "--identity", "pupil@example.org")
    manage("add", "laptop")
    manage("progress-link", "phone")
    manage("rotate", "phone")
    assert "`review-link phone`" in manage.remarks
    commands = re.findall("`(.+?)`", manage.remarks.partition("still open")[2])
    assert commands == ["progress-link phone --revoke", "set phone --clear identity", "revoke laptop"]
    for command in commands:
        manage(*command.split())
    manage("rotate", "phone")
    assert "still open" not in manage.remarks


def test_rotating_the_owners_key_names_the_owners_identity_at_the_gateway(manage):
    manage("rotate", **GATEWAY)
    assert re.search("owner@example.org.*DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT", manage.remarks)


def test_the_owners_first_key_does_not_claim_to_end_another(manage):
    manage("connect", "codex")
    manage("rotate")
    assert "No other key has ended" in manage.remarks
    assert "`revoke codex`" in manage.remarks
    manage("rotate")
    assert "The earlier key has ended" in manage.remarks


def test_a_grace_says_how_to_cut_it_short(manage):
    manage("rotate")
    manage("rotate", "--grace", "1h")
    assert "`rotate owner` with no --grace" in manage.remarks


def test_a_new_progress_link_says_that_the_earlier_one_has_ended(manage):
    manage("add", "phone")
    manage("progress-link", "phone")
    assert "has ended" not in manage.remarks
    manage("progress-link", "phone")
    assert "The earlier progress link of phone has ended" in manage.remarks
    assert "`rotate phone`" in manage.remarks


def test_ending_a_progress_link_names_the_key(manage):
    manage("add", "phone")
    manage("progress-link", "phone")
    manage("progress-link", "phone", "--revoke")
    assert re.findall("`(.+?)`", manage.remarks) == ["rotate phone"]


@pytest.mark.usefixtures("accounts")
def test_revoke_names_the_other_clients_of_the_same_user_only(manage):
    for account in ("pupil1", "alias", "pupil2", "admin"):
        manage("add", f"{account}-phone", "--account", account)
    manage("add", "expired", "--account", "pupil1", "--expires", "2001-01-01")
    manage("revoke", "pupil1-phone")
    assert re.findall("`(.+?)`", manage.remarks) == ["revoke alias-phone"]
    manage("rotate")
    assert re.findall("`(.+?)`", manage.remarks) == ["revoke admin-phone"]
