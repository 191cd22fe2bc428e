"""Banks of multiple-choice questions, as tables and as text."""

import pytest

from deeptutor_mcp.material.decks.jobs import Sides
from tests.support.decks import sides

GAS = "Which is a noble gas?"
METALS = "Which are metals?"
CARDS = [
    (f"{GAS}\nA. Oxygen\nB. Neon\nC. Chlorine", "B. Neon"),
    (f"{METALS}\nA. Zinc\nB. Sulfur\nC. Iron", "A. Zinc\nC. Iron"),
]


def bank(first_key, second_key, headings="Question,Option A,Option B,Option C,Answer\n"):
    return f'{headings}{GAS},Oxygen,Neon,Chlorine,{first_key}\n{METALS},Zinc,Sulfur,Iron,"{second_key}"\n'


@pytest.mark.parametrize(
    "keys",
    [
        ("B", "AC"),
        ("b)", "a, c"),
        ("Option B", "A and C"),
        ("2", "1,3"),
        ("1", "0;2"),
        ("neon", "Zinc|Iron"),
        ("B. Neon", "Zinc, Iron"),
    ],
)
def test_the_key_may_be_a_letter_a_number_or_the_text(read, keys):
    assert sides(read(bank(*keys))) == CARDS


@pytest.mark.parametrize(
    "headings",
    [
        "",
        "question,a,b,c,correct\n",
        "prompt,opt1,opt2,opt3,Correct ans\n",
        "题目,选项A,选项B,选项C,答案\n",
        "Kysymys,x,y,z,Oikea\n",
    ],
)
def test_the_headings_may_be_unknown_or_missing(read, headings):
    assert sides(read(bank("B", "AC", headings))) == CARDS


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        (
            f"question,options,correctAnswer\n{GAS},Oxygen|Neon|Chlorine,B\n{METALS},A) Zinc;B) Sulfur;C) Iron,AC",
            ".csv",
        ),
        (f"id,Answer,Question,A,B,C\n1,B,{GAS},Oxygen,Neon,Chlorine\n2,AC,{METALS},A. Zinc,B. Sulfur,C. Iron", ".csv"),
        (f'question,answers,correct\n{GAS},"Oxygen,Neon,Chlorine",2\n{METALS},"Zinc,Sulfur,Iron",1 3', ".csv"),
        (f'"{CARDS[0][0]}",B\n"{CARDS[1][0]}",AC', ".csv"),
        (f"Question,C,B,A,Answer\n{GAS},Chlorine,Neon,Oxygen,B\n{METALS},Iron,Sulfur,Zinc,AC", ".csv"),
        (f"{CARDS[0][0]}\nANSWER: B\n\n{CARDS[1][0]}\nANSWER: A, C\n", ".txt"),
        (f"Quiz 3\n\n1. {CARDS[0][0]}\nCorrect answer: Neon\n2. {CARDS[1][0]}\nac", ".txt"),
        (f"{CARDS[0][0]}\nB\n{CARDS[1][0]}\nAC\n".replace("\n", "\n\n"), ".txt"),
        (f"{CARDS[0][0]}\tB\n{CARDS[1][0]}\tAC\n", ".txt"),
    ],
)
def test_other_shapes_of_a_bank(read, text, suffix):
    assert sides(read(text, suffix)) == CARDS


def test_the_columns_between_a_chosen_question_and_its_key_are_the_options(read):
    text = f"Gases,{GAS},A. Oxygen B. Neon C. Chlorine,B\nSolids,{METALS},A. Zinc B. Sulfur C. Iron,AC"
    assert sides(read(text, choices=(Sides(2, 4),))) == CARDS


def test_an_explanation_is_the_example_and_a_topic_is_a_tag(read):
    (card,) = read(
        f"Question,A,B,Answer,Explanation,Topic,Seconds\n{GAS},Oxygen,Neon,B,Full shell.,Gases,30"
    ).deck.cards
    assert card.example == "Full shell."
    assert card.tags == ("Gases",)


def test_a_key_that_names_no_option_is_listed(read):
    outcome = read(bank("B", "AC") + "Which is a liquid?,Water,Iron,,C\nName a halogen.,,,,Iodine\n")
    assert sides(outcome) == [*CARDS, ("Name a halogen.", "Iodine")]
    assert [(each.number, each.reason) for each in outcome.deck.skipped] == [(4, "NO_SUCH_OPTION")]


def test_the_whole_key_decides_whether_a_number_is_a_place_or_an_option(read):
    rows = "Question,A,B,C,Answer\n1 + 1?,3,1,2,{}\n4 + 5?,8,9,7,{}\n"
    assert [back for _, back in sides(read(rows.format(2, 9)))] == ["C. 2", "B. 9"]
    assert [back for _, back in sides(read(rows.format(3, 2)))] == ["C. 2", "B. 9"]


@pytest.mark.parametrize(
    ("text", "back"),
    [
        ("Question,A,B,C,Answer\n1 + 1?,3,1,2,2\n2 + 1?,3,2,1,3\n", "C. 2"),
        (bank("2", "1", "question,a,b,c,correctIndex\n"), "B. Neon"),
        (bank("2", "3", ""), "B. Neon"),
        (bank("Argon", "Tin"), "A. Argon"),
    ],
)
def test_a_key_that_could_mean_two_things_is_shown_first(read, text, back):
    preview = read(text).preview
    assert preview.first_card[1] == back
    assert sides(read(text, choices=(preview.suggested,)))[0] == tuple(preview.first_card)


def test_wrong_answers_are_sorted_in_with_the_right_one(read):
    text = f"question,correct_answer,incorrect1,incorrect2\n{GAS},Neon,Oxygen,Chlorine"
    assert sides(read(text)) == [(f"{GAS}\nA. Chlorine\nB. Neon\nC. Oxygen", "B. Neon")]


def test_a_last_column_of_scores_is_no_key(read):
    text = f"{GAS},Neon,gases,0,0,0\nWhich is a liquid?,Bromine,halogens,0,0,1\nWhich rusts?,Iron,metals,0,0,0"
    assert read(text).deck is None
    assert sides(read(text, choices=(Sides(1, 2),)))[0] == (GAS, "Neon")


def test_a_word_list_with_levels_is_no_bank(read):
    assert read("gehen,ging,gegangen,go,A\nsehen,sah,gesehen,see,B\nlesen,las,gelesen,read,A").preview.first_card == []
