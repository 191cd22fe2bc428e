"""What is promised is what is asked: counts, forecasts and due dates against the rounds, over weeks of random study."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.focus import choose_focus, settle_focus
from deeptutor_mcp.study.cards.reviews import record_review
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.ledger.database import LedgerFile
from deeptutor_mcp.study.ledger.items import items_in, save_item, sibling_key
from deeptutor_mcp.study.ledger.reviews import keep_due_dates
from deeptutor_mcp.study.model import Card, Mistake, Subject
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.subjects.goals import save_goal
from deeptutor_mcp.study.timetable import Timetable

ZONES = ["UTC", "America/New_York", "Asia/Tokyo", "Pacific/Kiritimati", "Pacific/Honolulu", "Australia/Lord_Howe"]
RESULTS = ["free"] * 5 + ["hard", "easy", "with_help", "missed", "missed"]
EVERYTHING = 1000


class Learner:
    """Studies at random. New York's clocks go forward in the second week."""

    def __init__(self, ledger, seed):
        self.chance = random.Random(seed)
        self.made = 0
        start = datetime(2030, 3, 1, 12, tzinfo=UTC).timestamp()
        self.context = StudyContext(ledger, Subject("words", "Words"), "chat", start, Calendar(ZONES[seed % 6]))
        self.context.mark_written()

    def on(self, day, hours=0.0):
        """The context of a later moment, with no study until then."""
        return replace(self.context, now=self.context.calendar.start_of(day) + hours * 3600)

    def travel(self):
        calendar = Calendar(self.chance.choice(ZONES))
        keep_due_dates(self.context.ledger, self.context.calendar, calendar)
        self.context = replace(self.context, calendar=calendar)

    def add_something(self):
        self.made += 1
        word = f"word {self.made}"
        notes = [
            [NewCard(front=word, back=f"{word} means")],
            [NewCard(front=word, back=f"{word} means", reverse=True)],
            [NewCard(front=word, back=f"{word} means"), NewCard(front=f"{word} means", back=word)],
            [NewCard(front=f"{word}: {{{{c1::a}}}}, {{{{c2::b}}}} and {{{{c3::c}}}}")],
        ]
        add_cards(self.context, self.chance.choice(notes))
        if self.chance.random() < 0.2:
            mistake = Mistake(id=f"m-{self.made}", subject_id="words", front=word)
            mistake.given_due_at = self.context.calendar.start_after(self.context.now, 1)
            save_item(self.context.ledger, mistake)

    def change_something(self):
        chance = self.chance
        context = self.context
        cards = items_in(context.ledger, "words", Card)
        for _ in range(chance.choice([0, 0, 1, 4]) if cards else 12):
            self.add_something()
        if chance.random() < 0.2:
            deadline = chance.choice([None, context.today + timedelta(days=chance.randint(0, 12))])
            days_off = chance.choice([None, ["sunday"]])
            limit = chance.choice([None, 0, 2, 5])
            save_goal(context, GoalTerms(deadline=deadline, new_cards_per_day=limit, days_off=days_off))
        if cards and chance.random() < 0.3:
            choose_focus(context, [cards[0]], [chance.choice(cards[1:])])
        if cards and chance.random() < 0.1:
            card = chance.choice(items_in(context.ledger, "words", Card))
            save_item(context.ledger, replace(card, is_suspended=not card.is_suspended))
        settle_focus(context)
        context.mark_written()

    def study(self, most, **options):
        """Answer short rounds until none is dealt, or `most` items are. Returns the items in the order of asking."""
        asked = []
        while len(asked) < most:
            items = dealt(self.context, self.chance.randint(1, 6), **options)
            if not items:
                return asked
            for item in items:
                self.context = replace(self.context, now=self.context.now + self.chance.randint(1, 40))
                record_review(self.context, item, self.chance.choice(RESULTS), None)
            asked += items
        return asked


def dealt(context, most=EVERYTHING, **options):
    items = Queue(context, **options).next_items(most)
    return [*items.reviews, *items.new, *items.ahead][:most]


def days_of_study(tmp_path, seed):
    """Yields the learner on the days of five weeks with breaks and trips, after some changes and before any study."""
    # With no file, the ledger is in memory.
    with LedgerFile(tmp_path / "ledger.sqlite3").reading() as ledger:
        learner = Learner(ledger, seed)
        chance = learner.chance
        while learner.context.today < date(2030, 4, 5):
            if chance.random() < 0.1:
                learner.travel()
            day = learner.context.today + timedelta(days=chance.choice([1] * 8 + [2, 6]))
            learner.context = learner.on(day, hours=chance.uniform(0, 19))
            learner.change_something()
            yield learner


@pytest.fixture(params=range(8))
def days(request, tmp_path):
    return days_of_study(tmp_path, request.param)


def test_the_count_before_a_day_is_what_is_dealt(days):
    for learner in days:
        goes_ahead = learner.chance.random() < 0.15
        promised = Queue(learner.context, goes_ahead=goes_ahead).counts().left_today
        asked = learner.study(EVERYTHING, goes_ahead=goes_ahead)
        ids = {item.id for item in asked}
        assert len(ids) == promised
        # No sibling gave another away.
        assert len(set(map(sibling_key, asked))) == len(ids)
        # Only the items that were just missed are left.
        counts = Queue(learner.context).counts()
        assert counts.left_today == counts.coming_back


def test_tomorrow_is_as_promised_however_much_was_done_today(days):
    for learner in days:
        learner.study(learner.chance.choice([0, 3, EVERYTHING]))
        tomorrow = Queue(learner.context).tomorrow()
        day = tomorrow.context.today
        items = dealt(learner.on(day, hours=learner.chance.uniform(0, 22)))
        assert len(items) == tomorrow.counts().left_today
        forecast = {visit.item.position for visit in tomorrow.forecast(7)[day]}
        assert {item.position for item in items if not item.is_waiting} == forecast


def test_a_forecast_comes_true_with_no_study_in_between(days):
    for learner in days:
        learner.study(learner.chance.choice([0, 3, EVERYTHING]))
        promised = set()
        deadline = learner.context.goal.deadline or date.max
        for day, visits in Queue(learner.context).tomorrow().forecast(7).items():
            # What is not done waits, and siblings still come one at a time. The last review ends with the deadline.
            promised |= {visit.item.sibling_key for visit in visits}
            if day <= deadline:
                reviews = [item for item in dealt(learner.on(day, hours=9)) if not item.is_waiting]
                assert Counter(map(sibling_key, reviews)) == Counter(promised)


def test_each_due_date_is_the_items_first_day_in_the_forecast(days):
    for learner in days:
        learner.study(learner.chance.choice([0, 3, EVERYTHING]))
        context = learner.context
        forecast = Queue(context).forecast(30)
        first_days = {visit.item.position: day for day in reversed(forecast) for visit in forecast[day]}
        for item in (*items_in(context.ledger, "words", Card), *items_in(context.ledger, "words", Mistake)):
            due_at = Timetable(context).next_asked_at(item)
            day = due_at and max(context.today, context.calendar.day_of(due_at))
            assert first_days.get(item.position) == (day if day in forecast else None)


def test_a_card_is_asked_on_its_due_date_if_the_days_before_it_are_done(days):
    for learner in days:
        context = learner.context
        before = {card.id: Timetable(context).next_asked_at(card) for card in items_in(context.ledger, "words", Card)}
        promises = {card for card, at in before.items() if at and context.calendar.day_of(at) <= context.today}
        asked = learner.study(EVERYTHING)
        assert {item.id for item in asked if before.get(item.id)} == promises


def test_a_due_date_holds_in_any_other_time_zone(days):
    def due_dates(context):
        items = items_in(context.ledger, "words", Card)
        return {item.id: context.calendar.day_of(item.schedule.due_at) for item in items if item.schedule.free_days}

    for learner in days:
        learner.study(EVERYTHING)
        before = due_dates(learner.context)
        learner.travel()
        assert due_dates(learner.context) == before


def test_nothing_is_overdue_after_a_day_whose_work_was_done(days):
    for learner in days:
        learner.study(EVERYTHING)
        assert Queue(learner.context).tomorrow().count_overdue() == 0
