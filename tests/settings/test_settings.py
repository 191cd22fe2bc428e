import os

import pytest

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.settings.loading import VARIABLES
from tests.support.service import ROOT

pytestmark = pytest.mark.versioned

CLEAN = "DEEPTUTOR_BASE_URL=http://pi.local:8001\nDEEPTUTOR_TIMEOUT=5\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content=b"", **variables):
        (tmp_path / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings(use_working_directory=True)

    return load


def test_defaults(load):
    settings = load()
    assert (settings.base_url, settings.timeout, settings.timezone) == ("http://127.0.0.1:8001", 20, os.environ["TZ"])
    assert settings.day_starts == "04:00"


def test_the_example_loads_and_mentions_every_setting(load):
    example = (ROOT / ".env.example").read_text()
    assert load(example).timezone == os.environ["TZ"]
    assert [name for name in VARIABLES if f"{name}=" not in example] == []


def test_the_environment_wins_unless_it_is_empty(load):
    settings = load(CLEAN, DEEPTUTOR_TIMEOUT="7", DEEPTUTOR_BASE_URL="")
    assert (settings.timeout, settings.base_url) == (7, "http://pi.local:8001")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        "export DEEPTUTOR_BASE_URL = 'http://PI.local:8001/' # mine\n\n  deeptutor_timeout=\"5\"",
        "PI=pi.local\nDEEPTUTOR_BASE_URL=http://${PI}:8001\nDEEPTUTOR_TIMEOUT=5\nDEEPTUTOR_TOKEN=\n",
    ],
)
def test_a_file_saved_another_way_reads_the_same(load, content):
    assert load(content) == load(CLEAN)


def test_paths_in_a_named_file_are_relative_to_it(load, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "env").write_text("DEEPTUTOR_MCP_STATE_DIR=state\nDEEPTUTOR_TOKEN_FILE=~/token")
    settings = load(CLEAN, DEEPTUTOR_MCP_ENV_FILE="elsewhere/env", HOME="/home/jo")
    assert (settings.state_dir, str(settings.token_file)) == (tmp_path / "elsewhere" / "state", "/home/jo/token")
    assert settings.timeout == 20


def test_public_hosts_may_be_pasted_as_urls(load):
    settings = load("DEEPTUTOR_MCP_PUBLIC_HOST=https://Tutor.example.org/mcp, b.example:8443,bücher.example,")
    assert settings.public_hosts == ("tutor.example.org", "b.example", "xn--bcher-kva.example")


@pytest.mark.parametrize(
    "line",
    [
        "DEEPTUTOR_TIMEOUT=soon",
        "DEEPTUTOR_TIMEOUT=0",
        "DEEPTUTOR_TIMEOUT=nan",
        "DEEPTUTOR_TIMEOUT: 5",
        "DEEPTUTOR_BASE_URL=localhost:8001",
        "DEEPTUTOR_BASE_URL=http://localhost:port",
        "DEEPTUTOR_BASE_URL=http://user:s3cret@localhost",
        "DEEPTUTOR_MCP_TIMEZONE=Mars/Olympus",
        "DEEPTUTOR_MCP_PUBLIC_HOST=*",
        "DEEPTUTOR_USERNAME=owner",
        'DEEPTUTOR_TOKEN="s3cret',
        "DEEPTUTOR_MCP_OAUTH=true",
        "DEEPTUTOR_MCP_READ_ONLY=perhaps",
        "DEEPTUTOR_MCP_TOOLS=,",
        "DEEPTUTOR_MCP_DAY_STARTS=24",
        "DEEPTUTOR_MCP_RATE_LIMIT=-1",
        "DEEPTUTOR_MCP_TRUSTED_PROXIES=caddy",
        "DEEPTUTOR_MCP_CLIENT_ID_HEADER=X Poke",
        "DEEPTUTOR_MCP_PUBLIC_URL=http://tutor.example.org",
        "DEEPTUTOR_MCP_PUBLIC_URL=https://example.org/tutor",
        "DEEPTUTOR_MCP_PROXY_JWT_JWKS_URL=http://gateway.example.org/certs",
    ],
)
def test_a_bad_value_gives_one_line_naming_the_variable(load, line):
    with pytest.raises(SetupError, match=line.replace(":", "=").partition("=")[0]) as refusal:
        load(line)
    assert "\n" not in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_a_broken_line_is_named_by_number(load):
    with pytest.raises(SetupError, match="Line 5 "):
        load(CLEAN + "\n\nstray words\n")


def test_a_missing_named_file_is_an_error(load):
    with pytest.raises(SetupError, match="DEEPTUTOR_MCP_ENV_FILE: cannot read"):
        load(DEEPTUTOR_MCP_ENV_FILE="missing.env")


def test_a_misspelt_variable_is_pointed_out(load, caplog):
    load("DEEPTUTOR_MCP_TIMEZOME=UTC\nDEEPTUTOR_REDIS_URL=theirs")
    assert caplog.messages == ["DEEPTUTOR_MCP_TIMEZOME is not a setting and is ignored. Is it DEEPTUTOR_MCP_TIMEZONE?"]


def test_arguments_win_over_the_environment_and_no_file_is_read_unasked(load):
    load(CLEAN, DEEPTUTOR_MCP_TOOLS=" study, search ", DEEPTUTOR_MCP_TIMEZONE="UTC", DEEPTUTOR_TIMEOUT=" ")
    settings = Settings(DEEPTUTOR_MCP_TIMEZONE="Asia/Tokyo")
    assert (settings.tools, settings.timezone, settings.timeout) == (("study", "search"), "Asia/Tokyo", 20)
    assert settings.model_fields_set == {"tools", "timezone"}
