import configparser
import json
import re
import shlex
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.catalog.runner import DEADLINE_SECONDS
from deeptutor_mcp.deployment import site as deployed
from deeptutor_mcp.embedded.home import prepare_home
from deeptutor_mcp.embedded.instance import STOP_SECONDS as DEEPTUTOR_STOP_SECONDS
from deeptutor_mcp.local_model.choice import LocalModel, chosen_model
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import read_env_file, settings_with, with_variables
from deeptutor_mcp.upstream.local import LocalDeepTutor, listeners_at
from tests.support.programs import program
from tests.support.service import FAKE_DEEPTUTOR, ROOT, files_under, free_port, http_client, run, started, status

CADDY = ("setup", "--host", "tutor.example.org", "--proxy", "caddy")
TUNNEL = (*CADDY[:-1], "cloudflared")


@pytest.fixture
def installs(monkeypatch):
    folders = []

    def install(folder):
        folders.append(folder)
        return Path("python")

    monkeypatch.setattr("deeptutor_mcp.cli.setup.install_deeptutor", install)
    return folders


def unit_in(path):
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    parser.read(path)
    return parser["Service"]


def test_a_first_setup(manage, tmp_path, state, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Europe/Lisbon")
    commands = manage(*TUNNEL, "--port", "8100").splitlines()
    written = settings_with(tmp_path / ".env")
    assert (written.public_url, written.local_url) == ("https://tutor.example.org", "http://127.0.0.1:8100")
    assert (written.timezone, written.oauth, written.address_header) == ("Europe/Lisbon", True, "CF-Connecting-IP")
    assert written.day_starts == "04:00"
    assert (written.state_dir, written.base_url, state.is_dir()) == (state, FAKE_DEEPTUTOR, True)
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert "No DeepTutor answers" in manage.remarks
    named = {Path(word) for command in commands for word in command.split() if word.startswith("deploy-local/")}
    assert named == set(Path("deploy-local").iterdir())
    assert "service: http://127.0.0.1:8100\n" in Path("deploy-local/cloudflared.yml").read_text()
    assert commands[-1].endswith("manage_mcp.py doctor")


def test_the_machines_time_zone_or_else_utc(monkeypatch):
    for name, found in (("Asia/Tokyo", "Asia/Tokyo"), (None, "UTC"), ("Mars/Olympus", "UTC")):
        monkeypatch.setattr("tzlocal.get_localzone_name", lambda name=name: name)
        assert Settings().timezone == found


def test_it_asks_for_what_is_missing_and_only_at_a_terminal(manage, tmp_path):
    assert manage("setup", "--proxy", "caddy", fails=True).endswith("Give --host, or with no domain --proxy tailscale.")
    manage("setup", stdin=" https://Bücher.Example.org/mcp \nCaddy\n", terminal=True)
    assert "\nxn--bcher-kva.example.org {" in (tmp_path / "deploy-local/Caddyfile").read_text()


@pytest.mark.parametrize(
    "host",
    ["pi", "10.0.0.2", "a.org:0", "a.org:x", "a.org:8443 {", "*.a.org", "a.org {\n}", "a.org,b.org", "$(id).org"],
)
def test_what_is_no_public_name(manage, tmp_path, host):
    assert "is not a public name" in manage("setup", "--host", host, "--proxy", "caddy", fails=True)
    assert list(tmp_path.iterdir()) == []


def test_the_proxy_is_never_pointed_at_deeptutor(manage):
    assert "must not be exposed" in manage(*CADDY, "--port", FAKE_DEEPTUTOR.rpartition(":")[2], fails=True)


def test_nothing_is_overwritten_unasked_and_the_owners_lines_stay(manage, tmp_path):
    own = "# Mine\r\nexport DEEPTUTOR_MCP_TIMEZONE='Asia/Tokyo'\r\n"
    own += "DEEPTUTOR_MCP_PUBLIC_URL=https://old.example.org\r\nOTHER=1"
    (tmp_path / ".env").write_bytes(own.encode("utf-16"))
    before = files_under(tmp_path)
    assert "(to set " in manage(*CADDY, fails=True)
    manage(*CADDY, stdin="n\n", terminal=True, fails=None)
    assert (manage.failed, files_under(tmp_path)) == (True, before)
    manage(*CADDY, stdin="y\n", terminal=True)
    assert (tmp_path / ".env").read_text().startswith(own.replace("\r", "").replace("old", "tutor") + "\n")
    written = settings_with(tmp_path / ".env")
    assert (written.timezone, written.oauth, written.client_id_header) == ("Asia/Tokyo", False, "X-Client-Id")
    before = files_under(tmp_path)
    manage(*CADDY)
    assert files_under(tmp_path) == before
    (tmp_path / "deploy-local/Caddyfile").write_text("edited")
    assert "deploy-local/Caddyfile" in manage(*CADDY, fails=True)
    manage(*CADDY, "--overwrite")
    assert (tmp_path / "deploy-local/Caddyfile").read_text() == (ROOT / "deploy/Caddyfile").read_text()


def test_keys_that_are_tied_to_a_header_keep_it(manage, tmp_path):
    manage("add", "old", "--client-id", "7")
    manage(*CADDY)
    assert settings_with(tmp_path / ".env").client_id_header == "X-Client-Id"


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), min_size=1).map(str.strip))
def test_a_written_value_reads_back(tmp_path, value):
    if value and "${" not in value:
        (tmp_path / "env").write_text(with_variables("A=old\nB='kept'", {"A": value, "C": value}))
        assert read_env_file(tmp_path / "env") == {"A": value, "B": "kept", "C": value}


@pytest.mark.parametrize(
    ("has_own", "has_private", "typed", "is_embedded"),
    [
        (True, False, None, False),
        (False, True, None, True),
        (False, False, None, False),
        (False, False, "y\n", True),
        (True, True, "n\n", False),
    ],
)
def test_which_deeptutor_is_asked_if_unclear_and_then_stays(
    manage, monkeypatch, state, installs, has_own, has_private, typed, is_embedded
):
    # The default address is not this test's to call.
    monkeypatch.setattr("deeptutor_mcp.cli.setup.is_answering", lambda _: has_own)
    monkeypatch.setattr("deeptutor_mcp.upstream.local.installation_behind", lambda *_: None)
    monkeypatch.setattr("deeptutor_mcp.cli.setup.has_deeptutor_command", lambda: False)
    (state / "deeptutor" / ("home" if has_private else "demo")).mkdir(parents=True)
    if has_own and has_private:
        assert "--no-embedded" in manage(*CADDY, fails=True, DEEPTUTOR_BASE_URL="")
    manage(*CADDY, stdin=typed or "", terminal=bool(typed), DEEPTUTOR_BASE_URL="")
    assert (settings_with(Path(".env")).embedded, len(installs)) == (is_embedded, is_embedded)
    (state / "deeptutor/home").mkdir(exist_ok=True)
    has_own = not has_own
    manage("setup", "--overwrite", DEEPTUTOR_BASE_URL="")
    assert settings_with(Path(".env")).embedded == is_embedded


def test_a_bare_second_run_repeats_the_first(manage, tmp_path):
    manage("add", "from-the-demo")
    commands = manage(*TUNNEL, "--user", "--port", free_port())
    assert "will work at the public address: from-the-demo." in manage.remarks
    before = files_under(tmp_path)
    assert (manage("setup"), files_under(tmp_path)) == (commands, before)


def test_an_output_folder_that_cannot_be_made_leaves_no_env_file(manage, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot create" in manage(*CADDY, "--output", "file", fails=True)
    assert not (tmp_path / ".env").exists()


@pytest.mark.parametrize("flags", [(), ("--embedded",), ("--user",)])
def test_the_units_pass_systemds_own_checks(manage, tmp_path, installs, flags):
    analyze, odd = program("systemd-analyze"), tmp_path / "100% my $folder"
    odd.mkdir()
    (odd / "cloudflared").touch(0o755)
    flags += ("--backups", odd / "backups")
    manage(*TUNNEL, *flags, PATH=odd, DEEPTUTOR_MCP_STATE_DIR=odd / "state", DEEPTUTOR_MCP_ENV_FILE=odd / "env")
    units = list((tmp_path / "deploy-local").rglob("deeptutor-mcp*"))
    assert len(units) == 4
    for unit in units:
        verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
        assert (verified.returncode, [line for line in verified.stderr.splitlines() if unit.name in line]) == (0, [])
        if unit.parent.name != "user" and unit.suffix == ".service":
            report = subprocess.check_output([analyze, "security", "--offline=true", unit], text=True)
            assert float(re.search(r"Overall exposure level .*: ([\d.]+)", report)[1]) <= 2.0


def test_a_path_that_systemd_cannot_take(manage, tmp_path):
    assert "systemd cannot use" in manage(*CADDY, DEEPTUTOR_MCP_STATE_DIR=tmp_path / 'a"b', fails=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_units_command_serves_on_loopback_and_reports_ready(manage, tmp_path, state):
    port = free_port()
    manage(*CADDY, "--port", port)
    unit = unit_in(tmp_path / "deploy-local/deeptutor-mcp.service")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "n"))
        systemd.settimeout(60)
        with started(unit["ExecStart"].split(), state, NOTIFY_SOCKET=tmp_path / "n") as service:
            assert systemd.recv(100) == b"READY=1"
            with http_client(f"http://127.0.0.1:{port}") as http:
                assert status(http, headers={"Host": "tutor.example.org"}) == 401
            assert [each.address for each in listeners_at(service.url)] == ["127.0.0.1"]
            assert service.stop() == 0


def test_each_layer_waits_longer_than_the_one_inside():
    assert deployed.KEEP_ALIVE_SECONDS > 120
    assert DEADLINE_SECONDS < deployed.SHUTDOWN_SECONDS
    stop = int(unit_in(ROOT / "deploy/deeptutor-mcp.service")["TimeoutStopSec"])
    assert stop > deployed.SHUTDOWN_SECONDS + DEEPTUTOR_STOP_SECONDS


def test_a_public_url_with_a_port(manage, tmp_path):
    manage("setup", "--proxy", "caddy", DEEPTUTOR_MCP_PUBLIC_URL="https://tutor.example.org:8443")
    assert settings_with(tmp_path / ".env").public_url == "https://tutor.example.org:8443"
    assert "\ntutor.example.org:8443 {" in (tmp_path / "deploy-local/Caddyfile").read_text()
    assert "ports 80 and 8443" in manage.remarks
    manage("setup", "--proxy", "cloudflared", "--overwrite")
    assert "hostname: tutor.example.org\n" in (tmp_path / "deploy-local/cloudflared.yml").read_text()
    assert "cannot carry HTTPS" in manage("setup", "--host", "a.org:8000", "--proxy", "caddy", fails=True)


def test_nothing_is_pointed_into_a_cache(manage, tmp_path, monkeypatch):
    environment = tmp_path / "cache/archive/env"
    environment.mkdir(parents=True)
    monkeypatch.setattr(deployed, "PYTHON", environment / "bin/python")
    # uv tags every environment that it makes, also one that is there to stay.
    (environment / "CACHEDIR.TAG").touch()
    manage("connect", "codex", "--stdio")
    (tmp_path / "cache/CACHEDIR.TAG").touch()
    for command in (CADDY, ("connect", "codex", "--stdio")):
        assert "uv tool install" in manage(*command, fails=True)


def test_the_printed_commands_keep_a_copy_of_another_unit_of_that_name(manage, tmp_path):
    (command,) = (line for line in manage(*CADDY).splitlines() if "/etc/systemd" in line)
    (units := tmp_path / "units").mkdir()
    (units / "deeptutor-mcp.service").write_text("the adapter's")
    for _ in range(2):
        subprocess.run(command.removeprefix("sudo ").replace("/etc/systemd/system", str(units)).split(), check=True)
    ours = Path("deploy-local/deeptutor-mcp.service").read_text()
    assert [each.read_text() for each in sorted(units.iterdir())] == [ours, "the adapter's"]


def test_it_asks_for_the_web_app_and_offers_a_timer_whose_command_works(manage, tmp_path, state):
    commands = manage(*CADDY, "--keep", 3, stdin="http://pi.local:3782/\nmy backups\n", terminal=True)
    written = settings_with(tmp_path / ".env")
    assert (written.web_url, written.backup_dir, written.backups_kept) == (
        "http://pi.local:3782",
        tmp_path / "my backups",
        3,
    )
    assert ("latest 3 are kept" in manage.remarks, "enable deeptutor-mcp-backup.timer" in commands) == (True, True)
    assert manage("setup", terminal=True) == commands
    start = unit_in(tmp_path / "deploy-local/deeptutor-mcp-backup.service")["ExecStart"]
    assert run(start.split(), state).returncode == 0
    assert len(list(written.backup_dir.iterdir())) == 1


def test_an_older_embedded_home_gets_the_machines_time_zone(manage, tmp_path, state, installs, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Europe/Lisbon")
    prepare_home(state / "deeptutor/home", Path("python"))
    manage(*CADDY, "--embedded")
    assert "DEEPTUTOR_MCP_TIMEZONE=Europe/Lisbon" in (tmp_path / ".env").read_text()


def test_the_unit_lets_the_grader_write_to_each_workspace(manage, tmp_path):
    home, owners, pupils = tmp_path / "home", tmp_path / "owners", tmp_path / "pupils"
    inside = home / "data/user/workspaces/inside"
    for folder in (inside, owners, pupils):
        folder.mkdir(parents=True)
    for user, folders in (("user", [inside, owners, tmp_path / "gone"]), ("users/7/user", [pupils])):
        (runtime := home / "data" / user / ".runtime").mkdir(parents=True)
        with closing(sqlite3.connect(runtime / "workspaces.sqlite3")) as db, db:
            db.execute("CREATE TABLE workspaces (payload)")
            db.executemany("INSERT INTO workspaces VALUES (?)", [[json.dumps({"path": str(each)})] for each in folders])

    def writable(**variables):
        manage(*CADDY, "--overwrite", DEEPTUTOR_HOME=home, DEEPTUTOR_PYTHON=sys.executable, **variables)
        unit = (tmp_path / "deploy-local/deeptutor-mcp.service").read_text()
        return set(map(Path, re.findall(r"(?m)^ReadWritePaths=(.*)", unit)))

    without_grading = writable(DEEPTUTOR_MCP_ASSESS="false")
    assert home / "data" in without_grading
    assert writable(DEEPTUTOR_MCP_ASSESS="true") - without_grading == {owners, pupils}


def test_the_tunnels_log_shows_errors_and_no_url(manage, tmp_path):
    # Shaped as cloudflared's lines are.
    kept = ('ERR Failed to dial a quic connection error="timeout" connIndex=0', 'ERR Request failed error="refused"')
    secret = ("connIndex=3 dest=https://tutor.example.org/progress/secret event=0", 'x="/mcp/secret"', "dtmcp_secret")
    (tmp_path / "lines").write_text("\n".join([kept[0], *(f"{kept[1]} {each}" for each in secret)]) + "\n")
    (tmp_path / "cloudflared").write_text(f"#!/bin/sh\necho $@\ncat {tmp_path}/lines >&2\nexit 3")
    (tmp_path / "cloudflared").chmod(0o755)
    manage(*TUNNEL, PATH=tmp_path)
    assert "\nloglevel: info\n" in (tmp_path / "deploy-local/cloudflared.yml").read_text()
    start = unit_in(tmp_path / "deploy-local/deeptutor-mcp-tunnel.service")["ExecStart"]
    ran = subprocess.run(shlex.split(start.replace("$$", "$")), capture_output=True, text=True)
    arguments, *lines = (ran.stdout + ran.stderr).splitlines()
    assert (ran.returncode, arguments.split()[0], lines[0]) == (3, "--no-autoupdate", kept[0])
    assert [line.startswith(kept[1]) and "secret" not in line for line in lines[1:]] == [True] * 3


def test_enter_says_yes_to_a_nightly_backup_and_to_the_local_model(manage, tmp_path, state, installs, monkeypatch):
    model = LocalModel(name="small", folder=tmp_path, port=20_001, key="key")
    monkeypatch.setattr("deeptutor_mcp.cli.setup.fetch_local_model", lambda *_: model)
    commands = manage(*CADDY, "--embedded", stdin="\n\n", terminal=True, HOME=tmp_path / "home")
    assert ("deeptutor-mcp-backup.timer" in commands, "420 MB" in manage.remarks) == (True, True)
    assert settings_with(Path(".env")).backup_dir == tmp_path / "home/deeptutor-mcp-backups"
    assert chosen_model(state).is_pending


def test_settings_written_before_the_first_setup_do_not_leave_oauth_off(manage, tmp_path):
    (tmp_path / ".env").write_text("DEEPTUTOR_MCP_TIMEZONE=Europe/Madrid\n")
    manage(*CADDY, "--overwrite")
    assert "DEEPTUTOR_MCP_OAUTH=true" in (tmp_path / ".env").read_text()


def test_the_state_folder_is_written_down_also_in_an_env_file_that_was_there(manage, tmp_path):
    (tmp_path / ".env").write_text("DEEPTUTOR_MCP_TIMEZONE=Europe/Madrid\n")
    manage(*CADDY, "--overwrite", DEEPTUTOR_MCP_STATE_DIR="", XDG_STATE_HOME=tmp_path / "xdg")
    assert read_env_file(tmp_path / ".env")["DEEPTUTOR_MCP_STATE_DIR"] == str(tmp_path / "xdg/deeptutor-mcp")


def test_with_no_public_address_it_writes_the_unit_and_the_nightly_backup(manage, tmp_path):
    commands = manage("setup", "--backups", tmp_path / "backups")
    assert "enable deeptutor-mcp.service" in commands
    assert "enable deeptutor-mcp-backup.timer" in commands
    assert {each.suffix for each in Path("deploy-local").iterdir()} == {".service", ".timer"}
    assert settings_with(Path(".env")).public_origins == []
    assert manage("setup", stdin="\n", terminal=True) == commands
    assert "restart caddy" in manage("setup", "--overwrite", stdin="tutor.example.org\ncaddy\n", terminal=True)


def test_a_public_address_can_be_added_later_and_dropped_again(manage):
    manage("setup", stdin="\n\nno\n", terminal=True)
    for _ in range(2):
        manage(*CADDY, "--overwrite")
        assert settings_with(Path(".env")).oauth
        manage("setup", "--proxy", "none", "--overwrite")
        assert settings_with(Path(".env")).public_origins == []
    assert "Leave --host out" in manage("setup", "--proxy", "none", "--host", "tutor.example.org", fails=True)


def test_the_tunnel_of_an_earlier_machine_is_used_again(manage, tmp_path):
    (command,) = (line for line in manage(*TUNNEL).splitlines() if "tunnel create" in line)
    (tmp_path / "cloudflared").write_text("#!/bin/sh\necho $2\ntest $2 != create")
    (tmp_path / "cloudflared").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": tmp_path}
    assert subprocess.check_output(command, shell=True, env=variables, text=True).split() == ["create", "token"]


def test_the_service_cannot_have_the_embedded_deeptutors_port(manage):
    port = {"DEEPTUTOR_MCP_EMBEDDED_PORT": 8100}
    assert "DeepTutor has port 8100" in manage("setup", "--embedded", "--port", 8100, fails=True, **port)
    assert "gives port 8100 to DeepTutor" in manage("serve", "--embedded", "--port", 8100, fails=True, **port)


@pytest.mark.parametrize("answer", ["none", "No"])
def test_a_public_name_can_be_declined_in_a_word(manage, answer):
    manage("setup", stdin=f"{answer}\n\nno\n", terminal=True)
    assert settings_with(Path(".env")).public_origins == []


@pytest.fixture
def downloaders(monkeypatch, tmp_path):
    """The interpreters with which a local model was downloaded."""
    pythons = []

    def fetch(settings, python):
        pythons.append(python)
        return LocalModel(name="small", folder=tmp_path, port=20_001, key="key")

    monkeypatch.setattr("deeptutor_mcp.cli.setup.fetch_local_model", fetch)
    return pythons


def test_the_owners_own_deeptutor_gets_a_local_model(manage, state, tmp_path, downloaders):
    manage("setup", "--no-embedded", "--local-model", DEEPTUTOR_PYTHON=sys.executable, DEEPTUTOR_HOME=tmp_path)
    assert downloaders == [Path(sys.executable)]
    assert chosen_model(state).is_pending


def test_a_local_model_is_downloaded_with_an_interpreter_that_setup_has_just_found(
    manage, tmp_path, downloaders, monkeypatch
):
    found = LocalDeepTutor(Path(sys.executable), tmp_path)
    monkeypatch.setattr("deeptutor_mcp.upstream.local.installation_behind", lambda *_: found)
    manage("setup", "--no-embedded", "--local-model")
    assert downloaders == [Path(sys.executable)]


def test_with_no_interpreter_it_says_that_no_local_model_was_downloaded(manage, downloaders):
    manage("setup", "--no-embedded", "--local-model")
    assert "No model was downloaded" in manage.remarks
    assert downloaders == []


def test_a_stopped_embedded_deeptutor_is_sought_at_the_port_that_is_set(doctor, state):
    prepare_home(state / "deeptutor/home", Path("python"))
    port = free_port()
    found = doctor(DEEPTUTOR_MCP_EMBEDDED="true", DEEPTUTOR_MCP_EMBEDDED_PORT=port)
    assert f"does not answer at http://127.0.0.1:{port}." in found["deeptutor"]
