"""One real DeepTutor, started as --embedded starts it and filled as --demo fills it, behind the real service."""

import asyncio

import pytest

from deeptutor_mcp.embedded.home import USERNAME, password_file
from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from deeptutor_mcp.embedded.sample_data import ensure_sample_data
from deeptutor_mcp.settings import Settings
from tests.support.client import over_http
from tests.support.deeptutor import DeepTutorApi
from tests.support.service import MANAGE, run, serving


@pytest.fixture(scope="package")
def deeptutor(deeptutor_python, tmp_path_factory):
    with EmbeddedDeepTutor(deeptutor_python, tmp_path_factory.mktemp("deeptutor")) as instance:
        asyncio.run(ensure_sample_data(instance.connected(Settings()), instance.home))
        yield instance


@pytest.fixture(scope="package")
def connection(deeptutor):
    """The variables that point the service at it."""
    return {"DEEPTUTOR_BASE_URL": "", "DEEPTUTOR_MCP_ENV_FILE": str(deeptutor.home / "connection.env")}


@pytest.fixture(scope="package")
def api(deeptutor):
    direct = DeepTutorApi(deeptutor.url, USERNAME, password_file(deeptutor.home).read_text().strip())
    yield direct
    direct.http.close()


@pytest.fixture(scope="package")
def service(connection, tmp_path_factory):
    state = tmp_path_factory.mktemp("service") / "state"
    key = run([*MANAGE, "rotate"], state).stdout.strip()
    with serving(state, **connection) as process:
        process.key, process.state = key, state
        yield process
    assert "Traceback" not in process.output()


@pytest.fixture(scope="package")
def mcp(service):
    with over_http(f"{service.url}/mcp", service.key) as client:
        yield client
