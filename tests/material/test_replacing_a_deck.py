"""A learner deletes the deck in Anki and imports our export in its place, to get our due dates."""

import pytest

from deeptutor_mcp.auth.administration import Administration
from tests.support.anki import Anki
from tests.support.client import over_http
from tests.support.decks import PICTURE
from tests.support.material import exported, imported
from tests.support.released import earlier_service

pytestmark = pytest.mark.slow

DAY = 86400
STUDIED = """
(card,) = add("Basic", "alt", "old", deck="German")
studied(card, 30, 0, days_ago=(90, 70, 50, 30))
col.db.execute("UPDATE cards SET reps = 4")
"""
WITH_MEDIA = """
for number, name in enumerate(sent["names"]):
    with open(os.path.join(col.media.dir(), name), "wb") as file:
        file.write(bytes.fromhex(sent["picture"]) + bytes([number]))
add("Basic", "Peru", 'flag <img src="a%20flag.png"> [sound:say%20it.mp3]', deck="Maps")
add("Basic", "Chile", 'coast <img src="sea &amp; land.png">', deck="Maps")
add("Cloze", '{{c1::Lima}} <img src="città.png">', deck="Maps")
"""
NAMES = ["a%20flag.png", "città.png", "say%20it.mp3", "sea & land.png"]


@pytest.fixture
def anki(tmp_path):
    return Anki(tmp_path / "anki")


def replace_deck(anki, client):
    anki.run("delete_decks()")
    return anki.take(exported(client))


def histories(collection):
    return {card["fields"][0]: card["buttons"] for card in collection["cards"]}


def test_a_card_from_anki_keeps_its_history(learner, anki):
    imported(learner, anki.package(STUDIED), "a.apkg", subject="German")
    learner.write("review_card", card="alt", result="easy")
    for _ in range(2):
        collection = replace_deck(anki, learner)
        assert histories(collection) == {"alt": [3, 3, 3, 3, 4]}
        assert collection["log_rows"] == 5
        assert collection["cards"][0]["due_in"] > 30


def test_cards_that_were_made_here_keep_their_history_from_both_places(learner, anki, clock):
    clock.advance(-2 * DAY)
    learner.write("log_cards", subject="German", cards=[{"front": word, "back": word.upper()} for word in "abc"])
    for word in "abc":
        learner.write("review_card", card=word, result="free")
    clock.advance(2 * DAY)
    anki.take(exported(learner))
    imported(learner, anki.package('answer("front:b", 2)'), "a.apkg", subject="German")
    learner.write("edit_card", card="a", delete=True)
    learner.write("review_card", card="c", result="easy")
    collection = replace_deck(anki, learner)
    assert histories(collection) == {"b": [3, 2], "c": [3, 4]}
    assert collection["log_rows"] == 5


def test_pictures_and_sounds_keep_their_names(learner, anki, clock, tmp_path):
    imported(learner, anki.package(WITH_MEDIA, names=NAMES, picture=PICTURE.hex()), "a.apkg", subject="Maps")
    clock.advance(5)
    for card in learner.call("list_cards")["cards"]:
        learner.write("edit_card", card=card["id"], back=f"reworded {card['back']}")
    assert Anki(tmp_path / "empty").take(exported(learner))["media"] == NAMES
    assert replace_deck(anki, learner)["media"] == NAMES


@pytest.mark.parametrize("was_cut_off", [False, True])
def test_a_card_that_release_0_3_stored_keeps_its_history(
    was_cut_off, tmp_path, state, signed_in, make_settings, new_workspace, serve, anki
):
    key = Administration(make_settings()).add("pupil", workspace=new_workspace())
    package = anki.package(STUDIED + WITH_MEDIA, names=NAMES, picture=PICTURE.hex())
    with (
        earlier_service(tmp_path / "release", state, commit="2772658", **signed_in) as process,
        over_http(f"{process.url}/mcp", key) as earlier,
    ):
        earlier.url = process.url
        imported(earlier, package, "a.apkg", subject="German")
        earlier.write("review_card", card="alt", result="easy")
        if was_cut_off:
            assert histories(replace_deck(anki, earlier))["alt"] == [4]
    url = f"{serve(**signed_in).base_url}/mcp"
    with over_http(url, key) as pupil:
        pupil.url = url
        assert pupil.call("start_session")["added_material"][0]["added"] == 4
        for _ in range(2):
            if was_cut_off:
                imported(pupil, anki.package(), "a.apkg", subject="German")
            collection = replace_deck(anki, pupil)
            assert histories(collection)["alt"] == [3, 3, 3, 3, 4]
        assert Anki(tmp_path / "empty").take(exported(pupil))["media"] == NAMES


def test_two_pictures_with_one_name_both_go_out(learner, tmp_path):
    for word in ("one", "two"):
        program = f'col.media.write_data("a.png", b"{word}"); add("Basic", "{word}", "see <img src=a.png>")'
        imported(learner, Anki(tmp_path / word).package(program), "a.apkg", subject="Maps")
    anki = Anki(tmp_path / "empty")
    fields = [card["fields"] for card in anki.take(exported(learner))["cards"]]
    pictures = {front: back.removeprefix("see <img src=").removesuffix(">") for front, back in fields}
    contents = {front: (anki.folder / "collection.media" / name).read_text() for front, name in pictures.items()}
    assert contents == {"one": "one", "two": "two"}
