"""An export that is added again changes nothing in its own subject, and gives another subject the same things."""

import csv
import io

import pytest

from deeptutor_mcp.text.superscripts import without_sup_and_sub_tags
from tests.support.anki import Anki
from tests.support.decks import PICTURE
from tests.support.material import imported, linked
from tests.support.study import DAY, MISTAKE

FROM_ANKI = r"""
col.media.write_data("map.png", bytes.fromhex(sent["picture"]))
studied(add("Basic", "alt", "old", tags=["a1"], deck="German::Some adjectives")[0], 365, 2, days_ago=(600, 363))
studied(add("Basic", "dort", "there")[0], 30, 10)
add("Basic (and reversed card)", "Hund", "dog $5 or $x$", deck="German")
add("Cloze", "{{c1::Wien}} liegt in {{c2::Österreich}}", "At <u>the</u> Danube", deck="German")
col.sched.suspend_cards(add("Basic", "Zug", "train", deck="German"))
add("Basic", "<img src='map.png'>", "Peru", deck="Maps")
add("Basic", "V<sub>max</sub>", "k<sub>cat</sub> E")
add("Basic", "jung", "young")
answer("jung", 1)
"""
TYPED = [
    {"front": "**Speed** of $x_1$", "back": "v<sub>x</sub>", "example": "As q<sup>T</sup>", "tags": ["two words"]},
    {"front": "{{c1::Water}} is {{c2::H₂O}}", "back": "A remark", "tags": ["a, b"]},
    {"front": "List", "back": "1. one\n2. two\n\n* three", "example": "  indented\n=SUM(A1)"},
    {"front": "Code", "back": "```\nif a < b:\n    c\n```"},
    {"front": "la casa", "back": "house", "reverse": True},
    {"front": "Tagged", "back": "but no mistake", "tags": ["mistake"]},
]
SECOND_MISTAKE = {"question": "2 + 2?", "learner_answer": "5\nor 6", "correct_answer": "4", "explanation": "Count."}


def export(learner, file_format, subject="Mine"):
    return linked(learner, learner.call("export_cards", subject=subject, format=file_format)["url"]).content


def everything(learner, subject="Mine"):
    return learner.call("list_cards", subject=subject, limit=50)["cards"]


def mistakes(learner, subject):
    """Each mistake's question, right answer, and the rest of its words."""
    rows = csv.reader(io.StringIO(export(learner, "csv", subject).decode()))
    return [row[:3] for row in rows if row[-1] == "mistake"]


def log_mistakes(learner):
    learner.write("log_mistake", subject="Mine", **MISTAKE)
    return learner.write("log_mistake", subject="Mine", **SECOND_MISTAKE)["entry_id"]


@pytest.mark.slow
def test_its_own_subject_is_not_updated(learner, clock, tmp_path):
    package = Anki(tmp_path / "anki").package(FROM_ANKI, picture=PICTURE.hex())
    imported(learner, package, "a.apkg", subject="Mine")
    learner.write("log_cards", subject="Mine", cards=TYPED)
    mistake_id = log_mistakes(learner)
    for front, result in [("dort", "free"), ("Code", "missed"), ("List", "with_help"), (mistake_id, "free")]:
        learner.write("review_card", card=front, result=result)
    learner.write("edit_card", card="Hund", tags=["only this side"])
    learner.write("edit_card", card="alt", back="old, **aged**", example="ein $alter$ Mann", suspended=True)
    learner.write("edit_card", card="Zug", suspended=False)
    learner.write("edit_card", card="[…] liegt in Österreich", front="Capital of Austria?")
    before = everything(learner)
    for file_format in ("apkg", "csv"):
        page = imported(learner, export(learner, file_format), f"again.{file_format}", subject="Mine")
        assert [card for card in everything(learner) if card not in before] == []
        assert "Cards added: 0" in page
        assert "updated:" not in page


@pytest.mark.parametrize("file_format", ["csv", pytest.param("apkg", marks=pytest.mark.slow)])
def test_mistakes_stay_mistakes_in_another_subject(learner, clock, file_format):
    learner.write("log_cards", subject="Mine", cards=TYPED[-1:])
    log_mistakes(learner)
    content = export(learner, file_format)
    assert "Cards added: 3" in imported(learner, content, f"a.{file_format}", subject="Other")
    assert len(mistakes(learner, "Other")) == 2
    assert mistakes(learner, "Other") == mistakes(learner, "Mine")
    assert len(everything(learner, "Other")) == 3
    assert "Cards added: 0" in imported(learner, content, f"a.{file_format}", subject="Other")
    clock.advance(DAY)
    assert learner.call("get_due_cards", subject="Other")["due"]["mistakes"] == 2


def test_a_csv_has_no_tags_for_lowered_text(learner):
    learner.write("log_cards", subject="Mine", cards=TYPED[:1])
    assert "v_x,As q^T," in export(learner, "csv").decode()


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("H<sub>2</sub>O", "H₂O"),
        ("V<sub>max</sub>", "V_(max)"),
        ("C<sub>n</sub>H", "C_(n)H"),
        ("e<sup>k<sub>1</sub>t</sup>", "e^(k₁t)"),
        ("`<sub>x</sub>` lowers", "`<sub>x</sub>` lowers"),
    ],
)
def test_raised_and_lowered_text_in_plain_text(text, plain):
    assert without_sup_and_sub_tags(text) == plain
