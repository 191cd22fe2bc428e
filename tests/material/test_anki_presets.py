"""An Anki deck brings its retention and FSRS parameters, and an export gives them back."""

import re
from datetime import UTC, datetime

import pytest

from tests.support.anki import Anki
from tests.support.material import exported, imported
from tests.support.study import DAY, cards

pytestmark = [pytest.mark.slow, pytest.mark.versioned]

FSRS_4 = [0.5, 1.4, 3.7, 13.8, 5.2, 1.2, 0.9, 0.03, 1.6, 0.14, 1.05, 2.1, 0.08, 0.32, 1.6, 0.23, 2.9]
FSRS_5 = [0.4, 1.2, 3.2, 15.7, 7.2, 0.53, 1.46, 0.005, 1.5, 0.12, 1.02, 1.9, 0.11, 0.3, 2.3, 0.23, 3.0, 0.5, 0.66]
FSRS_6 = [*FSRS_5, 0.1, 0.3]
WITH_PRESETS = "with_deck_configs=True"
# Two like cards that are due, and whose interval is well above their stability.
DUE_CARDS = """
for front in ("Hund", "Katze"):
    (card,) = add("Basic", front, front.lower(), deck="German")
    studied(card, 40, 0, days_ago=(50, 40))
    remembered(card, s=20, d=5, dr=sent["retention"])
preset("German", sent["retention"], sent["parameters"], sent["key"])
told.update(after_good(card))
"""
TELL_OF_THE_CARDS = """
col.set_config("fsrs", True)
told["waiting"] = after_good(col.find_cards("Katze")[0])
cards = map(col.get_card, col.find_cards(""))
told["stability"] = {card.note()["Front"]: card.memory_state.stability for card in cards}
"""


def german_deck(folder, retention, parameters=(), key="fsrsParams6", options=WITH_PRESETS, more=""):
    """The package, and what Good would make of one of its cards in Anki."""
    anki = Anki(folder / f"anki-{retention}")
    program = f"{DUE_CARDS}\n{more}\nexport({options})"
    told = anki.run(program, retention=retention, parameters=parameters, key=key)["told"]
    return (anki.folder / "deck.apkg").read_bytes(), told


def add(learner, package):
    return imported(learner, package, "a.apkg", subject="German")


def days_after_good(learner, front="Hund"):
    due_at = datetime.fromisoformat(learner.write("review_card", card=front, result="free")["due_at"])
    return (due_at - datetime.now(UTC)).total_seconds() // DAY + 1


@pytest.mark.parametrize(
    ("retention", "parameters", "key"),
    [
        (0.95, [], "fsrsParams6"),
        (0.8, FSRS_6, "fsrsParams6"),
        (0.85, FSRS_5, "fsrsParams5"),
        (0.75, FSRS_4, "fsrsWeights"),
    ],
)
def test_the_next_interval_is_the_same_here_and_back_in_anki(learner, tmp_path, retention, parameters, key):
    package, in_anki = german_deck(tmp_path, retention, parameters, key)
    assert f"retention, {retention:.0%}." in add(learner, package)
    assert days_after_good(learner) == in_anki["days"]

    new_profile = Anki(tmp_path / "new")
    new_profile.take(exported(learner))
    back = new_profile.run(TELL_OF_THE_CARDS)["told"]
    assert back["stability"]["Katze"] == 20
    assert back["stability"]["Hund"] == pytest.approx(in_anki["stability"], rel=0.001)
    assert back["waiting"] == pytest.approx(in_anki, rel=0.001)


def test_without_presets_the_cards_tell_their_retention(learner, tmp_path):
    package, in_anki = german_deck(tmp_path, 0.95, options="")
    assert "retention, 95%" in add(learner, package)
    assert days_after_good(learner) == in_anki["days"]


def test_a_file_without_presets_leaves_the_parameters(learner, tmp_path):
    package, in_anki = german_deck(tmp_path, 0.8, FSRS_6, more="export('bare.apkg')")
    add(learner, package)
    add(learner, (tmp_path / "anki-0.8/bare.apkg").read_bytes())
    assert days_after_good(learner) == in_anki["days"]


def test_a_preset_is_ignored_if_the_deck_was_studied_without_fsrs(learner, tmp_path):
    package, _ = german_deck(tmp_path, 0.8, more="col.db.execute(\"UPDATE cards SET data = '{}'\")")
    assert "retention" not in add(learner, package)


def test_the_learners_own_choice_stands(learner, tmp_path):
    _, in_anki = german_deck(tmp_path, 0.95, FSRS_6)
    learner.write("set_study_goal", subject="German", retention=0.95)
    assert "you chose here, 95%" in add(learner, german_deck(tmp_path, 0.8, FSRS_6)[0])
    assert days_after_good(learner) == in_anki["days"]


def test_invalid_parameters_are_left_out(learner, tmp_path):
    package, in_anki = german_deck(tmp_path, 0.95, more="preset('German', 0.95, [1, 2, 3], 'fsrsWeights')")
    assert "invalid" in add(learner, package)
    assert days_after_good(learner) == in_anki["days"]


def test_the_settings_of_most_cards_are_taken(learner, tmp_path):
    package, _ = german_deck(tmp_path, 0.8, more="add('Basic', 'Maus', 'mouse', deck='Rare'); preset('Rare', 0.97)")
    page = add(learner, package)
    assert "retention, 80%" in page
    assert "other settings in Anki (1)" in page


def test_a_small_deck_does_not_set_how_a_large_subject_is_scheduled(learner, tmp_path):
    learner.write("log_cards", subject="German", cards=cards(*"abc"))
    assert "keeps its own retention" in add(learner, german_deck(tmp_path, 0.7)[0])
    assert days_after_good(learner) == german_deck(tmp_path, 0.9)[1]["days"]


def test_undoing_an_import_takes_its_settings_back(learner, tmp_path):
    package, in_anki = german_deck(tmp_path, 0.95)
    add(learner, package)
    page = add(learner, german_deck(tmp_path, 0.7, more="add('Basic', 'Maus', 'mouse', deck='German')")[0])
    assert "retention, 70%" in page
    learner.write("forget_session", session_id=re.search("import-[0-9a-f]+", page)[0])
    assert days_after_good(learner) == in_anki["days"]


def test_a_merged_subject_is_scheduled_as_most_of_its_cards_were(learner, tmp_path):
    package, in_anki = german_deck(tmp_path, 0.95)
    add(learner, package)
    learner.write("log_cards", subject="Deutsch", cards=cards("a"))
    learner.write("edit_subject", subject="German", merge_into="Deutsch")
    assert days_after_good(learner) == in_anki["days"]


def test_a_hint_goes_out_as_again_and_hard_as_hard(learner, tmp_path):
    learner.write("log_cards", cards=cards("a", "b"))
    learner.write("review_card", card="a", result="with_help")
    learner.write("review_card", card="b", result="hard")
    assert [card["buttons"] for card in Anki(tmp_path / "anki").take(exported(learner))["cards"]] == [[1], [2]]
