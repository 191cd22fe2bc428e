"""Clients that we did not write, with a key."""

import json
import os
import subprocess

import pytest

from deeptutor_mcp.tools import TOOLS
from tests.support.programs import node_project, program
from tests.support.service import MANAGE, ROOT, run

PEERS = ROOT / "tests" / "peers"


@pytest.fixture
def typescript(tmp_path):
    return [program("node"), node_project(PEERS, tmp_path) / "client.mjs"]


@pytest.fixture
def python_v1(deeptutor_python):
    # DeepTutor's environment has the 1.x SDK already.
    return [deeptutor_python, PEERS / "client_v1.py"]


@pytest.mark.parametrize("peer", [pytest.param("typescript", marks=pytest.mark.exhaustive), "python_v1"])
@pytest.mark.slow
def test_peer(request, peer, service, api):
    key = run([*MANAGE, "add", peer, "--as-owner"], service.state).stdout.strip()
    env = os.environ | {"MCP_URL": f"{service.url}/mcp", "MCP_KEY": key}
    output = subprocess.check_output(request.getfixturevalue(peer), env=env, timeout=120)
    tool_count, created, readings = json.loads(output)
    assert tool_count == len(TOOLS)
    assert api.get(f"/api/notebooks/{created['result']['notebook']['id']}")["name"] == "From a peer"
    assert readings == {"result": api.get("/api/reading/materials")}
