"""The items' reviews. An item's schedule comes from replaying its reviews in order, so each change here updates it.

A review is "void" once a correction or an undo has taken it back.
"""

from collections.abc import Iterable
from dataclasses import replace

from deeptutor_mcp.study import scheduler
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.table import AMONG, Table, as_list
from deeptutor_mcp.study.model import Item, Mistake, Review, Schedule

REVIEWS = Table("reviews", Review, is_numbered=True)

# The item's columns that a review can change.
_SCHEDULE_COLUMNS = (
    *("schedule", "used_at", "given_due_at", "is_marked_resolved", "status", "due_at"),
    *("is_waiting", "is_resolved", "is_open_mistake", "first_day", "lapses", "stability"),
)


def reviews_of(ledger: Transaction, item: Item) -> list[Review]:
    """All of the item's reviews in the order of replay, including void ones."""
    return REVIEWS.where(ledger, "item_id = :item", "ORDER BY position, id", item=item.id)


def own_reviews_in(ledger: Transaction, subject_id: str) -> dict[str, list[Review]]:
    """By item id, the reviews of the subject's items that have a result and are not void. Anki's are not among them."""
    in_subject = "item_id IN (SELECT id FROM items WHERE subject_id = :subject)"
    condition = f"result IS NOT NULL AND NOT is_void AND +{in_subject}"
    reviews: dict[str, list[Review]] = {}
    for review in REVIEWS.each(ledger, condition, "ORDER BY position, id", subject=subject_id):
        reviews.setdefault(review.item_id, []).append(review)
    return reviews


def save_schedules_as_snapshots(ledger: Transaction, session_day_id: int, calendar: str) -> None:
    """Give each item that was added on that session day with a schedule a first review, which sets that schedule."""
    ledger.run(
        "INSERT INTO reviews (item_id, at, calendar, source, snapshot, was_due, position, is_void) "
        "SELECT id, used_at, :calendar, 'snapshot', schedule, 0, 0, 0 FROM items "
        "WHERE session_day_id = :day AND +status != 'new'",
        calendar=calendar,
        day=session_day_id,
    )


def erase_blank_snapshots(ledger: Transaction, item: Item) -> None:
    """Erase the item's reviews that have no result. Those are snapshots, which only set a schedule."""
    REVIEWS.delete(ledger, "item_id = :item AND result IS NULL", item=item.id)


def last_review_of_item(ledger: Transaction, item: Item) -> Review | None:
    return REVIEWS.first(ledger, "item_id = :item AND NOT is_void", "ORDER BY position DESC, id DESC", item=item.id)


def has_reviewed_since(ledger: Transaction, client: str, review: Review) -> bool:
    """Whether the client has reported any result, on any item, after that review was stored."""
    return REVIEWS.first(ledger, "id > :id AND client = :client", id=review.id, client=client) is not None


def chat_reviews_after(ledger: Transaction, item: Item, review_id: int) -> list[Review]:
    condition = "item_id = :item AND +id > :after AND source = 'chat'"
    return REVIEWS.where(ledger, condition, "ORDER BY +id", item=item.id, after=review_id)


def review_with_answer_id(ledger: Transaction, item: Item, answer_id: str) -> Review | None:
    return REVIEWS.first(ledger, "item_id = :item AND answer_id = :answer", item=item.id, answer=answer_id)


def newest_review_of(ledger: Transaction, item: Item) -> Review | None:
    """The item's review that was stored last, even if it is void."""
    return REVIEWS.first(ledger, "item_id = :item", "ORDER BY +id DESC", item=item.id)


def newest_review(ledger: Transaction) -> Review | None:
    """The review that was stored last, of any item."""
    return REVIEWS.first(ledger, order="ORDER BY id DESC")


def answers_since(ledger: Transaction, since: float, answer_prefix: str) -> list[Review]:
    """The reviews since that time whose answer id begins with the prefix, oldest first, without void ones."""
    condition = "at >= :since AND instr(answer_id, :prefix) = 1 AND NOT is_void"
    return REVIEWS.where(ledger, condition, "ORDER BY +id", since=since, prefix=answer_prefix)


def reviews_in_session_days(ledger: Transaction, session_day_ids: Iterable[int]) -> list[Review]:
    condition = f"session_day_id IN {AMONG} AND session_day_id IS NOT NULL"
    return REVIEWS.where(ledger, condition, "ORDER BY +id", among=as_list(session_day_ids))


def append_review(ledger: Transaction, item: Item, review: Review) -> None:
    """Store a review as the item's latest, and bring the item's schedule up to date."""
    last_position = ledger.value("SELECT max(position) FROM reviews WHERE item_id = :item", item=item.id)
    review.position = (last_position or 0) + 1
    review.was_due = scheduler.is_a_due_review(item.schedule, review)
    REVIEWS.save(ledger, review)
    item.schedule = scheduler.after_review(item.schedule, review)
    item.used_at = review.at
    ITEMS.update(ledger, item, _SCHEDULE_COLUMNS)


def insert_review(ledger: Transaction, item: Item, review: Review, now: float) -> None:
    """Store a review that arrives late among the others by its time, and work the schedule out again."""
    reviews = reviews_of(ledger, item)
    place = len(reviews)
    # Step back over the later reviews. Stop at one dated after `now`, since a wrong clock made its time meaningless.
    while place and reviews[place - 1].at > review.at and reviews[place - 1].at <= now:
        place -= 1
    review.was_due = scheduler.is_a_due_review(scheduler.replay(reviews[:place]), review)
    # Ties in `position` go by id, so sharing its predecessor's puts this review just after that one. -1 puts it first.
    review.position = reviews[place - 1].position if place else -1
    REVIEWS.save(ledger, review)
    _replay(ledger, item)


def void_review(ledger: Transaction, item: Item, review: Review) -> None:
    review.is_void = True
    REVIEWS.update(ledger, review, ["is_void"])
    _replay(ledger, item)


def keep_due_dates(ledger: Transaction, before: Calendar, after: Calendar) -> None:
    """Keep each card and mistake due on the same date when the learner's time zone changes.

    An item is due from the start of a day. Anywhere further west, that moment still belongs to the day before.
    """
    has_a_due_time = "coalesce(json_extract(schedule, '$.due_at'), given_due_at) > 0"
    for item in ITEMS.where(ledger, f"kind != 'question' AND {has_a_due_time}"):
        item.schedule = replace(item.schedule, due_at=after.carried_over(item.schedule.due_at, before))
        if isinstance(item, Mistake):
            item.given_due_at = after.carried_over(item.given_due_at, before)
        ITEMS.update(ledger, item, _SCHEDULE_COLUMNS)


def _replay(ledger: Transaction, item: Item) -> None:
    standing = [review for review in reviews_of(ledger, item) if not review.is_void]
    item.schedule = _in_the_learners_zone(ledger, scheduler.replay(standing), standing)
    item.used_at = standing[-1].at if standing else 0
    ITEMS.update(ledger, item, _SCHEDULE_COLUMNS)


def _in_the_learners_zone(ledger: Transaction, schedule: Schedule, reviews: list[Review]) -> Schedule:
    """Keep a replayed schedule's due date, although the learner has set another zone since the review that gave it."""
    zone = learner_settings(ledger).timezone
    calendars = [review.calendar for review in reviews if review.at == schedule.reviewed_at]
    if zone is None or not calendars:
        return schedule
    before = Calendar.parse(calendars[-1])
    return replace(schedule, due_at=replace(before, zone=zone).carried_over(schedule.due_at, before))
