"""Deals a round of quizzing from the subjects' queues, and gives it to a model in words."""

from collections.abc import Collection

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.inputs import RoundRequest
from deeptutor_mcp.study.ledger.items import has_items
from deeptutor_mcp.study.ledger.piles import deeptutor_questions
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.queue import DueCounts, NextItems, Queue, in_turns
from deeptutor_mcp.study.service.call import Reply, with_notices

_NEEDS_MEDIA = "Cards left out because they need a picture or a sound: {}. The learner can study those with show_cards."
_NONE_AHEAD = (
    "ahead asks each card once a day, and not on the same day as its reverse, so some of tomorrow's cards may be left. "
    "To go over more, take cards from list_cards."
)


class Round:
    """One round of quizzing, in the context's subject or in all subjects."""

    def __init__(self, context: StudyContext, wanted: RoundRequest) -> None:
        self.context = context
        self.wanted = wanted
        # DeepTutor's own questions belong to no subject, and have no tags.
        self._has_questions = wanted.all_subjects and not wanted.tag
        subjects = _subjects_with_items(context) if wanted.all_subjects else [context]
        self.queues = [
            Queue(each, wanted.tag, in_words_only=wanted.in_words_only, goes_ahead=wanted.ahead) for each in subjects
        ]

    def items(self) -> list[Item]:
        """The items in the order of asking. Subjects take turns, so that one backlog hides no other."""
        wanted = self.wanted
        sources = [queue.next_items(wanted.limit, wanted.only) for queue in self.queues]
        if self._has_questions and not wanted.only:
            questions = deeptutor_questions(self.context.ledger).due_with_untried_last(self.context.now, wanted.limit)
            tried = [each for each in questions if each.is_met]
            sources.append(NextItems(reviews=tried, new=[each for each in questions if not each.is_met], ahead=[]))
        reviews = in_turns([each.reviews for each in sources])
        new = in_turns([each.new for each in sources])
        ahead = in_turns([each.ahead for each in sources])
        return [*reviews, *new, *ahead][: wanted.limit]

    def count_questions_due(self) -> int:
        """How many of DeepTutor's own questions are due."""
        return self._count_questions_due_by(self.context.now)

    def count_tomorrow(self) -> int:
        """How much will be asked tomorrow if nothing more is done today, new cards included."""
        end_of_tomorrow = self.context.calendar.start_after(self.context.now, 2) - 1
        ours = sum(queue.tomorrow().counts().left_today for queue in self.queues)
        return ours + self._count_questions_due_by(end_of_tomorrow)

    def _count_questions_due_by(self, time: float) -> int:
        return deeptutor_questions(self.context.ledger).count_due(time) if self._has_questions else 0


def due_cards(context: StudyContext, wanted: RoundRequest, *, with_answers: bool) -> Reply:
    """The counts of what is due, and the items to ask next."""
    this_round = Round(context, wanted)
    views: dict[str, list[Reply]] = {"card": [], "mistake": [], "question": []}
    for item in this_round.items():
        view = card_view(item, with_answer=with_answers)
        if wanted.all_subjects and item.subject_id:
            view["subject"] = context.for_subject_of(item).subject.name
        views[item.kind].append(view)
    counts = {queue.context.subject.name: queue.counts() for queue in this_round.queues}
    left_out = sum(each.needs_picture_or_sound for each in counts.values())
    reply: Reply = {"cards": views["card"], "mistakes": views["mistake"]}
    if not any(views.values()):
        reply["tomorrow"] = this_round.count_tomorrow()
        reply = with_notices(reply, *_why_empty(this_round, counts.values()))
    if left_out:
        reply = with_notices(reply, _NEEDS_MEDIA.format(left_out))
    if not wanted.all_subjects:
        return {"due": counts[context.subject.name].as_json()} | reply
    subjects = [{"subject": name} | each.as_json() for name, each in counts.items()]
    reply["questions"] = views["question"]
    return {"subjects": subjects, "questions_due": this_round.count_questions_due()} | reply


def _why_empty(this_round: Round, counts: Collection[DueCounts]) -> list[str]:
    """The reasons for an empty round that a model could not tell from the counts."""
    if this_round.wanted.tag and not any(queue.has_items() for queue in this_round.queues):
        return [f"No card has the tag {shown(this_round.wanted.tag)}. list_cards shows each card's tags."]
    reasons = []
    if any(each.coming_back for each in counts):
        reasons.append("Those under coming_back were just missed, and are due again within ten minutes.")
    if any(each.new_cards and not each.new_cards_today for each in counts):
        reasons.append("The goal's new_cards_per_day allows no more new cards today.")
    if this_round.wanted.ahead:
        reasons.append(_NONE_AHEAD)
    return reasons


def _subjects_with_items(context: StudyContext) -> list[StudyContext]:
    """A context for each subject that has cards or mistakes and is not archived, by name."""
    subjects = (each for each in active_subjects(context.ledger) if has_items(context.ledger, each.id))
    return [context.for_subject(each) for each in sorted(subjects, key=lambda each: each.name)]
