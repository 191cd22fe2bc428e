"""Random weeks of two chats, DeepTutor's app, a bad line and restores, against a model of what the learner sees."""

import copy
import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime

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
from deeptutor_mcp.publish import delivery, publisher
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.state.learners import learners_with_a_ledger
from deeptutor_mcp.study.days import Calendar
from tests.support.client import connected
from tests.support.clock import machine_zone
from tests.support.deeptutor import ENTRIES, PRACTICE, unique
from tests.support.ledger import rows, undelivered
from tests.support.line import Line
from tests.support.restoring import back_up_deeptutor, copy_database
from tests.support.service import wait_for
from tests.support.study import DAY

CHATS = st.sampled_from(["chatgpt", "poke"])
LIKE_FRONTS = st.sampled_from(["Essen", "essen", "Essen!", "3", "word"])
RESULTS = st.sampled_from(["free", "hard", "easy", "with_help", "missed"])
ANY = st.integers(0, 99)
# Whether the chat never got the reply, and so calls again.
LOST_REPLY = st.booleans()
KNOWN = ("free", "hard", "easy")


@dataclass
class Card:
    id: str
    front: str
    subject: str
    # Those that counted: each is a result, its study day and its time.
    results: list = field(default_factory=list)
    # A restored ledger gets back those later reviews that DeepTutor was sent, and the model does not know which.
    has_known_history: bool = True

    @property
    def status(self):
        if not self.results:
            return "new"
        if self.results[-1][0] not in KNOWN:
            return "shaky"
        days_known = 0
        last_counted = None
        for result, day, moment in self.results:
            is_new_day = last_counted is None or (day != last_counted[0] and abs(moment - last_counted[1]) >= 6 * 3600)
            days_known = max(1, days_known + is_new_day) if result in KNOWN else 0
            last_counted = (day, moment)
        return "secure" if days_known >= 3 else "learning"

    @property
    def lapses(self):
        return sum(result not in KNOWN for result, *_ in self.results)


class Weeks(RuleBasedStateMachine):
    def __init__(self, settings, api, clock, line):
        super().__init__()
        self.settings = settings
        self.state = settings.state_dir
        self.api = api
        self.clock = clock
        self.line = line
        self.process = ExitStack()
        self.names_made = 0
        # The model: the cards, and each subject's number of finished sessions.
        self.cards = []
        self.finishes = Counter()
        # By chat: its session id, and what it has logged since its last finish.
        self.sessions = {}
        self.logged = {"chatgpt": [], "poke": []}
        self.reviewed_since_backup = set()
        self.was_ledger_restored = False

    def start(self):
        def caller(_):
            return Caller(self.chat, os.environ["TZ"], workspace=self.api.workspace)

        self.client = self.process.enter_context(connected(create_server(create_runner(self.settings), caller)))

    def kill(self):
        """Stop the service, which gets nothing more through to DeepTutor."""
        self.cut_the_line(-1, stays_down=True)
        self.process.close()
        self.line.cut_at = None

    def write(self, chat, tool, is_repeated=False, **arguments):
        self.chat = chat
        replies = [self.client.write(tool, **arguments) for _ in range(1 + is_repeated)]
        return replies[0], replies[-1]

    def new_name(self, noun):
        self.names_made += 1
        return f"{noun} {self.names_made}"

    def pick(self, number):
        return self.cards[number % len(self.cards)]

    def subject(self, number):
        return sorted(self.finishes)[number % len(self.finishes)]

    def count(self, card, result):
        now = self.clock.time()
        today = Calendar(os.environ["TZ"]).day_of(now)
        last_result, last_day, last_moment = card.results[-1] if card.results else ("missed", None, 0)
        is_same_day = last_day == today or abs(now - last_moment) < 6 * 3600
        # A pass counts once a day, and not on the day of a hint.
        if not (result in KNOWN and is_same_day and last_result != "missed"):
            card.results.append((result, today, now))
        self.reviewed_since_backup.add(card.id)

    def cut_the_line(self, after, stays_down):
        self.line.methods = []
        self.line.cut_at = after
        self.line.stays_down = stays_down

    def settle(self):
        """Mend the line, and wait until the service has seen DeepTutor as it is and has nothing left to send."""
        self.line.cut_at = None

        def is_settled():
            was_delivered = not undelivered(self.state)
            # A report looks at DeepTutor first.
            self.client.call("get_progress", subject=self.subject(0))
            assert "failed" not in undelivered(self.state), rows(self.state, "SELECT * FROM changes")
            is_in_doubt = rows(self.state, "SELECT 1 FROM copy_state WHERE must_read_all")
            return was_delivered and not (is_in_doubt or undelivered(self.state))

        wait_for(is_settled)

    def entry_id_of(self, card):
        query = f"SELECT entry_id FROM entry_copies JOIN items ON position = item_position WHERE id = '{card.id}'"
        ((entry_id,),) = rows(self.state, query)
        return entry_id

    @property
    def ledger_path(self):
        (learner,) = learners_with_a_ledger(self.state)
        return learner.ledger_path

    @initialize()
    def begin(self):
        self.clock.set(datetime(2030, 3, 4, 12, tzinfo=machine_zone()))
        self.line.cut_at = None
        self.chat = "chatgpt"
        self.start()
        for subject in ("One", "Two"):
            self.finishes[subject] = 0
            self.write("chatgpt", "set_study_goal", subject=subject, goal="Pass")
        self.add("chatgpt", 0, "word", is_repeated=False)
        self.back_up_deeptutor()
        self.back_up_the_ledger()

    @rule(chat=CHATS, subject=ANY, front=LIKE_FRONTS, is_repeated=LOST_REPLY)
    def add(self, chat, subject, front, is_repeated):
        subject = self.subject(subject)
        new = [{"front": front, "back": self.new_name("Meaning")}]
        first, last = self.write(chat, "log_cards", is_repeated, subject=subject, cards=new)
        is_there = any((card.front, card.subject) == (front, subject) for card in self.cards)
        assert bool(first["added"]) != is_there
        if is_repeated:
            assert not last["added"]
        self.cards += [Card(each["id"], front, subject) for each in first["added"]]

    @rule(chat=CHATS, gives_ids=st.booleans())
    def new_chat(self, chat, gives_ids):
        self.chat = chat
        session = self.client.call("start_session", subject=self.subject(0))["session_id"]
        self.sessions[chat] = session if gives_ids else None
        self.logged[chat] = []

    @precondition(lambda self: self.cards)
    @rule(
        chat=CHATS, card=ANY, result=RESULTS, by_front=st.booleans(), is_repeated=LOST_REPLY, slip=st.none() | RESULTS
    )
    def review(self, chat, card, result, by_front, is_repeated, slip):
        card = self.pick(card)
        is_unique = sum((each.front, each.subject) == (card.front, card.subject) for each in self.cards) == 1
        named = {"card": f"id:{card.id}", "session_id": self.sessions.get(chat)}
        if by_front and is_unique:
            named |= {"card": f"front:{card.front}", "subject": card.subject}
        # A miss that is due again, and help, always count; so does the first free use of a day.
        self.clock.advance(601)
        first, last = self.write(chat, "review_card", is_repeated, **named, result=slip or result)
        if is_repeated:
            assert not last["counted"]
        if (slip or result) == "missed":
            assert first["counted"]
        if not first["counted"]:
            return
        if slip not in (None, result):
            self.write(chat, "review_card", is_repeated, **named, result=result, correction=True)
        self.count(card, result)
        self.logged[chat].append((card, result))

    @precondition(lambda self: self.cards)
    @rule(card=ANY, rating=st.sampled_from(["again", "good"]))
    def review_in_deeptutors_app(self, card, rating):
        self.settle()
        card = self.pick(card)
        question = f"{PRACTICE}/questions/{self.entry_id_of(card)}"
        version = self.api.get(question)["state"]["version"]
        self.api.post(
            f"{question}/review", request_id=unique("in-the-app"), version=version, rating=rating, self_report=True
        )
        self.count(card, "missed" if rating == "again" else "free")
        self.settle()

    # For a while after a restore, the ledger may suspect a second installation, and then takes no deletion.
    @precondition(lambda self: self.cards and not self.was_ledger_restored)
    @rule(card=ANY)
    def delete_in_deeptutors_app(self, card):
        self.settle()
        card = self.pick(card)
        self.api.send("DELETE", f"{ENTRIES}/{self.entry_id_of(card)}")
        self.cards.remove(card)
        self.settle()

    @precondition(lambda self: any(self.logged.values()))
    @rule(is_repeated=LOST_REPLY)
    def finish_with_what_was_logged(self, is_repeated):
        chat = max(self.logged, key=lambda each: len(self.logged[each]))
        results = [
            {"card": f"id:{card.id}", "result": result} for card, result in self.logged[chat][-1:] if card in self.cards
        ]
        words = {"report": self.new_name("Report"), "debrief": "D", "session_id": self.sessions.get(chat)}
        first, last = self.write(chat, "finish_session", is_repeated, **words, card_results=results)
        assert not any(each["counted"] for reply in (first, last) for each in reply.get("card_results", ()))
        assert last["session_id"] == first["session_id"]
        assert last["debrief"]["status"] == ("already_saved" if is_repeated else "saved")
        self.finishes[first["subject"]] += 1
        self.sessions[chat] = None
        self.logged[chat] = []

    @precondition(lambda self: self.cards)
    @rule(chat=CHATS, card=ANY, is_repeated=LOST_REPLY)
    def delete(self, chat, card, is_repeated):
        card = self.pick(card)
        self.cards.remove(card)
        self.write(chat, "edit_card", is_repeated, card=f"id:{card.id}", delete=True)

    @rule(chat=CHATS, subject=ANY, is_merged=st.booleans(), is_repeated=LOST_REPLY)
    def rename_or_merge(self, chat, subject, is_merged, is_repeated):
        old = self.subject(subject)
        is_merged &= len(self.finishes) > 1
        new = self.subject(subject + 1) if is_merged else self.new_name("Name")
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

    @rule(after=st.integers(0, 14), stays_down=st.booleans())
    def lose_one_of_deeptutors_replies(self, after, stays_down):
        self.cut_the_line(after, stays_down)

    @rule()
    def kill_and_restart(self):
        self.kill()
        self.start()

    @rule()
    def back_up_deeptutor(self):
        self.settle()
        self.restore = back_up_deeptutor(self.api, self.state.parent)

    @rule()
    def restore_deeptutor(self):
        """The learner's record stays as it is."""
        self.kill()
        self.restore()
        self.start()

    @rule()
    def back_up_the_ledger(self):
        self.settle()
        copy_database(self.ledger_path, self.state.with_suffix(".backup"))
        self.model_in_backup = copy.deepcopy((self.cards, self.finishes))
        self.reviewed_since_backup = set()

    @rule()
    def restore_the_ledger(self):
        """The learner's record is what the backup holds, whatever DeepTutor has had since."""
        _, subjects_in_backup = self.model_in_backup
        if set(self.finishes) != set(subjects_in_backup):
            # A batch that is cut off sets no stamp, so DeepTutor would keep a subject's newer name (see storage.md).
            self.settle()
        self.kill()
        copy_database(self.state.with_suffix(".backup"), self.ledger_path)
        self.start()
        self.cards, self.finishes = copy.deepcopy(self.model_in_backup)
        for card in self.cards:
            card.has_known_history &= card.id not in self.reviewed_since_backup
        self.sessions = {}
        self.logged = {chat: [] for chat in self.logged}
        self.was_ledger_restored = True

    @invariant()
    def the_ledger_holds_the_models_cards(self):
        for subject in self.finishes:
            statuses = {each["id"]: each["status"] for each in self.client.call("list_cards", subject=subject)["cards"]}
            cards = [card for card in self.cards if card.subject == subject]
            assert set(statuses) == {card.id for card in cards}
            for card in cards:
                assert statuses[card.id] == card.status or not card.has_known_history

    def check_the_progress(self):
        for subject, finishes in self.finishes.items():
            progress = self.client.call("get_progress", subject=subject)
            counts = Counter({status: progress["cards"][status] for status in ("new", "shaky", "learning", "secure")})
            assert counts == Counter(card.status for card in self.cards if card.subject == subject)
            assert progress["sessions"]["total"] == finishes
            assert len(progress["other_subjects"]) == len(self.finishes) - 1

    def teardown(self):
        with self.process:
            if not self.finishes:
                return
            self.settle()
            self.the_ledger_holds_the_models_cards()
            entries = Counter((row["question"], row["material_title"]) for row in self.api.get(ENTRIES)["items"])
            cards = Counter((card.front, card.subject) for card in self.cards)
            notebooks = Counter(each["name"] for each in self.api.get("/api/notebooks")["notebooks"])
            if self.was_ledger_restored:
                # DeepTutor keeps what was made after the backup, for the owner to import.
                assert entries >= cards
                assert notebooks >= Counter(list(self.finishes))
                return
            assert entries == cards
            assert notebooks == Counter(list(self.finishes))
            ((lapses,),) = rows(self.state, "SELECT total(lapses) FROM items WHERE deleted_at IS NULL")
            assert lapses == sum(card.lapses for card in self.cards)
            self.check_the_progress()
            # The copy is enough to build a lost ledger again.
            self.kill()
            self.ledger_path.unlink()
            self.start()
            self.check_the_progress()
            self.the_ledger_holds_the_models_cards()


@pytest.mark.parametrize(
    "examples", [pytest.param(3, marks=pytest.mark.slow), pytest.param(25, marks=pytest.mark.exhaustive)]
)
def test_random_weeks(make_settings, signed_in, api, new_workspace, clock, monkeypatch, tmp_path, examples):
    monkeypatch.setattr("deeptutor_mcp.study.ledger.changes.FIRST_REST_SECONDS", 0)
    monkeypatch.setattr(delivery, "PAUSE_SECONDS", 0)
    # A report must see DeepTutor's app, and a new ledger its import, however busy the machine is.
    monkeypatch.setattr("deeptutor_mcp.study.service.call.LOOK_SECONDS", 30)
    monkeypatch.setattr(publisher, "IMPORT_SECONDS", 30)
    line = Line(monkeypatch)

    def new_weeks():
        workspace = new_workspace()
        settings = make_settings(**signed_in, DEEPTUTOR_MCP_STATE_DIR=tmp_path / workspace)
        return Weeks(settings, api.within(workspace), clock, line)

    run_state_machine_as_test(
        new_weeks, settings=settings(max_examples=examples, stateful_step_count=30, phases=[Phase.generate])
    )
