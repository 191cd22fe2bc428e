"""What the learner does to a schedule in Anki comes across, and a file that says nothing of it changes nothing."""

import time
from datetime import date, datetime, timedelta

import pytest

from tests.support.anki import Anki
from tests.support.clock import machine_zone
from tests.support.decks import in_the_worker
from tests.support.material import imported
from tests.support.study import DAY

pytestmark = [pytest.mark.slow, pytest.mark.versioned]

CAPITALS = """
studied(add("Basic", "Kenya", "Nairobi", deck="Capitals")[0], 30, 10, days_ago=(50, 20))
studied(add("Basic", "Ghana", "Accra", deck="Capitals")[0], 30, 10, days_ago=(51, 20))
add("Basic", "Mali", "Bamako", deck="Capitals")
col.sched.suspend_cards(add("Basic", "Togo", "Lomé", deck="Capitals"))
"""
RESET_KENYA = 'col.sched.schedule_cards_as_new(col.find_cards("Kenya"))'
SET_DUE_DATES = 'col.sched.set_due_date(col.find_cards("Ghana or Mali"), "40")'


@pytest.fixture
def anki(tmp_path):
    return Anki(tmp_path / "anki")


@pytest.fixture
def first_package(learner, anki):
    package = anki.package(CAPITALS)
    add(learner, package)
    return package


def add(learner, content, name="a.apkg"):
    return imported(learner, content, name, subject="Capitals")


def all_cards(learner):
    return {card["front"]: card for card in learner.call("list_cards")["cards"]}


def due_in_days(card):
    today = (datetime.now(machine_zone()) - timedelta(hours=4)).date()
    return (date.fromisoformat(card["due"]) - today).days


def test_a_reset_comes_across_once(learner, anki, first_package):
    package = anki.package(RESET_KENYA)
    assert "(updated: 1)" in add(learner, package)
    assert all_cards(learner)["Kenya"]["status"] == "new"

    add(learner, first_package)
    assert all_cards(learner)["Kenya"]["status"] == "new"

    learner.write("review_card", card="Kenya", result="free")
    assert "updated:" not in add(learner, package)
    assert all_cards(learner)["Kenya"]["status"] == "learning"


def test_a_due_date_comes_across_once(learner, anki, first_package):
    package = anki.package(SET_DUE_DATES)
    assert "(updated: 2)" in add(learner, package)
    assert due_in_days(all_cards(learner)["Ghana"]) == 40
    assert due_in_days(all_cards(learner)["Mali"]) == 40
    assert "updated:" not in add(learner, package)


def test_a_due_date_keeps_what_was_learnt_here(learner, anki, first_package):
    learner.write("review_card", card="Ghana", result="missed")
    add(learner, anki.package(SET_DUE_DATES))
    ghana = all_cards(learner)["Ghana"]
    assert due_in_days(ghana) == 40
    assert ghana["status"] == "shaky"


def test_a_later_review_here_goes_before_a_due_date(learner, anki, first_package):
    package = anki.package(SET_DUE_DATES)
    learner.write("review_card", card="Ghana", result="missed")
    add(learner, package)
    assert due_in_days(all_cards(learner)["Ghana"]) == 0


@pytest.mark.parametrize("name", ["bare.apkg", "notes.txt"])
def test_a_file_with_no_scheduling_changes_no_schedule_or_suspension(learner, anki, first_package, name):
    before = all_cards(learner)
    anki.run("""
edit("Togo", "Back", "Lome")
export("bare.apkg", with_scheduling=False)
columns = dict(with_html=True, with_tags=True, with_deck=True, with_notetype=True, with_guid=True)
col.export_note_csv(out_path=os.path.join(sent["folder"], "notes.txt"), limit=None, **columns)
""")
    add(learner, (anki.folder / name).read_bytes(), name)
    before["Togo"]["back"] = "Lome"
    assert all_cards(learner) == before

    add(learner, anki.package('col.sched.unsuspend_cards(col.find_cards("Togo"))'))
    assert learner.call("list_cards", status="suspended")["cards"] == []


def test_resuming_the_last_suspended_card_of_a_new_deck_comes_across(learner, anki):
    add(learner, anki.package('col.sched.suspend_cards(add("Basic", "Togo", "Lomé", deck="Capitals"))'))
    add(learner, anki.package('col.sched.unsuspend_cards(col.find_cards("Togo"))'))
    assert learner.call("list_cards", status="suspended")["cards"] == []


def test_a_suspended_or_buried_card_in_learning_has_its_real_due_date(anki, tmp_path):
    package = anki.package("""
col.crt -= 1000 * DAY
col.close()
col = Collection(col.path)
for kind in (1, 3):
    for queue in (-1, -2, -3):
        for due in (col.sched.today + 2, int(NOW) + 2 * DAY):
            (card,) = add("Basic", f"{kind} {queue} {due}", "back")
            col.db.execute("UPDATE cards SET type = ?, queue = ?, due = ? WHERE id = ?", kind, queue, due, card)
""")
    due_times = [card.progress.due_at for card in in_the_worker(tmp_path, package, ".apkg").deck.cards]
    assert due_times == [pytest.approx(time.time() + 2 * DAY, abs=1.5 * DAY)] * 12
