"""A program that was written against the first release keeps working."""

import importlib
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from deeptutor_mcp.released import MOVED
from tests.support.service import ROOT

pytestmark = pytest.mark.versioned

# Every public name that each module of the release defined.
RELEASED = {
    module: names
    for module, *names in map(str.split, (ROOT / "tests/data/released-names.txt").read_text().splitlines())
}
# They went with the design that they were part of.
REMOVED = {
    "deeptutor_mcp.embedded.sample_history": "SECONDS_PER_SESSION",
    "deeptutor_mcp.study.bank": "all_entries store",
    "deeptutor_mcp.study.cards": "is_card refile",
    "deeptutor_mcp.study.mistakes": "save_mistake",
    "deeptutor_mcp.study.rules": "count_result tally_of",
    "deeptutor_mcp.tools.sources.conversations": "PER_TERM",
    "deeptutor_mcp.tools.subjects": "leave_subject remember_subject",
    "deeptutor_mcp.upstream.pool": "Answer BrokenError MAX_HEAD_BYTES NotConnectedError Pool TooLargeError",
    "deeptutor_mcp.web.tuning": "LARGE_BLOCK_BYTES",
}


@pytest.mark.parametrize("module", RELEASED)
def test_every_released_name_is_importable_at_its_old_place(module):
    imported = importlib.import_module(module)
    assert [name for name in RELEASED[module] if not hasattr(imported, name)] == REMOVED.get(module, "").split()


def test_an_old_place_gives_the_very_same_thing_in_a_new_process():
    program = (
        "from deeptutor_mcp.tools.sources.source import Finds\n"
        "from deeptutor_mcp.study import bank, names\n"
        "from deeptutor_mcp.study.planning import *\n"
        "from deeptutor_mcp.search.sources.source import SourceResults\n"
        "from deeptutor_mcp.upstream.api import Api\n"
        "print(Finds is SourceResults, names.one_line(' a  b'), MINUTES['learn'], checklist.__name__, Api(7).session)"
    )
    ran = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("True a b 20 checklist 7\n", "")


def test_nothing_of_ours_uses_an_old_place():
    gone = [old for old in MOVED if ":" not in old and not (ROOT / "deeptutor_mcp" / old.replace(".", "/")).is_dir()]
    program = "import sys, deeptutor_mcp.cli.main, deeptutor_mcp.web.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert len(gone) > 30
    assert [old for old in gone if f"deeptutor_mcp.{old}" in loaded] == []


def test_the_planning_functions_still_take_deeptutors_rows():
    from deeptutor_mcp.study.holdings import Holdings

    from deeptutor_mcp.study.planning import checklist, is_mistake, is_weak, key_of, lapses_of, lay_out

    now = datetime(2030, 1, 1, tzinfo=UTC)
    row = {"id": 7, "question": "Q", "user_answer": "A", "is_correct": False, "result": "incorrect", "resolved": False}
    row |= {"mastery_path_id": "p", "knowledge_point_id": "k"}
    row |= {"practice": {"lapses": 2, "review_count": 2, "last_rating": "again", "due_at": now.timestamp()}}
    assert (is_mistake(row), is_weak(row), key_of(row), lapses_of(row)) == (True, True, ("p", "k"), 2)
    assert not is_mistake({"is_correct": False, "result": "ungraded"})
    holdings = Holdings([], set(), [(row, True)], None)
    assert checklist(holdings)[0]["evidence"] == [
        "Answered: A",
        "Missed in 2 of 2 review(s), and not free in the last.",
    ]
    assert lay_out(holdings, now, 1, 30)["days"][0]["tasks"][0]["entry_ids"] == ["7"]
