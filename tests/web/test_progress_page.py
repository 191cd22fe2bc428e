import html
import re
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from tests.support.client import over_http
from tests.support.deeptutor import PATHS, points_of
from tests.support.material import words_of
from tests.support.service import http_client, path_of
from tests.support.study import FINISH, MISTAKE, cards

SECTIONS = "due ready week due-list paths trend misconceptions cards activity benchmarks debriefs"
MARKUP = '"><img src=x><script>x</script>{{7*7}}{0}'


def opened(browser, url, width, **options):
    page = browser.new_page(viewport={"width": width, "height": 800}, **options)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(url)
    assert requests == [url]
    assert [text for text in complaints if "favicon" not in text] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script, img").count() == 0
    return page


def unfold(page):
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")


@pytest.mark.parametrize(("width", "locale", "heading"), [(360, "en-GB", "Today"), (1280, "zh-CN", "今天")])
@pytest.mark.slow
def test_the_demos_page(serve, owner, manage, browser, mcp, width, locale, heading):
    url = f"{serve(**owner).base_url}{path_of(manage('progress-link'))}?subject=Calculus+(sample)"
    page, progress = opened(browser, url, width, locale=locale), mcp.call("get_progress", subject="Calculus (sample)")
    assert " ".join(page.eval_on_selector_all("section", "all => all.map(each => each.id)")).startswith(SECTIONS)
    assert page.locator("details[open]").count() == 0
    # Other tests add subjects and paths to this DeepTutor, which would make the page longer than the demo's.
    page.locator(".subjects, #other-paths").evaluate_all("parts => parts.forEach(part => part.remove())")
    assert page.evaluate("document.documentElement.scrollHeight") < 2 * 800
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#cards math").count() > 0
    assert "$" not in page.inner_text("main")
    assert page.locator("#paths .marks [data-kind=assessed]").count() == progress["readiness"]["counts"]["assessed"] > 0
    assert page.inner_text("#due h2") == heading
    in_a_round = mcp.call("show_cards", subject="Calculus (sample)")["due_in_all"]
    assert page.inner_text("#due .big") == str(in_a_round + progress["in_deeptutor"]["due_questions"]) != "0"
    assert page.locator(".tabs b").all_inner_texts() == [
        str(progress["cards"][status]) for status in ("shaky", "learning", "new", "secure")
    ]
    assert page.locator("#activity .chart .solid").count() == progress["sessions"]["days_with_a_session"] == 9
    assert page.locator("#over-time .chart .solid").count() >= 3
    assert "chatgpt" in page.inner_text("#debriefs")
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.exhaustive
def test_markup_in_every_stored_field_stays_text(serve, owner, enrol, manage, request):
    http, key = serve(**owner), enrol("pupil")
    link = path_of(manage("progress-link", "pupil"))
    assert "Start a study session" in http.get(link).text
    with over_http(f"{http.base_url}/mcp", key) as client:
        path = client.write(
            "create_mastery_path",
            name=MARKUP,
            goal=MARKUP,
            modules=[{"name": MARKUP, "knowledge_points": [{"name": MARKUP}, {"name": "W" * 200}]}],
        )
        enrol.api.post(
            f"{PATHS}/topics/{path['path_id']}/objectives/{points_of(path)[1]['id']}/override",
            mastered=True,
            note=MARKUP,
        )
        client.write("log_cards", subject=f"Other {MARKUP}", cards=[{"front": "elsewhere", "back": "b"}])
        dated = {
            "phases": [{"name": MARKUP, "until": "2099-01-01"}],
            "milestones": [{"name": MARKUP, "date": "2099-01-01"}],
        }
        client.write("set_study_goal", subject=MARKUP, goal=MARKUP, path_id=path["path_id"], **dated)
        client.write(
            "log_benchmark",
            measures=[{"name": MARKUP, "value": 1, "unit": MARKUP[:40]}, {"name": "Unmeasured"}],
            note=MARKUP,
        )
        mistake = dict.fromkeys(
            ("question", "learner_answer", "correct_answer", "misconception", "knowledge_point_id"), MARKUP
        )
        added = [{"front": f"{MARKUP} {n}", "back": MARKUP, "example": MARKUP} for n in range(25)]
        client.write(
            "finish_session",
            report=MARKUP,
            debrief=MARKUP,
            next_priorities=[MARKUP],
            mistakes=[mistake],
            new_cards=added,
        )
    # Only now, because the browser keeps an event loop running and the command line starts its own.
    page = opened(request.getfixturevalue("browser"), f"{http.base_url}{link}", 360)
    unfold(page)
    for part in ("h1", "header nav", "#next", "#paths", "#misconceptions", "#cards", "#benchmarks", "#debriefs"):
        assert MARKUP in page.inner_text(part), part
    assert "(sample)" not in page.content()
    assert page.eval_on_selector_all(".marks .mark", "all => all.map(each => each.dataset.kind)") == [
        "weak",
        "declared",
    ]
    assert page.locator("#cards .flip").count() == 20
    page.locator("#cards").get_by_role("link", name="Next").click()
    page.get_by_text("Page 2 of 2").wait_for()
    assert page.locator("#cards .flip").count() == 5
    page.click("header nav a")
    page.locator("#cards .flip", has_text="elsewhere").wait_for(state="attached")
    for query in ("page=-1", "page=99999999999", "page=²", "status=%00", "subject=" + "x" * 999):
        assert http.get(f"{link}?{query}").status_code == 200, query


def test_the_page_keeps_to_a_saved_subject_and_its_own_path(pupil, manage):
    def new_path(name):
        modules = [{"name": "M", "knowledge_points": [{"name": f"{name} point"}]}]
        return pupil.write("create_mastery_path", name=name, goal="G", modules=modules)["path_id"]

    pupil.write("set_study_goal", subject="Physics", path_id=new_path("Mechanics"))
    new_path("Unrelated")
    pupil.call("start_session", subject="Typo")
    with http_client(pupil.url.removesuffix("/mcp")) as http:
        link = path_of(manage("progress-link", "pupil"))
        for page in (http.get(link).text, http.get(f"{link}?subject=nope").text):
            assert "<h1>Physics</h1>" in page
            assert "On your path: Mechanics point<" in page


@pytest.fixture
def opening(request, manage):
    """Gets the page of the test's pupil, or else of its learner."""
    name = "pupil" if "pupil" in request.fixturenames else "learner"
    url = request.getfixturevalue(name).url.removesuffix("/mcp")
    link = path_of(manage("progress-link", name))
    with http_client(url) as http:
        yield lambda query="", **options: http.get(link + query, **options)


@pytest.mark.slow
def test_everything_can_be_reached_whole(learner, opening, clock):
    def long(name):
        return f"{'Long words. ' * 70}end-{name}."

    mistakes = [
        MISTAKE | {"question": long(f"q{n}"), "explanation": long(f"e{n}"), "misconception": f"Label {min(n, 9)}"}
        for n in range(32)
    ]
    learner.write("finish_session", **FINISH, mistakes=mistakes)
    for number in range(7):
        learner.write("finish_session", report=str(number), debrief=long(f"d{number}"))
    seen, waiting, words = set(), [""], ""
    while waiting:
        page = opening(waiting.pop())
        words += words_of(page)
        links = set(re.findall(r'href="(\?[^"#]*)', html.unescape(page.text))) - seen
        # The lists are independent, so each is followed with the other at its start.
        waiting += [each for each in links if not ("debriefs=" in each and "misconception" in each)]
        seen |= links
    wanted = [f"{kind}{n}" for kind, count in (("q", 32), ("e", 32), ("d", 7)) for n in range(count)]
    assert [name for name in wanted if f"end-{name}." not in words] == []


def test_every_figure_is_the_subjects_own_and_what_is_due_is_listed(pupil, opening, clock):
    other = pupil.api.new_path()
    pupil.write("finish_session", **FINISH, subject=other["name"], mistakes=[MISTAKE | {"question": "Elsewhere"}])
    results = [{"card": "soon", "result": "missed"}, {"card": "later", "result": "free"}]
    pupil.write(
        "finish_session",
        **FINISH,
        subject="Own",
        mistakes=[MISTAKE],
        new_cards=cards("soon", "later"),
        card_results=results,
    )
    clock.advance(3600)
    page = opening()
    due = words_of(page).partition("To review")[2]
    week = re.findall(r"<b>(\d+)</b> [A-Z][a-z]{2}</li>", page.text)
    assert "Mistakes this week: 1 " in words_of(page)
    assert "On your path" not in page.text
    assert "Elsewhere" not in page.text
    assert due.startswith(" soon soon means")
    assert len(week) == 7
    # Tomorrow has the mistake, and the card that is left from today.
    assert week[0] == "2"
    assert sum(map(int, week)) == 3
    assert f"Paths outside this subject 1 {other['name']}" in words_of(page)


@pytest.mark.slow
def test_a_long_name_and_an_account_with_no_notebooks_can_switch_subjects(pupil, opening, enrol, manage):
    for subject in ("Long", "Short"):
        pupil.write("log_cards", subject=subject, cards=cards(subject))
    pupil.write("edit_subject", subject="Long", name="Very " * 11 + "long")
    pupil.write("log_cards", subject="Short", cards=cards("again"))
    assert "<h1>Very Very" in opening(re.search(r'href="(\?subject=\w+)"', opening().text)[1]).text
    with over_http(pupil.url, enrol("child", "learner")) as child, http_client(pupil.url.removesuffix("/mcp")) as http:
        for subject in ("One", "Two"):
            child.write("log_cards", subject=subject, cards=cards(subject))
        link = path_of(manage("progress-link", "child"))
        assert "<h1>One</h1>" in http.get(link + re.search(r'href="(\?subject=\w+)"', http.get(link).text)[1]).text


def test_a_session_from_further_east_is_not_lost(learner, opening, clock):
    clock.set(datetime(2031, 3, 4, 15, tzinfo=UTC))
    learner.another("east", timezone="Pacific/Kiritimati").write("finish_session", **FINISH, mistakes=[MISTAKE])
    words = words_of(opening())
    assert "Mar 5: studied" in words
    assert "Days in a row: 1" in words
    assert "this week: 1" in words


def test_a_link_that_fails_gives_a_page_in_the_learners_language(serve, manage, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.web.progress.VIEWS_PER_MINUTE", 1)
    http, link, chinese = serve(), path_of(manage("progress-link")), {"Accept-Language": "zh"}
    pages = [http.get(each, headers=chinese) for each in (f"{link}x", f"{link}/", "/progress/", link, link)]
    assert [each.status_code for each in pages] == [404, 404, 404, 503, 429]
    assert all('lang="zh-Hans"' in each.text for each in pages)
    assert "retry-after" in pages[-1].headers


@pytest.mark.slow
def test_benchmark_values_and_subject_links_have_room(learner, opening, request):
    learner.write("log_cards", subject="X", cards=cards("x"))
    for number in range(14):
        learner.write("log_benchmark", subject="Typing", measures=[{"name": "Speed", "value": 1234.56 + number}])
    page = opened(request.getfixturevalue("browser"), str(opening().url), 320)
    unfold(page)
    boxes = [each.bounding_box() for each in page.locator("#benchmarks .value").all()]
    assert len(boxes) > 2
    assert all(one["x"] + one["width"] < other["x"] for one, other in pairwise(boxes))
    assert page.locator("#benchmarks details details li").count() == 14
    assert page.locator("header a").bounding_box()["height"] == 44


def test_scores_out_of_a_total_are_drawn_as_shares(learner, opening, clock):
    for value, total in ((3, 4), (4, 10)):
        learner.write(
            "log_benchmark", subject="Exam", measures=[{"name": "Mock", "value": value, "unit": f"of {total}"}]
        )
        clock.advance(86400)
    assert [each["shares"] for each in learner.call("get_progress")["benchmarks"]] == [{"Mock": 0.75}, {"Mock": 0.4}]
    words = words_of(opening())
    assert "75 % → 40 %" in words
    assert "3 of 4 → 4 of 10" not in words
    assert "4 of 10" in words


def test_a_misconception_is_opened_by_the_id_of_its_mistake(learner, opening):
    mistakes = [MISTAKE | {"question": f"Question {number}?"} for number in range(4)]
    saved = learner.write("finish_session", **FINISH, mistakes=mistakes)["mistakes"]
    assert "Question 0?" not in opening().text
    assert "Question 0?" in opening(f"?misconception={saved[-1]['entry_id']}").text


def test_a_day_of_practice_counts_without_a_finished_session(learner, opening, clock):
    learner.write("log_cards", cards=cards("uno"))
    for _ in range(2):
        clock.advance(86400)
        learner.write("review_card", card="uno", result="free")
    words = words_of(opening())
    assert "Days studied: 2" in words
    assert "Days in a row: 2" in words


def test_scores_with_other_totals_on_one_day_stay_apart(learner, opening):
    for unit in ("of 20", "of 10"):
        learner.write("log_benchmark", subject="Exam", measures=[{"name": "Mock", "value": 8, "unit": unit}])
    words = words_of(opening())
    assert "8 of 20" in words
    assert "8 of 10" in words


def test_a_list_stays_open_on_its_next_page(learner, opening):
    learner.write("log_cards", cards=cards(*(f"card {number}" for number in range(25))))
    first = opening().text
    following = html.unescape(re.search(r'href="([^"#]*)#cards">Next', first)[1])
    assert '<details class="fold" open>' not in first
    assert '<section id="cards"><details class="fold" open>' in opening(following).text


@pytest.mark.slow
def test_a_chinese_learners_page_has_no_english(pupil, opening, clock, request):
    modules = [{"name": "函数", "knowledge_points": [{"name": "极限"}, {"name": "导数"}, {"name": "积分"}]}]
    path = pupil.write("create_mastery_path", name="求 $\\frac{1}{2}$", goal="及格", modules=modules)
    pupil.write("create_mastery_path", name="别的 $2^3$", goal="及格", modules=modules)
    deadline = str(datetime.fromtimestamp(time.time(), UTC).date() + timedelta(20))
    pupil.write("set_study_goal", goal="及格", deadline=deadline, path_id=path["path_id"])
    pupil.write("log_cards", cards=[{"front": "{{c1::北京}}是首都"}, {"front": "一", "back": "壹", "reverse": True}])
    for title in ("Placement check", "Mock exam", "Mock exam"):
        questions = [{"point": name, "question": f"{name}？", "answer": "1"} for name in ("极限", "导数", "积分")]
        check = pupil.write("start_check", title=title, questions=questions)
        answers = [
            {"question_id": question["id"], "answer": answer}
            for question, answer in zip(check["questions"], ("1", "", "2"), strict=True)
        ]
        pupil.write("answer_check", check_id=check["check_id"], answers=answers)
        pupil.write("review_card", card="一", result="free")
        clock.advance(86400)
    pupil.write("finish_session", report="完成", debrief="学了极限")
    page = opened(request.getfixturevalue("browser"), str(opening().url), 320, locale="zh-CN")
    unfold(page)
    labels = page.eval_on_selector_all("[title], [aria-label]", "all => all.map(each => each.title || each.ariaLabel)")
    text = " ".join([page.title(), page.text_content("main"), *labels])
    assert set(re.findall(r"[A-Za-z]{2,}", text)) == {"DeepTutor", "pupil"}
    assert "（未作答）" in text
    assert "1 / 3" in text
    assert page.locator("#paths h3 math").count() == 1
    assert page.locator("#other-paths h3 math").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_today_and_the_coming_week_are_the_figures_that_the_tools_give(learner, opening, clock):
    learner.write("log_cards", cards=cards("known", "missed", "new"))
    learner.write("review_card", card="known", result="free")
    learner.write("review_card", card="missed", result="missed")
    page = opening().text
    week = [int(count) for count in re.findall(r"<b>(\d+)</b> [A-Z][a-z]{2}</li>", page)]
    assert f'<p class="big">{learner.call("show_cards")["due_in_all"]}</p>' in page
    assert sum(week) == sum(learner.call("get_progress")["card_trend"]["due_in_the_coming_week"].values()) > 0
