import shutil

import pytest


def program(*names):
    """The first of these on PATH, or a skip, which CI turns into a failure."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")
