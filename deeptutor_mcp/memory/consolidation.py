"""Has DeepTutor consolidate its memory: its model folds new activity into one memory document after another.

An L2 document holds facts from one kind of activity, and an L3 document sums up L2. A run is DeepTutor's work on one
document, and a job is our series of runs.
"""

import asyncio
import json
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from deeptutor_mcp.concurrency import cancel_all
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.memory.document import read_document
from deeptutor_mcp.upstream.api import Api, none_on

logger = logging.getLogger(__name__)

# The summaries in L3 are made from L2, so they come last.
USUAL_DOCUMENTS = ("L2/chat", "L2/quiz", "L2/notebook", "L3/recent", "L3/profile", "L3/scope")
POLL_SECONDS = 0.5
RUN_SECONDS = 1800
# For this long after a job has ended, the same call gets its outcome. A later call wants what is new since.
COLLECT_SECONDS = 600


class ConsolidationJob:
    """Consolidates the documents in turn, and writes each outcome into its report. It begins when it is made."""

    def __init__(self, api: Api, documents: tuple[str, ...], language: str, turn: asyncio.Lock) -> None:
        self.reports: list[dict[str, Any]] = [{"document": name, "status": "waiting"} for name in documents]
        self.ended_at = math.inf
        self.task = asyncio.create_task(self._run(api, language, turn))

    async def _run(self, api: Api, language: str, turn: asyncio.Lock) -> None:
        async with turn:
            for report in self.reports:
                if any(each["status"] == "failed" for each in self.reports):
                    # DeepTutor marks its input as read even when the model fails, so going on would waste the rest.
                    report["status"] = "not_started"
                    report["reason"] = "The update stopped, because an earlier document failed."
                else:
                    report["status"] = "running"
                    report |= await _outcome_or_failure(api, report["document"], language)
        self.ended_at = time.time()


class Consolidations:
    """Runs each account's jobs one after another. DeepTutor's own list of runs mixes all its users', and is unused."""

    def __init__(self) -> None:
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # The jobs whose outcome no caller has been told yet, by account and documents.
        self._uncollected: dict[tuple[str, tuple[str, ...]], ConsolidationJob] = {}

    def job_for(self, api: Api, account: str, documents: tuple[str, ...], language: str) -> ConsolidationJob:
        """The job that an earlier call for these documents has left uncollected, or else a new job."""
        job = self._uncollected.get((account, documents))
        if job is None or time.time() - job.ended_at > COLLECT_SECONDS:
            job = ConsolidationJob(api, documents, language, self._turns[account])
            self._uncollected[account, documents] = job
        return job

    def mark_collected(self, account: str, documents: tuple[str, ...]) -> None:
        self._uncollected.pop((account, documents), None)

    async def run_unasked(self, api: Api, account: str, language: str) -> None:
        """Consolidate the usual documents, in a job of which no caller is told."""
        await ConsolidationJob(api, USUAL_DOCUMENTS, language, self._turns[account]).task

    async def close(self) -> None:
        await cancel_all(*(job.task for job in self._uncollected.values()))


async def _outcome_or_failure(api: Api, document: str, language: str) -> dict[str, Any]:
    try:
        async with asyncio.timeout(RUN_SECONDS):
            return await _consolidate(api, document, language)
    except ToolError as error:
        return {"status": "failed", "reason": error.message, "code": error.code.value}
    except TimeoutError:
        return {"status": "failed", "reason": "It did not end within half an hour."}
    except Exception:
        logger.exception("A consolidation of %s crashed.", document)
        return {"status": "failed", "reason": "The service hit an unexpected error; its log has the detail."}


async def _consolidate(api: Api, document: str, language: str) -> dict[str, Any]:
    """Consolidate one document, unless that would erase something that the learner typed. Return the outcome."""
    layer, key = document.split("/")
    while True:
        loose = (await read_document(api, document)).loose_lines
        if loose:
            return {
                "status": "not_started",
                "reason": "An update would erase what the learner has typed into this document, such as "
                f"{shown(loose[0])}. Ask the learner to move those lines elsewhere, on DeepTutor's Memory page.",
            }
        body = {"layer": layer, "key": key, "mode": "update", "language": language}
        # Only one run of a document can go at a time, across all users.
        run = await none_on(api.post("/api/memory/runs/start", body=body), Code.CONFLICT)
        if run:
            return await _outcome_of(api, run["id"])
        await asyncio.sleep(4 * POLL_SECONDS)


async def _outcome_of(api: Api, run_id: str) -> dict[str, Any]:
    """Wait for a run to end, and return the fields for its document's report."""
    events = _Events()
    while True:
        # The stream lasts as long as the run, which can be longer than one request may.
        stream = api.get_condensed(
            "/api/memory/runs/{}/events", run_id, condense=events.read, since=events.next_sequence
        )
        stream_has_ended = await none_on(stream, Code.DEEPTUTOR_TIMEOUT)
        run = await api.get("/api/memory/runs/{}", run_id)
        if stream_has_ended and run["status"] not in ("queued", "running"):
            break
        await asyncio.sleep(POLL_SECONDS)
    if run["status"] != "done":
        return {"status": "failed", "reason": f"DeepTutor's run ended with: {run['error'] or run['status']}"[:400]}
    return events.outcome()


@dataclass
class _Events:
    """What a run's events have shown so far.

    DeepTutor calls a run `done` even if its model failed. Only the events show that, and it keeps the last 2,000.
    """

    next_sequence: int = 0
    missed_some: bool = False
    model_failed: bool = False
    done_event: dict[str, Any] = field(default_factory=dict)

    async def read(self, chunks: AsyncIterator[bytes]) -> bytes:
        """Take in the stream of events, and return JSON's true when it has ended."""
        unfinished = b""
        async for chunk in chunks:
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._note(json.loads(line[5:]))
        return b"true"

    def outcome(self) -> dict[str, Any]:
        added = {"facts_added": self.done_event.get("facts_added", 0)}
        if self.model_failed:
            reason = "DeepTutor's model failed. DeepTutor has marked the new activity as read, so memory will lack it."
            return {"status": "failed", "reason": f"{reason} The owner should check DeepTutor's model."} | added
        outcome = {"status": "nothing_new" if self.done_event.get("no_new_input") else "done"} | added
        if self.missed_some:
            outcome["reason"] = "DeepTutor reported only part of this update, so a failure of its model may be unseen."
        return outcome

    def _note(self, event: dict[str, Any]) -> None:
        self.missed_some |= event["seq"] > self.next_sequence
        self.next_sequence = max(self.next_sequence, event["seq"] + 1)
        self.model_failed |= event.get("stage") == "llm_io_end" and bool(event.get("error"))
        if event.get("stage") == "done" and "facts_added" in event:
            self.done_event = self.done_event or event
