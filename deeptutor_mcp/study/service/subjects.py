"""A subject's goal and benchmarks, and renaming, archiving and merging subjects."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.courses.model import MasteryPath, linked_among
from deeptutor_mcp.courses.paths import id_named, linked_to, paths_with_units
from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.checks.outlook import points_named
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import WEEKDAYS
from deeptutor_mcp.study.inputs import Measure
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.edits import recent_edit, remember_replaced, replaced_values
from deeptutor_mcp.study.ledger.learner import change_learner_settings, learner_settings
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.reviews import keep_due_dates
from deeptutor_mcp.study.mistakes import rename_misconception
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import GoalTerms, Score
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.subjects.benchmarks import save_benchmark, similar_measures
from deeptutor_mcp.study.subjects.choose_subject import destination
from deeptutor_mcp.study.subjects.editing import ARCHIVED, merge_subjects, rename_subject, stored_subject
from deeptutor_mcp.study.subjects.goals import change_goal, goal_view, has_goal
from deeptutor_mcp.study.views import unless_empty
from deeptutor_mcp.text.likeness import close_names

MAX_SUGGESTED = 12

_UNCONFIRMED = "DeepTutor does not answer, so the course, path and topics were saved without checking that they exist."
_OLD_NOTEBOOK = (
    "The merged subject's notebook in DeepTutor will be deleted, unless the learner has put their own notes in it."
)
_NEW_MEASURES = (
    "The measures in similar_measures have new names, so each is tracked apart from the earlier ones listed "
    "with it. If an earlier one was meant, use its name."
)


async def set_goal(service: StudyService, changes: dict[str, Any]) -> Reply:
    """Change the goal, once DeepTutor has confirmed the course, path and topics that it names. None clears a field."""
    if set(WEEKDAYS) <= set(changes.get("days_off") or ()):
        raise invalid("days_off", "Nothing was changed: that leaves no day to study on.")
    if any(map(changes.get, ("course_id", "path_id", "topic_weights"))):
        ids = await service.from_deeptutor("courses and paths", lambda: _confirmed_ids(service, changes))
        changes = changes | (ids or {})

    def change(context: StudyContext) -> Reply:
        terms = GoalTerms.model_validate(dict(context.goal) | changes, from_attributes=True)
        doubt = service.choose(context.ledger).doubt
        if doubt and has_goal(context) and terms != context.goal:
            raise invalid(
                "session_id", f"Nothing was changed, because it is not certain which subject's goal is meant. {doubt}"
            )
        before = _settings_of(context)
        if "timezone" in changes:
            change_learner_settings(context.ledger, timezone=changes["timezone"])
            service.use_settings(learner_settings(context.ledger))
            if service.calendar != context.calendar:
                keep_due_dates(context.ledger, context.calendar, service.calendar)
            context = replace(context, calendar=service.calendar)
        receipt: Reply = {"status": change_goal(context, terms)}
        after = _settings_of(context)
        receipt |= {name: value for name, value in after.items() if name != "mission"} | goal_view(terms, context.today)
        receipt |= _replaced(context, context.call_key("goal", changes), before, after)
        notices = [_UNCONFIRMED] if service.outage else []
        if changes.get("deadline") and terms.deadline and terms.deadline < context.today:
            notices.append(f"That deadline has passed: today is {context.today}.")
        if changes.get("retention"):
            notices.append("No due date has moved: the retention applies to each card from its next review.")
        return with_notices(receipt, *notices)

    return await service.save(change)


def log_scores(context: StudyContext, measures: list[Measure], note: str | None) -> Reply:
    scores = [Score(**dict(each)) for each in measures]
    similar = similar_measures(context, scores)
    receipt: Reply = {"date": str(context.today), "status": save_benchmark(context, scores, note)}
    if similar:
        receipt |= {"similar_measures": similar, "notice": _NEW_MEASURES}
    return receipt


async def change_subject(service: StudyService, name: str, changes: dict[str, Any]) -> Reply:
    """Apply any of `name`, `aliases`, `archived` and `rename_misconception` to the subject."""

    def edit(ledger: Transaction) -> Reply:
        context = service.context(ledger, stored_subject(ledger, name))
        subject = context.subject
        key = context.call_key("subject", changes)
        before = _names_of(subject)
        receipt: Reply = {}
        labels = changes.get("rename_misconception")
        if labels:
            receipt["misconception"] = rename_misconception(context, labels.old, labels.new)
        aliases = changes.get("aliases")
        earlier = recent_edit(ledger, key, context.now)
        if aliases is not None and earlier and "name" in earlier.replaced:
            # This call is a retry. Its first attempt added the old name as an alias, which `aliases` would now drop.
            aliases = [*aliases, earlier.replaced["name"]]
        if changes.get("name") or aliases is not None:
            rename_subject(context, changes.get("name"), aliases)
        if "archived" in changes:
            subject.is_archived = changes["archived"]
            receipt["archived"] = subject.is_archived
        context.mark_written()
        receipt |= _replaced(context, key, before, _names_of(subject))
        receipt = {"subject": subject.name, "aliases": list(subject.aliases)} | receipt
        return with_notices(receipt, ARCHIVED if changes.get("archived") else None)

    return await service.commit(edit)


async def merge_subject(service: StudyService, name: str, target_name: str) -> Reply:
    def merge(ledger: Transaction) -> Reply:
        source = service.context(ledger, stored_subject(ledger, name))
        target = source.for_subject(destination(ledger, target_name, "merge_into"))
        if target is source:
            return {"subject": source.subject.name, "notice": "The two are one subject already."}
        target.mark_written()
        merged = merge_subjects(source, target)
        receipt = {"subject": target.subject.name, "merged": source.subject.name, "moved": merged.moved}
        return with_notices(receipt, *merged.notices, _OLD_NOTEBOOK)

    return await service.commit(merge)


def _replaced(context: StudyContext, key: str, before: Reply, after: Reply) -> Reply:
    """The reply's field `replaced`, if the call with this key has overwritten anything."""
    return unless_empty(replaced=remember_replaced(context.ledger, key, replaced_values(before, after), context.now))


def _names_of(subject: Subject) -> Reply:
    return {"name": subject.name, "aliases": list(subject.aliases)}


def _settings_of(context: StudyContext) -> Reply:
    """The goal's fields that are set, and the learner's time zone if that is."""
    timezone = learner_settings(context.ledger).timezone
    return context.goal.model_dump(mode="json", exclude_none=True) | unless_empty(timezone=timezone)


async def _confirmed_ids(service: StudyService, changes: dict[str, Any]) -> dict[str, Any]:
    """The ids of the course and the path that the changes name. This raises for any name that DeepTutor lacks."""
    api = service.call.api
    clues = await service.read(lambda ledger: link_clues(ledger, service.choose(ledger).subject))
    linked = await linked_to(api, clues)
    ids: dict[str, Any] = {}
    if changes.get("course_id"):
        course_names = {each.id: each.name for each in linked.courses}
        ids["course_id"] = id_named(changes["course_id"], course_names, "course", "course_id")
    if changes.get("path_id"):
        ids["path_id"] = id_named(changes["path_id"], linked.path_names, "path", "path_id")
    if changes.get("topic_weights"):
        linked = linked_among(replace(clues, **ids), linked.courses, linked.path_names)
        paths = await paths_with_units(api, linked.path_ids, linked.course)
        for topic in changes["topic_weights"]:
            _require_topic(topic, paths)
    return ids


def _require_topic(topic: str, paths: list[MasteryPath]) -> None:
    """Raise unless the paths have a module or point of that name. With no path yet, any topic is kept for later."""
    if paths and not points_named(topic, paths):
        names = [module.name for path in paths for module in path.modules]
        names += [point.name for path in paths for point in path.points]
        known = ", ".join(map(shown, (close_names(topic, names) or names)[:MAX_SUGGESTED]))
        message = f"Nothing was changed: no module or point is named {shown(topic)}. Some are: {known}."
        raise invalid("topic_weights", message)
