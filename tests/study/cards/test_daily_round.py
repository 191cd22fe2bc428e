"""Reviewing by voice and text: saying a word, finding a card, mending many, and finishing the day."""

import random
from collections import Counter
from datetime import datetime

import pytest

from tests.support.anki import Anki
from tests.support.clock import machine_zone
from tests.support.material import imported
from tests.support.study import DAY, FINISH, MISTAKE, cards, fronts

WORDS = {
    "der Apfel, -Ä": "apple",
    "(sich) anziehen": "to get dressed",
    "el perro": "the dog",
    "der Zug, -ü, e": "train",
    "der Zug fährt ab": "the train leaves",
    "schön": "beautiful",
    "苹果 (píngguǒ)": "apple in Chinese",
    "2 + 2 + 2": "6",
    "C++": "a language",
}


@pytest.fixture
def chat(learner, clock):
    clock.set(datetime.fromtimestamp(clock.time() + DAY, machine_zone()).replace(hour=10))
    return learner.another("chat", tools=["study"])


def add_words(chat, words=WORDS, **options):
    listed = [{"front": front, "back": back} for front, back in words.items()]
    return {
        each["front"]: each["id"]
        for each in chat.write("log_cards", cards=listed, **{"subject": "Words"} | options)["added"]
    }


def listed(chat, **arguments):
    return fronts(chat.call("list_cards", **arguments)["cards"])


def test_a_word_as_it_is_said_finds_its_card_or_the_nearest(chat):
    other = add_words(chat, {"la mesa": "table"}, subject="Spanish")
    ids = add_words(chat)
    said = {"Apfel": 0, "der apfel": 0, "Äpfel": 0, "anziehen": 1, "sich anziehen": 1, "Perro.": 2, "苹果": 6}
    for words, place in said.items():
        assert chat.write("review_card", card=words, result="free")["front"] == list(WORDS)[place]
    near = {"Zug": "der Zug fährt ab", "schon": "schön", "el pero": "el perro", "2 + 2": "2 + 2 + 2", "dog": "el perro"}
    for words, front in near.items():
        message = chat.error("review_card", card=words, result="free", confirm=True)["message"]
        assert f"(id:{ids[front]})" in message
        assert "add it" not in message
    assert (
        f"(id:{other['la mesa']}) = 'table' in 'Spanish'"
        in chat.error("review_card", card="la mesa", result="free", confirm=True)["message"]
    )
    assert "add it first" in chat.error("review_card", card="Kühlschrank", result="free", confirm=True)["message"]
    assert chat.error("review_card", card="C", result="free", confirm=True)["code"] == "NOT_FOUND"
    assert f"id:{ids['el perro']}" in chat.error("edit_card", card="perro", delete=True, confirm=True)["message"]
    results = [{"card": "anziehen", "result": "missed"}, {"card": "Zug", "result": "free"}]
    assert (
        f"id:{ids['der Zug, -ü, e']}"
        in chat.error("finish_session", **FINISH, card_results=results, confirm=True)["message"]
    )
    assert listed(chat, status="shaky") == ["(sich) anziehen"]


def test_a_near_twin_is_pointed_out(chat):
    ids = add_words(chat)
    new = [{"front": "perro", "back": "dog"}, {"front": "el gato", "back": "the cat"}, {"front": "Zug", "back": "move"}]
    added = chat.write("log_cards", cards=new)["added"]
    assert [each.get("near_twin") for each in added] == [{"id": ids["el perro"], "front": "el perro"}, None, None]


def test_listing_and_what_keeps_being_forgotten(chat, clock):
    add_words(chat)
    chat.write("log_mistake", **MISTAKE)
    for day in range(4):
        for word in ("el perro", "schön")[: 2 - day // 2]:
            chat.write("review_card", card=word, result="missed")
        clock.advance(DAY)
    worst = chat.call("list_cards", sort="most_missed")["cards"]
    assert [(each["front"], each["lapses"]) for each in worst] == [
        ("el perro", 4),
        ("schön", 2),
        (MISTAKE["question"], 0),
    ]
    assert fronts(chat.call("start_session")["missed_again_and_again"]) == ["el perro"]
    assert listed(chat, sort="due", limit=2) == [MISTAKE["question"], "schön"]
    assert listed(chat, query="APPLE chinese") == ["苹果 (píngguǒ)"]
    assert listed(chat, query="%") == []
    assert listed(chat, status="mistake") == [MISTAKE["question"]]
    assert fronts(chat.call("list_cards", query="anzihen")["nearest"]) == ["(sich) anziehen"]
    pages = [chat.call("list_cards", limit=4, offset=offset) for offset in (0, 4, 8)]
    assert [each.get("next_offset") for each in pages] == [4, 8, None]
    assert len({each["id"] for page in pages for each in page["cards"]}) == 10


def test_many_cards_are_mended_in_one_call_and_a_deletion_is_undone(chat, clock):
    ids = list(add_words(chat).values())
    chat.write("review_card", card=ids[0], result="free")
    for changed in (3, 0):
        assert chat.write("edit_card", cards=ids[:3], tags=["week 1"])["changed"] == changed
    chat.write("edit_card", tag="Week_1", suspended=True)
    assert [chat.call("get_progress")["cards"][name] for name in ("total", "new", "suspended")] == [9, 6, 3]
    assert [each["suspended"] for each in chat.call("list_cards", tag="week 1")["cards"]] == [True] * 3
    assert chat.error("edit_card", cards=[ids[0], "999999"], delete=True, confirm=True)["code"] == "NOT_FOUND"
    assert chat.error("edit_card", cards=ids[:2], back="same", confirm=True)["field"] == "back"
    assert [chat.write("edit_card", tag="week 1", delete=True)["changed"] for _ in range(2)] == [3, 0]
    assert len(listed(chat)) == 6
    assert len(listed(chat, status="deleted")) == 3
    clock.advance(29 * DAY)
    assert [chat.write("edit_card", card="Apfel", restore=True)["changed"] for _ in range(2)] == [1, 0]
    chat.write("edit_card", tag="week 1", suspended=False, move_to="Fruit")
    (back,) = chat.call("list_cards", subject="Fruit")["cards"]
    assert back["front"] == "der Apfel, -Ä"
    assert back["status"] == "learning"
    assert len(listed(chat, subject="Words")) == 6
    assert chat.write("review_card", card=ids[0], result="free")["counted"]
    clock.advance(2 * DAY)
    assert chat.error("edit_card", cards=[ids[1]], restore=True, confirm=True)["code"] == "NOT_FOUND"


def test_what_forget_session_erases_cannot_be_brought_back(chat):
    session = chat.call("start_session", subject="Words")["session_id"]
    ids = add_words(chat, session_id=session)
    chat.write("edit_card", card=ids["C++"], delete=True)
    chat.write("forget_session", session_id=session)
    assert listed(chat, subject="Words", status="deleted") == []


def test_limit_is_the_whole_round_and_reviews_come_first_after_a_break(chat, clock):
    old = [f"old {number}" for number in range(8)]
    chat.write("log_cards", subject="Words", cards=cards(*old))
    chat.write(
        "finish_session", **FINISH, card_results=[{"card": each, "result": "free"} for each in old], mistakes=[MISTAKE]
    )
    chat.write("log_cards", cards=cards("new 1", "new 2"))
    clock.advance(20 * DAY)
    for everywhere in (False, True):
        due = chat.call("get_due_cards", limit=5, all_subjects=everywhere)
        assert fronts(due["cards"]) == old[:4]
        assert len(due["mistakes"]) == 1
    assert fronts(chat.call("get_due_cards", limit=10)["cards"]) == [*old, "new 1"]
    assert [fronts(chat.call("start_session")["plan"][name]) for name in ("focus", "new")] == [[], []]


def test_two_cards_of_one_note_are_asked_on_different_days(chat, clock):
    notes = [{"front": "uno", "back": "one", "reverse": True}, {"front": "{{c1::Lima}} is in {{c2::Peru}}"}]
    chat.write(
        "log_cards", subject="Words", cards=[*notes, {"front": "dos", "back": "two"}, {"front": "two", "back": "dos"}]
    )
    for expected in (["uno", "[…] is in Peru", "dos"], ["one", "Lima is in […]", "two"]):
        asked = chat.call("get_due_cards")["cards"]
        assert fronts(asked) == expected
        for card in asked:
            chat.write("review_card", card=card["id"], result="easy")
        after = chat.call("get_due_cards")
        assert after["cards"] == []
        assert after["due"]["new_cards"] == 0
        clock.advance(DAY)


def test_the_reverse_of_a_card_that_was_asked_today_waits_although_it_is_added_later(chat, clock):
    chat.write("log_cards", subject="Words", cards=[{"front": "dos", "back": "two"}])
    chat.write("review_card", card="dos", result="easy")
    chat.write("log_cards", cards=[{"front": "two", "back": "dos"}])
    assert chat.call("get_due_cards")["cards"] == []
    clock.advance(DAY)
    assert fronts(chat.call("get_due_cards")["cards"]) == ["two"]


def test_the_reverse_of_a_card_that_was_asked_in_anki_today_waits(learner, tmp_path):
    package = Anki(tmp_path / "anki").package('add("Basic (and reversed card)", "dos", "two"); answer("card:1", 4)')
    imported(learner, package, "deck.apkg", subject="Words")
    assert listed(learner, subject="Words", status="new") == ["two"]
    assert learner.call("get_due_cards", subject="Words")["cards"] == []


def test_a_formula_is_the_same_card_however_its_maths_is_marked(chat):
    ids = add_words(chat, {"$x^2$": "$2x$", "other": "word"})
    assert add_words(chat, {r"\(x^2\)": r"\(2x\)"}) == {}
    refusal = chat.error("edit_card", card=ids["other"], front=r"\(x^2\)", back="$2x$", confirm=True)
    assert "has that card already" in refusal["message"]


def test_a_new_measure_is_told_of_similar_ones(chat):
    chat.write("log_benchmark", subject="Words", measures=[{"name": "Reading speed", "value": 90}])
    measures = [{"name": name, "value": 1} for name in ("speed (wpm)", "reading speed", "Listening")]
    assert chat.write("log_benchmark", measures=measures)["similar_measures"] == {"speed (wpm)": ["Reading speed"]}


def test_a_fortnight_by_voice(chat, clock):
    """Each word is said without its article, and every fifth reply is lost, so that its call is sent again."""
    nouns = "Apfel Birne Tisch Stuhl Fenster Lampe Garten Wolke Brücke Schule Straße Kirche".split()  # noqa: SIM905
    add_words(chat, {f"das {noun}, -n": f"meaning {place}" for place, noun in enumerate(nouns)})
    chat.write("set_study_goal", new_cards_per_day=3)
    chance, misses, due_results, seen = random.Random(7), Counter(), [], set()
    for day in range(14):
        session, seen_today = chat.call("start_session")["session_id"], set()
        while asked := chat.call("get_due_cards", limit=4, session_id=session)["cards"]:
            for card in asked:
                noun = card["front"].split()[1].rstrip(",")
                result = "missed" if noun == "Birne" or chance.random() < 0.15 else "free"
                for _ in range(1 + (chance.random() < 0.2)):
                    assert chat.write("review_card", card=noun, result=result, session_id=session)["id"] == card["id"]
                misses[card["front"]] += result == "missed"
                due_results += [result] if noun in seen and noun not in seen_today else []
                seen_today.add(noun)
                seen.add(noun)
        assert len(seen) == min(12, 3 * (day + 1))
        clock.advance(DAY)
    everything = chat.call("list_cards", sort="most_missed")["cards"]
    assert {each["front"]: each["lapses"] for each in everything} == +misses
    assert fronts(chat.call("start_session")["missed_again_and_again"]) == ["das Birne, -n"]
    trend = chat.call("get_progress")["card_trend"]
    totals = [sum(week[name] for week in trend["recall_by_week"]) for name in ("reviews", "recalled")]
    assert totals == [len(due_results), due_results.count("free")]
    lines = chat.call("list_cards")["cards"]
    assert trend["cards_known"] == sum(each["status"] in ("learning", "secure") for each in lines)
    # What is left of today's cards waits for tomorrow.
    week = trend["due_in_the_coming_week"]
    assert week == {day: sum(max(each["due"], min(week)) == day for each in lines) for day in week}
    clock.advance(400 * DAY)
    assert chat.call("get_progress")["card_trend"]["cards_known"] == 0


def test_a_card_is_found_by_its_example_with_all_tags_and_a_second_meaning_is_pointed_out(chat):
    tags = list("abcdefg")
    chat.write("log_cards", cards=[{"front": "洗う", "back": "to wash", "example": "あらう", "tags": tags}])
    assert [each["tags"] for each in chat.call("list_cards", query="あらう")["cards"]] == [tags]
    reply = chat.write("add_material", kind="cards", text="洗う\tto wash (hands)\n猫\tcat")
    assert "New cards that may correct an earlier one: 1." in reply["notice"]
