"""backup and restore on files alone."""

import io
import json
import os
import random
import shutil
import signal
import sqlite3
import tarfile
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from deeptutor_mcp.settings.loading import settings_with
from tests.support.deeptutor import as_if_running
from tests.support.service import status

pytestmark = pytest.mark.versioned

ODD_NAME = "笔记 -wal\n$(x) " + os.fsdecode(b"\xff") + "n" * 150


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def names_in(archive):
    with tarfile.open(archive) as tar:
        return tar.getnames()


@pytest.fixture
def data(tmp_path):
    """Of a DeepTutor of the owner's own."""
    folder = tmp_path / "tutor/data"
    (folder / "empty").mkdir(parents=True)
    (folder / ODD_NAME).write_bytes(random.Random(1).randbytes(50_000))
    return folder


@pytest.fixture
def archive(manage, key, data, tmp_path):
    (tmp_path / "password").write_text("secret")
    lines = ("# Mine", "DEEPTUTOR_HOME=tutor", "DEEPTUTOR_USERNAME=me", "DEEPTUTOR_PASSWORD_FILE=password")
    (tmp_path / ".env").write_text("\r\n".join(lines), encoding="utf-16")
    return Path(manage("backup", "saved.tar.gz", DEEPTUTOR_MCP_TIMEZONE="Asia/Tokyo"))


def test_a_restore_on_a_new_machine(manage, archive, data, key, serve, tmp_path, monkeypatch):
    assert (archive.stat().st_mode & 0o777, "Warning" in manage.remarks) == (0o600, False)
    new = tmp_path / "new"
    new.mkdir()
    monkeypatch.chdir(new)
    assert "Set DEEPTUTOR_HOME" in manage("restore", archive, fails=True, DEEPTUTOR_MCP_STATE_DIR=new / "state")
    assert list(new.iterdir()) == []
    later = {"DEEPTUTOR_MCP_BACKUPS_KEPT": 9, "DEEPTUTOR_MCP_READ_ONLY": "true"}
    manage("restore", archive, DEEPTUTOR_MCP_STATE_DIR=new / "state", DEEPTUTOR_HOME=new / "elsewhere", **later)
    settings = settings_with(new / ".env")
    assert (settings.backups_kept, settings.read_only) == (9, True)
    assert (settings.state_dir, settings.home, settings.timezone) == (new / "state", new / "elsewhere", "Asia/Tokyo")
    assert (settings.password_file.read_text(), settings.password_file.is_relative_to(new)) == ("secret", True)
    assert (new / ".env").read_text().startswith("# Mine\n")
    restored = settings.home / "data"
    assert sorted(each.name for each in restored.iterdir()) == ["empty", ODD_NAME]
    assert (restored / ODD_NAME).read_bytes() == (data / ODD_NAME).read_bytes()
    assert int((restored / ODD_NAME).stat().st_mtime) == int((data / ODD_NAME).stat().st_mtime)
    assert {each.stat().st_mode & 0o077 for each in (*settings.state_dir.rglob("*"), new / ".env")} == {0}
    assert status(serve(DEEPTUTOR_MCP_STATE_DIR=new / "state"), key) == 200


def test_after_a_restore_the_doctor_knows_that_backup_and_waits_for_the_next(manage, archive, doctor, state, tmp_path):
    rewritten(archive, manifest_with(made=(datetime.now(UTC) - timedelta(5)).timestamp()))
    (state / "last-backup.json").unlink()
    manage("restore", archive)
    found = doctor(DEEPTUTOR_MCP_BACKUP_DIR=tmp_path)["backup"]
    assert found.startswith(f"note: The last is 5 day(s) old: {archive}.")


def test_restoring_an_older_backup_leaves_the_newer_one_as_the_last(manage, archive, doctor):
    newer = manage("backup", "newer.tar.gz")
    manage("restore", archive)
    assert newer in doctor()["backup"]


def test_what_is_there_is_moved_aside_and_the_installed_packages_stay(manage, archive, data, state, tmp_path):
    manage("add", "later")
    for path in (data / "later", tmp_path / "password", state / "deeptutor/env-1/bin", state / "deeptutor/home/notes"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("later")
    manage("restore", archive)
    assert ("later" in manage("list"), (data / "later").exists()) == (True, False)
    assert ((tmp_path / "password").read_text(), (state / "deeptutor/env-1/bin").exists()) == ("secret", True)
    for folder, pattern in [
        (state, "before-restore-*/deeptutor/home/notes"),
        (data, "before-restore-*/later"),
        (tmp_path, "password.before-restore-*"),
    ]:
        assert len(list(folder.glob(pattern))) == 1, pattern
    assert [name for name in names_in(manage("backup", "second")) if "before-" in name or "env-1" in name] == []


def rewritten(archive, change):
    """`change` takes and returns the list of (member, bytes)."""
    with tarfile.open(archive) as tar:
        members = [(each, tar.extractfile(each).read() if each.isreg() else b"") for each in tar]
    with tarfile.open(archive, "w:gz") as tar:
        for member, content in change(members):
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def extra(name, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "../elsewhere"
    return lambda members: [*members[:-1], (member, b""), members[-1]]


def manifest_with(**changes):
    return lambda members: [*members[:-1], (members[-1][0], json.dumps(json.loads(members[-1][1]) | changes).encode())]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (extra("../outside"), "a path outside"),
        (extra("state/../../outside"), "a path outside"),
        (extra("/state/outside"), "a path outside"),
        (extra("other/file"), "a path outside"),
        (extra("state/link", tarfile.SYMTYPE), "a link"),
        (extra("state/link", tarfile.LNKTYPE), "a link"),
        (extra("state/pipe", tarfile.FIFOTYPE), "a link or device"),
        (extra("state/clients/more.json"), "is damaged"),
        (extra("settings/env"), "twice"),
        (lambda members: [*members, members[-1]], "twice"),
        (lambda members: members[1:], "is damaged"),
        (lambda members: members[:-1], "no valid manifest"),
        (lambda members: [(member, content.replace(b"secret", b"secreT")) for member, content in members], "damaged"),
        (manifest_with(format=2), "later release"),
        (manifest_with(members=None), "no valid manifest"),
        (manifest_with(data_folders={"state/../..": "/"}), "a folder outside"),
    ],
)
def test_a_wrong_archive_changes_nothing(manage, archive, tmp_path, change, cause):
    rewritten(archive, change)
    before = contents(tmp_path)
    assert cause in manage("restore", archive, fails=True)
    assert contents(tmp_path) == before


def test_damage_anywhere_changes_nothing(manage, archive, tmp_path):
    whole, chance = archive.read_bytes(), random.Random(2)
    # The first bytes of a gzip file are its date and name, which nothing checks.
    places = [*chance.sample(range(30, len(whole)), 15), len(whole) - 1, len(whole) - 6]
    flipped = [whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :] for place in places]
    for damaged in (b"", b"text", *flipped, *(whole[:place] for place in places)):
        archive.write_bytes(damaged)
        before = contents(tmp_path)
        assert "Nothing was changed" in manage("restore", archive, fails=True)
        assert contents(tmp_path) == before
    assert "Cannot read" in manage("restore", "missing", fails=True)


def test_a_failure_half_way_is_undone(manage, archive, tmp_path, monkeypatch):
    manage("add", "later")
    before, move, moves = contents(tmp_path), shutil.move, []

    def failing(old, new):
        moves.append(old)
        if len(moves) == 4:
            raise OSError(5, "Input/output error")
        move(old, new)

    monkeypatch.setattr(shutil, "move", failing)
    assert "nothing was changed" in manage("restore", archive, fails=True)
    assert contents(tmp_path) == before


def test_it_refuses_while_anything_uses_the_folders(manage, archive, serve, state):
    url = serve().base_url
    assert "Stop the service" in manage("restore", archive, fails=True)
    serve.stop()
    with as_if_running(state / "deeptutor/demo"):
        assert "embedded DeepTutor is in use" in manage("restore", archive, fails=True)
    assert list(state.glob("before-restore-*")) == []
    manage("restore", archive, DEEPTUTOR_BASE_URL=url)


def test_a_database_is_whole_although_it_is_being_written(manage, archive, data, tmp_path):
    stop = threading.Event()

    def transfer(db):
        while not stop.is_set():
            with db:
                db.execute("UPDATE money SET amount = amount + IIF(rowid % 2, 1, -1)")

    with closing(sqlite3.connect(data / "live.db", check_same_thread=False)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE money (amount, padding)")
        db.executemany("INSERT INTO money VALUES (0, ?)", [("x" * 2000,)] * 1000)
        db.commit()
        writer = threading.Thread(target=transfer, args=(db,))
        writer.start()
        try:
            saved = manage("backup", "second")
        finally:
            stop.set()
            writer.join()
    assert [name for name in names_in(saved) if "live" in name] == ["deeptutor-data/live.db"]
    manage("restore", saved)
    with closing(sqlite3.connect(data / "live.db")) as db:
        assert db.execute("SELECT count(*), sum(amount), count(DISTINCT abs(amount)) FROM money").fetchone() == (
            1000,
            0,
            1,
        )


def test_it_follows_links_and_says_what_it_could_not_reach(manage, archive, data, tmp_path, doctor):
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk/book").write_text("text")
    for name, target in {"linked": "../../disk", "loop": ".", "dangling": "gone"}.items():
        (data / name).symlink_to(target)
    (tmp_path / "password").unlink()
    (tmp_path / "bases").mkdir()
    assert "deeptutor-data/linked/book" in names_in(manage("backup", "second", DEEPTUTOR_KB_ROOT="bases"))
    warned = [line.split()[1] for line in manage.remarks.splitlines() if line.startswith("Warning")]
    assert [Path(path).name for path in warned] == ["bases", "password", "dangling", "loop"]
    (tmp_path / ".env").unlink()
    manage("backup", "third")
    assert "DEEPTUTOR_HOME is not set" in manage.remarks
    assert "DEEPTUTOR_HOME is not set" in doctor()["backup"]


def test_where_a_backup_cannot_go(manage, archive, state, data):
    before = archive.read_bytes()
    for place, cause in [
        (archive, "exists"),
        ("no/file", "plugged in"),
        (state / "b", "within"),
        (data / "b", "within"),
    ]:
        assert cause in manage("backup", place, fails=True)
    assert ("Name the file" in manage("backup", fails=True), archive.read_bytes()) == (True, before)
    manage("backup", archive, "--overwrite")
    assert archive.read_bytes() != before


def test_the_daily_folder_keeps_its_number_and_the_doctor_knows_the_age(manage, key, data, doctor, tmp_path, state):
    folder = tmp_path / "usb"
    daily = {"DEEPTUTOR_MCP_BACKUP_DIR": folder, "DEEPTUTOR_MCP_BACKUPS_KEPT": 3, "DEEPTUTOR_HOME": data.parent}
    assert "plugged in" in manage("backup", fails=True, **daily)
    assert doctor(**daily)["backup"].startswith("fail: Backups cannot be saved")
    folder.mkdir()
    assert doctor(**daily)["backup"].startswith("note: No backup")
    os.utime(folder, (0, 0))
    assert doctor(**daily)["backup"].startswith("fail: No backup")
    series = json.loads((state / "backup-series.json").read_text())["id"]
    dated = [f"deeptutor-mcp-{year}0101-000000-{series}.tar.gz" for year in (2001, 2002, 2003, 2999)]
    for name in (*dated, "mine.tar.gz"):
        (folder / name).touch()
    newest = Path(manage("backup", **daily)).name
    assert {each.name for each in folder.iterdir()} == {*dated[2:], newest, "mine.tar.gz"}
    assert "same disk" in doctor(**daily)["backup"]
    record = json.loads((state / "last-backup.json").read_text()) | {"is_on_same_disk": False}
    for days, by_hand, with_timer in [(0, "ok", "ok"), (3, "ok", "fail"), (20, "note", "fail")]:
        (state / "last-backup.json").write_text(json.dumps(record | {"time": str(datetime.now(UTC) - timedelta(days))}))
        assert [doctor(**each)["backup"].partition(":")[0] for each in ({}, daily)] == [by_hand, with_timer]


@pytest.mark.parametrize("loss", ["the disk is unplugged", "the data is wiped", "a new card, not yet restored"])
def test_a_backup_of_nothing_never_replaces_a_good_one(manage, key, data, doctor, tmp_path, loss):
    (tmp_path / "usb").mkdir()
    daily = {"DEEPTUTOR_MCP_BACKUP_DIR": "usb", "DEEPTUTOR_MCP_BACKUPS_KEPT": 1, "DEEPTUTOR_HOME": data.parent}
    made = Path(manage("backup", **daily))
    good = made.rename(made.with_name(f"deeptutor-mcp-20010101-000000-{made.name.rpartition('-')[2]}"))
    if loss == "the disk is unplugged":
        shutil.rmtree(data)
        assert "holds no learning data" in manage("backup", fails=True, **daily)
        assert doctor(**daily)["backup"].startswith("fail")
    elif loss == "the data is wiped":
        (data / ODD_NAME).unlink()
        manage("backup", **daily)
        assert "much larger" in manage.remarks
    else:
        (tmp_path / "new card").mkdir()
        manage("backup", **daily, DEEPTUTOR_MCP_STATE_DIR=tmp_path / "new card")
    assert good.exists()


def test_a_stopped_backup_leaves_no_draft_and_an_old_one_is_swept(manage, archive, tmp_path, monkeypatch):
    old = tmp_path / "usb/.draft-backup-x"
    old.mkdir(parents=True)
    os.utime(old, (0, 0))
    monkeypatch.setattr("deeptutor_mcp.backup.archive.check", lambda _: signal.raise_signal(signal.SIGTERM))
    manage("backup", "usb/", fails=True)
    assert list(old.parent.iterdir()) == []


def test_restore_helps_with_a_folder_and_says_what_was_a_link(manage, archive, data, tmp_path):
    assert "plugged in" in manage("backup", "usb/", fails=True)
    (tmp_path / "usb").mkdir()
    (tmp_path / "disk").mkdir()
    (data / "books").symlink_to(tmp_path / "disk")
    newest = manage("backup", "usb/")
    assert Path(newest).name in manage("restore", "usb", fails=True)
    manage("restore", newest)
    assert f"{data / 'books'} was a link" in manage.remarks


def test_setup_writes_nothing_if_backups_cannot_be_saved(manage, tmp_path):
    (tmp_path / "stick").touch()
    flags = ("--host", "tutor.example.org", "--proxy", "caddy", "--no-embedded", "--backups", "stick/backups")
    assert "sudo install -d" in manage("setup", *flags, fails=True)
    assert not (tmp_path / ".env").exists()


@pytest.fixture
def home_with_a_user_unit(tmp_path):
    units = tmp_path / "home/.config/systemd/user"
    units.mkdir(parents=True)
    (units / "deeptutor-mcp.service").touch()
    return tmp_path / "home"


def test_restore_names_the_kind_of_unit_that_is_to_be_stopped(manage, archive, serve, state, home_with_a_user_unit):
    stop = "`systemctl --user stop deeptutor-mcp`"
    with as_if_running(state / "deeptutor/home"):
        assert stop in manage("restore", archive, fails=True, HOME=home_with_a_user_unit)
    serve()
    assert stop in manage("restore", archive, fails=True, HOME=home_with_a_user_unit)
    assert "`sudo systemctl stop deeptutor-mcp`" in manage("restore", archive, fails=True, HOME=state)


def test_the_doctor_names_a_users_timer(doctor, key, tmp_path, home_with_a_user_unit):
    (tmp_path / "backups").mkdir()
    os.utime(tmp_path / "backups", (0, 0))
    found = doctor(HOME=home_with_a_user_unit, DEEPTUTOR_MCP_BACKUP_DIR=tmp_path / "backups")
    assert "`systemctl --user list-timers deeptutor-mcp-backup.timer`" in found["backup"]


def test_a_backup_is_named_by_its_plain_path(manage, key, doctor, data, tmp_path):
    assert manage("backup", "tutor/../saved.tar.gz") == str(tmp_path / "saved.tar.gz")
    assert f"{tmp_path}/saved.tar.gz" in doctor()["backup"]
