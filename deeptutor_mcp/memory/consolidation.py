"""Has DeepTutor consolidate its memory, one document after another, and reports on it."""

import asyncio
import json
import logging
from dataclasses import dataclass, field
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.memory.document import parse_document
from deeptutor_mcp.upstream.api import Api

logger = logging.getLogger(__name__)

# The summaries in L3 are made from L2, so they come last.
USUAL_DOCUMENTS = ("L2/chat", "L2/quiz", "L2/notebook", "L3/recent", "L3/profile", "L3/scope")
POLL_SECONDS = 0.5
RUN_SECONDS = 1800


@dataclass
class Job:
    reports: list[dict[str, Any]]
    # False if nobody is waiting to hear how it went.
    report_due: bool
    task: asyncio.Task[None] = field(init=False)


class Consolidations:
    """One job for each account at a time. DeepTutor's own list of runs mixes all its users', so it is not used."""

    def __init__(self) -> None:
        self._jobs: dict[str | None, Job] = {}

    def start(self, api: Api, account: str | None, documents: tuple[str, ...], *, report_due: bool = True) -> Job:
        """The account's running job instead, if it has one."""
        job = self._jobs.get(account)
        if job is None or job.task.done():
            job = self._jobs[account] = Job([{"document": name, "status": "waiting"} for name in documents], report_due)
            job.task = asyncio.create_task(_run_all(api, job.reports))
        job.report_due |= report_due
        return job

    def unreported(self, account: str | None) -> Job | None:
        job = self._jobs.get(account)
        return job if job and job.report_due else None

    def mark_reported(self, account: str | None) -> None:
        self._jobs.pop(account, None)

    async def close(self) -> None:
        for job in self._jobs.values():
            job.task.cancel()
        await asyncio.gather(*(job.task for job in self._jobs.values()), return_exceptions=True)


async def _run_all(api: Api, reports: list[dict[str, Any]]) -> None:
    failed = False
    for report in reports:
        if failed:
            # DeepTutor marks its input as read even when the model fails, so going on would waste the rest.
            report |= {"status": "not_started", "reason": "An earlier document failed."}
            continue
        report["status"] = "running"
        try:
            async with asyncio.timeout(RUN_SECONDS):
                report |= await _run_one(api, *report["document"].split("/"))
        except ToolError as error:
            report |= {"status": "failed", "reason": error.message, "code": error.code.value}
        except TimeoutError:
            report |= {"status": "failed", "reason": "It did not end within half an hour."}
        except Exception:
            logger.exception("A consolidation of %s crashed.", report["document"])
            report |= {"status": "failed", "reason": "The service hit an unexpected error; its log has the detail."}
        failed = report["status"] == "failed"


async def _run_one(api: Api, layer: str, key: str) -> dict[str, Any]:
    while True:
        loose = parse_document((await api.get("/api/memory/doc/{}/{}", layer, key))["content"]).loose_lines
        if loose:
            return {
                "status": "not_started",
                "reason": f"Consolidation would erase {len(loose)} line(s) that the learner typed without an entry id, "
                f"such as {shown(loose[0])}. Ask the learner to move them out of this document in DeepTutor.",
            }
        try:
            run = await api.post("/api/memory/runs/start", body={"layer": layer, "key": key, "mode": "update"})
            break
        except ToolError as error:
            # Only one run of a document can go at a time, across all users.
            if error.code is not Code.CONFLICT:
                raise
            await asyncio.sleep(4 * POLL_SECONDS)
    while run["status"] in ("queued", "running"):
        await asyncio.sleep(POLL_SECONDS)
        run = await api.get("/api/memory/runs/{}", run["id"])
    if run["status"] != "done":
        return {"status": "failed", "reason": f"DeepTutor's run ended with: {run['error'] or run['status']}"[:400]}
    return _outcome(await api.get_text("/api/memory/runs/{}/events", run["id"]))


def _outcome(stream: str) -> dict[str, Any]:
    """A run is `done` whatever its model did; only its events tell."""
    events = [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data:")]
    done: dict[str, Any] = next(
        (event for event in events if event.get("stage") == "done" and "facts_added" in event), {}
    )
    added = done.get("facts_added", 0)
    if any(event.get("stage") == "llm_io_end" and event.get("error") for event in events):
        reason = (
            "DeepTutor's model failed, and DeepTutor will not read this input again. The owner should check its model."
        )
        return {"status": "failed", "facts_added": added, "reason": reason}
    return {"status": "nothing_new" if done.get("no_new_input") else "done", "facts_added": added}
