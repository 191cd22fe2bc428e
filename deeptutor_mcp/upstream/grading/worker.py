"""Records answers through DeepTutor's own grader, under its interpreter. `helper/serving.py` runs it.

These classes are no supported API, so it asks each for what it offers. It checks no rights: the service has read the
path as that user. Any request can be repeated after a crash, and records its attempt once.
"""

import asyncio
import importlib
import inspect
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# Every question of ours has an id that begins so.
OURS = "mcp-"
# After this the client judges, within the same call.
MODEL_SECONDS = 20
# In UTF-8. A shorter answer is no explanation of a concept, and would be failed as one.
EXPLANATION_BYTES = 40

_CONCEPTS = ("concept", "design")
_NEEDED = {
    "register_question": {"session_id", "turn_id"},
    "grade_interaction": {"answer", "expected_answer", "question_id", "scheduler"},
    "abandon_active_question": set(),
    "record_qualitative_for_path": {"passed", "evidence", "scheduler", "session_id", "turn_id"},
    "repair_question": {"action", "reason", "scheduler"},
}


class _NotGradedError(Exception):
    """Its arguments are the problem's name, and any detail."""


def _of(module: str) -> Any:
    return importlib.import_module(f"deeptutor.{module}")


def load(config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The grader, and what this version offers."""
    data = config.get("data") or Path(os.environ.get("DEEPTUTOR_HOME", "")).expanduser() / "data"
    # Files that SQLite made beside the database as another user would lock DeepTutor out.
    if data.stat().st_uid != os.geteuid():
        raise PermissionError("it must run as the user that owns DeepTutor's data folder")
    service, store = _of("learning.service").LearningService, _of("learning.storage").LearningStore
    for name, parameters in _NEEDED.items():
        if not parameters <= inspect.signature(getattr(service, name)).parameters.keys():
            raise TypeError(f"this DeepTutor version has changed {name}")
    for name in ("exists", "get_interaction", "get_active_interaction", "get_path_lease", "bind_session", "mutate"):
        getattr(store, name)
    return _respond, {"judges": _judges()}


def _judges() -> bool:
    """Whether this version has a model judge answers. Earlier ones go by likeness, which must never grade."""
    service = _of("learning.service").LearningService
    return hasattr(service, "grade_interaction_semantic") and hasattr(service, "assess_qualitative_semantic")


async def _respond(request: dict[str, Any]) -> dict[str, Any]:
    try:
        with _as_its_user(request):
            service = _of("learning.service").LearningService()
            if not service.store.exists(request["path"]):
                raise _NotGradedError("no_path")
            if "question" in request:
                grading = _Grading(service, request)
                return grading.void() if request.get("void") else await grading.run()
            _refuse_if_busy(service, request["path"])
            return {}
    except _NotGradedError as error:
        return dict(zip(("problem", "detail"), error.args, strict=False))


@contextmanager
def _as_its_user(request: dict[str, Any]) -> Iterator[None]:
    paths, who = _of("multi_user.paths"), request["user"]
    scope = paths.scope_for_user(who["id"], is_admin=who["role"] == "admin")
    with (
        paths.user_context(_of("multi_user.models").CurrentUser(**who, scope=scope)),
        _of("services.workspace.context").workspace_context(request["workspace"]) as workspace,
        # As each of DeepTutor's own requests does, so that no workspace is moved under it.
        _of("services.workspace.activity").data_activity(),
    ):
        if workspace.archived:
            raise _NotGradedError("refused", "Its workspace is archived.")
        yield


def _refuse_if_busy(service: Any, path: str) -> None:
    active = service.store.get_active_interaction(path)
    if service.store.get_path_lease(path) or (active and not active.interaction_id.startswith(OURS)):
        raise _NotGradedError("busy")


def _model_for(request: dict[str, Any]) -> tuple[Any, str | None]:
    """The model that DeepTutor would use in a turn of this user's, or else why there is none."""
    if not _judges():
        return None, "old_version"
    if request["model_problem"]:
        return None, request["model_problem"]
    selection = None
    if request["user"]["role"] != "admin":
        granted = [row for row in _of("multi_user.model_access").redacted_model_access()["llm"] if row["available"]]
        if not granted:
            return None, "no_grant"
        chosen = {name: granted[0][name] for name in ("profile_id", "model_id")}
        selection = _of("services.model_selection").LLMSelection(**chosen)
    # The owner may have set a model since the last answer.
    _of("services.llm.config").clear_llm_config_cache()
    try:
        return _of("services.model_selection.runtime").resolve_llm_config_for_selection(selection), None
    except (_of("services.llm.exceptions").LLMConfigError, ValueError):
        return None, "no_model"


def _is_graded(interaction: Any) -> bool:
    return interaction is not None and interaction.status.value == "graded"


def _verdict_in(interaction: Any) -> str:
    return str(interaction.result.get("result") or ("correct" if interaction.result["is_correct"] else "incorrect"))


class _Grading:
    def __init__(self, service: Any, request: dict[str, Any]) -> None:
        self._service, self._request, self._path = service, request, request["path"]
        self._refusal = _of("learning.service").MasteryInteractionError
        self._who = {"session_id": request["session"]["id"], "turn_id": request["turn"]}
        self._how = self._who | {"scheduler": _of("learning.scheduler").SpacedRepetitionScheduler()}
        self._point, self._module, _ = _of("learning.policy").find_knowledge_point(
            service.store.load(self._path), request["point"]
        )

    async def run(self) -> dict[str, Any]:
        request = self._request
        if self._point is None:
            raise _NotGradedError("no_point")
        question_id, stored = self._place()
        if _is_graded(stored) and stored.turn_id != request["turn"]:
            raise _NotGradedError("repeat")
        if _is_graded(stored) and request["is_right"] not in (None, _verdict_in(stored) == "correct"):
            # The client judged it while a slow model was still at it.
            self.void()
            question_id, stored = self._place()
        model, problem = _model_for(request) if request["is_right"] is None else (None, None)
        if not _is_graded(stored):
            try:
                if problem:
                    raise _NotGradedError(problem)
                if stored is None or stored.turn_id != request["turn"]:
                    question_id = await self._register()
                stored = await self._grade(question_id, model)
            finally:
                self._drop_if_open(question_id)
        reply = {"verdict": _verdict_in(stored), "feedback": stored.result.get("feedback", "")}
        if self._point.type.value in _CONCEPTS:
            reply["on_the_concept"] = await self._assess_concept(model, is_right=reply["verdict"] == "correct")
        return reply

    def void(self) -> dict[str, Any]:
        """Take back this answer's attempt, and any verdict on its concept."""
        question_id, stored = self._place()
        if self._point is None or stored is None or stored.turn_id != self._request["turn"]:
            return {}
        _refuse_if_busy(self._service, self._path)
        is_concept = self._point.type.value in _CONCEPTS
        if is_concept:
            self._service.store.mutate(self._path, self._drop_explanation)
        reason = "The question or its verdict was withdrawn in the chat."
        self._service.repair_question(self._path, question_id, action="void", reason=reason, **self._how)
        if is_concept:
            # The repair works the level out from quizzes alone, which would undo an earlier pass.
            self._service.store.mutate(self._path, self._drop_explanation)
        self._service.store.mutate(self._path, self._drop_voided)
        return {}

    def _drop_voided(self, transaction: Any) -> None:
        """The repair only marks an attempt. DeepTutor would still list it, and call its point tried, at 0%."""
        progress, point = transaction.progress, self._point.id
        progress.quiz_attempts = [
            each for each in progress.quiz_attempts if not (each.voided and each.question_id.startswith(OURS))
        ]
        is_tried = any(each.knowledge_point_id == point for each in progress.quiz_attempts)
        if not (is_tried or point in progress.qualitative_mastery):
            progress.mastery_levels.pop(point, None)
            progress.repetition_states.pop(point, None)
            progress.review_queue = [each for each in progress.review_queue if each.knowledge_point_id != point]
        transaction.touch()

    def _drop_explanation(self, transaction: Any) -> None:
        """No method of DeepTutor's does this. The latest verdict that is left on the concept then holds."""
        progress, point = transaction.progress, self._point.id
        verdicts = [
            each
            for each in progress.learning_evidence
            if (each.knowledge_point_id, each.assessment_type) == (point, "qualitative")
        ]
        dropped = [each for each in verdicts if each.turn_id == self._request["turn"]]
        progress.learning_evidence = [each for each in progress.learning_evidence if each not in dropped]
        if left := [each for each in verdicts if each not in dropped]:
            progress.qualitative_mastery[point] = left[-1].result == "correct"
        elif dropped:
            progress.qualitative_mastery.pop(point, None)
            progress.feynman_explanations.pop(point, None)
        if progress.qualitative_mastery.get(point):
            progress.mastery_levels[point] = 1.0
        transaction.touch()

    def _place(self) -> tuple[str, Any]:
        """The question's id, and what is stored under it. One that was dropped or voided cannot be used again."""
        for number in itertools.count(1):
            question_id = f"{self._request['question']['id']}-{number}"
            stored = self._service.store.get_interaction(self._path, question_id)
            if stored is None or not (stored.status.value == "abandoned" or (stored.result or {}).get("voided")):
                return question_id, stored
        raise AssertionError

    async def _register(self) -> str:
        request, sent = self._request, self._request["question"]
        pending = _of("learning.models").PendingQuestion
        if request["with_help"] and "assistance_used" not in pending.model_fields:
            raise _NotGradedError("help")
        await self._name_the_client()
        _refuse_if_busy(self._service, self._path)
        if (left := self._service.store.get_active_interaction(self._path)) is not None:
            self._drop_if_open(left.interaction_id)
        question_id, _ = self._place()
        question = pending(
            question_id=question_id,
            knowledge_point_id=self._point.id,
            module_id=self._module,
            prompt=sent["text"],
            question_type="choice" if sent["options"] else "short",
            options=[{"label": label, "body": body} for label, body in sent["options"].items()],
            expected_answer=sent["key"],
            explanation=sent["explanation"],
            **({"assistance_used": True} if request["with_help"] else {}),
        )
        try:
            _, _, is_registered = self._service.register_question(self._path, question, **self._who)
        except self._refusal as error:
            raise _NotGradedError("refused", str(error)) from None
        if not is_registered:
            raise _NotGradedError("busy")
        return question_id

    async def _grade(self, question_id: str, model: Any) -> Any:
        request, service = self._request, self._service
        said = {"answer": request["answer"], "question_id": question_id} | self._how
        if request["is_right"] is not None:
            # DeepTutor compares a choice with its key. For a text it would go by likeness, so a right one is its own
            # key, and a wrong one is given no key, which it always marks wrong.
            expected = request["answer"] if request["is_right"] else ""
            is_a_wrong_choice = request["question"]["options"] and not request["is_right"]
            exact = {} if is_a_wrong_choice else {"expected_answer": expected}
            try:
                return service.grade_interaction(self._path, **said, **exact)[1]
            except self._refusal as error:
                raise _NotGradedError("refused", str(error)) from None
        try:
            async with asyncio.timeout(MODEL_SECONDS):
                _, graded, _ = await service.grade_interaction_semantic(self._path, config=model, **said)
        except (self._refusal, TimeoutError):
            raise _NotGradedError("model_failed") from None
        if graded.status.value != "graded":
            raise _NotGradedError("unsure")
        return graded

    async def _assess_concept(self, model: Any, *, is_right: bool) -> str:
        """No quiz masters a concept: an explanation of it must pass. Gives the words of a model that was asked."""
        request, answer = self._request, self._request["answer"]
        is_explanation = not request["question"]["options"] and len(answer.encode()) >= EXPLANATION_BYTES
        if not is_explanation or (request["with_help"] and is_right):
            return ""
        progress = self._service.store.load(self._path)
        if any(
            each.turn_id == request["turn"] and each.assessment_type == "qualitative"
            for each in progress.learning_evidence
        ):
            return ""
        if model and is_right and not _of("learning.policy").is_assessed_mastered(progress, self._point):
            with suppress(self._refusal, TimeoutError):
                async with asyncio.timeout(MODEL_SECONDS):
                    _, receipt = await self._service.assess_qualitative_semantic(
                        self._path, self._point.id, learner_answer=answer, config=model, **self._how
                    )
                return str(receipt["feedback"])
        with suppress(self._refusal):
            self._service.record_qualitative_for_path(
                self._path, self._point.id, passed=is_right, evidence=answer, **self._how
            )
        return ""

    def _drop_if_open(self, question_id: str) -> None:
        active = self._service.store.get_active_interaction(self._path)
        if active is not None and active.interaction_id == question_id and question_id.startswith(OURS):
            self._service.abandon_active_question(self._path)

    async def _name_the_client(self) -> None:
        """The path lists this conversation, and each attempt has its id."""
        sessions, ours = _of("services.session").get_session_store(), self._request["session"]
        if await sessions.get_session(ours["id"]) is None:
            await sessions.create_session(title=ours["title"], session_id=ours["id"])
        if self._service.store.path_id_for_session(ours["id"]) != self._path:
            await sessions.update_session_preferences(ours["id"], {"mastery_path_id": self._path})
            self._service.store.bind_session(self._path, ours["id"])
