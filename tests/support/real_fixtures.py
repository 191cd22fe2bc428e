"""One real DeepTutor, started as --embedded starts it and filled as --demo fills it, behind the real service."""

import asyncio
import os
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from deeptutor_mcp.embedded.sample_data import ensure_sample_data
from deeptutor_mcp.settings import Settings
from tests.support.checks import grader_of
from tests.support.client import over_http
from tests.support.clock import VARIABLE, Clock, let_the_clock_move
from tests.support.deeptutor import PASSWORD, DeepTutorApi, calm_down, installed_deeptutor, owners_api, sign_in_to
from tests.support.library import science_files
from tests.support.model import ScriptedModel
from tests.support.service import in_thread, serving


@pytest.fixture(scope="session")
def model():
    scripted = ScriptedModel()
    with in_thread(scripted.app) as scripted.url:
        yield scripted


@pytest.fixture(autouse=True)
def _only_marked_tests_reach_the_model(request):
    if "model" not in request.fixturenames:
        yield
        return
    model = request.getfixturevalue("model")
    model.prompts.clear()
    model.released.clear()
    model.is_broken = False
    yield
    model.released.set()
    if request.node.get_closest_marker("uses_model"):
        # A turn is followed by a call for its title, which must not be laid at the next test's door.
        while count := len(model.prompts):
            time.sleep(0.5)
            del model.prompts[:count]
    assert model.prompts == []


@pytest.fixture(scope="session")
def deeptutor_python(request):
    return installed_deeptutor(request.config.getoption("--deeptutor"))


@pytest.fixture(scope="session")
def shared_clock(tmp_path_factory):
    return Clock(tmp_path_factory.mktemp("clock") / "offset")


@pytest.fixture(scope="session")
def deeptutor(deeptutor_python, model, shared_clock, tmp_path_factory):
    home = tmp_path_factory.mktemp("deeptutor")
    model.configure(home)
    calm_down(home)
    let_the_clock_move(deeptutor_python)
    os.environ[VARIABLE] = str(shared_clock.file)
    with EmbeddedDeepTutor(deeptutor_python, home) as instance:
        instance.clock = shared_clock
        asyncio.run(ensure_sample_data(instance.connected(Settings()), instance.home))
        yield instance


@pytest.fixture(scope="session")
def connection(deeptutor):
    """The variables that point the service at it."""
    return {"DEEPTUTOR_BASE_URL": "", "DEEPTUTOR_MCP_ENV_FILE": str(deeptutor.home / "connection.env")}


@pytest.fixture
def judges(request):
    """Whether this version can have its model judge an answer to a check."""
    return request.config.getoption("--deeptutor") != "1.6.11"


@pytest.fixture(scope="session")
def api(deeptutor):
    with closing(owners_api(deeptutor)) as direct:
        yield direct


@pytest.fixture(scope="session")
def service(connection, tmp_path_factory):
    state = tmp_path_factory.mktemp("service") / "state"
    key = Administration(Settings(DEEPTUTOR_MCP_STATE_DIR=state)).rotate()
    with serving(state, DEEPTUTOR_MCP_RATE_LIMIT=0, **connection) as process:
        process.key, process.state = key, state
        yield process
    assert "Traceback" not in process.output()


@pytest.fixture(scope="session")
def mcp(service):
    with over_http(f"{service.url}/mcp", service.key) as client:
        yield client


@pytest.fixture(scope="session")
def owner(deeptutor):
    return sign_in_to(deeptutor)


@pytest.fixture(scope="session")
def science(api, deeptutor):
    """An indexed base of Markdown, PDF and Chinese text."""
    return api.new_indexed_base(science_files(deeptutor.python), name="science")


@pytest.fixture
def enrol(api, manage, connection, deeptutor, request):
    """Makes a DeepTutor user with an account and a client of the same name. Returns the key.

    `shared` puts them on the shared service, whose retrieval worker is warm.
    """
    opened = []

    def enrol(name, preset="standard", *options, shared=False):
        enrol.username, enrol.user_id = api.new_user(preset)
        variables = connection | (
            {"DEEPTUTOR_MCP_STATE_DIR": request.getfixturevalue("service").state} if shared else {}
        )
        add = ("account", "add", name, "--username", enrol.username, "--password-stdin")
        manage(*add, stdin=f"{PASSWORD}\r\n", **variables)
        enrol.remarks, enrol.api = manage.remarks, DeepTutorApi(deeptutor.url, enrol.username, PASSWORD)
        opened.append(enrol.api)
        return manage("add", name, "--account", name, *options, **variables)

    yield enrol
    for direct in opened:
        direct.close()


@pytest.fixture
def with_no_model(serve, owner, enrol, deeptutor, state):
    """A client with a study key, whose user has no model in DeepTutor."""
    key = enrol("pupil", "standard", "--tools", "study")
    url = f"{serve(**owner, **grader_of(deeptutor), DEEPTUTOR_MCP_RATE_LIMIT=0).base_url}/mcp"
    with over_http(url, key) as client:
        client.api = enrol.api.after_deliveries_of(state)
        yield client


@pytest.fixture
def clock(shared_clock, monkeypatch):
    """Moves the time in this process, and in the tests' DeepTutor if there is one."""
    monkeypatch.setattr(time, "time", shared_clock.time)
    yield shared_clock
    shared_clock.reset()


@pytest.fixture(scope="session")
def signed_in(deeptutor, api):
    """Settings with the owner's token, which spare each new service DeepTutor's slow password check."""
    return {"DEEPTUTOR_BASE_URL": deeptutor.url, "DEEPTUTOR_TOKEN": api.token}


@pytest.fixture
def new_workspace(api, deeptutor):
    """Makes empty workspaces of the owner's. A request in another user's costs DeepTutor three times as much."""
    made = []
    yield lambda: made.append(api.new_workspace()) or made[-1]
    # No route deletes one, and each would slow down every later listing of all workspaces.
    with closing(sqlite3.connect(deeptutor.home / "data/user/.runtime/workspaces.sqlite3", timeout=30)) as db, db:
        db.executemany("DELETE FROM workspaces WHERE id = ?", [(each,) for each in made])


@pytest.fixture
def helpers():
    """Settings for the pupil's service. A test file may override it."""
    return {}


@pytest.fixture
def pupil(serve, api, signed_in, helpers, new_workspace, make_settings, state):
    """A client whose DeepTutor is empty. `pupil.another(name)` is a second client of the same learner."""
    workspace = new_workspace()
    url = f"{serve(**signed_in, **helpers, DEEPTUTOR_MCP_RATE_LIMIT=0).base_url}/mcp"
    with ExitStack() as stack:

        def connect(name, workspace=workspace, **rights):
            key = Administration(make_settings()).add(name, workspace=workspace, **rights)
            client = stack.enter_context(over_http(url, key))
            client.api = api.within(workspace).after_deliveries_of(state)
            client.url = url
            client.key = key
            client.another = connect
            return client

        yield connect("pupil")
