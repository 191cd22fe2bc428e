"""`learner assign` keeps learners in step with the owner's subject, against the real DeepTutor."""

import re
import sqlite3
from contextlib import ExitStack, closing

import pytest
from fsrs.scheduler import DEFAULT_PARAMETERS

from deeptutor_mcp.state.learners import learners_with_a_ledger
from tests.support.anki import Anki
from tests.support.client import over_http
from tests.support.deeptutor import unique
from tests.support.material import exported, imported
from tests.support.released import THIRD, earlier_command, earlier_service
from tests.support.study import DAY, cards

pytestmark = pytest.mark.slow


@pytest.fixture
def ana(household):
    """A learner who was given two cards, and has reviewed one. `ana.assign()` returns what the command says of her."""
    household.write("log_cards", subject=household.subject, cards=cards("uno", "dos"))
    learner = household.add(unique("ana"))
    learner.assign = lambda subject=household.subject: household.run("assign", subject, learner.name).split(": ", 1)[1]
    learner.assign()
    learner.write("review_card", card="uno", result="missed")
    return learner


def statuses(client, **arguments):
    return {card["front"]: card["status"] for card in client.call("list_cards", **arguments)["cards"]}


def edit(teacher, card, **change):
    teacher.write("edit_card", subject=teacher.subject, card=card, **change)


def test_a_renamed_subject_is_followed_and_its_old_name_can_be_used_again(household, ana, manage):
    name = unique("Renamed")
    household.write("edit_subject", subject=household.subject, name=name)
    household.write("edit_subject", subject=name, clear=["aliases"])
    household.write("log_cards", subject=household.subject, cards=cards("otro"))
    household.run("assign", household.subject, ana.name, fails=True)
    assert "Assign that first" in manage.remarks
    assert ana.assign(name) == f"nothing new. Their subject is now called {name!r}."
    assert ana.call("start_session")["subject"] == name
    ana.assign()
    assert statuses(ana, subject=name) == {"uno": "shaky", "dos": "new"}
    assert statuses(ana, subject=household.subject) == {"otro": "new"}


def test_the_learners_own_name_for_it_stays(household, ana):
    ana.write("edit_subject", subject=household.subject, name="Mine")
    ana.write("edit_subject", subject="Mine", clear=["aliases"], archived=True)
    household.write("log_cards", subject=household.subject, cards=cards("tres"))
    assert re.fullmatch(
        "1 card added. They call it .Mine.. They have archived it, so none of it is asked.", ana.assign()
    )


def test_deleted_and_suspended_cards_are_withdrawn_and_come_back_with_their_progress(household, ana):
    ana.write("log_cards", cards=cards("mine"))
    household.write("log_cards", subject=household.subject, cards=cards("mine"))
    assert ana.assign() == "nothing new."
    edit(household, "uno", suspended=True)
    edit(household, "dos", delete=True)
    edit(household, "mine", delete=True)
    assert ana.assign() == "2 cards withdrawn to their bin."
    assert statuses(ana) == {"mine": "new"}
    assert statuses(ana, status="deleted").keys() == {"uno", "dos"}
    assert ana.assign() == "nothing new."

    edit(household, "uno", suspended=False)
    assert ana.assign() == "1 card brought back."
    assert statuses(ana) == {"mine": "new", "uno": "shaky"}


def test_after_the_bin_is_emptied_a_withdrawn_card_can_return_and_a_deleted_one_cannot(household, ana, clock, state):
    ana.write("edit_card", card="dos", delete=True)
    edit(household, "uno", suspended=True)
    ana.assign()
    clock.advance(31 * DAY)
    ana.call("start_session")
    (ledger,) = (each.ledger_path for each in learners_with_a_ledger(state) if each.user != "owner")
    with closing(sqlite3.connect(ledger)) as db:
        assert db.execute("SELECT front FROM items").fetchall() == []
    edit(household, "uno", suspended=False)
    edit(household, "dos", front="dos, reworded")
    assert ana.assign() == "1 card added."
    assert statuses(ana) == {"uno": "new"}


def test_a_card_that_the_owner_moves_or_makes_anew_keeps_its_progress(household, ana):
    edit(household, "uno", delete=True)
    household.write("log_cards", subject=household.subject, cards=cards("uno"))
    assert ana.assign() == "nothing new."
    other = unique("Verbs")
    household.write("set_study_goal", subject=other, goal="Talk")
    edit(household, "uno", move_to=other)
    ana.assign()
    ana.assign(other)
    assert statuses(ana, subject=other) == {"uno": "shaky"}
    assert statuses(ana, subject=household.subject) == {"dos": "new"}


@pytest.mark.exhaustive
def test_what_release_0_3_assigned_is_followed(serve, manage, owner, state, tmp_path):
    first_name = unique("Spanish")
    second_name = unique("Español")
    last_name = unique("Castellano")
    name = unique("ana")

    def earlier(*arguments):
        return earlier_command(tmp_path / "release", state, THIRD, *arguments, **owner)

    teachers_key = earlier("rotate")
    key = re.search(r"Key: +(\S+)", earlier("learner", "add", name))[1]
    with earlier_service(tmp_path / "release", state, THIRD, **owner) as service, ExitStack() as stack:
        teacher = stack.enter_context(over_http(f"{service.url}/mcp", teachers_key))
        ana = stack.enter_context(over_http(f"{service.url}/mcp", key))
        teacher.write("log_cards", subject=first_name, cards=cards("uno", "dos", "wrong"))
        earlier("learner", "assign", first_name, name)
        ana.write("review_card", card="uno", result="missed")
        ana.write("log_cards", cards=cards("mine"))
        teacher.write("edit_subject", subject=first_name, name=second_name)
        earlier("learner", "assign", second_name, name)
        teacher.write("edit_subject", subject=second_name, name=last_name)
        teacher.write("edit_subject", subject=last_name, clear=["aliases"])
        teacher.write("edit_card", subject=last_name, card="wrong", delete=True)

    with over_http(f"{serve(**owner).base_url}/mcp", key) as ana:
        said = manage("learner", "assign", last_name, name, **owner)
        assert said == f"{name}: 2 cards withdrawn to their bin. Their subject is now called {last_name!r}."
        assert ana.call("start_session")["subject"] == last_name
        assert statuses(ana) == {"uno": "shaky", "dos": "new", "mine": "new"}


def test_a_learner_gets_a_decks_retention_but_not_the_owners_parameters(household, tmp_path):
    program = 'add("Basic", "uno", "one", deck="Words"); preset("Words", 0.8, [0.5] * 21)'
    package = Anki(tmp_path / "owners").package(program, "with_deck_configs=True")
    imported(household, package, "a.apkg", subject=household.subject)
    learner = household.add(unique("ana"))
    household.run("assign", household.subject, learner.name)
    anki = Anki(tmp_path / "learners")
    anki.take(exported(learner))
    preset = anki.run("told = col.decks.config_dict_for_deck_id(col.decks.id('Words'))")["told"]
    assert preset["desiredRetention"] == 0.8
    assert preset["fsrsParams6"] == list(DEFAULT_PARAMETERS)


def test_the_owner_is_told_of_a_correction_that_a_learners_later_edit_keeps_out(household, ana):
    edit(household, "uno", back="corrected")
    ana.write("edit_card", card="uno", example="my note")
    assert ana.assign() == "nothing new. They edited 1 card after you did, and keep their own wording, as in 'uno'."
    edit(household, "uno", back="corrected again")
    assert ana.assign() == "1 card updated."


def test_a_mistyped_name_is_answered_with_the_learners_names(household, ana):
    refusal = household.run("assign", household.subject, ana.name.upper(), fails=True)
    assert refusal.endswith(f"The learners are: {ana.name}.")
