"""What the widgets are given."""

import re
import tomllib
from importlib.resources import files

import pytest

from tests.support.study import MISTAKE, cards


@pytest.mark.parametrize("package", ["deeptutor_mcp.widgets", "deeptutor_mcp.web.review"])
def test_both_languages_have_every_word(package):
    words = tomllib.loads((files(package) / "words.toml").read_text())
    assert words["en"].keys() == words["zh"].keys()
    assert words["en"]["errors"].keys() == words["zh"]["errors"].keys()


@pytest.mark.parametrize(
    ("text", "back"),
    [
        ("{{c1::Paris}} is in {{c2::France}}", "[[Paris]] is in France"),
        ("It {{c1::is what it}} is", "It [[is what it]] is"),
        ("a[0] is {{c1::first::which?}}, and {{c1::a < b}}.", "a[0] is [[first]], and [[a &lt; b]]."),
        ("{{c1::東京}}は東京です", "[[東京]]は[[東京]]です"),
        ("*{{c1::so}}* and `len({{c1::x}})`", "<em>[[so]]</em> and <code>len([[x]])</code>"),
        ("Area: {{c1::$\\pi r^2$}}", "Area: [[<math"),
        ("$x^{ {{c1::2}} }$", '<menclose notation="box"><mn>2</mn>'),
        ("Both:\n{{c1::- one\n- two}}", '</ul><div class="answer"><ul>'),
    ],
)
def test_a_clozes_answer_is_marked_on_its_back(learner, text, back):
    learner.write("log_cards", subject="Words", cards=[{"front": text}])
    html = learner.reply("show_cards").meta["deeptutor"]["cards"][0]["filled"]
    assert back in re.sub('<span class="answer">(.*?)</span>', r"[[\1]]", html)


def test_a_round_of_long_cards_is_cut_short_and_never_paged(learner):
    long_cards = [{"front": f"word {number}", "back": "long " * 390} for number in range(30)]
    learner.write("log_cards", subject="Words", cards=long_cards)
    learner.write("set_study_goal", new_cards_per_day=30)
    reply = learner.reply("get_due_cards", limit=30, for_widget={})
    assert "page" not in reply.structured_content
    assert len(reply.structured_content["result"]["cards"]) == len(reply.meta["deeptutor"]["cards"])


def test_the_text_is_enough_alone_and_holds_no_back(learner, clock):
    learner.write("log_mistake", subject="Spanish", **MISTAKE)
    learner.write("log_cards", cards=cards("uno", "dos"))
    clock.advance(2 * 86400)
    for arguments in ({}, {"all_subjects": True}):
        reply = learner.reply("show_cards", limit=2, **arguments)
        shown = reply.structured_content["result"]
        assert [each["front"] for each in shown["cards"]] == [MISTAKE["question"], "uno"]
        assert shown["due_in_all"] == 3
        assert "means" not in reply.content[0].text
        assert reply.meta["deeptutor"]["cards"][1]["back"] == "uno means"
    assert learner.call("show_progress")["due"] == {"reviews": 0, "mistakes": 1, "new_cards": 2}
    uris = [tool.meta["ui"]["resourceUri"] for tool in learner.tools() if "ui" in (tool.meta or ())]
    documents = [learner.portal.call(learner.client.read_resource, uri).contents[0] for uri in uris]
    assert [each.mime_type for each in documents] == ["text/html;profile=mcp-app"] * 3
    assert not any(re.search("https?:|src=", each.text) for each in documents)


def test_with_deeptutor_the_widgets_lack_nothing(pupil):
    pupil.write("log_cards", subject="Spanish", cards=cards("uno", "dos"))
    assert [each["front"] for each in pupil.call("show_cards")["cards"]] == ["uno", "dos"]
    progress = pupil.call("show_progress")
    assert progress["due"]["new_cards"] == 2
    assert "missing" not in progress
