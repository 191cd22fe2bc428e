import io
import json
import os
import time
from contextlib import ExitStack

import pytest
import respx
from argon2 import PasswordHasher
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from hypothesis.internal.conjecture import providers as hypothesis_providers
from playwright.sync_api import sync_playwright

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.caller import owner_caller
from deeptutor_mcp.cli.main import main
from deeptutor_mcp.publish import publisher
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.app import create_app
from tests.support.client import connected, over_http
from tests.support.gateway import FakeGateway
from tests.support.internet import internet_on_loopback
from tests.support.ledger import begin_an_empty_ledger
from tests.support.programs import program
from tests.support.service import FAKE_DEEPTUTOR, environment, http_client, in_thread

pytest_plugins = ["tests.support.real_fixtures", "tests.support.selection"]

NO_SERVICE = {"DEEPTUTOR_MCP_LOCAL_URL": FAKE_DEEPTUTOR}

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")
# Hypothesis mixes the literals of each module that is loaded into its examples, and has no setting against that.
# A seeded test's examples would then depend on the tests that ran before it in the same worker.
pytest.MonkeyPatch().setattr(hypothesis_providers, "is_local_module_file", lambda path: False)


def pytest_configure():
    # Nothing from the developer's own installation may steer a test.
    for name in list(os.environ):
        if name.startswith("DEEPTUTOR_"):
            del os.environ[name]
    # A machine on which it is about noon, so that no run crosses the start of a study day.
    os.environ["TZ"] = os.environ.setdefault("TEST_TIMEZONE", f"Etc/GMT{time.gmtime().tm_hour - 12:+}")
    # Without its cached bytecode, each process that a test starts would take several times as long.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _deliver_soon(monkeypatch):
    """A service in this process gathers changes for a moment only, since many tests wait for each delivery."""
    monkeypatch.setattr(publisher, "QUIET_SECONDS", 0.05)


@pytest.fixture(autouse=True)
def _hash_cheaply(monkeypatch):
    """Nearly every test makes and checks keys. Commands in a process of their own still hash at the real cost."""
    cheap = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)
    monkeypatch.setattr("deeptutor_mcp.auth.credential._HASHER", cheap)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def make_settings(state):
    def make(**variables):
        return Settings(**{"DEEPTUTOR_BASE_URL": FAKE_DEEPTUTOR, "DEEPTUTOR_MCP_STATE_DIR": state} | variables)

    return make


@pytest.fixture
def manage(state, tmp_path, monkeypatch, capsys):
    """Runs a command in this process. Returns its standard output, or with `fails` the line that it ends with.

    With `fails=None` it may do either, and `failed` says which.
    """
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, stdin="", terminal=False, **variables):
        with monkeypatch.context() as patch:
            for name, value in environment(state, **variables).items():
                patch.setenv(name, value)
            patch.setattr("sys.argv", ["manage_mcp.py", *map(str, arguments)])
            patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode(errors="surrogateescape")), newline=""))
            patch.setattr("sys.stdin.isatty", lambda: terminal)
            capsys.readouterr()
            with pytest.raises(SystemExit) as ended:
                main()
        printed, run.remarks = capsys.readouterr()
        run.failed = bool(ended.value.code)
        assert fails in (None, run.failed), (ended.value.code, run.remarks)
        assert not (fails and printed)
        return ended.value.code if fails else printed.strip()

    return run


@pytest.fixture
def doctor(manage):
    """Runs it, and returns each check's worst finding. `doctor.failures` names those that failed."""

    def run(*flags, **options):
        report = json.loads(manage("doctor", "--json", *flags, fails=None, **NO_SERVICE | options))
        run.failures = [each["check"] for each in report["checks"] if each["status"] == "fail"]
        assert report["ok"] == (not manage.failed) == (not run.failures)
        assert all(each["fix"] for each in report["checks"] if each["status"] == "fail")
        ranked = sorted(report["checks"], key=lambda each: ["ok", "skip", "note", "fail"].index(each["status"]))
        return {each["check"]: f"{each['status']}: {each['detail']} {each['fix'] or ''}" for each in ranked}

    return run


@pytest.fixture
def serve(make_settings):
    """Starts the service in a thread, and returns a plain HTTP client for it."""
    with ExitStack() as stack:

        def start(port=0, **variables):
            url = stack.enter_context(in_thread(create_app(make_settings(**variables)), port))
            return stack.enter_context(http_client(url))

        start.stop = stack.close
        yield start


@pytest.fixture
def key(make_settings):
    return Administration(make_settings()).rotate()


@pytest.fixture
def http(serve, key):
    """A running service whose DeepTutor is down."""
    return serve(DEEPTUTOR_MCP_PUBLIC_HOST="tutor.example.org, second.example.org")


@pytest.fixture
def learner(serve, make_settings, state):
    """A client with an empty ledger and no DeepTutor, for the rules of study. `learner.another(name)` is a second."""
    begin_an_empty_ledger(state)
    url = f"{serve(DEEPTUTOR_MCP_RATE_LIMIT=0).base_url}/mcp"
    with ExitStack() as stack:

        def connect(name, **rights):
            key = Administration(make_settings()).add(name, **rights)
            client = stack.enter_context(over_http(url, key))
            client.url = url
            client.key = key
            client.another = connect
            return client

        yield connect("learner")


@pytest.fixture
def upstream():
    """A mock in DeepTutor's place. upstream/test_connections.py has the faults of real sockets."""
    with respx.mock(base_url=FAKE_DEEPTUTOR, assert_all_called=False) as router:
        yield router


@pytest.fixture
def in_memory(make_settings):
    def connect(**variables):
        settings = make_settings(**variables)
        return connected(create_server(create_runner(settings), lambda _: owner_caller(settings)))

    return connect


@pytest.fixture
def mocked(upstream, in_memory):
    with in_memory() as client:
        yield client


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))


@pytest.fixture
def gateway():
    fake = FakeGateway()
    with in_thread(fake.app) as fake.url:
        yield fake


@pytest.fixture
def internet(tmp_path, monkeypatch):
    with internet_on_loopback(tmp_path, monkeypatch) as fake:
        yield fake


@pytest.fixture
def wait(monkeypatch):
    """Moves this process's wall clock on by some seconds."""

    def wait(seconds):
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + seconds)

    return wait


@pytest.fixture
def refusals(manage):
    """Each line of the owner's log about sign-in, as "client: cause"."""
    return lambda: [f"{row['client']}: {row['cause']}" for row in json.loads(manage("log", "--refusals", "--json"))]
