"""Commands that race or are killed, and a state folder that is full or read-only, while the service is in use."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.load import outcome_of
from tests.support.oauth import OAuthApp, oauth_variables, register
from tests.support.programs import program
from tests.support.service import MANAGE, bearer, call_of, http_client, run, started, status

pytestmark = pytest.mark.exhaustive

# Runs a command, and kills it just before the chosen step of writing a file.
KILLED = """
import os, sys
from deeptutor_mcp.cli.main import main
steps = int(sys.argv.pop(1))
def counted(real):
    def step(*arguments, **options):
        global steps
        if not (steps := steps - 1):
            os.kill(os.getpid(), 9)
        return real(*arguments, **options)
    return step
os.fdopen, os.fsync, os.replace = map(counted, (os.fdopen, os.fsync, os.replace))
main()
"""


@contextmanager
def knocking(http, key):
    """Every request meanwhile must get in."""

    def knock():
        return {status(http, key) for _ in range(5000) if not stop.wait(0.01)}

    stop = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        knockers = [pool.submit(knock) for _ in range(2)]
        try:
            yield
        finally:
            stop.set()
        assert [each.result() for each in knockers] == [{200}] * 2


def test_rotate_and_add_at_once_under_load(serve, manage, state):
    http, first = serve(DEEPTUTOR_MCP_RATE_LIMIT=0), manage("add", "shared")
    commands = [("rotate", "shared", "--grace", "1h")] * 4 + [("add", "same")] * 3 + [("add", name) for name in "abc"]
    with knocking(http, first), ThreadPoolExecutor(len(commands)) as pool:
        results = list(pool.map(lambda command: run([*MANAGE, *command], state), commands))
    refused = [each.stderr for each in results if each.returncode]
    assert [message[:22] for message in refused] == ["The name same is taken"] * 2
    assert [status(http, each.stdout.strip()) for each in results if not each.returncode] == [200] * 8


@pytest.mark.parametrize("command", [("rotate", "shared", "--grace", "1h"), ("add", "new")], ids=lambda each: each[0])
def test_killed_at_each_step_of_a_write(serve, manage, state, command):
    http, first = serve(DEEPTUTOR_MCP_RATE_LIMIT=0), manage("add", "shared")
    for folder in ("clients/.draft-undeletable", "notes"):
        (state / folder).mkdir()
    (state / "notes/.draft-of-the-owner").touch()
    with knocking(http, first):
        for step in range(1, 5):
            assert run([sys.executable, "-c", KILLED, str(step), *command], state).returncode == -9
            assert "damaged" not in manage("list")
    # The last kill came after the file was in place, so `add` has made a client whose key nobody saw.
    assert status(http, manage("rotate", command[1])) == 200
    assert {each.name for each in state.glob("[cn]*/.draft-*")} == {".draft-undeletable", ".draft-of-the-owner"}


@pytest.fixture
def small_disk(state):
    """Yields a command prefix under which the state folder is a disk of 1 MB."""
    state.mkdir()
    script = 'mount -t tmpfs -o size=1m,mode=700 none "$0" && echo mounted && read _'
    own_mounts = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, state]
    with subprocess.Popen(own_mounts, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no private mounts")
        yield [program("nsenter"), "--preserve-credentials", "--user", "--mount", "--target", str(holder.pid)]


each_fault = pytest.mark.parametrize(
    ("fault", "repair", "cause"),
    [
        ('head -c 2000000 /dev/zero > "$0/filler"; true', 'rm "$0/filler"', "No space left on device"),
        ('mount --bind -o ro "$0" "$0"', 'umount -l "$0"', "Read-only file system"),
    ],
    ids=["full", "read-only"],
)


@each_fault
def test_readiness_follows_the_state_folder(small_disk, state, deeptutor, fault, repair, cause):
    serve = [*small_disk, *MANAGE, "serve", "--port", "0"]
    with started(serve, state, DEEPTUTOR_BASE_URL=deeptutor.url) as process, http_client(process.url) as http:
        assert http.get("/health/ready").status_code == 200
        subprocess.run([*small_disk, "sh", "-c", fault, state], check=True)
        answer = http.get("/health/ready")
        assert answer.status_code == 503
        assert answer.json()["cause"] == f"Nothing can be saved in the state folder: {cause}."
        assert http.get("/health").status_code == 200
        subprocess.run([*small_disk, "sh", "-c", repair, state], check=True)
        assert http.get("/health/ready").status_code == 200


@each_fault
def test_a_state_folder_that_cannot_be_written(small_disk, state, fault, repair, cause):
    def manage(*arguments):
        return run([*small_disk, *MANAGE, *arguments], state)

    def shell(script):
        subprocess.run([*small_disk, "sh", "-c", script, state], check=True)

    variables = oauth_variables()
    key, doomed = (manage("add", name).stdout.strip() for name in ("kept", "doomed"))
    serve = [*small_disk, *MANAGE, "serve", "--port", str(variables.pop("port"))]
    with started(serve, state, **variables) as process, http_client(process.url) as http:
        app = OAuthApp(http)
        tokens = app.connect(key)
        shell(fault)
        for _ in range(2):
            assert (
                outcome_of(http.post("/mcp", json=call_of("list_courses"), headers=bearer(key)))[0]
                == "DEEPTUTOR_UNREACHABLE"
            )
        goal = call_of("set_study_goal", goal="G", confirm=True)
        assert outcome_of(http.post("/mcp", json=goal, headers=bearer(key)))[0] == "INTERNAL_ERROR"
        assert status(http, tokens["access_token"]) == 200
        for command in (("rotate", "kept"), ("add", "new"), ("set", "kept", "--read-only"), ("progress-link",)):
            refused = manage(*command)
            assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
            assert cause in refused.stderr
        if "space" in cause:
            for refused in (app.refresh(tokens), register(http)):
                assert (refused.status_code, "disk is full" in refused.text) == (503, True)
            page = app.consent(key)
            assert (page.status_code, "cannot store sign-ins" in page.text) == (503, True)
            assert (manage("revoke", "doomed").returncode, status(http, doomed)) == (0, 401)
            shell(fault)
        shell(repair)
        assert status(http, app.refresh(tokens).json()["access_token"]) == status(http, key) == 200
        assert status(http, manage("add", "new").stdout.strip()) == 200
    assert "Traceback" not in process.output()
    assert sum(cause in line for line in process.output().splitlines() if "ledger" not in line) == 1
    assert process.output().count("Cannot use the ledger") == 1
