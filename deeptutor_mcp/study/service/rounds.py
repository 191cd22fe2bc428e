"""The call that gives a round of quizzing in words, for a model."""

from collections.abc import Callable, Collection

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.inputs import RoundRequest
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.queue import DueCounts, Round
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices

_NEEDS_MEDIA = "Cards left out because they need a picture or a sound: {}. The learner can study those with show_cards."


async def due_cards(service: StudyService, wanted: RoundRequest, *, with_answers: bool) -> Reply:
    """The counts of what is due, and the items to ask next."""

    def report(quiz: Round) -> Reply:
        views: dict[str, list[Reply]] = {"card": [], "mistake": [], "question": []}
        for item in quiz.items():
            views[item.kind].append(card_view(item, with_answer=with_answers) | _subject_of(quiz, item))
        counts = {queue.context.subject.name: queue.counts() for queue in quiz.queues}
        left_out = sum(each.needs_picture_or_sound for each in counts.values())
        reply: Reply = {"cards": views["card"], "mistakes": views["mistake"]}
        if not any(views.values()):
            reply["tomorrow"] = quiz.count_tomorrow()
            reply = with_notices(reply, *_why_empty(quiz, counts.values()))
        if left_out:
            reply = with_notices(reply, _NEEDS_MEDIA.format(left_out))
        if not wanted.all_subjects:
            return {"due": counts[quiz.context.subject.name].as_json()} | reply
        subjects = [{"subject": name} | each.as_json() for name, each in counts.items()]
        reply["questions"] = views["question"]
        return {"subjects": subjects, "questions_due": quiz.count_questions_due()} | reply

    return await report_on_round(service, wanted, report)


async def report_on_round(service: StudyService, wanted: RoundRequest, report: Callable[[Round], Reply]) -> Reply:
    return await service.report(lambda context: report(Round(context, wanted)), is_on_all_subjects=wanted.all_subjects)


def _why_empty(quiz: Round, counts: Collection[DueCounts]) -> list[str]:
    """The reasons for an empty round that a model could not tell from the counts."""
    if quiz.wanted.tag and not any(queue.has_items() for queue in quiz.queues):
        return [f"No card has the tag {shown(quiz.wanted.tag)}. list_cards shows each card's tags."]
    reasons = []
    if any(each.coming_back for each in counts):
        reasons.append("Those under coming_back were just missed, and are due again within ten minutes.")
    if any(each.new_cards and not each.new_cards_today for each in counts):
        reasons.append("The goal's new_cards_per_day allows no more new cards today.")
    if quiz.wanted.ahead:
        reasons.append("ahead asks each card once a day. To go over today's again, take them from list_cards.")
    return reasons


def _subject_of(quiz: Round, item: Item) -> Reply:
    """The name of the item's subject, in a round over all subjects."""
    if quiz.wanted.all_subjects and item.subject_id:
        return {"subject": quiz.context.home_of(item).subject.name}
    return {}
