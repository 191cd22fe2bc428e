"""Which tests a run takes, and the check that a whole run called every tool against the real DeepTutor."""

import gc
import os

import pytest

from deeptutor_mcp.tools import TOOLS
from tests.support.client import SUCCEEDED
from tests.support.deeptutor import CHEAP_PASSWORDS

_run_for_real = set()


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="add the slow stories, and the fault, fuzz and install tests")
    parser.addoption("--deeptutor", metavar="VERSION", help="test against this DeepTutor, not the embedded version")
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--every-tool", action="store_true", help="fail even a partial run if it leaves out a tool")


def pytest_configure():
    os.environ[CHEAP_PASSWORDS] = "1"


def pytest_xdist_auto_num_workers():
    # One more than the cores, because each often waits. Each also runs a DeepTutor of 400 MB.
    return min(4, os.cpu_count() + 1)


def pytest_collection_finish():
    # The collector would otherwise walk every collected test again and again.
    gc.freeze()


def _is_quick(item):
    return not (item.get_closest_marker("slow") or item.get_closest_marker("exhaustive"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "deeptutor_python" in item.fixturenames:
            item.add_marker("real")
        if "judges" in item.fixturenames:
            item.add_marker("versioned")
        if item.get_closest_marker("exhaustive"):
            item.add_marker(pytest.mark.timeout(900))
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    # A worker takes a whole group. Indexing and the retrieval worker are dear to start, so one worker does those.
    retrieving = {item.path for item in items if {"science", "scattered"} & set(item.fixturenames)}
    real = {item.path for item in items if item.get_closest_marker("real")}
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group(
                "retrieval" if item.path in retrieving else f"{item.path.parent.name}.{item.path.stem}"
            )
        )
    # The slow files go first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: (item.path not in retrieving, item.path not in real))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    report.tools_run_for_real = sorted(SUCCEEDED) if item.get_closest_marker("real") else []
    SUCCEEDED.clear()
    return report


def pytest_runtest_logreport(report):
    _run_for_real.update(getattr(report, "tools_run_for_real", ()))


def pytest_sessionfinish(session, exitstatus):
    config = session.config
    is_narrowed = any(map(config.getoption, ("file_or_dir", "keyword", "markexpr", "deselect", "lf", "collectonly")))
    must_run_every_tool = config.getoption("--every-tool") or not is_narrowed
    if not must_run_every_tool or exitstatus or hasattr(config, "workerinput"):
        return
    if missed := [tool.name for tool in TOOLS if tool.name not in _run_for_real]:
        print(f"\nNo test ran these tools with success against the real DeepTutor: {', '.join(missed)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
