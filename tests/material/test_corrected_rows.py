"""A table that is added again with changes, and cards that are added both ways."""

import pytest

from tests.support.material import upload, words_of

KEPT = "el perro\tthe dog\nla vaca\tthe cow\n"


@pytest.fixture
def add(learner):
    return lambda text, **options: learner.write("add_material", subject="Words", text=text, kind="cards", **options)


def cards_of(learner):
    return {(card["front"], card["back"]): card for card in learner.call("list_cards", subject="Words")["cards"]}


def test_a_corrected_back_keeps_the_card_and_its_history(learner, add):
    add(f"el gato\tthe cta\n{KEPT}")
    learner.write("review_card", card="el gato", result="free")
    before = cards_of(learner)["el gato", "the cta"]
    receipt = add(f"el gato\tthe cat\n{KEPT}el pez\tthe fish")
    assert receipt["corrected"] == [{"id": before["id"], "front": "el gato", "old_back": "the cta", "back": "the cat"}]
    assert receipt["added"] == 1
    assert receipt["updated"] == 1
    assert cards_of(learner)["el gato", "the cat"] == before | {"back": "the cat"}
    add(f"el gato\tthe tomcat\n{KEPT}el pez\tthe fishes")
    assert {back for _, back in cards_of(learner)} == {"the tomcat", "the dog", "the cow", "the fishes"}


def test_a_corrected_example_replaces_the_old_one(learner, add):
    rows = "word\tmeaning\texample\nel gato\tthe cat\t{}\nel pez\tthe fish\tEl pez nada."
    add(rows.format("El gato deurme."))
    assert add(rows.format("El gato duerme."))["updated"] == 1
    assert learner.call("get_due_cards", subject="Words", show_answers=True)["cards"][0]["example"] == "El gato duerme."


@pytest.mark.parametrize(
    ("first", "second", "earlier", "new"),
    [
        (f"el gatto\tthe cat\n{KEPT}", f"el gato\tthe cat\n{KEPT}", ("el gatto", "the cat"), ("el gato", "the cat")),
        (
            f"banco\tbank\nbanco\tbnech\n{KEPT}",
            f"banco\tbank\nbanco\tbench\n{KEPT}",
            ("banco", "bnech"),
            ("banco", "bench"),
        ),
        (f"banco\tbank\nel pez\tfish\n{KEPT}", "banco\tbench\nel pez\tfish", ("banco", "bank"), ("banco", "bench")),
    ],
    ids=["a changed front", "a front that is not unique", "another lesson"],
)
def test_in_doubt_both_cards_are_kept_and_the_learner_is_asked(learner, add, first, second, earlier, new):
    add(first)
    receipt = add(second)
    (pair,) = receipt["possible_corrections"]
    assert pair["earlier_id"] == cards_of(learner)[earlier]["id"]
    assert pair["new_id"] == cards_of(learner)[new]["id"]
    assert "Ask the learner" in receipt["notice"]
    learner.write("edit_card", card=pair["new_id"], delete=True)
    learner.write("edit_card", card=pair["earlier_id"], front=new[0], back=new[1])
    assert add(f"{second}\n\n")["added"] == 0


def test_the_learners_own_edit_is_not_overwritten(learner, add):
    add(f"el gato\tthe cat\n{KEPT}")
    learner.write("edit_card", card="el gato", back="the cat (male)")
    assert len(add(f"{KEPT}el gato\tthe tomcat")["possible_corrections"]) == 1
    assert ("el gato", "the cat (male)") in cards_of(learner)


@pytest.mark.parametrize("edit", [{"back": "the cat (male)"}, {"front": "gato"}])
def test_the_old_row_of_a_reworded_card_does_not_come_back(learner, add, edit):
    add(f"el gato\tthe cat\n{KEPT}")
    learner.write("edit_card", card="el gato", **edit)
    before = cards_of(learner)
    assert add(f"{KEPT}el gato\tthe cat")["already_there"] == 3
    assert cards_of(learner) == before


def test_another_lesson_may_have_the_old_wording_of_a_card(learner, add):
    add(f"banco\tbank\n{KEPT}")
    learner.write("edit_card", card="banco", back="bench")
    assert add("banco\tbank\nel pez\tthe fish")["added"] == 2


def test_a_file_can_take_its_own_correction_back(learner, add):
    add(f"el gato\tthe cat\n{KEPT}")
    add(f"el gato\tthe tomcat\n{KEPT}")
    add(f"el gato\tthe cat\n{KEPT}")
    assert {back for _, back in cards_of(learner)} == {"the cat", "the dog", "the cow"}


def test_a_second_meaning_beside_the_first_raises_no_question(add):
    add(f"banco\tbank\n{KEPT}")
    assert "possible_corrections" not in add(f"banco\tbank\nbanco\tbench\n{KEPT}")


def test_the_page_and_the_briefing_tell_of_corrections(learner, add):
    add(f"el gato\tthe cta\nel pes\tthe fish\n{KEPT}")
    page = words_of(upload(learner, f"el gato\tthe cat\nel pez\tthe fish\n{KEPT}".encode(), "a.tsv", subject="Words"))
    assert "el gato : the cta → the cat" in page
    assert "Earlier: el pes = the fish New: el pez = the fish" in page
    assert "import_id" in learner.call("start_session")["added_material"][0]["message"]


def test_the_receipt_accounts_for_every_row(add):
    add(KEPT)
    receipt = add(f"Week 3\nword\tmeaning\texample\n{KEPT}ir\tgo\tVoy.\nir\tgo\tVas.\nir\tgo\nser\t")
    counts = {name: receipt[name] for name in ("rows", "heading_rows", "added", "merged", "already_there")}
    assert counts == {"rows": 8, "heading_rows": 1, "added": 1, "merged": 1, "already_there": 2}
    assert [each["note"] for each in receipt["skipped"]] == [1, 7, 8]


def test_cards_that_differ_only_in_case_are_added_and_reviewed_apart(learner):
    cards = [{"front": front, "back": "a symbol"} for front in ("CO", "Co")]
    added = learner.write("log_cards", subject="Words", cards=cards)["added"]
    assert [learner.write("review_card", card=each["front"], result="free")["id"] for each in added] == [
        each["id"] for each in added
    ]
    assert len(added) == 2
    assert "could mean" in learner.error("review_card", card="co", result="free", confirm=True)["message"]


def test_reverse_adds_each_card_the_other_way_round_once(learner, add):
    add(KEPT)
    receipt = add(f"{KEPT}{{{{c1::Lima}}}} is in Peru.", reverse=True)
    assert receipt["added"] == 3
    assert {("the dog", "el perro"), ("the cow", "la vaca")} < set(cards_of(learner))
    learner.write("edit_card", card="the cow", delete=True)
    again = add(f"{KEPT}\n", reverse=True)
    assert again["added"] == 0
    assert again["stayed_deleted"] == 1


def test_a_link_adds_reverse_cards_and_an_undo_removes_them(learner):
    assert "Cards added: 4" in words_of(upload(learner, KEPT.encode(), "a.tsv", subject="Words", reverse=True))
    learner.write("forget_session", session_id=learner.call("start_session")["added_material"][0]["import_id"])
    assert cards_of(learner) == {}


def test_undoing_an_import_keeps_the_reverses_that_a_later_one_wants(learner, add):
    first = add(KEPT, reverse=True)
    add(f"{KEPT}el pez\tthe fish", reverse=True)
    learner.write("forget_session", session_id=first["import_id"])
    assert len(cards_of(learner)) == 6


def test_reverse_says_that_a_text_is_cards_and_can_come_with_the_columns(learner, add):
    assert learner.write("add_material", subject="Words", text=KEPT, reverse=True)["added"] == 4
    import_id = add("sol*sun\nmar*sea")["import_id"]
    assert (
        learner.write("add_material", import_id=import_id, columns={"front": 1, "back": 2}, reverse=True)["added"] == 4
    )


def test_a_multiple_choice_card_has_no_reverse(add):
    assert add("Which is red?\nA. Mars\nB. Venus\nAnswer: A", reverse=True)["added"] == 1


def test_the_same_file_can_be_sent_again_for_its_reverse_cards(add):
    add(KEPT)
    assert add(KEPT, reverse=True)["added"] == 2


@pytest.mark.parametrize("reverse", [True, False])
def test_a_correction_reaches_the_reverse_card(learner, add, reverse):
    add(f"el gato\tthe cta\n{KEPT}", reverse=True)
    assert add(f"el gato\tthe cat\n{KEPT}", reverse=reverse)["added"] == 0
    assert {sides for sides in cards_of(learner) if "el gato" in sides} == {
        ("el gato", "the cat"),
        ("the cat", "el gato"),
    }


def test_a_pasted_note_from_obsidian_gives_the_reverse_cards_that_it_asks_for(learner):
    learner.write("add_material", subject="Words", text="#flashcards\nsun::sol\nriver:::río")
    assert set(cards_of(learner)) == {("sun", "sol"), ("river", "río"), ("río", "river")}
