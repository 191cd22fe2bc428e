"""Tailscale Funnel, with a stand-in for its command."""

import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest

from deeptutor_mcp.cli.terminal import show_qr_code
from deeptutor_mcp.doctor.public import check_tailscale
from deeptutor_mcp.settings.loading import read_env_file
from tests.support.service import status

NAME = "pi.tail1234.ts.net"


def funnel_to(target, is_open=True):
    return {"AllowFunnel": {f"{NAME}:443": is_open}, "Web": {f"{NAME}:443": {"Handlers": {"/": {"Proxy": target}}}}}


@pytest.fixture
def tailscale(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "tailscale").write_text(f'#!/bin/sh\ncat "{folder}/$1.json"\n')
    (folder / "tailscale").chmod(0o700)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def say(funnel=None, state="Running", **own):
        (folder / "status.json").write_text(json.dumps({"BackendState": state, "Self": {"DNSName": f"{NAME}."} | own}))
        (folder / "funnel.json").write_text(json.dumps(funnel or {}))

    say()
    return say


def test_setup_takes_the_name_from_tailscale(manage, tmp_path, tailscale):
    tailscale(state="NeedsLogin")
    assert re.search("sudo tailscale up", manage("setup", "--no-embedded", "--proxy", "tailscale", fails=True))
    tailscale()
    commands = manage("setup", "--no-embedded", stdin="tailscale\n\nno\n", terminal=True)
    assert "If you have no domain, type tailscale" in manage.remarks
    assert (commands.split("\n")[-2], "caddy" in commands) == ("sudo tailscale funnel --bg 8000", False)
    assert read_env_file(tmp_path / ".env")["DEEPTUTOR_MCP_PUBLIC_URL"] == f"https://{NAME}"
    assert manage("setup") == commands
    assert re.search(
        "Leave --host out", manage("setup", "--proxy", "tailscale", "--host", "tutor.example.org", fails=True)
    )


def in_days(days):
    return f"{datetime.now(UTC) + timedelta(days):%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.parametrize(
    ("said", "found"),
    [
        ({"funnel": funnel_to("http://127.0.0.1:8000")}, {"funnel": "ok", "from-outside": "note", "device-key": "ok"}),
        (
            {"funnel": funnel_to("http://127.0.0.1:8000", False), "KeyExpiry": in_days(90)},
            {"funnel": "fail", "device-key": "note"},
        ),
        (
            {"funnel": funnel_to("http://127.0.0.1:8001"), "KeyExpiry": in_days(3)},
            {"funnel": "fail", "device-key": "fail"},
        ),
        ({"DNSName": "other.tail1234.ts.net."}, {"funnel": "fail", "device-key": "ok"}),
        ({"state": "Stopped"}, {"funnel": "fail"}),
    ],
    ids=["open", "closed", "elsewhere", "renamed", "stopped"],
)
def test_the_doctor(tailscale, make_settings, said, found):
    tailscale(**said)
    assert {each.check: each.status for each in check_tailscale(make_settings(), NAME)} == found


def test_a_request_as_the_funnel_passes_it_on_needs_a_key_like_any_other(serve, manage):
    key = manage("rotate")
    http = serve(DEEPTUTOR_MCP_PUBLIC_URL=f"https://{NAME}", DEEPTUTOR_MCP_CLIENT_ADDRESS_HEADER="X-Forwarded-For")
    headers = {"Host": NAME, "X-Forwarded-Host": NAME, "X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.7"}
    headers["Tailscale-Funnel-Request"] = "?1"
    assert [status(http, each, headers) for each in (key, None)] == [200, 401]


def test_the_progress_link_is_a_qr_code_only_on_a_terminal(capsys, monkeypatch):
    for is_a_terminal in (False, True):
        monkeypatch.setattr("sys.stderr.isatty", lambda answer=is_a_terminal: answer)
        show_qr_code("https://tutor.example.org/progress/secret")
        assert ("█" in capsys.readouterr().err) is is_a_terminal


def serving(handlers, is_open=False):
    return {"AllowFunnel": {f"{NAME}:443": is_open}, "Web": {f"{NAME}:443": {"Handlers": handlers}}}


SERVICE = {"/": {"Proxy": "http://127.0.0.1:8000"}}
PRIVATE_ROUTES = [
    (serving({"/photos": {"Proxy": "http://127.0.0.1:2283"}}), "/photos.*2283"),
    (serving(SERVICE | {"/files/": {"Path": "/srv/files"}}, is_open=True), "/files/.*/srv/files"),
    (serving({"/": {"Proxy": "http://127.0.0.1:80001"}}), "80001"),
    ({"Foreground": {"session": serving({"/note": {"Text": "private"}})}}, "/note.*a fixed reply"),
    ({"TCP": {"443": {"TCPForward": "127.0.0.1:22"}}}, "TCP.*127.0.0.1:22"),
]


@pytest.mark.parametrize(("funnel", "named"), PRIVATE_ROUTES)
def test_setup_stops_at_a_route_that_the_funnel_would_publish_or_replace(manage, tmp_path, tailscale, funnel, named):
    tailscale(funnel)
    assert re.search(named, manage("setup", "--no-embedded", "--proxy", "tailscale", fails=True))
    assert not (tmp_path / ".env").exists()


@pytest.mark.parametrize(("funnel", "named"), PRIVATE_ROUTES)
def test_the_doctor_fails_on_such_a_route_and_does_not_advise_the_funnel(tailscale, make_settings, funnel, named):
    tailscale(funnel)
    finding = next(check_tailscale(make_settings(), NAME))
    assert finding.status == "fail"
    assert re.search(named, finding.detail)
    assert "funnel --bg" not in finding.fix


def test_setup_accepts_its_own_earlier_funnel_and_routes_on_other_ports(manage, tailscale):
    manage("setup", "--no-embedded", "--proxy", "tailscale")
    funnel = serving(SERVICE, is_open=True)
    funnel["Web"][f"{NAME}:8443"] = {"Handlers": {"/": {"Proxy": "http://127.0.0.1:2283"}}}
    tailscale(funnel)
    assert "sudo tailscale funnel --bg 8100" in manage("setup", "--port", "8100", "--overwrite")


def test_a_new_machine_does_not_change_the_address_unless_the_owner_says_so(manage, tmp_path, tailscale):
    manage("setup", "--no-embedded", "--proxy", "tailscale")
    tailscale(DNSName="pi-1.tail1234.ts.net.")
    for flags in ((), ("--proxy", "tailscale")):
        assert "rename this one to pi. " in manage("setup", "--overwrite", *flags, fails=True)
    assert read_env_file(tmp_path / ".env")["DEEPTUTOR_MCP_PUBLIC_URL"] == f"https://{NAME}"
    manage("setup", "--overwrite", "--host", "pi-1.tail1234.ts.net")
    assert read_env_file(tmp_path / ".env")["DEEPTUTOR_MCP_PUBLIC_URL"] == "https://pi-1.tail1234.ts.net"
