"""Records answers through DeepTutor's own grader, under its interpreter. `serving.py` runs it.

DeepTutor's classes are not a supported API, so `load` checks that they offer what is needed. The worker checks no
rights: the service has already read the path as that user. A request that is repeated after a crash counts once.

In DeepTutor's words, a path is a mastery path, a point is one of its knowledge points, and an interaction is a stored
question with its answer. A request's `turn` identifies one answer. Its `is_right` is the verdict of the client (the
chat app), or None if DeepTutor's model must judge.
"""

import asyncio
import importlib
import inspect
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

# The id of every question that we register begins with this.
OURS = "mcp-"
# If DeepTutor's model takes longer, the client judges the answer, within the same call.
MODEL_SECONDS = 20
# An answer of fewer UTF-8 bytes is not judged as an explanation of a concept, because it would fail.
EXPLANATION_BYTES = 40

_CONCEPTS = ("concept", "design")
# The methods of DeepTutor's LearningService that we call, with the parameters that each must have.
_NEEDED = {
    "register_question": {"session_id", "turn_id"},
    "grade_interaction": {"answer", "expected_answer", "question_id", "scheduler"},
    "abandon_active_question": set(),
    "record_qualitative_for_path": {"passed", "evidence", "scheduler", "session_id", "turn_id"},
    "repair_question": {"action", "reason", "scheduler"},
}


class _NotGradedError(Exception):
    """The answer was not recorded. The arguments are the problem's name, and any detail."""


def _deeptutor(module: str) -> Any:
    return importlib.import_module(f"deeptutor.{module}")


def load(config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Check that this DeepTutor has what grading needs. Return the request handler, and what to report."""
    data = config.get("data") or Path(os.environ.get("DEEPTUTOR_HOME", "")).expanduser() / "data"
    # Files that SQLite made beside the database as another user would lock DeepTutor out.
    if data.stat().st_uid != os.geteuid():
        raise PermissionError("it must run as the user that owns DeepTutor's data folder")
    service = _deeptutor("learning.service").LearningService
    store = _deeptutor("learning.storage").LearningStore
    for name, parameters in _NEEDED.items():
        if not parameters <= inspect.signature(getattr(service, name)).parameters.keys():
            raise TypeError(f"this DeepTutor version has changed {name}")
    # `getattr` raises if the store lacks one of these methods.
    for name in ("exists", "get_interaction", "get_active_interaction", "get_path_lease", "bind_session", "mutate"):
        getattr(store, name)
    return _respond, {"judges": _has_model_judge()}


def _has_model_judge() -> bool:
    """Whether this DeepTutor can judge answers with a model. Earlier versions only compare texts."""
    service = _deeptutor("learning.service").LearningService
    return hasattr(service, "grade_interaction_semantic") and hasattr(service, "assess_qualitative_semantic")


async def _respond(request: dict[str, Any]) -> dict[str, Any]:
    """Record an answer, or with `void` take one back. With no `question`, only check that the path is not busy."""
    try:
        with _as_its_user(request):
            service = _deeptutor("learning.service").LearningService()
            if not service.store.exists(request["path"]):
                raise _NotGradedError("no_path")
            if "question" in request:
                grading = _AnswerGrading(service, request)
                return grading.void() if request.get("void") else await grading.run()
            _refuse_if_busy(service, request["path"])
            return {}
    except _NotGradedError as error:
        return dict(zip(("problem", "detail"), error.args, strict=False))


@contextmanager
def _as_its_user(request: dict[str, Any]) -> Iterator[None]:
    """Act as the request's user, in the request's workspace."""
    paths = _deeptutor("multi_user.paths")
    who = request["user"]
    scope = paths.scope_for_user(who["id"], is_admin=who["role"] == "admin")
    with (
        paths.user_context(_deeptutor("multi_user.models").CurrentUser(**who, scope=scope)),
        _deeptutor("services.workspace.context").workspace_context(request["workspace"]) as workspace,
        # DeepTutor's own requests hold this too. It keeps the workspace from being moved meanwhile.
        _deeptutor("services.workspace.activity").data_activity(),
    ):
        if workspace.archived:
            raise _NotGradedError("refused", "Its workspace is archived.")
        yield


def _refuse_if_busy(service: Any, path: str) -> None:
    """Raise if DeepTutor's own tutor is using the path, or has a question open on it."""
    active = service.store.get_active_interaction(path)
    if service.store.get_path_lease(path) or (active and not active.interaction_id.startswith(OURS)):
        raise _NotGradedError("busy")


def _model_for(request: dict[str, Any]) -> tuple[Any, str | None]:
    """Return (the model that DeepTutor would use for this user, None), or (None, why there is none)."""
    if not _has_model_judge():
        return None, "old_version"
    if request["model_problem"]:
        return None, request["model_problem"]
    selection = None
    if request["user"]["role"] != "admin":
        granted = [
            row for row in _deeptutor("multi_user.model_access").redacted_model_access()["llm"] if row["available"]
        ]
        if not granted:
            return None, "no_grant"
        chosen = {name: granted[0][name] for name in ("profile_id", "model_id")}
        selection = _deeptutor("services.model_selection").LLMSelection(**chosen)
    # The owner may have set a model since the last answer.
    _deeptutor("services.llm.config").clear_llm_config_cache()
    try:
        return _deeptutor("services.model_selection.runtime").resolve_llm_config_for_selection(selection), None
    except (_deeptutor("services.llm.exceptions").LLMConfigError, ValueError):
        return None, "no_model"


def _is_graded(interaction: Any) -> bool:
    return interaction is not None and interaction.status.value == "graded"


def _verdict_in(interaction: Any) -> str:
    if interaction.result.get("result"):
        return str(interaction.result["result"])
    return "correct" if interaction.result["is_correct"] else "incorrect"


def _moved_to(at: float, rows: list[Any], is_moved: Callable[[Any], bool]) -> list[Any]:
    """The rows, with those that `is_moved` picks dated `at` and placed before the first row of a later time."""
    moved = [row.model_copy(update={"timestamp": at}) for row in rows if is_moved(row)]
    others = [row for row in rows if not is_moved(row)]
    place = next((number for number, row in enumerate(others) if row.timestamp > at), len(others))
    return [*others[:place], *moved, *others[place:]]


class _AnswerGrading:
    """One answer to one question, on its way into a mastery path."""

    def __init__(self, service: Any, request: dict[str, Any]) -> None:
        self._service = service
        self._request = request
        self._path = request["path"]
        self._refusal = _deeptutor("learning.service").MasteryInteractionError
        self._turn = {"session_id": request["session"]["id"], "turn_id": request["turn"]}
        self._turn_and_scheduler = self._turn | {
            "scheduler": _deeptutor("learning.scheduler").SpacedRepetitionScheduler()
        }
        self._point, self._module, _ = _deeptutor("learning.policy").find_knowledge_point(
            service.store.load(self._path), request["point"]
        )

    async def run(self) -> dict[str, Any]:
        """Record the answer unless that has been done, and return the verdict."""
        request = self._request
        if self._point is None:
            raise _NotGradedError("no_point")
        question_id, stored = self._usable_id()
        if _is_graded(stored) and stored.turn_id != request["turn"]:
            raise _NotGradedError("repeat")
        first_graded_at = None
        if _is_graded(stored) and self._must_grade_again(stored):
            first_graded_at = self._time_of_attempt(question_id)
            self.void()
            question_id, stored = self._usable_id()
        model = None
        problem = None
        if request["is_right"] is None:
            model, problem = _model_for(request)
        if not _is_graded(stored):
            try:
                if problem:
                    raise _NotGradedError(problem)
                if stored is None or stored.turn_id != request["turn"]:
                    question_id = await self._register()
                stored = await self._grade(question_id, model)
            finally:
                self._abandon_if_open(question_id)
        reply = {"verdict": _verdict_in(stored), "feedback": stored.result.get("feedback", "")}
        if self._point.type.value in _CONCEPTS:
            reply["on_the_concept"] = await self._assess_concept(model, is_right=reply["verdict"] == "correct")
        if first_graded_at and hasattr(self._service, "_recompute_objective_state"):
            self._service.store.mutate(self._path, partial(self._backdate, question_id, first_graded_at))
        return reply

    def _must_grade_again(self, stored: Any) -> bool:
        """Whether the key was corrected, or the client's verdict differs from one that a slow model gave meanwhile."""
        is_overruled = self._request["is_right"] not in (None, _verdict_in(stored) == "correct")
        return bool(self._request["has_a_new_key"]) or is_overruled

    def _time_of_attempt(self, question_id: str) -> float | None:
        attempts = self._service.store.load(self._path).quiz_attempts
        return next((each.timestamp for each in attempts if each.question_id == question_id), None)

    def _backdate(self, question_id: str, at: float, transaction: Any) -> None:
        """Put a regraded answer back in its first place among the others, since mastery weighs later answers more."""
        progress = transaction.progress
        turn = self._request["turn"]
        progress.quiz_attempts = _moved_to(at, progress.quiz_attempts, lambda each: each.question_id == question_id)
        progress.learning_evidence = _moved_to(at, progress.learning_evidence, lambda each: each.turn_id == turn)
        self._service._recompute_objective_state(progress, self._point.id, self._turn_and_scheduler["scheduler"])
        self._apply_latest_explanation(progress)
        transaction.touch()

    def void(self) -> dict[str, Any]:
        """Take back this answer's attempt, and any verdict on its concept."""
        question_id, stored = self._usable_id()
        if self._point is None or stored is None or stored.turn_id != self._request["turn"]:
            return {}
        _refuse_if_busy(self._service, self._path)
        is_concept = self._point.type.value in _CONCEPTS
        if is_concept:
            self._service.store.mutate(self._path, self._drop_explanation)
        reason = "The question or its verdict was withdrawn in the chat."
        self._service.repair_question(self._path, question_id, action="void", reason=reason, **self._turn_and_scheduler)
        if is_concept:
            # The repair has set the mastery level from quizzes alone. This second call restores an earlier pass.
            self._service.store.mutate(self._path, self._drop_explanation)
        self._service.store.mutate(self._path, self._drop_voided)
        return {}

    def _drop_voided(self, transaction: Any) -> None:
        """Delete our voided attempts. The repair only marks them, and DeepTutor would still show 0% for the point."""
        progress = transaction.progress
        point = self._point.id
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
        """Delete this answer's verdict on the concept, and apply the latest earlier one. DeepTutor cannot."""
        progress = transaction.progress
        point = self._point.id
        dropped = [each for each in self._explanations(progress) if each.turn_id == self._request["turn"]]
        progress.learning_evidence = [each for each in progress.learning_evidence if each not in dropped]
        if dropped and not self._explanations(progress):
            progress.qualitative_mastery.pop(point, None)
            progress.feynman_explanations.pop(point, None)
        self._apply_latest_explanation(progress)
        transaction.touch()

    def _explanations(self, progress: Any) -> list[Any]:
        """The verdicts on the learner's explanations of the point, oldest first."""
        on_the_point = (each for each in progress.learning_evidence if each.knowledge_point_id == self._point.id)
        return [each for each in on_the_point if each.assessment_type == "qualitative"]

    def _apply_latest_explanation(self, progress: Any) -> None:
        explanations = self._explanations(progress)
        if explanations:
            progress.qualitative_mastery[self._point.id] = explanations[-1].result == "correct"
        if progress.qualitative_mastery.get(self._point.id):
            progress.mastery_levels[self._point.id] = 1.0

    def _usable_id(self) -> tuple[str, Any]:
        """The id to use for the question, and what is stored under it. Abandoned and voided ids are passed over."""
        for number in itertools.count(1):
            question_id = f"{self._request['question']['id']}-{number}"
            stored = self._service.store.get_interaction(self._path, question_id)
            if stored is None or not (stored.status.value == "abandoned" or (stored.result or {}).get("voided")):
                return question_id, stored
        raise AssertionError

    async def _register(self) -> str:
        """Register the question as the path's open one, and return its id."""
        request = self._request
        sent = request["question"]
        pending = _deeptutor("learning.models").PendingQuestion
        if request["with_help"] and "assistance_used" not in pending.model_fields:
            raise _NotGradedError("help")
        await self._bind_client_session()
        _refuse_if_busy(self._service, self._path)
        left_open = self._service.store.get_active_interaction(self._path)
        if left_open is not None:
            self._abandon_if_open(left_open.interaction_id)
        question_id, _ = self._usable_id()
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
            _, _, is_registered = self._service.register_question(self._path, question, **self._turn)
        except self._refusal as error:
            raise _NotGradedError("refused", str(error)) from None
        if not is_registered:
            raise _NotGradedError("busy")
        return question_id

    async def _grade(self, question_id: str, model: Any) -> Any:
        """Grade the open question by the client's verdict, or else by the model. Return the graded interaction."""
        request = self._request
        service = self._service
        said = {"answer": request["answer"], "question_id": question_id} | self._turn_and_scheduler
        if request["is_right"] is not None:
            # DeepTutor would grade a text by its likeness to `expected_answer`. To force the client's verdict, we
            # expect the answer itself if it is right, and "" if it is a wrong text. A wrong choice needs no forcing.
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
        """Record the answer as an explanation of the concept, which no quiz can master.

        Return the model's feedback if a model was asked.
        """
        request = self._request
        answer = request["answer"]
        is_explanation = not request["question"]["options"] and len(answer.encode()) >= EXPLANATION_BYTES
        if not is_explanation or (request["with_help"] and is_right):
            return ""
        progress = self._service.store.load(self._path)
        if any(
            each.turn_id == request["turn"] and each.assessment_type == "qualitative"
            for each in progress.learning_evidence
        ):
            return ""
        if model and is_right and not _deeptutor("learning.policy").is_assessed_mastered(progress, self._point):
            with suppress(self._refusal, TimeoutError):
                async with asyncio.timeout(MODEL_SECONDS):
                    _, receipt = await self._service.assess_qualitative_semantic(
                        self._path, self._point.id, learner_answer=answer, config=model, **self._turn_and_scheduler
                    )
                return str(receipt["feedback"])
        with suppress(self._refusal):
            self._service.record_qualitative_for_path(
                self._path, self._point.id, passed=is_right, evidence=answer, **self._turn_and_scheduler
            )
        return ""

    def _abandon_if_open(self, question_id: str) -> None:
        active = self._service.store.get_active_interaction(self._path)
        if active is not None and active.interaction_id == question_id and question_id.startswith(OURS):
            self._service.abandon_active_question(self._path)

    async def _bind_client_session(self) -> None:
        """Give the path a conversation named after the client. Each attempt carries that conversation's id."""
        sessions = _deeptutor("services.session").get_session_store()
        ours = self._request["session"]
        if await sessions.get_session(ours["id"]) is None:
            await sessions.create_session(title=ours["title"], session_id=ours["id"])
        if self._service.store.path_id_for_session(ours["id"]) != self._path:
            await sessions.update_session_preferences(ours["id"], {"mastery_path_id": self._path})
            self._service.store.bind_session(self._path, ours["id"])
