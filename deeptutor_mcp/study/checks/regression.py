"""Weighted least squares, which learns a few unknown numbers from noisy measurements of their weighted sums."""

import math
from collections.abc import Sequence
from operator import mul, truediv
from statistics import fmean
from typing import NamedTuple


class Estimate(NamedTuple):
    value: float
    variance: float


class Measurement(NamedTuple):
    """What one sum of the unknowns, each times its weight, was found to be."""

    weights: Sequence[float]
    value: float
    variance: float


def assumptions(usual_values: Sequence[float], spreads: Sequence[float]) -> list[Measurement]:
    """Express each unknown's usual value and standard deviation as a measurement of that unknown alone."""
    numbers = range(len(spreads))
    return [
        Measurement([other == number for other in numbers], usual_values[number], spreads[number] ** 2)
        for number in numbers
    ]


class Fit:
    """The unknowns that agree best with the measurements. Every unknown must have been measured."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        all_weights, values, variances = zip(*measurements, strict=True)
        columns = list(zip(*all_weights, strict=True))
        scaled_columns = [list(map(truediv, column, variances)) for column in columns]
        self._normal_matrix = [[_dot(scaled, column) for column in columns] for scaled in scaled_columns]
        right_side = [_dot(scaled, values) for scaled in scaled_columns]
        self._unknowns, determinant = _solve(self._normal_matrix, right_side)

        squared_errors = _dot(values, list(map(truediv, values, variances))) - _dot(self._unknowns, right_side)
        # The log marginal likelihood, up to a constant. It is higher the better the measurements agree.
        self.log_likelihood = -(squared_errors + sum(map(math.log, variances)) + math.log(determinant)) / 2

    def weighted_sum(self, weights: Sequence[float]) -> Estimate:
        """Estimate the sum of the unknowns, each times its weight."""
        covariances_with_the_sum, _ = _solve(self._normal_matrix, weights)
        return Estimate(_dot(self._unknowns, weights), _dot(covariances_with_the_sum, weights))


def mixture(estimates: Sequence[Estimate], odds: Sequence[float]) -> Estimate:
    """Combine estimates of which just one is right. The more they disagree, the larger is the variance."""
    value = fmean([each.value for each in estimates], odds)
    return Estimate(value, fmean([each.variance + (each.value - value) ** 2 for each in estimates], odds))


def _solve(matrix: Sequence[Sequence[float]], right_side: Sequence[float]) -> tuple[list[float], float]:
    """Return the solution and the matrix's determinant, by Gauss-Jordan elimination.

    A normal matrix is positive definite, so no rows need to be swapped.
    """
    rows = [[*row, value] for row, value in zip(matrix, right_side, strict=True)]
    determinant = 1.0
    for column in range(len(rows)):
        pivot = rows[column][column]
        determinant *= pivot
        pivot_row = [cell / pivot for cell in rows[column]]
        rows = [[cell - row[column] * other for cell, other in zip(row, pivot_row, strict=True)] for row in rows]
        rows[column] = pivot_row
    return [row[-1] for row in rows], determinant


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    total: float = sum(map(mul, first, second))
    return total
