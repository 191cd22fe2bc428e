import shutil
import subprocess

import pytest


def program(*names):
    """The first of these on PATH, or a skip, which CI turns into a failure."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def node_project(source, folder):
    """A copy, with its packages installed."""
    copy = shutil.copytree(source, folder / source.name)
    install = [program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(install, cwd=copy, check=True)
    return copy
