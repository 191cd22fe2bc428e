"""What the learner would score today, and how much each point counts."""

import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.courses.model import MasteryPath, PathModule, PathPoint
from deeptutor_mcp.study.checks.outlook import outlook_of, shares_of
from deeptutor_mcp.study.checks.scores import FirstAnswer, PointAnswers


def point(share, *answers):
    """Each answer is its score and how many days ago it was given."""
    return PointAnswers(share, [FirstAnswer(days, score) for score, days in answers])


def test_too_few_answers_give_no_outlook():
    assert outlook_of([point(1, *[(1, 0)] * 4)]) is None


def test_untested_points_are_never_assumed_known():
    found = outlook_of([point(0.5, *[(1, 0)] * 20), point(0.25), point(0.25)])
    assert found.low <= found.expected <= 0.5
    assert found.high > 0.95
    assert found.untested_points == 2


def test_a_point_that_counts_nothing_is_no_part_of_the_basis():
    assert "5 unaided first answers, on 1 of 2" in outlook_of([point(1, *[(1, 0)] * 5), point(0, (1, 0))]).basis


def test_recent_answers_and_heavy_topics_count_more_and_age_widens_the_range():
    rising, falling = (outlook_of([point(1, *[(1 - now, 14)] * 5, *[(now, 0)] * 5)]) for now in (1, 0))
    assert falling.expected < 0.4
    assert rising.expected > 0.75
    assert outlook_of([point(0.9, *[(1, 0)] * 9), point(0.1, *[(0, 0)] * 9)]).expected > 0.8
    fresh, old = (outlook_of([point(1, *[(1, days)] * 9)]) for days in (0, 60))
    assert old.low < fresh.low - 0.2


def test_one_answer_after_a_break_does_not_undo_the_break():
    def expected(days_ago, *later):
        placement = [point(0.1, (number % 2, days_ago)) for number in range(9)]
        return outlook_of([*placement, point(0.1, (1, days_ago), *later)]).expected

    assert expected(30, (1, 0)) < expected(0, (1, 0))


def test_asking_only_the_missed_points_again_does_not_lift_a_learner_who_has_not_improved():
    lucky = [point(0.1, (1, 1))] * 3
    asked_again = [point(0.1, (0, 1), (0, 0), (1, 0), (0, 0))] * 7
    assert outlook_of(lucky + asked_again).expected < 0.42


def test_lessons_that_stop_at_a_good_run_do_not_lift_a_learner_who_learns_nothing():
    luck = random.Random(1)

    def asked_until_right_twice():
        answers = [(luck.random() < 0.4, 10)]
        for days_ago in reversed(range(10)):
            if not all(score for score, _ in answers[-2:]):
                answers += [(luck.random() < 0.4, days_ago) for _ in range(2)]
        return point(1 / 12, *answers)

    learners = [[asked_until_right_twice() for _ in range(12)] for _ in range(100)]
    assert fmean(outlook_of(each).expected for each in learners) < 0.48


def test_many_answers_on_two_points_say_little_about_the_others():
    mastered = point(0.1, (0, 6), *[(1, days_ago) for days_ago in range(4)] * 3)
    assert outlook_of([mastered] * 2 + [point(0.1, (0, 6))] * 8).expected < 0.33


def test_a_round_of_misses_after_a_break_outweighs_the_answers_before_it():
    forgotten = point(0.1, (1, 15), (1, 14), (0, 0))
    assert outlook_of([forgotten] * 8 + [point(0.1, (1, 15), (1, 14))] * 2).expected < 0.45


@given(
    st.lists(st.lists(st.tuples(st.sampled_from([0, 0.5, 1]), st.integers(0, 99)), max_size=9), min_size=1, max_size=9)
)
def test_the_range_is_in_order(answers):
    found = outlook_of([point(1 / len(answers), *each) for each in answers])
    assert (found is None) == (sum(map(len, answers)) < 5)
    if found:
        assert 0 <= found.low <= found.expected <= found.high <= 1


@pytest.mark.parametrize(
    ("weights", "shares"),
    [
        (None, [0.25] * 4),
        ({"cells": 80}, [0.4, 0.4, 0.1, 0.1]),
        ({"Cells": 0.8}, [0.4, 0.4, 0.1, 0.1]),
        ({"Cells": 3, "Genes": 1}, [0.375, 0.375, 0.125, 0.125]),
        ({"a": 70}, [0.7, 0.1, 0.1, 0.1]),
        ({"Cells": 60, "a": 40}, [0.4, 0.3, 0.15, 0.15]),
        ({"Cells": 0.8, "a": 0.3}, [0.3, 0.4, 0.15, 0.15]),
        ({"Cells": 0, "Genes": 0}, [0.25] * 4),
    ],
)
def test_weights_become_shares(weights, shares):
    cells = PathModule("1", "Cells", [PathPoint("a", "a"), PathPoint("b", "b")])
    genes = PathModule("2", "Genes", [PathPoint("c", "c"), PathPoint("d", "d")])
    path = MasteryPath("p", "Biology", [cells, genes])
    assert list(shares_of([path], weights).values()) == pytest.approx(shares)
