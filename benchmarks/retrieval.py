"""Warm retrieval through the service against `deeptutor kb search`, on one real index, in one run.

Run from the clone's root, after scripts/test: .venv/bin/python -m benchmarks.retrieval
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from deeptutor_mcp.embedded.home import USERNAME, environment_for, password_file
from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from tests.support.client import over_http
from tests.support.deeptutor import DeepTutorApi, installed_deeptutor
from tests.support.library import science_files
from tests.support.model import ScriptedModel
from tests.support.service import MANAGE, in_thread, run, serving

ROUNDS = 5
WARM_CALLS_PER_ROUND = 10
QUERY = "chlorophyll light"


def seconds_for(search: Callable[[], object]) -> float:
    began = time.perf_counter()
    found = search()
    elapsed = time.perf_counter() - began
    assert "Chlorophyll absorbs" in str(found), found
    return elapsed


def main() -> None:
    python, model = installed_deeptutor(), ScriptedModel()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home, state = folder / "home", folder / "state"
        model.url = stack.enter_context(in_thread(model.app))
        model.configure(home)
        deeptutor = stack.enter_context(EmbeddedDeepTutor(python, home))
        api = DeepTutorApi(deeptutor.url, USERNAME, password_file(home).read_text().strip())
        stack.enter_context(closing(api.http))
        base = api.new_indexed_base(science_files(python))
        key = run([*MANAGE, "rotate"], state).stdout.strip()
        service = stack.enter_context(
            serving(state, DEEPTUTOR_BASE_URL="", DEEPTUTOR_MCP_ENV_FILE=home / "connection.env")
        )
        client = stack.enter_context(over_http(f"{service.url}/mcp", key))

        def through_service() -> object:
            return client.call("search_vector_knowledge", kb_name=base, query=QUERY)

        def through_command() -> object:
            command = [python.with_name("deeptutor"), "kb", "search", base, QUERY, "--format", "json"]
            return subprocess.check_output(command, cwd=home, env=environment_for(home), stderr=subprocess.DEVNULL)

        cold, warm, command = seconds_for(through_service), [], []
        for _ in range(ROUNDS):
            command.append(seconds_for(through_command))
            warm += [seconds_for(through_service) for _ in range(WARM_CALLS_PER_ROUND)]
    print(f"first call           {cold:.2f} s")
    print(f"warm call, median    {statistics.median(warm) * 1000:.0f} ms")
    print(f"deeptutor kb search  {statistics.median(command):.2f} s")
    print(f"ratio                {statistics.median(command) / statistics.median(warm):.0f}")


if __name__ == "__main__":
    main()
