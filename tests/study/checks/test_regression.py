"""The least squares under the outlook, against sums that can be done by hand."""

import math
from statistics import NormalDist

import pytest

from deeptutor_mcp.study.checks.regression import Estimate, Fit, Measurement, assumptions, mixture


def test_a_line_through_three_measurements():
    line = Fit([Measurement([1, x], y, variance=6) for x, y in ((-1, 1), (0, 3), (1, 2))])
    assert line.weighted_sum([1, 2]) == pytest.approx(Estimate(2 + 0.5 * 2, 6 / 3 + 6 / 2 * 2**2))


def test_the_likelihood_is_that_of_the_measurement_under_the_assumptions():
    fit = Fit([*assumptions([1, 2], spreads=[3, 4]), Measurement([1, 1], 7, variance=11)])
    density = NormalDist(1 + 2, math.sqrt(3**2 + 4**2 + 11)).pdf(7)
    assert fit.log_likelihood == pytest.approx(math.log(density * math.sqrt(math.tau)))


def test_a_mixture_is_less_certain_than_its_parts_if_they_disagree():
    assert mixture([Estimate(0, 1), Estimate(4, 1)], odds=[3, 1]) == Estimate(1, 1 + 3)
