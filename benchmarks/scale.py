"""Time and memory of whole tasks on the usual data and on ten times as much."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median
from typing import Any

from benchmarks.rig import Rig, cpu_seconds, megabytes, new_rig, reset_peak
from benchmarks.study import BATCH, copy_debriefs, finish_batch
from tests.support.client import structured

QUESTIONS, RECORDS, TEXT_BYTES, ROUNDS = 500, 200, 2_000_000, 3
LINE = "Line of a long textbook about rivers, valleys and 地形.\n"
LAST_WORDS = "The estuary ends it."


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    # The service's peak, above its idle size.
    megabytes: float


def tasks_on(rig: Rig, factor: int) -> dict[str, dict[str, Any]]:
    """Fills the DeepTutor, and returns each tool's arguments."""
    with rig.service() as (client, _):
        for number in range(QUESTIONS * factor // BATCH):
            finish_batch(client, number, cards=BATCH - 5)
    copy_debriefs(rig, RECORDS * factor)
    base = rig.api.new_indexed_base({"short.md": b"A short file."})
    text = LINE * (TEXT_BYTES * factor // len(LINE.encode())) + LAST_WORDS
    # Beside the indexed file, since indexing it would measure DeepTutor alone.
    next(rig.deeptutor.home.glob(f"data/**/{base}/raw")).joinpath("long.txt").write_text(text)
    file = {"kb_name": base, "filename": "long.txt"}
    return {
        "start_session": {},
        "get_progress": {},
        "list_misconceptions": {},
        "create_study_plan": {"topic": "General", "days": 14},
        "log_mistake": {"question": "Q", "learner_answer": "A", "correct_answer": "B", "confirm": True},
        "list_question_entries": {},
        "practice_queue": {},
        "get_notebook": {"notebook_id": rig.api.get("/api/notebooks")["notebooks"][0]["id"]},
        "read_knowledge_file": file | {"offset": len(text) - 100},
        "search_knowledge_file": file | {"query": "estuary"},
        "search": {"query": "estuary"},
    }


def cost_of(rig: Rig, tool: str, arguments: dict[str, Any]) -> Cost:
    # In a new process each time, so that the peak is this task's. With no worker, `search` reads the whole file.
    with rig.service(with_worker=False) as (client, pid):
        client.tools()
        client.call("list_courses")
        idle, samples = reset_peak(pid), []
        for _ in range(ROUNDS):
            began, used = time.perf_counter(), cpu_seconds(pid)
            reply = client.reply(tool, **arguments)
            samples.append((time.perf_counter() - began, cpu_seconds(pid) - used))
            assert not reply.is_error, reply.content
            assert "filename" not in arguments or LAST_WORDS in str(structured(reply))
        return Cost(*map(median, zip(*samples, strict=True)), megabytes(pid, peak=True) - idle)


def _compared(usual: float, tenfold: float) -> str:
    # Below one, a ratio would be mostly noise.
    return f"{usual:.0f}, {tenfold:.0f}" + (f" ({tenfold / usual:.1f})" if usual >= 1 else "")


def main() -> None:
    with ExitStack() as stack:
        rigs = {factor: stack.enter_context(new_rig()) for factor in (1, 10)}
        tasks = {factor: tasks_on(rig, factor) for factor, rig in rigs.items()}
        print(f"{'usual, tenfold (ratio)':<24}{'ms':<24}{'CPU ms of the service':<24}peak MB above idle")
        for tool in tasks[1]:
            usual, tenfold = (vars(cost_of(rig, tool, tasks[factor][tool])) for factor, rig in rigs.items())
            cells = [
                _compared(usual[name] * unit, tenfold[name] * unit)
                for name, unit in (("seconds", 1000), ("cpu_seconds", 1000), ("megabytes", 1))
            ]
            print("".join(f"{cell:<24}" for cell in (tool, *cells)), flush=True)
