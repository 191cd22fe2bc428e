"""The retrieval worker, as the service uses it."""

from collections.abc import Callable
from typing import Any

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.upstream.helper.command import WorkerCommand
from deeptutor_mcp.upstream.helper.supervisor import COLD_SECONDS, Supervisor

WARM_SECONDS = 20


def unavailable(cause: str) -> ToolError:
    return ToolError(Code.RETRIEVAL_UNAVAILABLE, f"{cause} Use search or search_knowledge_file instead.")


class Retriever(Supervisor):
    job = "retrieval"

    def __init__(self, command: WorkerCommand | Callable[[], WorkerCommand]) -> None:
        super().__init__(command)
        # The (folder, name) of the last two bases that were searched, whose indexes DeepTutor keeps loaded.
        self._warm_bases: list[tuple[str, str]] = []

    @property
    def missing_hooks(self) -> list[str]:
        return list(self._report.get("missing_hooks", ()))

    def _failure(self, cause: str) -> Exception:
        return unavailable(cause)

    def _seconds_for(self, request: dict[str, Any]) -> float:
        return WARM_SECONDS if (request["folder"], request["name"]) in self._warm_bases else COLD_SECONDS

    async def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        answer = await super()._answer(request)
        base = (request["folder"], request["name"])
        self._warm_bases = [*(other for other in self._warm_bases if other != base), base][-2:]
        return answer

    async def _stop(self) -> None:
        await super()._stop()
        self._warm_bases = []
