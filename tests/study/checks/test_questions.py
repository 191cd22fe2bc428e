"""How an answer is compared with its question's key."""

import pytest

from deeptutor_mcp.courses.model import MasteryPath, PathPoint
from deeptutor_mcp.study.checks.questions import is_right, label_in, prepared
from deeptutor_mcp.study.inputs import NewQuestion

PATH = MasteryPath("p", "P", [])
POINT = PathPoint("k", "K")


def question(answer, *options):
    return prepared(NewQuestion(point="K", question="?", answer=answer, options=list(options) or None), 0, PATH, POINT)


@pytest.mark.parametrize(
    ("said", "label"),
    [("b", "B"), ("(B)", "B"), ("Ｂ。", "B"), ("我选B", "B"), ("The answer is b.", "B"), ("B. 2x", "B"), ("2X", "B"),
     ("CO", "C"), ("Co", "D"), ("co", None), ("A. 2x", None), ("not B", None), ("E", None), ("2", None)],
)  # fmt: skip
def test_a_choice_is_read_only_when_it_is_beyond_doubt(said, label):
    assert label_in(said, {"A": "x", "B": "2x", "C": "CO", "D": "Co"}) == label


def test_options_that_are_letters_or_come_lettered():
    blood = question("A", "A", "B", "AB", "O")
    assert list(blood.options) == list("CDEF")
    assert blood.correct_answer == "A"
    assert label_in("a", blood.options) == blood.key
    for answer in ("B", "2x", "B) 2x"):
        lettered = question(answer, "A) x", "B) 2x")
        assert sorted(lettered.options.values()) == ["2x", "x"]
        assert lettered.correct_answer == "2x"


@pytest.mark.parametrize(
    ("key", "said", "verdict"),
    [("1000001", "1000002", False), ("-3", "−3", True), ("12", "１２", True), ("2³", "23", None), ("7", "007", None),
     ("0.33", "0.333", None), ("Paris", "Paris.", True), ("está", "esta", None), ("ls -a", "ls -A", None),
     ("x", "", False), ("$3x^2$", "3x^2", True), ("`True`", "true", None), ("\\(12\\)", "13", False),
     ("Paris", "paris", None), ("Co", "CO", None), ("MW", "mW", None), ("Aa", "AA", None),
     ("été", "e\u0301te\u0301", True)],
)  # fmt: skip
def test_a_short_answer_is_exact_wrong_or_left_to_judgement(key, said, verdict):
    assert is_right(question(key), said) is verdict


@pytest.mark.parametrize(
    ("key", "same", "different", "judged"),
    [
        ("0.25", [".25", "1/4", "\\frac{1}{4}", "$\\dfrac14$", "25%", "25 %", "¼", "2/8", "0.250", "2.5e-1", "0.25."],
         ["0.35", "-0.25", "4", "1/5", "35%"], ["0,25", "0.3", "0.251", "a quarter", "0.25 m"]),
        ("9", ["9.0", "+9", "x = 9", "９", "18/2", "900%"], ["8", "90", "-9", "10.5"],
         ["9.2", "nine", "9 m", "09", "9%"]),
        ("x = 5", ["5", "x=5.0"], ["x = 6", "-5"], ["y = 5", "x > 5", "x = 5 or x = -5"]),
        ("1000", ["1e3", "1 × 10^3", "1000.0"], ["100", "1001"], ["1,000", "1.000", "1 000", "1k"]),
        ("1", ["1.0", "1.00", "100%"], ["0", "1000"], ["1.000", "1/0"]),
        ("1/3", ["2/6", "⅓"], ["0.5", "3"], ["0.33", "0.333", "33%"]),
        ("25%", ["0.25"], ["26%"], ["25"]),
        ("10000000000000001", ["10000000000000001.0"], ["10000000000000000"], []),
    ],
)  # fmt: skip
def test_numbers_are_compared_by_value(key, same, different, judged):
    expected = dict.fromkeys(same, True) | dict.fromkeys(different, False) | dict.fromkeys(judged)
    assert {said: is_right(question(key), said) for said in expected} == expected


def test_a_number_copied_from_the_question_takes_judgement():
    asked = prepared(NewQuestion(point="K", question="Simplify 2/8.", answer="1/4"), 0, PATH, POINT)
    assert [is_right(asked, said) for said in ("2/8", "1/4")] == [None, True]
