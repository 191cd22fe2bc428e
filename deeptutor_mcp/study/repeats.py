"""Tells what is new in a finish, which may repeat what its session logged along the way."""

from collections.abc import Sequence


def which_are_new(results: Sequence[str], logged: Sequence[str | None]) -> list[bool]:
    """For each of the results on one card or point, in order, whether it has not been logged."""
    verdicts: list[bool] = []
    for number, result in enumerate(results):
        is_said_twice = number > 0 and results[number - 1] == result
        if not is_said_twice and result in logged:
            logged = logged[logged.index(result) + 1 :]
            # What came before a logged result cannot be put after it.
            verdicts = [False] * (number + 1)
        else:
            verdicts.append(not is_said_twice)
    return verdicts
