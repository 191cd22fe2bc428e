"""The review page in Chromium at 320 px. With WIDGET_PICTURES set to a folder, `look` leaves a screenshot there."""

import os
import re
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from deeptutor_mcp.auth.administration import Administration
from tests.support.anki import Anki
from tests.support.decks import ADD_MAP_AND_SOUND, PICTURE
from tests.support.ledger import STANDING, rows
from tests.support.material import imported
from tests.support.study import cards

pytestmark = pytest.mark.slow

HOUR = 3600
DAY = 24 * HOUR
PHONE = {"viewport": {"width": 320, "height": 568}, "device_scale_factor": 2, "is_mobile": True, "has_touch": True}


def script_that_moves_the_clock(seconds):
    return f"{{ const now = Date.now; Date.now = () => now() + {seconds * 1000}; undefined }}"


class Phone:
    def __init__(self, context, origin):
        self.context = context
        self.origin = origin
        self.page = context.new_page()

    def open(self, link):
        self.page.goto(self.origin + urlsplit(link).path)
        return self

    def lose_signal(self):
        self.shows(re.compile("with no signal|没有网络也能用"), "footer")
        self.context.set_offline(True)

    def regain_signal(self):
        self.context.set_offline(False)
        self.wait_until_sent()

    def wait_until_sent(self):
        nothing_waits = "() => !Object.keys(localStorage).some((key) => key.startsWith('waiting'))"
        # One test sends 200 answers, one at a time, on a machine that other tests keep busy.
        self.page.wait_for_function(nothing_waits, timeout=120_000)

    def move_clock(self, seconds):
        self.page.evaluate(script_that_moves_the_clock(seconds))

    def press(self, label):
        self.page.get_by_role("button", name=label).tap()

    def rate(self, label):
        self.page.locator(".card").tap()
        self.press(label)

    def rate_by_keys(self, key):
        """Quicker than taps, each of which waits out the guard against double taps."""
        self.page.keyboard.press("Enter")
        self.page.keyboard.press(key)

    def shows(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text, timeout=20_000)

    def look(self, name):
        sizes = self.page.evaluate("[...document.querySelectorAll('button, select, a')].map(each => each.offsetHeight)")
        assert min(sizes) >= 44
        assert self.page.evaluate("document.documentElement.scrollWidth") == 320
        folder = os.environ.get("WIDGET_PICTURES")
        if folder:
            self.page.screenshot(path=f"{folder}/page-{name}.png")


@pytest.fixture
def new_phone(browser, learner):
    origin = learner.url.removesuffix("/mcp")
    complaints = []

    def note_request(request):
        if not request.url.removeprefix("blob:").startswith((origin, "data:")):
            complaints.append(request.url)

    def new_phone(**options):
        context = browser.new_context(**PHONE | options)
        context.on("weberror", lambda error: complaints.append(error.error))
        context.on("request", note_request)
        context.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        return Phone(context, origin)

    yield new_phone
    assert complaints == []


@pytest.fixture
def link(learner):
    learner.write("log_cards", subject="Spanish", cards=cards("uno", "dos", "tres"))
    return learner.call("show_cards")["page_url"]


@pytest.fixture
def phone(new_phone, link):
    phone = new_phone().open(link)
    phone.shows("with no signal", "footer")
    return phone


def test_a_day_with_undo_the_keys_and_the_tutor(phone, learner, state):
    phone.look("front")
    phone.rate("Easy")
    phone.press("Undo")
    phone.shows("uno means")
    phone.look("back")
    phone.page.keyboard.press("3")
    phone.page.keyboard.press("z")
    phone.page.keyboard.press("1")
    phone.press("Ask my tutor")
    phone.shows("Will ask my tutor")
    phone.look("marked")
    phone.rate("Hard")
    phone.press("Suspend")
    phone.rate("Knew it")
    phone.shows("You are done for today")
    phone.look("done")
    assert rows(state, STANDING) == [("uno", "missed"), ("dos", "hard"), ("uno", "free")]
    assert rows(state, "SELECT front FROM items WHERE is_suspended") == [("tres",)]
    assert rows(state, "SELECT front FROM items WHERE ask_tutor") == [("dos",)]


def test_when_the_day_is_done_the_learner_can_go_on_ahead(phone, clock, state):
    for _ in range(3):
        phone.rate_by_keys("4")
    phone.wait_until_sent()
    clock.advance(DAY)
    phone.page.reload()
    phone.press("Go on ahead")
    phone.shows("1 / 3")
    phone.rate_by_keys("3")
    phone.shows("with no signal", "footer")
    phone.page.reload()
    phone.shows("2 / 3")
    for _ in range(2):
        phone.rate_by_keys("3")
    phone.press("Go on ahead")
    phone.shows("no more cards to practise ahead")
    assert len(rows(state, STANDING)) == 6


def test_the_buttons_stay_in_reach_below_a_long_card(new_phone, learner):
    back = "Steps:\n" + "\n".join(f"- step {number} of a long method" for number in range(30))
    learner.write("log_cards", subject="Methods", cards=[{"front": "How?", "back": back}])
    phone = new_phone().open(learner.call("show_cards")["page_url"])
    phone.press("Show answer")
    expect(phone.page.get_by_role("button", name="Easy")).to_be_in_viewport(ratio=1)
    phone.look("long")


def test_a_suspension_can_be_undone(phone, state):
    phone.press("Suspend")
    phone.press("Undo")
    expect(phone.page.locator(".card")).to_have_text("uno")
    phone.wait_until_sent()
    assert rows(state, "SELECT front FROM items WHERE is_suspended") == []


def test_what_was_taken_back_is_not_counted_as_waiting(phone):
    phone.lose_signal()
    phone.rate("Knew it")
    phone.rate("Easy")
    phone.press("Undo")
    phone.press("Ask my tutor")
    phone.press("Will ask my tutor")
    phone.page.reload()
    phone.shows("waiting on this phone: 1.", "footer")


def test_two_tabs_share_one_round_with_no_signal(phone, link, state):
    other_tab = Phone(phone.context, phone.origin).open(link)
    other_tab.lose_signal()
    phone.rate("Knew it")
    other_tab.shows("2 / 3")
    other_tab.rate("Hard")
    phone.shows("tres", ".card")
    phone.regain_signal()
    assert rows(state, STANDING) == [("uno", "free"), ("dos", "hard")]


def test_yesterdays_finished_round_is_not_shown_as_todays(phone):
    phone.lose_signal()
    for _ in range(3):
        phone.rate_by_keys("3")
    phone.shows("That is the round")
    phone.context.add_init_script(script_that_moves_the_clock(DAY))
    phone.page.reload()
    phone.shows("no more cards on this phone")
    expect(phone.page.locator(".tile")).to_have_count(0)


def test_the_chosen_subject_outlasts_a_reload(new_phone, learner, link):
    learner.write("log_cards", subject="R&D 100%", cards=cards("patent"))
    phone = new_phone().open(link)
    phone.page.get_by_label("Subject").select_option("R&D 100%")
    phone.lose_signal()
    phone.page.reload()
    phone.shows("1 / 1")
    phone.shows("patent", ".card")


def test_review_now_opens_the_subject_whose_progress_was_shown(phone, learner, make_settings):
    learner.write("log_cards", subject="R&D 100%", cards=cards("patent"))
    phone.page.goto(f"{phone.origin}/progress/{Administration(make_settings()).new_progress_link('learner')}")
    phone.shows("R&D 100%", "h1")
    phone.page.get_by_role("link", name="Review now").tap()
    phone.shows("1 / 1")
    phone.shows("patent", ".card")


@pytest.mark.parametrize("width", [320, 393])
def test_no_word_is_broken_in_the_progress_pages_tabs(phone, learner, make_settings, width):
    learner.write("edit_card", card="uno", suspended=True)
    secret = Administration(make_settings()).new_progress_link("learner")
    phone.page.set_viewport_size({"width": width, "height": 568})
    phone.page.goto(f"{phone.origin}/progress/{secret}?open=cards")
    count_lines = "tab => { const r = new Range(); r.selectNode(tab.lastChild); return r.getClientRects().length }"
    assert [tab.evaluate(count_lines) for tab in phone.page.locator(".tabs > *").all()] == [1] * 5


def test_a_subject_can_be_chosen_in_chinese_and_in_the_dark(new_phone, learner, link):
    maths = {"front": "椭圆 $\\frac{x^2}{a^2}+\\frac{y^2}{b^2}=1$ 的焦距是 {{c1::$2\\sqrt{a^2-b^2}$}}。"}
    learner.write("log_cards", subject="数学", cards=[maths])
    phone = new_phone(locale="zh-CN", color_scheme="dark").open(link)
    phone.shows("1 / 4")
    phone.page.get_by_label("科目").select_option("数学")
    phone.shows("1 / 1")
    phone.press("看答案")
    expect(phone.page.locator(".answer math")).to_have_count(1)
    phone.look("chinese-back")
    phone.press("记得")
    phone.shows("今天的任务完成了")
    phone.look("chinese-done")
    phone.page.get_by_label("科目").select_option("全部科目")
    phone.shows("2 / 4")


def test_the_next_card_does_not_wait_for_the_save(phone, state):
    held = []
    phone.context.route(phone.page.url, lambda route: held.append(route))
    phone.rate("Knew it")
    phone.shows("dos", ".card")
    phone.shows("waiting on this phone: 1", "footer")
    assert rows(state, STANDING) == []
    held[0].continue_()
    phone.wait_until_sent()
    assert rows(state, STANDING) == [("uno", "free")]


def test_an_answer_whose_reply_is_lost_is_stored_once(phone, state):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    phone.context.route(phone.page.url, lose_the_reply, times=1)
    phone.rate("Missed")
    phone.shows("waiting on this phone: 1", "footer")
    phone.wait_until_sent()
    assert rows(state, STANDING) == [("uno", "missed")]


def test_with_no_signal_answers_wait_through_a_reload_and_keep_their_time(phone, learner, clock, state):
    phone.lose_signal()
    phone.rate("Missed")
    phone.rate("Easy")
    phone.page.reload()
    phone.shows("waiting on this phone: 2", "footer")
    phone.shows("tres", ".card")
    phone.look("offline")
    phone.press("Undo")
    phone.press("Hard")
    phone.rate("Knew it")
    phone.rate("Knew it")
    phone.shows("no more cards on this phone")
    phone.look("offline-done")
    given_by = time.time()
    clock.advance(600)
    learner.write("review_card", card="uno", result="missed")
    phone.regain_signal()
    in_order = [("uno", "missed"), ("dos", "hard"), ("tres", "free"), ("uno", "free"), ("uno", "missed")]
    assert rows(state, STANDING) == in_order
    assert rows(state, f"SELECT count(*) FROM reviews WHERE at > {given_by}") == [(1,)]
    phone.shows("uno", ".card")


def test_the_page_opens_while_the_service_is_down(phone, serve):
    phone.rate("Knew it")
    phone.wait_until_sent()
    serve.stop()
    phone.page.reload()
    phone.shows("dos", ".card")
    phone.shows("cannot be reached", "footer")


def test_200_cards_with_a_picture_each_work_with_no_signal(new_phone, learner, tmp_path, state):
    program = """
for number in range(200):
    col.media.write_data(f"{number}.png", bytes.fromhex(sent["picture"]) + bytes([number]))
    add("Basic", f"word {number} <img src='{number}.png'>", "back")
"""
    imported(learner, Anki(tmp_path / "anki").package(program, picture=PICTURE.hex()), "a.apkg")
    learner.write("set_study_goal", new_cards_per_day=200)
    phone = new_phone().open(learner.call("show_cards")["page_url"])
    phone.lose_signal()
    phone.page.reload()
    for _ in range(200):
        expect(phone.page.locator("img")).to_have_js_property("naturalWidth", 1)
        phone.rate_by_keys("3")
    phone.shows("waiting on this phone: 200", "footer")
    phone.regain_signal()
    assert rows(state, "SELECT count(*), count(DISTINCT item_id) FROM reviews") == [(200, 200)]


def test_pictures_and_sounds_of_unseen_cards_work_with_no_signal(new_phone, learner, tmp_path):
    program = (
        ADD_MAP_AND_SOUND
        + """
add("Basic", "first", "card")
add("Basic", "<img src='map.png'>", "Peru [sound:say.wav]")
"""
    )
    imported(learner, Anki(tmp_path / "anki").package(program, picture=PICTURE.hex()), "a.apkg")
    phone = new_phone().open(learner.call("show_cards")["page_url"])
    phone.lose_signal()
    phone.page.reload()
    phone.rate("Knew it")
    expect(phone.page.locator("img")).to_have_js_property("naturalWidth", 1)
    phone.press("Show answer")
    phone.page.locator("audio[src]").evaluate("it => it.play()")
    expect(phone.page.locator("audio")).to_have_js_property("duration", 10)
    phone.look("media")


@pytest.mark.parametrize("error", [-400 * DAY, 400 * DAY])
@pytest.mark.parametrize("is_wrong_from_the_start", [True, False])
def test_a_wrong_clock_misplaces_no_answer(new_phone, link, clock, state, error, is_wrong_from_the_start):
    phone = new_phone()
    if is_wrong_from_the_start:
        phone.context.add_init_script(script_that_moves_the_clock(error))
    clock.advance(DAY)
    opened_at = time.time()
    phone.open(link).lose_signal()
    if not is_wrong_from_the_start:
        phone.move_clock(error)
    phone.rate("Knew it")
    phone.regain_signal()
    ((at,),) = rows(state, "SELECT at FROM reviews")
    assert opened_at <= at <= time.time()


@pytest.mark.parametrize(
    ("on_the_way", "clock_error"),
    [(600, 0), (0, DAY), (0, -DAY)],
    ids=["slow reply", "clock set forward", "clock set back"],
)
def test_a_reply_between_two_answers_does_not_change_their_order(phone, clock, state, on_the_way, clock_error):
    held = []
    phone.context.route(phone.page.url, lambda route: held.append(route))
    phone.move_clock(clock_error)
    phone.rate("Knew it")
    phone.shows("waiting on this phone: 1", "footer")
    first_reply = held[0].fetch()
    clock.advance(on_the_way)
    phone.move_clock(on_the_way)
    phone.rate("Missed")
    phone.shows("waiting on this phone: 2", "footer")
    held[0].fulfill(response=first_reply)
    phone.shows("waiting on this phone: 1", "footer")
    phone.rate("Hard")
    phone.rate("Knew it")
    phone.shows("waiting on this phone: 3", "footer")
    phone.context.unroute_all()
    phone.wait_until_sent()
    assert rows(state, STANDING) == [("uno", "free"), ("dos", "missed"), ("tres", "hard"), ("dos", "free")]


def test_a_reply_that_is_read_after_a_night_does_not_date_an_answer_to_the_evening(phone, clock, state):
    held = []
    phone.context.route(phone.page.url, lambda route: held.append(route), times=1)
    phone.rate("Knew it")
    phone.shows("waiting on this phone: 1", "footer")
    reply = held[0].fetch()
    clock.advance(10 * HOUR)
    phone.move_clock(10 * HOUR)
    held[0].fulfill(response=reply)
    phone.wait_until_sent()
    phone.rate("Hard")
    phone.wait_until_sent()
    (evening,), (morning,) = rows(state, "SELECT at FROM reviews ORDER BY id")
    assert morning - evening > 10 * HOUR


def test_a_card_that_a_chat_has_reviewed_is_not_asked_again(phone, learner):
    learner.write("review_card", card="uno", result="free")
    phone.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    phone.shows("dos", ".card")
    phone.shows("1 / 2")


def test_a_page_that_stays_in_view_learns_of_a_chats_review_with_its_next_answer(phone, learner):
    learner.write("review_card", card="tres", result="free")
    phone.rate("Knew it")
    phone.shows("2 / 2")


def test_a_new_day_does_not_begin_with_an_answer_showing(phone, clock):
    phone.press("Show answer")
    phone.shows("uno means")
    clock.advance(DAY)
    phone.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    phone.shows("Show answer")


def test_answers_outlast_an_ended_link_and_are_saved_by_the_next(phone, learner, link, make_settings, state):
    phone.lose_signal()
    phone.rate("Knew it")
    Administration(make_settings()).revoke_review_links("learner")
    phone.context.set_offline(False)
    phone.shows("This link has ended")
    phone.page.reload()
    phone.shows("waiting on this phone: 1")
    phone.look("ended")
    assert rows(state, STANDING) == []
    new_link = learner.call("show_cards")["page_url"]
    phone.page.get_by_label("Your new link").fill(new_link)
    phone.page.keyboard.press("Enter")
    phone.shows("dos", ".card")
    assert rows(state, STANDING) == [("uno", "free")]
    # The icon on the home screen still has the old link.
    phone.open(link).shows("dos", ".card")


def test_an_answer_for_a_deleted_card_is_kept_and_named(phone, learner, state):
    phone.lose_signal()
    phone.rate("Knew it")
    phone.rate("Hard")
    learner.write("edit_card", card="uno", delete=True)
    phone.regain_signal()
    phone.page.reload()
    phone.shows(re.compile("Answers not saved.*1uno"), "aside")
    phone.look("refused")
    assert rows(state, STANDING) == [("dos", "hard")]
    learner.write("edit_card", card="uno", restore=True)
    phone.press("Try again")
    phone.wait_until_sent()
    assert rows(state, STANDING) == [("uno", "free"), ("dos", "hard")]


def test_another_learners_waiting_answers_are_mentioned_and_not_sent(phone):
    phone.page.evaluate("localStorage.setItem('waiting someone 000000001 a', '{}')")
    phone.page.reload()
    phone.shows("another learner's link: 1", "footer")
    phone.shows("uno", ".card")
    assert phone.page.evaluate("localStorage.getItem('waiting someone 000000001 a')") == "{}"


def test_a_phone_that_cannot_store_an_answer_says_so(phone):
    phone.page.evaluate("Storage.prototype.setItem = () => { throw new Error('Full') }; undefined")
    phone.rate("Knew it")
    phone.shows("no room for your answers")
    phone.shows("uno", ".card")


def test_the_two_pages_lead_to_each_other_once_both_were_opened(phone, link, make_settings):
    expect(phone.page.get_by_role("link")).to_have_count(0)
    phone.page.goto(f"{phone.origin}/progress/{Administration(make_settings()).new_progress_link('learner')}")
    phone.page.get_by_role("link", name="Review now").tap()
    phone.page.get_by_role("link", name="Progress").tap()
    expect(phone.page).to_have_url(re.compile("/progress/"))


def test_chromium_finds_nothing_wrong_with_the_manifest(phone):
    found = phone.context.new_cdp_session(phone.page).send("Page.getAppManifest")
    assert found["errors"] == []
    assert found["manifest"]["startUrl"] == phone.page.url


def test_a_week_beside_a_chat_keeps_each_evenings_promise(new_phone, learner, clock, state):
    learner.write("log_cards", subject="Words", cards=cards(*(f"word {number}" for number in range(8))))
    learner.write("set_study_goal", new_cards_per_day=2)
    link = learner.call("show_cards")["page_url"]
    phone = new_phone()
    given = []
    promised = 2
    for day in range(7):
        phone.open(link).shows(f"1 / {promised}" if promised else "done for today")
        if promised and day % 3 == 1:
            in_chat = learner.call("get_due_cards")["cards"][0]["front"]
            learner.write("review_card", card=in_chat, result="free")
            given.append((in_chat, "free"))
            promised -= 1
            phone.page.reload()
            phone.shows(f"1 / {promised}" if promised else "done for today")
        if day % 2:
            phone.lose_signal()
        for _ in range(promised):
            given.append((phone.page.locator(".card").inner_text(), "hard"))
            phone.rate_by_keys("2")
        phone.regain_signal()
        phone.shows("done for today")
        promised = int(re.search("Cards tomorrow: ([0-9]+)|$", phone.page.locator("main").inner_text())[1] or 0)
        clock.advance(DAY)
    assert rows(state, STANDING) == given
    assert len(given) > 12
