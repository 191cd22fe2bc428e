import asyncio
import itertools
from dataclasses import replace

import httpx
import pytest

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.writes import Writes
from deeptutor_mcp.tools import TOOLS

BY_NAME = {tool.name: tool for tool in TOOLS}
ONE = Caller(name="one", timezone="UTC")
OTHER = replace(ONE, name="other")
CREATE = (ONE, "create_notebook", 0)


@pytest.mark.parametrize(
    ("calls", "results"),
    [
        ([CREATE, (ONE, "create_notebook", 119)], [1, 1]),
        ([CREATE, (ONE, "create_notebook", 121)], [1, 2]),
        ([CREATE, (OTHER, "create_notebook", 0)], [1, 2]),
        ([CREATE, (ONE, "add_notebook_record", 0), CREATE], [1, 2, 3]),
        ([CREATE, (OTHER, "add_notebook_record", 0), CREATE], [1, 2, 1]),
        ([CREATE, (OTHER, "delete_notebook", 0), CREATE], [1, 2, 3]),
        ([(ONE, "set_course_unit_covered", 0)] * 2, [1, 2]),
    ],
)
def test_which_calls_are_repeats(calls, results):
    now = 0
    counter = itertools.count(1)
    writes = Writes(lambda: now)

    async def write():
        return next(counter)

    async def scenario():
        nonlocal now
        seen = []
        for caller, tool, seconds in calls:
            now = seconds
            seen.append(await writes.run(caller, BY_NAME[tool], {}, write))
        return seen

    assert asyncio.run(scenario()) == results


def test_an_abandoned_write_runs_to_its_end():
    stored = []

    async def write():
        await asyncio.sleep(0.01)
        stored.append("done")

    async def scenario():
        writes = Writes()
        waiting = asyncio.create_task(writes.run(ONE, BY_NAME["create_notebook"], {}, write))
        await asyncio.sleep(0)
        waiting.cancel()
        await writes.finish()

    asyncio.run(scenario())
    assert stored == ["done"]


def test_a_create_that_failed_cleanly_can_be_repeated(mocked, upstream):
    upstream.post("/api/notebooks").side_effect = [httpx.ConnectError, httpx.Response(200, json={"success": True})]
    assert mocked.error("create_notebook", name="N", confirm=True)["code"] == "DEEPTUTOR_UNREACHABLE"
    assert mocked.write("create_notebook", name="N") == {"success": True}


def test_a_create_of_unknown_outcome_is_repeated_only_after_a_look(mocked, upstream):
    create = upstream.post("/api/notebooks")
    create.side_effect = [httpx.ReadError, httpx.Response(200, json={"success": True})]
    upstream.get("/api/notebooks").respond(json={"notebooks": []})
    for _ in range(2):
        assert mocked.error("create_notebook", name="N", confirm=True)["code"] == "WRITE_OUTCOME_UNKNOWN"
    assert create.call_count == 1
    mocked.call("list_notebooks")
    assert mocked.write("create_notebook", name="N") == {"success": True}
