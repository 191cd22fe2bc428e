"""Random weeks of two chats, DeepTutor's app and a bad line, against a small model of what the learner should see."""

import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.study.days import Calendar
from tests.study.test_days import DAY, at
from tests.support.client import connected
from tests.support.deeptutor import ENTRIES
from tests.support.entries import review_in_the_app
from tests.support.ledger import outbox, rows
from tests.support.line import Line

CHATS = st.sampled_from(["chatgpt", "poke"])
LIKE_FRONTS = st.sampled_from(["Essen", "essen", "Essen!", "3", "word"])
RESULTS = st.sampled_from(["free", "easy", "with_help", "missed"])
ANY = st.integers(0, 99)
# Whether the chat never got the reply, and so calls again.
LOST_REPLY = st.booleans()
KNOWN = ("free", "easy")


@dataclass
class Card:
    id: str
    front: str
    subject: str
    # Those that counted: each is a result, its study day and its time.
    results: list = field(default_factory=list)

    @property
    def status(self):
        if not self.results:
            return "new"
        if self.results[-1][0] not in KNOWN:
            return "shaky"
        days, last = 0, None
        for result, day, moment in self.results:
            is_new_day = last is None or (day != last[0] and abs(moment - last[1]) >= 6 * 3600)
            days = max(1, days + is_new_day) if result in KNOWN else 0
            last = (day, moment) if result in KNOWN and is_new_day else last
        return "secure" if days >= 3 else "learning"

    @property
    def lapses(self):
        return sum(result == "missed" for result, *_ in self.results)


class Weeks(RuleBasedStateMachine):
    def __init__(self, settings, api, clock, line):
        super().__init__()
        self.settings, self.api, self.clock, self.line = settings, api, clock, line
        self.cards, self.finishes, self.made = [], Counter(), 0
        # By chat: its session id, and what it has logged since its last finish.
        self.sessions, self.logged = {}, {"chatgpt": [], "poke": []}
        self.process = ExitStack()

    def start(self):
        caller = lambda _: Caller(self.chat, os.environ["TZ"], workspace=self.api.workspace)  # noqa: E731
        self.client = self.process.enter_context(connected(create_server(create_runner(self.settings), caller)))

    def write(self, chat, tool, is_repeated=False, **arguments):
        self.chat = chat
        replies = [self.client.write(tool, **arguments) for _ in range(1 + is_repeated)]
        return replies[0], replies[-1]

    def pick(self, number):
        return self.cards[number % len(self.cards)]

    def subject(self, number):
        return sorted(self.finishes)[number % len(self.finishes)]

    def count(self, card, result):
        now = self.clock.time()
        card.results.append((result, Calendar(os.environ["TZ"]).day_of(now), now))

    def mend_the_line(self):
        self.line.cut_at = None
        while outbox(self.settings.state_dir):
            self.client.call("get_due_cards")
            assert "failed" not in outbox(self.settings.state_dir)

    @initialize()
    def begin(self):
        self.clock.set(at(12))
        self.line.cut_at, self.chat = None, "chatgpt"
        self.start()
        for subject in ("One", "Two"):
            self.finishes[subject] = 0
            self.write("chatgpt", "set_study_goal", subject=subject, goal="Pass")
        self.add("chatgpt", 0, "word", is_repeated=False)

    @rule(chat=CHATS, subject=ANY, front=LIKE_FRONTS, is_repeated=LOST_REPLY)
    def add(self, chat, subject, front, is_repeated):
        subject, self.made = self.subject(subject), self.made + 1
        new = [{"front": front, "back": f"Meaning {self.made}"}]
        first, last = self.write(chat, "log_cards", is_repeated, subject=subject, cards=new)
        is_there = any((card.front, card.subject) == (front, subject) for card in self.cards)
        assert (bool(first["added"]), is_repeated and bool(last["added"])) == (not is_there, False)
        self.cards += [Card(each["id"], front, subject) for each in first["added"]]

    @rule(chat=CHATS, gives_ids=st.booleans())
    def new_chat(self, chat, gives_ids):
        self.chat = chat
        session = self.client.call("start_session", subject=self.subject(0))["session_id"]
        self.sessions[chat], self.logged[chat] = session if gives_ids else None, []

    @precondition(lambda self: self.cards)
    @rule(
        chat=CHATS, card=ANY, result=RESULTS, by_front=st.booleans(), is_repeated=LOST_REPLY, slip=st.none() | RESULTS
    )
    def review(self, chat, card, result, by_front, is_repeated, slip):
        card = self.pick(card)
        is_unique = sum((each.front, each.subject) == (card.front, card.subject) for each in self.cards) == 1
        named = (
            {"card": f"front:{card.front}", "subject": card.subject}
            if by_front and is_unique
            else {"card": f"id:{card.id}"}
        )
        named["session_id"] = self.sessions.get(chat)
        # A miss that is due again, and help, always count; so does the first free use of a day.
        self.clock.advance(601)
        first, last = self.write(chat, "review_card", is_repeated, **named, result=slip or result)
        assert not (is_repeated and last["counted"])
        assert first["counted"] or (slip or result) != "missed"
        if first["counted"] and slip not in (None, result):
            last = self.write(chat, "review_card", is_repeated, **named, result=result, correction=True)[1]
        if first["counted"]:
            self.count(card, result)
            self.logged[chat].append((card, result))
            if last.get("card_status", last["status"]) != card.status and result in KNOWN and slip:
                # In the slip's place it was the day's second free use, which counts for nothing.
                card.results.pop()

    @precondition(lambda self: self.cards)
    @rule(card=ANY, rating=st.sampled_from(["again", "good"]))
    def review_in_deeptutors_app(self, card, rating):
        self.mend_the_line()
        card = self.pick(card)
        ((entry_id,),) = rows(
            self.settings.state_dir, f"SELECT number FROM items WHERE '{card.id}' IN (local_id, CAST(number AS TEXT))"
        )
        review_in_the_app(self.api, entry_id, rating)
        self.count(card, "missed" if rating == "again" else "free")

    @precondition(lambda self: any(self.logged.values()))
    @rule(is_repeated=LOST_REPLY)
    def finish_with_what_was_logged(self, is_repeated):
        chat, self.made = max(self.logged, key=lambda each: len(self.logged[each])), self.made + 1
        results = [
            {"card": f"id:{card.id}", "result": result} for card, result in self.logged[chat][-1:] if card in self.cards
        ]
        words = {
            "report": f"Report {self.made}",
            "debrief": "D",
            "card_results": results,
            "session_id": self.sessions.get(chat),
        }
        first, last = self.write(chat, "finish_session", is_repeated, **words)
        assert not any(each["counted"] for reply in (first, last) for each in reply.get("card_results", ()))
        assert (last["session_id"], last["debrief"]["status"]) == (
            first["session_id"],
            "already_saved" if is_repeated else "saved",
        )
        self.finishes[first["subject"]] += 1
        self.sessions[chat], self.logged[chat] = None, []

    @precondition(lambda self: self.cards)
    @rule(chat=CHATS, card=ANY, is_repeated=LOST_REPLY)
    def delete(self, chat, card, is_repeated):
        self.cards.remove(card := self.pick(card))
        self.write(chat, "edit_card", is_repeated, card=f"id:{card.id}", delete=True)

    @rule(chat=CHATS, subject=ANY, is_merged=st.booleans(), is_repeated=LOST_REPLY)
    def rename_or_merge(self, chat, subject, is_merged, is_repeated):
        old, self.made = self.subject(subject), self.made + 1
        is_merged &= len(self.finishes) > 1
        new = self.subject(subject + 1) if is_merged else f"Name {self.made}"
        self.write(chat, "edit_subject", is_repeated, subject=old, **{"merge_into" if is_merged else "name": new})
        self.finishes[new] += self.finishes.pop(old)
        for card in self.cards:
            card.subject = new if card.subject == old else card.subject

    @rule(seconds=st.sampled_from([-1800, 7 * 3600, DAY, 40 * DAY]))
    def jump(self, seconds):
        self.clock.advance(seconds)
        for chat in self.logged:
            # With no id, nothing ties a finish to what was done so long ago.
            self.logged[chat] = self.logged[chat] if self.sessions.get(chat) else []

    @rule(after=st.integers(4, 14), stays_down=st.booleans())
    def lose_one_of_deeptutors_replies(self, after, stays_down):
        self.line.methods, self.line.cut_at, self.line.stays_down = [], after, stays_down

    @rule()
    def kill_and_restart(self):
        self.line.methods, self.line.cut_at, self.line.stays_down = [], -1, True
        self.process.close()
        self.line.cut_at = None
        self.start()

    @invariant()
    def the_counts_are_true(self):
        cut_at, methods = self.line.cut_at, self.line.methods
        if cut_at is not None and len(methods) <= cut_at:
            # The fault is kept for a write.
            return
        for subject, finishes in self.finishes.items():
            progress = self.client.call("get_progress", subject=subject)
            statuses = Counter(card.status for card in self.cards if card.subject == subject)
            assert {
                name: count for name in ("new", "shaky", "learning", "secure") if (count := progress["cards"][name])
            } == statuses
            assert (progress["sessions"]["total"], len(progress["other_subjects"])) == (
                finishes,
                len(self.finishes) - 1,
            )

    def teardown(self):
        with self.process:
            if not self.finishes:
                return
            self.mend_the_line()
            stored = self.api.get(ENTRIES)["items"]
            assert sorted((row["question"], row["material_title"]) for row in stored) == sorted(
                (card.front, card.subject) for card in self.cards
            )
            lapses = rows(self.settings.state_dir, "SELECT total(lapses) FROM items WHERE deleted_at IS NULL")[0][0]
            assert lapses == sum(card.lapses for card in self.cards)
            assert sorted(each["name"] for each in self.api.get("/api/notebooks")["notebooks"]) == sorted(self.finishes)
            self.the_counts_are_true()
            (self.settings.state_dir / "ledger.sqlite3").unlink()
            self.the_counts_are_true()


@pytest.mark.parametrize(
    "examples", [pytest.param(3, marks=pytest.mark.slow), pytest.param(25, marks=pytest.mark.exhaustive)]
)
def test_random_weeks(make_settings, signed_in, api, new_workspace, clock, monkeypatch, tmp_path, examples):
    monkeypatch.setattr("deeptutor_mcp.study.sync.courier.FIRST_RETRY_SECONDS", 0)
    line = Line(monkeypatch)

    def new_weeks():
        workspace = new_workspace()
        return Weeks(
            make_settings(**signed_in, DEEPTUTOR_MCP_STATE_DIR=tmp_path / workspace), api.within(workspace), clock, line
        )

    run_state_machine_as_test(
        new_weeks, settings=settings(max_examples=examples, stateful_step_count=30, phases=[Phase.generate])
    )
