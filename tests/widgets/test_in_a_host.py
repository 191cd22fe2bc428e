"""The widgets in Chromium, under the reference host, against the real DeepTutor."""

import itertools
import json
import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from deeptutor_mcp.auth.administration import Administration
from tests.support.anki import Anki
from tests.support.checks import answered, choice, grader_of, objective, take
from tests.support.decks import ADD_MAP_AND_SOUND, PICTURE
from tests.support.ledger import STANDING, rows
from tests.support.material import imported
from tests.support.programs import node_project
from tests.support.study import FINISH, MISTAKE, cards

pytestmark = pytest.mark.exhaustive
# The first answer of a check starts the grading helper, which takes a busy machine longer than Playwright's 5 s.
expect.set_options(timeout=60_000)

GENERATIONS = pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
MARKUP = "<img src=x onerror=alert(1)>"
CARDS = [
    {
        "front": "Differentiate $\\sin(3x^2)$",
        "back": "$$6x\\cos(3x^2)$$",
        "example": "The **chain rule**: outer, then inner.",
    },
    {"front": "What does this print?\n```python\nprint([n * n for n in range(3)])\n```", "back": "`[0, 1, 4]`"},
    {"front": "椭圆 $\\frac{x^2}{a^2}+\\frac{y^2}{b^2}=1$ 的焦距是多少？", "back": f"$2\\sqrt{{a^2-b^2}}$ {MARKUP}"},
]
QUESTIONS = [
    {
        "point": "Limits",
        "question": "What is $\\lim_{x\\to 0} \\frac{\\sin 3x}{x}$?",
        "options": ["$0$", "$3$", "$\\frac{1}{3}$"],
        "answer": "$3$",
        "explanation": "Write it as $3 \\cdot \\frac{\\sin 3x}{3x}$, whose fraction tends to 1.",
    },
    {"point": "导数", "question": "求 $x^3$ 在 $x=2$ 处的导数。", "answer": "12", "explanation": "$3x^2 = 12$。"},
    choice(1),
]


@pytest.fixture
def helpers(deeptutor):
    return grader_of(deeptutor)


@pytest.fixture(scope="module")
def host_script(tmp_path_factory):
    folder = node_project(Path(__file__).with_name("host"), tmp_path_factory.mktemp("node"))
    bundle = [folder / "node_modules/.bin/esbuild", "host.mjs", "--bundle", "--format=iife"]
    return subprocess.run(bundle, cwd=folder, check=True, capture_output=True, text=True).stdout


class Chat:
    """With WIDGET_PICTURES set to a folder, `look` leaves a screenshot there."""

    def __init__(self, page, client, tool, sent, version, passes_meta, context):
        self.page, self.name = page, "-".join([tool, *context.values()])
        self.widget = page.frame_locator("iframe")
        given = {"url": client.url, "key": client.key, "isModern": version > "2026", "passesMeta": passes_meta}
        opened = page.evaluate("openWidget", given | {"tool": tool, "sent": sent, "context": context})
        self.for_model = json.dumps(opened["forModel"], ensure_ascii=False)
        assert opened["version"] == version
        self.widget.locator("main > *").first.wait_for()

    def wait_until_saved(self):
        """A widget that is busy dims its buttons and ignores them."""
        expect(self.widget.locator("main")).to_have_attribute("aria-busy", "false")

    def press(self, label):
        self.wait_until_saved()
        self.widget.get_by_role("button", name=label).click()

    def double_tap(self, label):
        self.wait_until_saved()
        self.widget.get_by_role("button", name=label).dblclick()

    def key(self, name):
        """After a pause, since the same key twice in a moment is one press."""
        self.wait_until_saved()
        self.page.wait_for_timeout(460)
        self.page.keyboard.press(name)

    def redraw(self):
        self.page.evaluate("host.redraw()")
        self.widget.locator("main > *").first.wait_for()

    def text(self):
        expect(self.widget.locator("main")).not_to_contain_text("Loading")
        return self.widget.locator("main").inner_text()

    def rate(self, label):
        self.press("Show answer")
        self.press(label)
        self.wait_until_saved()

    def shows(self, text, within="main"):
        expect(self.widget.locator(within)).to_contain_text(text)

    def look(self, name):
        sizes = self.widget.locator("button, label").evaluate_all("all => all.map(each => each.offsetHeight)")
        assert min(sizes, default=44) >= 44
        assert self.widget.locator("html").evaluate("it => it.scrollWidth") == 320
        assert self.widget.locator("img:not([data-media]), a, main script").count() == 0
        if folder := os.environ.get("WIDGET_PICTURES"):
            self.page.wait_for_timeout(200)
            self.page.locator("iframe").screenshot(path=f"{folder}/{self.name}-{name}.png")


@pytest.fixture
def chat(browser, host_script):
    complaints = []

    def open_widget(client, tool, sent=None, version="2026-07-28", passes_meta=True, **context):
        page = browser.new_page(viewport={"width": 320, "height": 900}, device_scale_factor=2)
        page.goto(client.url.replace("/mcp", "/health"))
        page.set_content("<body style='margin: 0'>")
        page.on("pageerror", lambda error: complaints.append(error))
        page.on(
            "request", lambda request: request.url.startswith((client.url, "data:")) or complaints.append(request.url)
        )
        page.add_script_tag(content=host_script)
        return Chat(
            page, client, tool, sent or {}, version, passes_meta, {"theme": "light", "locale": "en-GB"} | context
        )

    yield open_widget
    assert [each for each in complaints if "favicon" not in str(each)] == []


@GENERATIONS
def test_a_round_of_cards(learner, chat, state, version):
    first, second, third = (each["id"] for each in learner.write("log_cards", subject="Calculus", cards=CARDS)["added"])
    round_ = chat(learner, "show_cards", version=version)
    assert "Differentiate" in round_.for_model
    assert "6x" not in round_.for_model
    assert "sqrt" not in round_.for_model
    round_.look("front")
    round_.widget.locator(".card").click()
    assert round_.widget.locator("math").count() == 2
    round_.look("back")
    round_.press("Missed")
    round_.press("Undo")
    round_.shows("1 / 3")
    assert rows(state, "SELECT result, is_void FROM reviews") == [("missed", 1)]
    round_.press("Knew it")

    round_.shows("2 / 3")
    round_.key("Enter")
    round_.look("code")
    round_.page.evaluate("host.failures = 1")
    round_.key("2")
    round_.shows("could not reach your tutor")
    round_.look("failed")
    assert rows(state, f"SELECT result FROM reviews WHERE item_id = '{second}'") == []
    round_.key("Enter")

    round_.shows("3 / 3")
    round_.page.evaluate("host.bridge.setHostContext({theme: 'dark', locale: 'zh-CN'})")
    round_.press("看答案")
    round_.shows(MARKUP)
    assert round_.widget.locator("body").evaluate("it => getComputedStyle(it).backgroundColor") == "rgb(30, 34, 40)"
    round_.look("dark")
    round_.press("没想起")
    round_.shows("4 / 4")
    round_.press("看答案")
    round_.press("记得")
    round_.shows("今天的任务完成了")
    round_.look("done")
    assert round_.page.evaluate("host.bridge.teardownResource({})") == {}
    assert f"{first}: free, {second}: hard, {third}: missed, {third}: free" in round_.page.evaluate(
        "host.toldModel.at(-1)"
    )
    (visit,) = learner.call("get_study_history")["sessions"]
    assert [each["result"] for each in visit["card_results"]] == ["free", "hard", "missed", "free"]


def test_a_read_only_key_can_look_and_a_host_that_drops_meta_gets_plain_text(learner, chat):
    learner.write("log_cards", cards=CARDS[2:])
    looking = chat(learner.another("reader", read_only=True), "show_cards", passes_meta=False)
    assert "no result can be saved" in looking.for_model
    looking.press("Show answer")
    looking.shows(CARDS[2]["back"])
    looking.shows("read-only")
    looking.look("plain")
    looking.press("Next")
    looking.shows("That is the round")
    assert learner.call("get_progress")["cards"]["new"] == 1


@pytest.mark.parametrize(("version", "context"), [("2025-11-25", {}), ("2026-07-28", {"theme": "dark"})])
def test_a_quiz(pupil, chat, version, context):
    path = pupil.api.new_path()
    quiz = chat(
        pupil, "start_check", {"questions": QUESTIONS, "title": "Quick check", "confirm": True}, version, **context
    )
    assert not any(word in json.dumps(quiz.page.evaluate("host.toWidget")) for word in ("tends to", "correct_", '"12"'))
    quiz.look("choice")
    quiz.widget.locator(".option:has(mfrac)").click()
    quiz.shows("Not quite", ".verdict")
    quiz.shows("tends to 1", ".verdict")
    quiz.look("wrong")
    quiz.key("Enter")
    quiz.page.keyboard.type("1")
    quiz.look("typed")
    quiz.page.evaluate("host.failures = 1")
    quiz.key("Enter")
    quiz.widget.locator("textarea").fill("12")
    quiz.press("Try again")
    quiz.shows("0% → 50%")
    quiz.look("right")
    quiz.double_tap("Next")
    quiz.redraw()
    quiz.shows("3 / 3")
    quiz.press("I don't know")
    quiz.press("See the score")
    expect(quiz.widget.locator(".score, .list b")).to_have_text(["1 / 3", "0 / 2", "1 / 1"])
    quiz.look("score")
    assert [len(objective(pupil.api, path, place)["attempts"]) for place in (0, 1)] == [2, 1]
    assert pupil.call("get_progress")["mistakes"]["total"] == 2


@pytest.mark.parametrize(
    ("version", "context", "words"),
    [
        ("2025-11-25", {}, "The pace is not known yet, with 29 days left"),
        ("2026-07-28", {"theme": "dark", "locale": "zh"}, "进度未知，还剩 29 天"),
    ],
)
def test_progress_at_a_glance(pupil, chat, clock, version, context, words):
    path = pupil.api.new_path()
    pupil.write(
        "set_study_goal",
        subject="Calculus",
        path_id=path["path_id"],
        deadline=str(datetime.now(UTC).date() + timedelta(30)),
    )
    take(pupil, [choice(n) for n in range(1, 6)], answered(*"23456"))
    pupil.write("finish_session", **FINISH, new_cards=CARDS, mistakes=[MISTAKE | {"knowledge_point_id": "导数"}])
    clock.advance(86400 + 60)
    glance = chat(pupil, "show_progress", version=version, **context)
    expect(glance.widget.locator(".tile b")).to_have_text(["1", "3", "1"])
    glance.shows(words)
    glance.shows(f"{pupil.call('get_progress')['outlook']['expected']:.0%}")
    expect(glance.widget.locator("dd")).to_have_text(["导数", "Integrals"])
    glance.look("all")


def test_progress_in_all_subjects(pupil, chat, clock):
    path = pupil.api.new_path()
    pupil.write("set_study_goal", subject="Calculus", path_id=path["path_id"])
    pupil.write("finish_session", **FINISH, new_cards=CARDS, mistakes=[MISTAKE])
    clock.advance(86400)
    pupil.write("log_cards", subject="Words", cards=[{"front": front, "back": "back"} for front in "ab"])
    pupil.write("review_card", card="a", result="missed")
    glance = chat(pupil, "show_progress", {"all_subjects": True})
    expect(glance.widget.locator(".tile b")).to_have_text(["2", "4", "2"])
    expect(glance.widget.locator("header b")).to_have_text(["Calculus", "Words"])
    glance.shows(pupil.call("get_progress", subject="Calculus")["readiness"]["summary"])
    glance.look("all subjects")


@pytest.mark.uses_model
def test_answers_that_wait_are_shown_apart_until_the_tutor_has_judged(pupil, chat, model):
    model.is_broken = True
    pupil.api.new_path()
    questions = [choice(1), choice(2), {"point": "Limits", "question": "Why?", "answer": "It tends to a value"}]
    quiz = chat(pupil, "start_check", {"questions": questions, "shuffle": False, "confirm": True})
    quiz.widget.locator(".option", has_text="2").first.click()
    quiz.shows("Correct")
    quiz.key("Enter")
    quiz.page.keyboard.press("Enter")
    quiz.widget.get_by_label("I had help").check()
    quiz.widget.locator(".option", has_text="3").first.click()
    quiz.press("Next")
    quiz.widget.locator("textarea").fill("It gets close")
    quiz.press("Check")
    quiz.shows(re.compile("Your answer: It gets close.*The model answer:.*It tends to a value"), ".verdict")
    quiz.press("See the score")
    quiz.shows("1 / 2", ".score")
    quiz.shows("not in the score yet: 1")
    quiz.look("waiting")
    assert quiz.page.evaluate("host.messages") == [
        "I have finished the quiz. Please judge the answers that are waiting."
    ]
    (waiting,) = pupil.call("start_session")["awaiting_judgement"]
    verdict = {"question_id": waiting["question_ids"][0], "judged": "correct"}
    pupil.write("answer_check", check_id=waiting["check_id"], answers=[verdict])
    expect(quiz.widget.locator(".score")).to_have_text("2 / 3")
    writes = [each for each in quiz.page.evaluate("host.calls") if each["name"] == "answer_check"]
    assert [len(each["arguments"]["answers"]) for each in writes] == [1, 1, 1]


def test_a_second_option_that_is_accepted_is_marked_right(pupil, chat):
    pupil.api.new_path()
    question = {"point": "Limits", "question": "Pick a prime", "options": ["2", "3", "4"], "answer": "2"}
    quiz = chat(pupil, "start_check", {"questions": [question | {"accept": ["3"]}], "shuffle": False, "confirm": True})
    quiz.widget.locator(".option", has_text="3").click()
    quiz.shows("Correct", ".verdict")
    expect(quiz.widget.locator(".option b")).to_have_text(["✓", "✓", "C"])


def test_undo_in_yesterdays_widget_leaves_todays_result_alone(learner, chat, clock, state):
    learner.write("log_cards", subject="Words", cards=cards("uno", "dos", "tres"))
    round_ = chat(learner, "show_cards")
    round_.rate("Knew it")
    round_.rate("Hard")
    clock.advance(86400)
    for front in ("dos", "tres"):
        learner.write("review_card", card=front, result="easy")
    round_.redraw()
    round_.shows("That is the round")
    round_.press("Undo")
    round_.shows("dos means")
    assert rows(state, STANDING) == [("uno", "free"), ("dos", "easy"), ("tres", "easy")]


def test_after_a_redraw_undo_opens_the_card_that_was_answered_last(learner, chat):
    learner.write("log_cards", subject="Words", cards=cards("uno", "dos", "tres"))
    round_ = chat(learner, "show_cards", {"limit": 2})
    for label in ("Missed", "Knew it", "Knew it"):
        round_.rate(label)
    round_.redraw()
    round_.press("Undo")
    round_.shows("uno means")
    round_.press("Knew it")
    round_.press("Next round")
    round_.rate("Easy")
    round_.redraw()
    round_.press("Undo")
    round_.shows("tres means")


def test_a_card_that_is_missed_five_times_is_stored_five_times(learner, chat, state):
    learner.write("log_cards", subject="Words", cards=cards("uno"))
    round_ = chat(learner, "show_cards")
    for _ in range(5):
        round_.rate("Missed")
    assert rows(state, STANDING) == [("uno", "missed")] * 5


def test_a_widget_whose_first_read_fails_says_so_and_then_resumes(learner, chat):
    learner.write("log_cards", subject="Words", cards=cards("uno", "dos"))
    round_ = chat(learner, "show_cards")
    round_.rate("Knew it")
    round_.page.evaluate("host.failures = 1")
    round_.redraw()
    round_.shows("could not be loaded")
    expect(round_.widget.locator(".card")).to_have_count(0)
    round_.press("Try again")
    round_.shows("dos", ".card")


def test_a_key_that_has_become_read_only_is_not_offered_another_try(learner, chat, make_settings):
    learner.write("log_cards", subject="Words", cards=cards("uno", "dos"))
    round_ = chat(learner, "show_cards")
    Administration(make_settings()).change("learner", read_only=True)
    round_.rate("Knew it")
    round_.shows("read-only")
    expect(round_.widget.get_by_role("button")).to_have_text(["Next"])


def test_chatgpts_envelope_gives_the_backs_when_the_result_is_missed(learner, chat):
    learner.write("log_cards", subject="Words", cards=[{"front": "The {{c1::**chain**}} rule"}])
    round_ = chat(learner, "show_cards", passes_meta=False)
    round_.page.evaluate("host.usesChatGptGlobals = true")
    round_.redraw()
    round_.press("Show answer")
    expect(round_.widget.locator(".answer strong")).to_have_text("chain")
    round_.look("cloze")


def test_a_subject_that_is_unknown_or_empty_does_not_look_finished(learner, chat):
    learner.write("set_study_goal", subject="Calculus", goal="Pass")
    for tool in ("show_cards", "show_progress"):
        chat(learner, tool, {"subject": "Calclus"}).shows("no subject of this name")
    chat(learner, "show_cards", {"subject": "Calculus"}, locale="zh").shows("还没有卡片")


def test_a_picture_is_shown_a_sound_can_be_played_and_what_is_wide_can_be_read(learner, chat, tmp_path):
    program = (
        ADD_MAP_AND_SOUND
        + """
add("Basic", "<img src='map.png'>", "Peru [sound:say.wav]<br>" + sent["wide"])
"""
    )
    wide = "\\(" + " + ".join(f"a_{number}x^{number}" for number in range(10)) + "\\)<br>peace<br>שלום!"
    imported(learner, Anki(tmp_path / "anki").package(program, picture=PICTURE.hex(), wide=wide), "a.apkg")
    round_ = chat(learner, "show_cards")
    expect(round_.widget.locator("img")).to_have_js_property("naturalWidth", 1)
    round_.press("Show answer")
    round_.widget.locator("audio[src]").evaluate("it => it.play()")
    expect(round_.widget.locator("audio")).to_have_js_property("duration", 10)
    assert round_.widget.locator(".back .text").evaluate("it => it.scrollWidth <= it.clientWidth")
    round_.look("media")


def test_a_week_of_rounds_with_double_taps_reloads_and_lost_replies(learner, chat, clock, state):
    learner.write("log_cards", subject="Words", cards=cards(*(f"word {number}" for number in range(8))))
    learner.write("set_study_goal", new_cards_per_day=3)
    mishaps, meant = itertools.cycle(["double tap", "miss", "lost reply", "reload", "undo", "delete", "none"]), []

    def answer(round_, mishap):
        front = round_.widget.locator(".card > .text").inner_text()
        round_.double_tap("Show answer")
        round_.shows(f"{front} means")
        if mishap == "delete" and not any(each.startswith("deleted") for each, _ in meant):
            learner.write("edit_card", card=front, delete=True)
            meant.append((f"deleted {front}", None))
            return round_.press("Knew it")
        if mishap in ("lost reply", "undo"):
            round_.page.evaluate("host.lostReplies = 1")
            round_.press("Hard")
            round_.press("Try again")
            round_.press("Undo")
        meant.append((front, "missed" if mishap == "miss" else "free"))
        round_.double_tap("Missed" if mishap == "miss" else "Knew it")
        expect(round_.widget.locator(".back")).to_have_count(0)
        return round_.redraw() if mishap == "reload" else None

    for _ in range(7):
        round_ = chat(learner, "show_cards", {"limit": 3})
        while "done for today" not in (text := round_.text()):
            round_.press("Next round") if "Next round" in text else answer(round_, next(mishaps))
            round_.wait_until_saved()
        promised = re.search("Cards tomorrow: ([0-9]+)|$", text)[1] or 0
        clock.advance(86400)
        assert learner.call("show_cards")["due_in_all"] == int(promised)
    stored = rows(state, STANDING)
    assert stored == [each for each in meant if each[1]]
    assert len(stored) > 12
