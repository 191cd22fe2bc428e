"""What the widgets are given."""

import re
import tomllib
from importlib.resources import files

from tests.support.study import MISTAKE, cards


def test_both_languages_have_every_word():
    words = tomllib.loads((files("deeptutor_mcp.widgets") / "words.toml").read_text())
    assert words["en"].keys() == words["zh"].keys()
    assert words["en"]["errors"].keys() == words["zh"]["errors"].keys()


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
