"""Time and memory of whole tasks on the usual data and on ten times as much."""

import json
import time
import tracemalloc
from contextlib import ExitStack
from statistics import median
from typing import Any

from benchmarks.rig import Rig, cpu_seconds, megabytes, new_rig, reset_peak
from benchmarks.sessions import finish_sessions
from deeptutor_mcp.caller import owner_caller
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.settings import Settings
from tests.support.client import connected, structured
from tests.support.deeptutor import sign_in_to

QUESTIONS, RECORDS, TEXT_BYTES, ROUNDS = 500, 200, 2_000_000, 5
LINE = "Line of a long textbook about rivers, valleys and 地形.\n"
LAST_WORDS = "The estuary ends it."


def new_notebook(rig: Rig, records: int) -> str:
    """Makes a notebook whose records are about as long as a debrief, and returns its id."""
    notebook_id = rig.api.new_notebook()
    record_id = rig.api.new_record(notebook_id, output="What was done and how it went. " * 90)
    file = rig.notebook_file(notebook_id)
    notebook = json.loads(file.read_text())
    notebook["records"] += [notebook["records"][0] | {"id": f"{number:08x}"} for number in range(1, records)]
    file.write_text(json.dumps(notebook))
    # This brings DeepTutor's list up to date.
    rig.api.send("PUT", f"/api/notebooks/{notebook_id}/records/{record_id}", json={"metadata": {}})
    return notebook_id


def tasks_on(rig: Rig, factor: int) -> dict[str, dict[str, Any]]:
    """Fills the DeepTutor, and returns each tool's arguments."""
    with rig.service() as (client, _):
        finish_sessions(client, rig.api, QUESTIONS * factor // 100, cards=95, mistakes=5)
    notebook_id = new_notebook(rig, RECORDS * factor)
    base = rig.api.new_indexed_base({"short.md": b"A short file."})
    text = LINE * (TEXT_BYTES * factor // len(LINE.encode())) + LAST_WORDS
    # Beside the indexed file, since indexing it would measure DeepTutor alone.
    next(rig.deeptutor.home.glob(f"data/**/{base}/raw")).joinpath("long.txt").write_text(text)
    file = {"kb_name": base, "filename": "long.txt"}
    return {
        "list_question_entries": {},
        "practice_queue": {},
        "get_notebook": {"notebook_id": notebook_id},
        "read_knowledge_file": file | {"offset": len(text) - 100},
        "search_knowledge_file": file | {"query": "estuary"},
        "search": {"query": "estuary"},
    }


def costs_of(rigs: list[Rig], tool: str, arguments: list[dict[str, Any]]) -> list[list[float]]:
    """For each rig: median ms, median CPU ms, MB allocated at the peak, and resident MB above idle at the peak."""
    with ExitStack() as stack:
        # In new processes, so that the peak is this task's. With no worker, `search` reads the whole file.
        services = [stack.enter_context(rig.service(with_worker=False)) for rig in rigs]
        for client, _ in services:
            client.tools()
            client.call("list_courses")
        idle, samples = [reset_peak(pid) for _, pid in services], [[] for _ in rigs]
        for _ in range(ROUNDS):
            for (client, pid), sent, taken in zip(services, arguments, samples, strict=True):
                began, used = time.perf_counter(), cpu_seconds(pid)
                reply = client.reply(tool, **sent)
                taken.append(((time.perf_counter() - began) * 1000, (cpu_seconds(pid) - used) * 1000))
                assert not reply.is_error, reply.content
                assert "filename" not in sent or LAST_WORDS in str(structured(reply))
        return [
            [*map(median, zip(*taken, strict=True)), allocated_by(rig, tool, sent), megabytes(pid, peak=True) - before]
            for rig, sent, taken, (_, pid), before in zip(rigs, arguments, samples, services, idle, strict=True)
        ]


def allocated_by(rig: Rig, tool: str, arguments: dict[str, Any]) -> float:
    """Exact, where resident memory hides a small task in space that the process already holds."""
    settings = Settings(**sign_in_to(rig.deeptutor), DEEPTUTOR_MCP_STATE_DIR=rig.folder / "state")
    with connected(create_server(create_runner(settings), lambda _: owner_caller(settings))) as client:
        client.reply(tool, **arguments)
        tracemalloc.start()
        try:
            assert not client.reply(tool, **arguments).is_error
            return tracemalloc.get_traced_memory()[1] / 1e6
        finally:
            tracemalloc.stop()


def main() -> None:
    with new_rig() as usual, new_rig() as tenfold:
        tasks = [tasks_on(usual, 1), tasks_on(tenfold, 10)]
        print("| Tool: usual, tenfold (ratio) | ms | Our CPU ms | MB allocated | MB resident above idle, tenfold |")
        for tool in tasks[0]:
            small, large = costs_of([usual, tenfold], tool, [each[tool] for each in tasks])
            cells = [
                f"{one:.{digits}f}, {other:.{digits}f} ({other / one:.1f})"
                for one, other, digits in zip(small, large, (0, 0, 1), strict=False)
            ]
            print(f"| `{tool}` | {' | '.join(cells)} | {large[-1]:.0f} |", flush=True)
