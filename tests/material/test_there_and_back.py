"""A collection comes in with its progress and pictures, changes on both sides, and goes out again."""

import base64
import re
import tarfile
from datetime import UTC, datetime

import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.state.links import Links
from tests.support.anki import Anki
from tests.support.client import over_http
from tests.support.decks import PICTURE
from tests.support.material import exported, imported, linked
from tests.support.released import earlier_service
from tests.support.study import MISTAKE, fronts

DAY = 86400
COLLECTION = """
col.media.write_data("map.png", bytes.fromhex(sent["picture"]))
studied(add("Basic", "alt", "old", tags=["a1"], deck="German::Adjectives")[0], 365, 2, days_ago=(700, 600, 363))
studied(add("Basic", "bald", "soon", deck="German")[0], 4, 0, days_ago=(4,))
studied(add("Basic", "dort", "there", deck="German")[0], 30, 10)
add("Basic (and reversed card)", "Hund", "dog $5 or $x$", deck="German")
add("Cloze", "{{c1::Wien}} liegt in {{c2::Österreich}}", deck="German")
col.sched.suspend_cards(add("Basic", "Zug", "train", deck="German"))
add("Basic", "<img src='map.png'>", "Peru", deck="Maps")
"""


@pytest.fixture
def anki(tmp_path):
    return Anki(tmp_path / "anki")


@pytest.fixture
def package(anki):
    return anki.package(COLLECTION, picture=PICTURE.hex())


def lines(client, **arguments):
    return {each["front"]: each for each in client.call("list_cards", **arguments)["cards"]}


def days_until(receipt, clock):
    return (datetime.fromisoformat(receipt["due_at"]) - datetime.fromtimestamp(clock.time(), UTC)).days


@pytest.mark.slow
def test_progress_comes_along(learner, package, clock):
    page = imported(learner, package, "a.apkg", subject="German")
    assert "Cards added: 9" in page
    assert "Reviews brought from Anki: 4" in page
    progress = learner.call("get_progress")
    assert progress["cards"] == {
        "total": 9,
        "new": 5,
        "shaky": 0,
        "learning": 1,
        "secure": 2,
        "suspended": 1,
        "due_for_review": 1,
    }
    assert progress["sessions"]["days_with_a_session"] == 0
    assert progress["card_trend"]["cards_known"] == 3
    due = learner.call("get_due_cards")
    assert fronts(due["cards"]) == ["bald", "Hund", "[…] liegt in Österreich"]
    assert due["due"]["needs_picture_or_sound"] == 1
    assert [list(lines(learner, tag=tag)) for tag in ("Adjectives", "maps")] == [["alt"], ["[picture]"]]
    clock.advance(2 * DAY)
    assert days_until(learner.write("review_card", card="alt", result="free"), clock) > 365
    undone = learner.write("forget_session", session_id=re.search("import-[0-9a-f]+", page)[0])
    assert undone["cards_removed"] == 8
    assert [each["text"] for each in undone["kept"]] == ["alt"]


@pytest.mark.slow
def test_importing_again_takes_what_is_newer_and_doubles_nothing(learner, anki, package):
    imported(learner, package, "a.apkg", subject="German")
    learner.write("edit_card", card="dort", back="over there")
    learner.write("edit_card", card="Hund", move_to="Animals")
    learner.write("edit_card", card="alt", tags=["mine"], subject="German")
    newer = anki.package(
        'edit("bald", "Back", "shortly"); studied(col.find_cards("bald")[0], 25, 25, days_ago=(0,))\n'
        'col.sched.unsuspend_cards(col.find_cards("Zug")); add("Basic", "neu", "new")\n'
        # Anki goes by whole seconds, and the test can get here within one.
        'col.db.execute("UPDATE cards SET mod = mod + 5")'
    )
    assert "Cards added: 1 · Already there: 9 (updated: 2) Reviews brought from Anki: 1" in imported(
        learner, newer, "a.apkg", subject="German"
    )
    after = lines(learner, subject="German")
    assert [after["bald"][name] for name in ("back", "status")] == ["shortly", "secure"]
    assert after["dort"]["back"] == "over there"
    assert after["alt"]["tags"] == ["mine"]
    assert "suspended" not in after["Zug"]
    for again in (newer, package):
        assert "updated:" not in imported(learner, again, "a.apkg", subject="German")
        assert lines(learner, subject="German") == after


@pytest.mark.slow
def test_an_export_keeps_everything_and_doubles_nothing(learner, anki, package, tmp_path, clock):
    before = anki.run("")
    imported(learner, package, "a.apkg", subject="German")
    assert Anki(tmp_path / "empty").take(exported(learner)) == before
    # Anki goes by whole seconds in telling which note is newer.
    clock.advance(5)
    receipt = learner.write("review_card", card="bald", result="free")
    learner.write("edit_card", card="dort", back="**over** there")
    ours = exported(learner)
    fresh, home = (
        {each["fields"][0]: each for each in one.take(ours)["cards"]} for one in (Anki(tmp_path / "fresh"), anki)
    )
    assert fresh["bald"]["buttons"] == [3, 3]
    assert fresh["bald"]["due_in"] == days_until(receipt, clock) + 1
    assert len(anki.run("")["cards"]) == 9
    assert home["dort"]["fields"][1] == "<strong>over</strong> there"
    # As export_cards says, Anki keeps its own schedule for a card that it has.
    assert home["bald"]["buttons"] == [3]
    assert home["bald"]["due_in"] == 0
    stored = lines(learner)
    assert "Cards added: 0 · Already there: 9 Pictures" in imported(learner, ours, "ours.apkg")
    assert lines(learner) == stored


@pytest.mark.slow
def test_cards_that_were_made_here_go_to_anki_and_follow_edits(learner, anki, clock):
    added = [
        {"front": "$\\frac{1}{2} < x$", "back": "if a:\n  b [sound:x]", "tags": ["two words"]},
        {"front": "{{c1::水}} is ${{c2::\\frac{a}{b}}}$", "example": "**bold**"},
    ]
    learner.write("log_cards", subject="化学", cards=added)
    learner.write("log_mistake", **MISTAKE)
    cards = anki.take(exported(learner))["cards"]
    cloze = [r"{{c1::水}} is \({{c2::\frac{a }{b } }}\)", "<strong>bold</strong>"]
    assert sorted((each["fields"][:2], each["tags"], each["deck"]) for each in cards) == sorted(
        [
            ([r"\(\frac{1}{2} &lt; x\)", "if a:<br>&nbsp;&nbsp;b &#91;sound:x]"], ["two_words"], "化学"),
            ([MISTAKE["question"], MISTAKE["correct_answer"]], ["mistake"], "化学"),
            *[(cloze, [], "化学")] * 2,
        ]
    )
    clock.advance(5)
    learner.write("edit_card", card=added[0]["front"], back="mended")
    cards = anki.take(exported(learner))["cards"]
    assert len(cards) == 4
    assert sum(each["fields"][1] == "mended" for each in cards) == 1
    assert "Cards added: 0 · Already there: 4 " in imported(learner, anki.package(), "back.apkg")


@pytest.mark.slow
def test_a_picture_is_private_backed_up_and_goes_with_its_last_card(pupil, package, state, manage, clock, tmp_path):
    imported(pupil, package, "a.apkg", subject="German")
    shown = pupil.reply("show_cards", tag="Maps")
    name = re.search('data-media="(.*?)"', shown.meta["deeptutor"]["cards"][0]["front"])[1]
    part = pupil.reply("get_due_cards", for_widget={"media": name})
    assert base64.b64decode(part.meta["deeptutor"]["data"]) == PICTURE
    own, others = (f"/progress/{Links(state).new_progress_secret(each)}" for each in ("pupil", "owner"))
    assert f'src="?media={name}"' in linked(pupil, own, params={"status": "new"}).text
    assert [
        linked(pupil, page, params={"media": file}).status_code
        for page, file in ((own, name), (others, name), (own, "../../ledger.sqlite3"))
    ] == [200, 404, 404]
    manage("backup", str(tmp_path / "backup.tar.gz"))
    with tarfile.open(tmp_path / "backup.tar.gz") as backup:
        assert sum(each.endswith(name) for each in backup.getnames()) == 1
    pupil.write("edit_card", tag="Maps", delete=True)
    for days, files in ((29, 1), (2, 0)):
        clock.advance(days * DAY)
        pupil.call("start_session")
        assert len(list(state.glob("learners/**/media/*"))) == files


@pytest.mark.exhaustive
def test_cards_that_an_earlier_release_imported_get_their_history(
    tmp_path, state, signed_in, make_settings, new_workspace, serve, anki, package, clock
):
    furigana = """
note_type("Kanji", ["Word", "Means"], ("Read", "{{kanji:Word}}", "{{furigana:Word}}<hr id=answer>{{Means}}"))
studied(add("Kanji", "図書館[としょかん]", "library")[0], 100, 50, days_ago=(50,))
"""
    package, key = anki.package(furigana), Administration(make_settings()).add("pupil", workspace=new_workspace())
    with (
        earlier_service(tmp_path / "release", state, **signed_in) as process,
        over_http(f"{process.url}/mcp", key) as earlier,
    ):
        earlier.url = process.url
        assert "Cards added: 9" in imported(earlier, package, "a.apkg", subject="German")
        assert earlier.write("review_card", card="alt", result="free")["status"] == "learning"
    url = f"{serve(**signed_in).base_url}/mcp"
    with over_http(url, key) as pupil:
        pupil.url = url
        assert pupil.call("start_session")["added_material"][0]["added"] == 9
        assert "Cards added: 1 · Already there: 9" in imported(pupil, package, "a.apkg", subject="German")
        stored = lines(pupil)
        assert len(stored) == 10
        assert stored["図書館"]["status"] == "secure"
        assert stored["alt"]["status"] == "secure"
        assert stored["alt"]["due"] > str(datetime.fromtimestamp(clock.time() + 365 * DAY, UTC).date())
