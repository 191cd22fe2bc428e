import pytest

from deeptutor_mcp.embedded.home import USERNAME, password_file


@pytest.fixture
def connect(in_memory, deeptutor):
    return lambda **variables: in_memory(DEEPTUTOR_BASE_URL=deeptutor.url, **variables)


def test_the_embedded_deeptutor_is_locked_down(api, deeptutor):
    assert api.get("/api/auth/status")["enabled"] is True
    assert api.get("/api/system/update")["check_enabled"] is False
    assert '"sandbox_allow_subprocess": false' in (deeptutor.home / "data/user/settings/system.json").read_text()
    assert password_file(deeptutor.home).stat().st_mode & 0o777 == 0o600


def test_a_token(connect, api):
    with connect(DEEPTUTOR_TOKEN=api.token) as client:
        assert client.call("list_courses")["courses"]


def test_a_token_file_is_read_again_when_its_token_is_refused(connect, api, tmp_path, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.upstream.login.RETRY_SIGN_IN_SECONDS", 0)
    file = tmp_path / "token"
    file.write_text("expired")
    with connect(DEEPTUTOR_TOKEN_FILE=file) as client:
        assert "tokens last a day" in client.error("list_courses")["message"]
        file.write_text(api.token + "\r\n")
        assert client.call("list_courses")["courses"]


def test_a_dead_token_gives_way_to_the_password(connect, deeptutor):
    account = {"DEEPTUTOR_USERNAME": USERNAME, "DEEPTUTOR_PASSWORD_FILE": password_file(deeptutor.home)}
    with connect(DEEPTUTOR_TOKEN="expired", **account) as client:
        assert client.call("list_courses")["courses"]


def test_a_wrong_or_missing_password_names_the_settings(connect, tmp_path):
    (tmp_path / "password").write_text("not-the-password")
    for account in ({}, {"DEEPTUTOR_USERNAME": USERNAME, "DEEPTUTOR_PASSWORD_FILE": tmp_path / "password"}):
        with connect(**account) as client:
            error = client.error("deeptutor_status")
        assert error["code"] == "DEEPTUTOR_SIGN_IN_FAILED"
        assert "DEEPTUTOR_PASSWORD_FILE" in error["message"]
        assert "not-the-password" not in error["message"]
