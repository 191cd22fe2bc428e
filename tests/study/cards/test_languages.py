"""What learning a language needs: going ahead, the other way round, readings, and all subjects at once."""

from datetime import UTC, datetime

import pytest

from tests.support.anki import Anki
from tests.support.clock import machine_zone
from tests.support.material import imported
from tests.support.study import DAY, MISTAKE, cards, fronts


@pytest.fixture
def chat(learner, clock):
    clock.set(datetime(2030, 3, 4, 10, tzinfo=machine_zone()))
    return learner


def answer(chat, **results):
    return [chat.write("review_card", card=card, result=result) for card, result in results.items()]


def asked(chat, **arguments):
    return fronts(chat.call("get_due_cards", **arguments)["cards"])


def sides(chat, **arguments):
    return sorted((each["front"], each["back"]) for each in chat.call("list_cards", **arguments)["cards"])


def learn_three(chat, clock):
    """Three cards that fall due after 8, 1 and 2 days."""
    chat.write("log_cards", subject="Words", cards=cards("strong", "weak", "middling"))
    answer(chat, strong="easy", weak="hard", middling="free")
    clock.advance(DAY)


def test_after_a_break_the_likeliest_cards_come_first(chat, clock):
    learn_three(chat, clock)
    clock.advance(30 * DAY)
    assert asked(chat) == ["strong", "middling", "weak"]


def test_close_to_a_deadline_the_weakest_cards_come_first(chat, clock):
    learn_three(chat, clock)
    clock.advance(30 * DAY)
    chat.write("set_study_goal", deadline="2030-04-14")
    assert asked(chat) == ["weak", "middling", "strong"]


def test_ahead_deals_what_is_due_and_then_the_weakest_each_once_a_day(chat, clock):
    learn_three(chat, clock)
    assert asked(chat) == ["weak"]
    assert chat.call("get_due_cards", ahead=True)["due"]["ahead"] == 2
    assert asked(chat, ahead=True) == ["weak", "middling", "strong"]
    assert fronts(chat.call("show_cards", ahead=True)["cards"]) == ["weak", "middling", "strong"]
    answer(chat, weak="free", middling="free")
    assert asked(chat, ahead=True) == ["strong"]
    clock.advance(DAY)
    assert len(asked(chat, ahead=True)) == 3


def test_a_card_asked_ahead_is_scheduled_by_the_time_that_has_passed(chat, clock):
    learn_three(chat, clock)
    # On its due day, the 12th, a pass would have sent it to 20 April.
    assert answer(chat, strong="free")[0]["due_at"][:10] == "2030-03-18"


def test_ahead_keeps_to_its_tag_and_to_the_limit_on_new_cards(chat, clock):
    learn_three(chat, clock)
    chat.write("log_cards", cards=[{"front": "new", "back": "b", "tags": ["trip"]}])
    chat.write("edit_card", card="strong", tags=["trip"])
    chat.write("set_study_goal", new_cards_per_day=0)
    assert asked(chat, ahead=True, tag="trip") == ["strong"]


def test_a_card_that_the_learner_asks_to_practise_is_counted_and_dealt_once(chat, clock):
    learn_three(chat, clock)
    chat.write("update_focus", practise_next=["strong"])
    assert chat.call("get_due_cards")["due"]["reviews"] == 2
    assert asked(chat) == ["strong", "weak"]
    answer(chat, strong="with_help")
    assert asked(chat) == ["weak"]


def test_missed_and_hinted_cards_are_in_tomorrows_forecast(chat):
    chat.write("log_cards", subject="Words", cards=cards("a", "b", "c"))
    answer(chat, a="missed", b="missed", c="with_help")
    assert chat.call("get_progress")["card_trend"]["due_in_the_coming_week"]["2030-03-05"] == 3
    assert chat.call("get_due_cards")["tomorrow"] == 3


def test_reversed_cards_are_counted_as_they_are_asked(chat):
    chat.write("log_cards", subject="Words", cards=[each | {"reverse": True} for each in cards("a", "b", "c")])
    assert chat.call("get_due_cards")["due"]["new_cards"] == 3
    answer(chat, a="easy", b="easy", c="easy")
    assert chat.call("get_due_cards")["tomorrow"] == 3


@pytest.mark.parametrize(
    ("which", "added"), [({"card": "a"}, ["a"]), ({"tag": "trip"}, ["b"]), ({"subject": "Words"}, ["a", "b"])]
)
def test_reverse_adds_each_card_the_other_way_round_once(chat, which, added):
    chat.write("log_cards", subject="Words", cards=[*cards("a"), {"front": "b", "back": "b means", "tags": ["trip"]}])
    assert chat.write("edit_card", reverse=True, **which)["added"] == len(added)
    assert chat.write("edit_card", reverse=True, **which)["added"] == 0
    assert sides(chat, tag="reverse") == [(f"{front} means", front) for front in added]
    assert asked(chat, tag="reverse") == [f"{front} means" for front in added]
    assert chat.call("get_due_cards")["due"]["new_cards"] == 2


def test_the_reverse_of_a_known_card_does_not_wait_for_the_rest_of_the_deck(chat, clock):
    chat.write("log_cards", subject="Words", cards=cards(*"abcdefghijklmnopqrstuvwxyz"))
    chat.write("edit_card", subject="Words", reverse=True)
    answer(chat, a="easy")
    clock.advance(DAY)
    assert "a means" in asked(chat)


def test_the_reverses_can_be_asked_straight_after_a_round(chat):
    chat.write("log_cards", subject="Words", cards=[*cards("a"), {"front": "b", "back": "b means", "reverse": True}])
    answer(chat, a="free", b="free")
    chat.write("edit_card", subject="Words", reverse=True)
    assert asked(chat) == []
    assert sorted(asked(chat, tag="reverse", ahead=True)) == ["a means", "b means"]
    answer(chat, **{"a means": "free"})
    assert asked(chat, tag="reverse", ahead=True) == ["b means"]


def test_an_empty_round_says_why(chat):
    chat.write("log_cards", subject="Words", cards=cards("a", "b"))
    chat.write("set_study_goal", new_cards_per_day=1)
    answer(chat, a="missed")
    notice = chat.call("get_due_cards", ahead=True)["notice"]
    assert "within ten minutes" in notice
    assert "new_cards_per_day" in notice
    assert "once a day" in notice
    assert chat.call("get_due_cards", tag="trip")["notice"].startswith("No card has the tag 'trip'.")


@pytest.mark.parametrize("zone", ["Europe/London", "America/New_York", "Asia/Tokyo"])
def test_a_trip_keeps_each_due_date(chat, clock, zone):
    clock.set(datetime(2030, 3, 4, 12, tzinfo=UTC))
    chat.write("set_study_goal", subject="Words", timezone="Europe/Madrid")
    chat.write("log_cards", cards=cards("strong", "hinted", "missed"))
    chat.write("log_mistake", **MISTAKE)
    answer(chat, strong="easy", hinted="with_help", missed="missed")
    before = chat.call("list_cards")
    chat.write("set_study_goal", timezone=zone)
    assert chat.call("list_cards") == before
    clock.advance(601)
    assert chat.call("get_due_cards")["due"] == {"reviews": 1, "mistakes": 0, "new_cards": 0}


@pytest.mark.parametrize("zone", ["America/Mexico_City", "Asia/Tokyo"])
def test_undo_after_a_trip_restores_the_due_date(chat, clock, zone):
    clock.set(datetime(2030, 3, 4, 12, tzinfo=UTC))
    chat.write("set_study_goal", subject="Words", timezone="Europe/Madrid")
    chat.write("log_cards", cards=cards("a"))
    answer(chat, a="easy")
    chat.write("set_study_goal", timezone=zone)
    clock.advance(DAY)
    before = chat.call("get_progress")["card_trend"], chat.call("list_cards")
    for undo in (False, True):
        chat.write("review_card", card="a", result="free", for_widget={"answer_id": "slip", "undo": undo})
    assert (chat.call("get_progress")["card_trend"], chat.call("list_cards")) == before


def test_going_ahead_says_why_a_reverse_is_left_for_tomorrow(chat):
    chat.write("log_cards", subject="Words", cards=[{"front": "a", "back": "a means", "reverse": True}])
    answer(chat, a="free")
    reply = chat.call("get_due_cards", ahead=True)
    assert reply["tomorrow"] == 1
    assert "not on the same day as its reverse" in reply["notice"]


def test_the_progress_report_counts_the_last_review_as_due(chat, clock):
    learn_three(chat, clock)
    chat.write("set_study_goal", deadline="2030-03-05")
    assert chat.call("get_progress")["cards"]["due_for_review"] == len(asked(chat)) == 3


def test_a_new_retention_says_that_it_moves_no_due_date(chat, clock):
    learn_three(chat, clock)
    before = chat.call("list_cards")
    assert "No due date has moved" in chat.write("set_study_goal", retention=0.95)["notice"]
    assert chat.call("list_cards") == before


def test_reverse_says_what_it_left_alone(chat):
    notes = [{"front": "uno", "back": "one", "reverse": True}, {"front": "{{c1::Lima}} is in Peru"}, *cards("a")]
    ids = [each["id"] for each in chat.write("log_cards", subject="Words", cards=notes)["added"]]
    ids.append(chat.write("log_mistake", **MISTAKE)["entry_id"])
    receipt = chat.write("edit_card", cards=ids, reverse=True)
    assert [receipt[name] for name in ("added", "had_a_reverse", "not_reversible")] == [1, 2, 2]


@pytest.mark.parametrize("arguments", [{}, {"card": "a", "back": "new"}, {"card": "a", "delete": True}])
def test_reverse_neither_guesses_a_subject_nor_goes_with_other_changes(chat, arguments):
    chat.write("log_cards", subject="Words", cards=cards("a"))
    assert "Nothing was changed" in chat.error("edit_card", reverse=True, confirm=True, **arguments)["message"]
    assert sides(chat) == [("a", "a means")]


def test_two_words_with_one_meaning_get_reverses_that_can_be_told_apart(chat):
    chat.write("log_cards", subject="Words", cards=[{"front": word, "back": "blue"} for word in ("青", "青い")])
    chat.write("log_cards", cards=[{"front": word, "back": "to begin"} for word in ("empezar", "comenzar")])
    chat.write("edit_card", subject="Words", reverse=True)
    reverses = chat.call("get_due_cards", tag="reverse", show_answers=True)["cards"]
    hints = {each["back"]: each.get("not_meant") for each in reverses}
    assert hints["empezar"] == "comenzar"
    assert hints["comenzar"] == "empezar"


def test_an_example_on_the_back_does_not_give_the_reverses_answer_away(chat, tmp_path):
    anki = Anki(tmp_path / "anki")
    imported(chat, anki.package('add("Basic", "Hund", "dog<br>Der Hund bellt.")'), "a.apkg", subject="Words")
    chat.write("edit_card", subject="Words", reverse=True)
    (reverse,) = chat.call("get_due_cards", tag="reverse", show_answers=True)["cards"]
    assert [reverse[name] for name in ("front", "back", "example")] == ["dog", "Hund", "Der Hund bellt."]
    # The note's file changes neither card when it comes again.
    imported(chat, anki.package(""), "a.apkg", subject="Words")
    assert sides(chat) == [("Hund", "dog Der Hund bellt."), ("dog", "Hund")]


def test_a_correction_reaches_the_cards_reverse(chat):
    chat.write("log_cards", subject="Words", cards=[{"front": "el gato", "back": "the cta", "reverse": True}])
    assert "reworded too" in chat.write("edit_card", card="el gato", back="the cat")["notice"]
    assert sides(chat) == [("el gato", "the cat"), ("the cat", "el gato")]


@pytest.mark.parametrize(
    ("card", "said"),
    [
        ({"front": "会う", "back": "to meet", "example": "あう"}, "あう"),
        ({"front": "会う", "back": "to meet", "example": "あう"}, "アウ"),
        ({"front": "行く", "back": "to go", "example": "Reading: いく; ゆく"}, "ゆく"),
        ({"front": "会う", "back": "あう\nto meet"}, "あう"),
        ({"front": "会う", "back": "to meet (あう)"}, "あう"),
        ({"front": "会[あ]う", "back": "to meet"}, "あう"),
        ({"front": "<ruby>会<rt>あ</rt></ruby>う", "back": "to meet"}, "あう"),
        ({"front": "<ruby>会<rt>あ</rt></ruby>う", "back": "to meet"}, "会う"),
        ({"front": "⟦会《あ》⟧う", "back": "to meet"}, "あう"),
        ({"front": "⟦会《あ》⟧う", "back": "to meet"}, "会う"),
        ({"front": "⟦red: 会⟧う", "back": "⟦会《あ》⟧う\nto meet"}, "あう"),
        ({"front": "der ⟦underlined: Apf⟧el", "back": "apple"}, "Apfel"),
        ({"front": "你好", "back": "nǐ hǎo - hello"}, "nihao"),
        ({"front": "спасибо", "back": "thanks", "example": "spasibo"}, "Spasibo"),
    ],
)
def test_a_spoken_word_finds_its_card_by_its_reading(chat, card, said):
    other = {"front": "青", "back": "blue", "example": "あお\nはい、あうのは青です。"}
    _, wanted = chat.write("log_cards", subject="Words", cards=[other, card])["added"]
    assert chat.write("review_card", card=said, result="free")["id"] == wanted["id"]


def test_a_reading_that_two_cards_share_is_asked_about_unless_its_tone_decides(chat):
    readings = {"会う": "あう", "合う": "あう", "妈": "mā", "马": "mǎ"}
    words = [{"front": front, "back": f"{front} means", "example": reading} for front, reading in readings.items()]
    chat.write("log_cards", subject="Words", cards=words)
    message = chat.error("review_card", card="あう", result="free", confirm=True)["message"]
    assert "会う" in message
    assert "合う" in message
    assert chat.write("review_card", card="mǎ", result="free")["front"] == "马"


def test_cards_are_listed_across_the_subjects_that_are_not_archived(chat):
    for subject in ("French", "German", "Latin"):
        chat.write("log_cards", subject=subject, cards=cards(f"{subject} word"))
    chat.write("edit_subject", subject="Latin", archived=True)
    listed = chat.call("list_cards", all_subjects=True, query="word")
    assert [each["subject"] for each in listed["cards"]] == ["German", "French"]
    assert "subject" not in listed
