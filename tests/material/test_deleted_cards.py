"""A card that the learner has deleted does not come back with its file, unless they ask for it."""

import pytest

from tests.support.anki import Anki
from tests.support.material import imported
from tests.support.study import DAY, fronts

WORDS = "Hund\tdog\nKatze\tcat\nMaus\tmouse\n"


def add_words(learner, subject="German", **arguments):
    return learner.write("add_material", subject=subject, text=WORDS, kind="cards", **arguments)


def stored_fronts(learner, subject="German"):
    return sorted(fronts(learner.call("list_cards", subject=subject)["cards"]))


def let_days_pass(learner, clock, days):
    """The start of a session empties the bin of what has expired."""
    clock.advance(days * DAY)
    learner.call("start_session", subject="German")


@pytest.fixture
def first_import(learner):
    receipt = add_words(learner)
    learner.write("review_card", card="Katze", result="free")
    learner.write("edit_card", card="Katze", delete=True)
    return receipt


@pytest.mark.parametrize("days", [1, 31])
def test_a_deleted_card_stays_deleted(learner, clock, first_import, days):
    let_days_pass(learner, clock, days)
    receipt = add_words(learner)
    assert stored_fronts(learner) == ["Hund", "Maus"]
    assert receipt["stayed_deleted"] == 1
    assert receipt["already_there"] == 2
    assert receipt["added"] == 0
    assert "restore_deleted" in receipt["notice"]


@pytest.mark.parametrize("days", [1, 31])
def test_a_card_that_was_reworded_before_it_was_deleted_stays_deleted(learner, clock, days):
    add_words(learner)
    learner.write("edit_card", card="Katze", back="the cat")
    learner.write("edit_card", card="Katze", front="die Katze")
    learner.write("edit_card", card="die Katze", delete=True)
    let_days_pass(learner, clock, days)
    assert add_words(learner)["stayed_deleted"] == 1
    assert stored_fronts(learner) == ["Hund", "Maus"]


@pytest.mark.parametrize(("days", "status"), [(0, "learning"), (31, "new")])
def test_the_learner_can_ask_for_it_back(learner, clock, first_import, days, status):
    let_days_pass(learner, clock, days)
    add_words(learner)
    assert add_words(learner, restore_deleted=True)["added"] == 1
    (card,) = learner.call("list_cards", query="Katze")["cards"]
    assert card["status"] == status


def test_it_can_be_added_in_the_chat(learner, clock, first_import):
    let_days_pass(learner, clock, 31)
    learner.write("log_cards", cards=[{"front": "Katze", "back": "cat"}])
    assert add_words(learner)["already_there"] == 3


def test_another_subject_gets_it(learner, clock, first_import):
    let_days_pass(learner, clock, 31)
    assert add_words(learner, subject="Animals")["added"] == 3


def test_it_stays_deleted_after_a_merge(learner, clock, first_import):
    let_days_pass(learner, clock, 31)
    learner.write("log_cards", subject="Animals", cards=[{"front": "Kuh", "back": "cow"}])
    learner.write("edit_subject", subject="German", merge_into="Animals")
    assert add_words(learner, subject="Animals")["stayed_deleted"] == 1


def test_undoing_the_import_forgets_the_deletion(learner, clock, first_import):
    let_days_pass(learner, clock, 31)
    learner.write("forget_session", session_id=first_import["import_id"])
    assert add_words(learner)["added"] == 3


@pytest.mark.slow
def test_an_anki_card_is_known_by_its_note_however_it_was_reworded(learner, clock, tmp_path):
    anki = Anki(tmp_path / "anki")
    imported(learner, anki.package('add("Basic (and reversed card)", "Hund", "dog")'), "a.apkg", subject="German")
    learner.write("edit_card", card="dog", delete=True)
    let_days_pass(learner, clock, 31)
    package = anki.package('edit("Hund", "Back", "the dog")')
    assert "deleted them here: 1" in imported(learner, package, "a.apkg", subject="German")
    assert stored_fronts(learner) == ["Hund"]
    imported(learner, package, "a.apkg", subject="German", restore_deleted=True)
    assert stored_fronts(learner) == ["Hund", "the dog"]
