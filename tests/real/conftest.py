"""One real DeepTutor, started as --embedded starts it and filled as --demo fills it, behind the real service."""

import asyncio
import time
from contextlib import closing

import pytest

from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from deeptutor_mcp.embedded.sample_data import ensure_sample_data
from deeptutor_mcp.settings import Settings
from tests.support.client import over_http
from tests.support.deeptutor import PASSWORD, DeepTutorApi, owners_api, sign_in_to
from tests.support.library import science_files
from tests.support.model import ScriptedModel
from tests.support.service import MANAGE, in_thread, run, serving


@pytest.fixture(scope="package")
def model():
    scripted = ScriptedModel()
    with in_thread(scripted.app) as scripted.url:
        yield scripted


@pytest.fixture(autouse=True)
def _only_marked_tests_reach_the_model(request, model):
    model.prompts.clear()
    model.released.clear()
    model.is_broken = False
    yield
    model.released.set()
    if request.node.get_closest_marker("uses_model"):
        # A turn is followed by a call for its title, which must not be laid at the next test's door.
        while count := len(model.prompts):
            time.sleep(1)
            del model.prompts[:count]
    assert model.prompts == []


@pytest.fixture(scope="package")
def deeptutor(deeptutor_python, model, tmp_path_factory):
    home = tmp_path_factory.mktemp("deeptutor")
    model.configure(home)
    with EmbeddedDeepTutor(deeptutor_python, home) as instance:
        asyncio.run(ensure_sample_data(instance.connected(Settings()), instance.home))
        yield instance


@pytest.fixture(scope="package")
def connection(deeptutor):
    """The variables that point the service at it."""
    return {"DEEPTUTOR_BASE_URL": "", "DEEPTUTOR_MCP_ENV_FILE": str(deeptutor.home / "connection.env")}


@pytest.fixture(scope="package")
def api(deeptutor):
    with closing(owners_api(deeptutor)) as direct:
        yield direct


@pytest.fixture(scope="package")
def service(connection, tmp_path_factory):
    state = tmp_path_factory.mktemp("service") / "state"
    key = run([*MANAGE, "rotate"], state).stdout.strip()
    with serving(state, DEEPTUTOR_MCP_RATE_LIMIT=0, **connection) as process:
        process.key, process.state = key, state
        yield process
    assert "Traceback" not in process.output()


@pytest.fixture(scope="package")
def mcp(service):
    with over_http(f"{service.url}/mcp", service.key) as client:
        yield client


@pytest.fixture(scope="package")
def owner(deeptutor):
    return sign_in_to(deeptutor)


@pytest.fixture(scope="package")
def science(api, deeptutor):
    """An indexed base of Markdown, PDF and Chinese text."""
    return api.new_indexed_base(science_files(deeptutor.python), name="science")


@pytest.fixture
def enrol(api, manage, connection, deeptutor, service):
    """Makes a DeepTutor user with an account and a client of the same name. Returns the key.

    `shared` puts them on the package's service, whose retrieval worker is warm.
    """
    opened = []

    def enrol(name, preset="standard", *options, shared=False):
        enrol.username, enrol.user_id = api.new_user(preset)
        variables = connection | ({"DEEPTUTOR_MCP_STATE_DIR": service.state} if shared else {})
        add = ("account", "add", name, "--username", enrol.username, "--password-stdin")
        manage(*add, stdin=f"{PASSWORD}\r\n", **variables)
        enrol.remarks, enrol.api = manage.remarks, DeepTutorApi(deeptutor.url, enrol.username, PASSWORD)
        opened.append(enrol.api)
        return manage("add", name, "--account", name, *options, **variables)

    yield enrol
    for direct in opened:
        direct.close()


@pytest.fixture
def pupil(serve, owner, enrol):
    """A client for a new user, whose DeepTutor is empty."""
    url = f"{serve(**owner, DEEPTUTOR_MCP_RATE_LIMIT=0).base_url}/mcp"
    with over_http(url, enrol("pupil")) as client:
        client.api, client.url = enrol.api, url
        yield client
