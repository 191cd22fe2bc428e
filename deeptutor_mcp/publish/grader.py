"""Has DeepTutor's own grader, which runs in a worker process, record an answer, or says why it cannot."""

import logging
import re
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.runtime import Runtime
from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion, Mastery, Verdict
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.upstream.api import Api, if_found, if_offered
from deeptutor_mcp.upstream.workers.supervisor import NoWorkerError

logger = logging.getLogger(__name__)

_NO_MODEL = {
    "no_model": "DeepTutor has no model",
    "no_grant": "this account may not use DeepTutor's model",
    "old_version": "this DeepTutor version cannot judge answers with a model",
    "model_failed": "DeepTutor's model failed or was too slow",
}
WHY = {
    "off": "The owner has turned DeepTutor's grading off.",
    "no_helper": "This service cannot reach DeepTutor's grader. The owner can set DEEPTUTOR_PYTHON and DEEPTUTOR_HOME.",
    "no_path": "DeepTutor's grader does not find this path. The owner should check DEEPTUTOR_HOME.",
    "no_point": "This point is no longer in its path, or this account may not read it.",
    "unit": "The question is on a unit of a course's syllabus, and DeepTutor keeps no mastery for units.",
    "busy": "DeepTutor's own tutor is at work on this path, or has a question open there.",
    "repeat": "This question has counted for this point already. Ask a different one.",
    "help": "The learner had help, and this DeepTutor version cannot record an answer with help.",
    "unsure": "DeepTutor's model was not sure whether the answer is right.",
    "case": "The answer differs from the key only in upper and lower case. DeepTutor ignores case, but it may "
    "matter here.",
    "refused": "DeepTutor refuses this path:",
    "failed": "DeepTutor's grader failed, or works differently in this DeepTutor version. The owner should run "
    f"`{MANAGE} doctor`.",
    **{name: f"The answer does not match the key exactly, and {cause}." for name, cause in _NO_MODEL.items()},
}


@dataclass(frozen=True)
class Graded:
    """DeepTutor's verdict, or else why there is none."""

    verdict: Verdict | None = None
    feedback: str = ""
    why: str | None = None


class Grading:
    """A series of requests to the grader. Once the worker or the model has failed, it is not waited for again."""

    def __init__(self, runtime: Runtime, api: Api) -> None:
        self._grader = runtime.grader
        self._api = api
        self._user: dict[str, Any] | None = None
        self._model_problem: str | None = None
        self._out_of_reach = None if runtime.grader else WHY["no_helper" if runtime.settings.assess else "off"]

    async def obstacle(self, path_id: str) -> str | None:
        """Why no answer on the path would be graded now, or None. Read the path first, to check the user's rights."""
        return _why(await self._ask({"path": path_id}))

    async def void(self, check: Check, question: CheckQuestion) -> str | None:
        """Take back the recorded attempt at the question, if any. Return why that failed, or None."""
        reply = await self._ask(_request_on(check, question) | {"void": True})
        return None if reply.get("problem") == "no_path" else _why(reply)

    async def mastery_of(self, question: CheckQuestion) -> Mastery | None:
        """Read the mastery of the question's knowledge point. None if the point is gone or this user may not read it.

        Call this before `grade` or `void`, since the grader checks no rights.
        """
        request = self._api.get("/api/mastery-paths/progress/{}/objectives/{}", question.path_id, question.point_id)
        report = await if_offered(if_found(request))
        return Mastery.model_validate(report["objective"]) if report and report["objective"] else None

    async def grade(self, check: Check, answer: Answer, is_right: bool | None) -> Graded:
        """Have DeepTutor record the answer. If `is_right` is None, DeepTutor's model judges it."""
        question = check.question(answer.question_id)
        attempt = {"answer": answer.text, "with_help": answer.with_help, "is_right": is_right}
        # An answer that DeepTutor has recorded is sent again only when its key was corrected.
        request = _request_on(check, question) | attempt | {"has_a_new_key": answer.outcome.is_assessed}
        reply = await self._ask(request)
        if reply.get("problem") == "model_failed":
            self._model_problem = "model_failed"
        if self._grader and reply.get("problem") in ("failed", "out_of_reach") and not request["has_a_new_key"]:
            reply = await self._verdict_left_by_dead_worker(request) or reply
        if "verdict" not in reply:
            return Graded(why=_why(reply))
        words = (each for each in (reply.get("feedback"), reply.get("on_the_concept")) if each != question.explanation)
        return Graded(reply["verdict"], " ".join(filter(None, words)))

    async def _verdict_left_by_dead_worker(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """The verdict, if the worker recorded the attempt before it died. Raise if it left the question open."""
        record = await if_found(self._api.get("/api/mastery-paths/progress/{}", request["path"]))
        if not record:
            return None
        if (record["pending_question"] or {}).get("question_id", "").startswith(request["question"]["id"]):
            # Dropping the question through the API would take the path's lease, so raise and be retried later.
            message = f"DeepTutor's grader stopped midway. The owner should run `{MANAGE} doctor`."
            raise ToolError(Code.DEEPTUTOR_ERROR, message)
        ours = (row for row in record["learning_evidence"] if row["turn_id"] == request["turn"])
        return next(({"verdict": row["result"]} for row in ours), None)

    async def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._out_of_reach or self._grader is None:
            return {"problem": "out_of_reach", "detail": self._out_of_reach}
        if self._user is None:
            status = await self._api.get("/api/auth/status")
            if not status["authenticated"]:
                raise ToolError(Code.DEEPTUTOR_ERROR, "The sign-in to DeepTutor has just ended. Call again.")
            self._user = {"id": status["user_id"], "username": status["username"], "role": status["role"]}
            policy = status.get("learning_policy")
            if policy and "mastery_path" not in policy.get("allowed_capabilities", ()):
                self._model_problem = "no_grant"
        whose = {"user": self._user, "workspace": self._api.workspace, "model_problem": self._model_problem}
        try:
            reply = await self._grader.ask(request | whose)
        except NoWorkerError as error:
            self._out_of_reach = str(error)
            return {"problem": "out_of_reach", "detail": self._out_of_reach}
        if reply.get("problem") == "failed":
            # The rest of the detail may quote the learner.
            logger.warning("DeepTutor's grader failed with %s.", reply.pop("detail").partition(":")[0])
        return reply


def _why(reply: dict[str, Any]) -> str | None:
    return " ".join(filter(None, (WHY.get(reply.get("problem", "")), reply.get("detail")))) or None


def _request_on(check: Check, question: CheckQuestion) -> dict[str, Any]:
    client = re.sub(r"[^A-Za-z0-9-]", "-", check.client)[:40]
    return {
        "path": question.path_id,
        "point": question.point_id,
        "question": question.model_dump(include={"text", "options", "key", "explanation"})
        | {"id": f"mcp-{question.fingerprint}"},
        "turn": f"{check.id}-{question.id}",
        "session": {
            "id": f"mcp_{client}_{digest(check.client, question.path_id, length=12)}",
            "title": f"Checks in {check.client}",
        },
    }
