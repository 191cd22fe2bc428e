"""Which cards are in focus, session after session."""

from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.study.cards.focus import FocusRules
from deeptutor_mcp.study.model import Card, Schedule
from deeptutor_mcp.study.records import Focus


@given(
    st.lists(st.sampled_from([None, "again", "good", "moved-on"]), max_size=12), st.integers(1, 5), st.integers(0, 8)
)
def test_settling_focus_twice_changes_nothing(kinds, size, sessions):
    cards = {
        str(n): Card(
            id=str(n),
            position=n,
            is_moved_on=kind == "moved-on",
            schedule=Schedule(last_result={"again": "missed", "good": "free"}.get(kind)),
        )
        for n, kind in enumerate(kinds)
    }
    focus = Focus()
    for finished in range(sessions + 1):
        rules = FocusRules(cards, range(1, finished + 1), size)
        focus = rules.settle(focus)
        assert rules.settle(focus) == focus
        assert len(focus.places) <= size
        assert all(kinds[int(place.card)] in (None, "again") for place in focus.places)
        assert all(finished - place.since < 3 for place in focus.places)


def test_in_a_small_deck_a_card_sits_out_one_session():
    focus, sizes = Focus(), []
    for finished in range(6):
        focus = FocusRules({"c": Card(id="c")}, range(1, finished + 1)).settle(focus)
        sizes.append(len(focus.places))
    assert sizes == [1, 1, 1, 0, 1, 1]


def test_shaky_and_new_cards_take_the_places_in_turn():
    shaky = Schedule(last_result="missed")
    cards = {str(n): Card(id=str(n), position=n, schedule=shaky if n > 2 else Schedule()) for n in range(5)}
    focus = FocusRules(cards, [], size=5).settle(Focus())
    assert [place.card for place in focus.places] == ["3", "0", "4", "1", "2"]


def test_wanted_cards_come_first_and_those_without_a_place_are_queued():
    rules = FocusRules({str(n): Card(id=str(n), position=n) for n in range(5)}, [], size=2)
    focus = rules.settle(rules.settle(Focus()), wanted=["4", "3", "2"])
    assert [place.card for place in focus.places] == ["4", "3"]
    assert focus.queued == ["2"]
