"""Warm retrieval through the service against `deeptutor kb search`, on one real index."""

import statistics
import subprocess
import time
from collections.abc import Callable

from benchmarks.rig import new_rig
from deeptutor_mcp.embedded.home import environment_for
from tests.support.library import science_files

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
    with new_rig() as rig, rig.service() as (client, _):
        python, home = rig.deeptutor.python, rig.deeptutor.home
        base = rig.api.new_indexed_base(science_files(python))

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
