"""A backup holds each ledger as it was at one moment, although its latest writes are in SQLite's log."""

import shutil
import sqlite3
import tarfile

from deeptutor_mcp.backup import copying
from deeptutor_mcp.state.learners import learners_with_a_ledger
from tests.support.ledger import rows
from tests.support.service import MANAGE, run
from tests.support.study import cards

FRONTS = "SELECT front FROM items"


def left_by_a_power_cut(state, tmp_path):
    """A copy of the state folder of a running service, whose log still holds its writes."""
    copy = shutil.copytree(state, tmp_path / "cut")
    (learner,) = learners_with_a_ledger(copy)
    assert learner.ledger_path.with_name("ledger.sqlite3-wal").stat().st_size
    return copy


def test_a_backup_beside_the_service_holds_what_was_just_saved(learner, manage, state, tmp_path):
    learner.write("log_cards", cards=cards("uno"))
    backup = run([*MANAGE, "backup", "saved.tar.gz"], state).stdout.strip()
    with tarfile.open(tmp_path / backup) as tar:
        assert [name.rpartition("/")[2] for name in tar.getnames() if "ledger" in name] == ["ledger.sqlite3"]
    manage("restore", backup, DEEPTUTOR_MCP_STATE_DIR=tmp_path / "new")
    assert rows(tmp_path / "new", FRONTS) == [("uno",)]


def test_a_restore_leaves_no_later_log_beside_a_ledger(learner, manage, state, tmp_path):
    learner.write("log_cards", cards=cards("uno"))
    backup = run([*MANAGE, "backup", "saved.tar.gz"], state).stdout.strip()
    learner.write("log_cards", cards=cards("dos"))
    cut = left_by_a_power_cut(state, tmp_path)
    manage("restore", backup, DEEPTUTOR_MCP_STATE_DIR=cut)
    assert list(cut.glob("learners/**/*-wal")) == []
    assert rows(cut, FRONTS) == [("uno",)]
    (aside,) = cut.glob("before-restore-*")
    assert sorted(rows(aside, FRONTS)) == [("dos",), ("uno",)]


def test_the_log_is_kept_when_sqlite_cannot_open_the_ledger_in_place(learner, manage, state, tmp_path, monkeypatch):
    """So it is on a disk that is full or has gone read-only, where SQLite cannot make its index of the log."""
    learner.write("log_cards", cards=cards("uno"))
    cut = left_by_a_power_cut(state, tmp_path)
    connect = sqlite3.connect

    def refusing(database, **options):
        if str(cut) in str(database):
            raise sqlite3.OperationalError("unable to open database file")
        return connect(database, **options)

    with monkeypatch.context() as patch:
        patch.setattr(copying.sqlite3, "connect", refusing)
        backup = manage("backup", "saved.tar.gz", DEEPTUTOR_MCP_STATE_DIR=cut)
    assert "ledger" not in manage.remarks
    manage("restore", backup, DEEPTUTOR_MCP_STATE_DIR=tmp_path / "new")
    assert rows(tmp_path / "new", FRONTS) == [("uno",)]
