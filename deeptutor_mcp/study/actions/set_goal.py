"""Changes a subject's goal, once DeepTutor has confirmed the course, path and topics that it names."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.linking import id_named, linked_to
from deeptutor_mcp.courses.model import linked_among, syllabus_path
from deeptutor_mcp.courses.paths import path_if_any
from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.checks.weights import points_named
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import WEEKDAYS
from deeptutor_mcp.study.ledger.learner import change_learner_settings, learner_settings
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.replaced import edit_key, replaced_values, report_replaced
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.subjects.goals import change_goal, goal_view, has_goal
from deeptutor_mcp.text.likeness import close_names

MAX_SUGGESTED = 12

_UNCONFIRMED = "DeepTutor does not answer, so the course, path and topics are kept as they were sent, unconfirmed."


async def set_goal(service: StudyService, changes: dict[str, Any]) -> Reply:
    """In `changes`, None clears a field."""
    if set(WEEKDAYS) <= set(changes.get("days_off") or ()):
        raise invalid("days_off", "Nothing was changed: that leaves no day to study on.")
    is_confirmed = True
    if any(map(changes.get, ("course_id", "path_id", "topic_weights"))):
        ids = await service.from_deeptutor("courses and paths", lambda: _confirmed_ids(service, changes))
        changes, is_confirmed = changes | (ids or {}), ids is not None

    def change(context: StudyContext) -> Reply:
        terms = GoalTerms.model_validate(dict(context.goal) | changes, from_attributes=True)
        if (doubt := service.choose(context.ledger).doubt) and has_goal(context) and terms != context.goal:
            raise invalid("session_id", f"Nothing was changed, because this would overwrite a goal on a guess. {doubt}")
        before = _settings_of(context)
        if "timezone" in changes:
            change_learner_settings(context.ledger, timezone=changes["timezone"])
            service.use_settings(learner_settings(context.ledger))
            context = replace(context, calendar=service.calendar)
        stored = terms.model_dump(mode="json", exclude_none=True, exclude={"mission"})
        zone = {"timezone": context.calendar.zone} if learner_settings(context.ledger).timezone else {}
        receipt = {"status": change_goal(context, terms)} | stored | zone | goal_view(terms, context.today)
        replaced = replaced_values(before, _settings_of(context))
        receipt |= report_replaced(context, edit_key(context, "goal", changes), replaced)
        has_passed = changes.get("deadline") and terms.deadline and terms.deadline < context.today
        return with_notices(
            receipt,
            not is_confirmed and _UNCONFIRMED,
            has_passed and f"That deadline has passed: today is {context.today}.",
        )

    return await service.save(change)


def _settings_of(context: StudyContext) -> dict[str, Any]:
    return context.goal.model_dump(mode="json", exclude_none=True) | {
        "timezone": learner_settings(context.ledger).timezone
    }


async def _confirmed_ids(service: StudyService, changes: dict[str, Any]) -> dict[str, str]:
    api, ids = service.call.api, {}
    clues = await service.read(lambda ledger: link_clues(ledger, service.choose(ledger).subject))
    linked = await linked_to(api, clues)
    if course := changes.get("course_id"):
        ids["course_id"] = id_named(course, {each.id: each.name for each in linked.courses}, "course", "course_id")
    if path := changes.get("path_id"):
        ids["path_id"] = id_named(path, linked.path_names, "path", "path_id")
    if weights := changes.get("topic_weights"):
        clues = replace(
            clues, course_id=ids.get("course_id", clues.course_id), path_id=ids.get("path_id", clues.path_id)
        )
        linked = linked_among(clues, linked.courses, linked.path_names)
        paths = list(filter(None, await together(*(path_if_any(api, each) for each in linked.path_ids))))
        paths += filter(None, [syllabus_path(linked.course, paths)])
        # Topic weights that come before the subject has a path are kept until it has one.
        for topic in (topic for topic in weights if paths and not points_named(topic, paths)):
            modules = [module for each in paths for module in each.modules]
            names = [
                *(module.name for module in modules),
                *(point.name for module in modules for point in module.points),
            ]
            known = ", ".join(map(shown, (close_names(topic, names) or names)[:MAX_SUGGESTED]))
            raise invalid(
                "topic_weights", f"Nothing was changed: no module or point is named {shown(topic)}. Some are: {known}."
            )
    return ids
