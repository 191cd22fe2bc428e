"""The official conformance suite. Its other scenarios need its fixture tools, or features that are not offered."""

import json
import subprocess

import pytest

from tests.support.programs import node_project, program
from tests.support.service import MANAGE, ROOT, run

pytestmark = pytest.mark.exhaustive

BOTH = ["tools-list", "resources-list", "prompts-list", "completion-complete", "dns-rebinding-protection"]
SCENARIOS = {
    "2025-11-25": [*BOTH, "server-initialize", "ping"],
    "2026-07-28": [
        *BOTH,
        "server-stateless",
        "server-sse-multiple-streams",
        "sep-2164-resource-not-found",
        "caching",
        "http-header-validation",
        "input-required-result-unsupported-methods",
    ],
}
# Within server-stateless, these call the suite's fixture tools.
NEED_A_FIXTURE = {
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
}


@pytest.fixture(scope="module")
def conformance(service, tmp_path_factory):
    node = program("node")
    if int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) < 22:
        pytest.skip("the conformance suite needs Node 22 or later")
    folder = node_project(ROOT / "tests/conformance", tmp_path_factory.mktemp("node"))
    # The suite cannot send a header.
    key = run([*MANAGE, "add", "conformance", "--url-key", "--as-owner"], service.state).stdout.strip()
    return [node, folder / "node_modules/.bin/conformance", "server", "--url", f"{service.url}/mcp/{key}"]


@pytest.mark.parametrize(("version", "scenario"), [(key, each) for key, names in SCENARIOS.items() for each in names])
def test_scenario(conformance, tmp_path, version, scenario):
    subprocess.run([*conformance, "--spec-version", version, "--scenario", scenario, "-o", tmp_path], timeout=120)
    (report,) = tmp_path.glob("*/checks.json")
    checks = [each for each in json.loads(report.read_text()) if each["id"] not in NEED_A_FIXTURE]
    assert [each for each in checks if each["status"] in ("FAILURE", "WARNING")] == []
    assert any(each["status"] == "SUCCESS" and each["id"] != "wire-schema-valid" for each in checks)
