import pytest

from tests.support.client import over_http
from tests.support.deeptutor import PATHS, points_of
from tests.support.service import http_client, path_of

SECTIONS = [
    "due",
    "next",
    "trend",
    "activity",
    "over-time",
    "paths",
    "misconceptions",
    "cards",
    "benchmarks",
    "debriefs",
]
MARKUP = '"><img src=x><script>x</script>{{7*7}}{0}'


def opened(browser, url, width, **options):
    page = browser.new_page(viewport={"width": width, "height": 800}, **options)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(url)
    assert (requests, [text for text in complaints if "favicon" not in text]) == ([url], [])
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script, img").count() == 0
    return page


@pytest.mark.parametrize(("width", "locale", "heading"), [(360, "en-GB", "Due now"), (1280, "zh-CN", "现在待复习")])
def test_the_demos_page(serve, owner, manage, browser, mcp, width, locale, heading):
    url = f"{serve(**owner).base_url}{path_of(manage('progress-link'))}?subject=Calculus+(sample)"
    page, progress = opened(browser, url, width, locale=locale), mcp.call("get_progress", subject="Calculus (sample)")
    assert page.eval_on_selector_all("section", "all => all.map(each => each.id)") == SECTIONS
    assert page.inner_text("#due h2") == heading
    assert page.locator("#trend").bounding_box()["y"] < 600
    assert (
        page.inner_text("#due .big")
        == str(progress["cards"]["due_for_review"] + progress["mistakes"]["due_for_review"])
        != "0"
    )
    assert page.locator(".tabs b").all_inner_texts() == [
        str(progress["cards"][status]) for status in ("shaky", "learning", "new", "secure")
    ]
    assert page.locator("#activity .chart .solid").count() == progress["sessions"]["days_with_a_session"] == 8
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
        cards = [{"front": f"{MARKUP} {n}", "back": MARKUP, "example": MARKUP} for n in range(25)]
        client.write(
            "finish_session",
            report=MARKUP,
            debrief=MARKUP,
            next_priorities=[MARKUP],
            mistakes=[mistake],
            new_cards=cards,
        )
    # Only now, because the browser keeps an event loop running and the command line starts its own.
    page = opened(request.getfixturevalue("browser"), f"{http.base_url}{link}", 360)
    for part in ("h1", "header nav", "#next", "#paths", "#misconceptions", "#cards", "#benchmarks", "#debriefs"):
        assert MARKUP in page.inner_text(part), part
    assert "(sample)" not in page.content()
    assert page.eval_on_selector_all(".marks svg", "all => all.map(each => each.dataset.kind)") == ["new", "declared"]
    assert page.locator("#cards details").count() == 20
    page.get_by_role("link", name="Next").click()
    page.get_by_text("Page 2 of 2").wait_for()
    assert page.locator("#cards details").count() == 5
    page.click("header nav a")
    page.locator("#cards summary", has_text="elsewhere").wait_for()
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
