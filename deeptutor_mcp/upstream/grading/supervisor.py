"""The grading worker, as the service uses it."""

from typing import Any

from deeptutor_mcp.upstream.helper.supervisor import Supervisor

# The worker gives DeepTutor's model a minute, twice, and may wait 30 s for its database.
ANSWER_SECONDS = 180


class NoGraderError(Exception):
    """No grading worker could answer. The message says why, for a model to pass on."""


class Grader(Supervisor):
    job = "grading"

    def _failure(self, cause: str) -> Exception:
        return NoGraderError(cause)

    def _seconds_for(self, request: dict[str, Any]) -> float:
        return ANSWER_SECONDS
