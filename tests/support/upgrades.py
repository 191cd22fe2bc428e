"""Compares what a learner has before an upgrade or a rebuild with what they have afterwards."""

import re
import shutil
import subprocess
import sys

from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder
from tests.support.decks import PICTURE
from tests.support.deeptutor import ENTRIES
from tests.support.ledger import rows
from tests.support.service import environment
from tests.support.study import FINISH, MISTAKE, TALK, cards

_RESULTS = [("uno", "missed"), ("uno", "free"), ("dos", "with_help"), ("tres", "free")]
WHOLE_LESSON = FINISH | {
    "subject": "Spanish",
    "next_priorities": ["Next"],
    "minutes_observed": 20,
    "transcript": TALK,
    "mistakes": [MISTAKE],
    "new_cards": cards("uno", "dos", "tres", "cuatro"),
    "card_results": [{"card": card, "result": result} for card, result in _RESULTS],
}
READS = {"start_session": {}, "get_progress": {}, "list_misconceptions": {}, "get_due_cards": {"show_answers": True}}
# Advice to the model, which each release words anew, and the ids of items, which have a new form.
_NOT_COMPARED = ("rules", "evidence", "basis", "id", "entry_id")
_DECK = """
for front, picture in sent["pictures"].items():
    name = col.media.write_data(f"{front}.png", bytes.fromhex(picture))
    (card,) = add("Basic", front, f'{front} means <img src="{name}">')
    studied(card, 30, 9, days_ago=(60, 40, 21))
"""


def deck_with_pictures(anki, *fronts):
    """A package of studied cards. Each front has a picture of its own."""
    return anki.package(_DECK, pictures={front: (PICTURE + front.encode()).hex() for front in fronts})


def without(result, names):
    if isinstance(result, dict):
        return {name: without(each, names) for name, each in result.items() if name not in names}
    if isinstance(result, list):
        return [without(each, names) for each in result]
    return result


def everything_read(client, reads=READS, leave_out=(), **subject):
    replies = {tool: client.call(tool, **arguments, **subject) for tool, arguments in reads.items()}
    if "get_due_cards" in replies:
        # Earlier releases also dealt the shaky cards in focus that were not due, and in another order.
        cards = [card for card in replies["get_due_cards"]["cards"] if card["status"] != "shaky"]
        replies["get_due_cards"]["cards"] = sorted(cards, key=lambda card: card["front"])
    return {
        tool: without(reply | {"session_id": None}, (*_NOT_COMPARED, *leave_out)) for tool, reply in replies.items()
    }


def differences(now, before, path=""):
    """Each value that was there before and is another now, as a line of text. Fields that were added do not count."""
    if isinstance(now, dict) and isinstance(before, dict):
        return [
            line for name in before for line in differences(now.get(name, "(gone)"), before[name], f"{path}/{name}")
        ]
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return differences(dict(enumerate(now)), dict(enumerate(before)), path)
    return [] if now == before else [f"{path}: {before!r} is now {now!r}"]


def assert_unchanged(now, before):
    lines = differences(now, before)
    assert not lines, "\n".join(lines)


def copy_in(api):
    """What DeepTutor holds: its entries, the records of every notebook, and its imported chats."""
    notebooks = [api.get(f"/api/notebooks/{each['id']}") for each in api.get("/api/notebooks")["notebooks"]]
    return {
        "entries": sorted(api.get(ENTRIES, limit=200)["items"], key=lambda row: row["id"]),
        "records": {
            notebook["name"]: [row for row in notebook["records"] if row["title"] != "Bookkeeping"]
            for notebook in notebooks
        },
        "chats": api.get("/api/imports/chat-history")["sessions"],
    }


def media_names(folder):
    return {file.name for file in folder.glob("*")}


def media_named_in(api):
    return set(re.findall(r"\(media:([0-9a-f.a-z]+)\)", str(api.get(ENTRIES, limit=200)["items"])))


# Runs the upgrade, and kills it just before the chosen step that changes the disk.
_KILLED = """
import os, pathlib, sys
from deeptutor_mcp.settings import load_settings
from deeptutor_mcp.study.ledger import database
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder

def counted(real):
    def step(*arguments, **options):
        global steps_left
        steps_left -= 1
        if not steps_left:
            os.kill(os.getpid(), 9)
        return real(*arguments, **options)
    return step

for name in ("rename", "replace", "unlink", "link"):
    setattr(os, name, counted(getattr(os, name)))
database._sign_changes = counted(database._sign_changes)
settings = load_settings(use_working_directory=False)
for number, folder in enumerate(sys.argv[1:], 1):
    steps_left = number
    if os.fork() == 0:
        upgrade_state_folder(settings.model_copy(update={"state_dir": pathlib.Path(folder)}))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def _contents_of(state):
    tables = ("items", "reviews", "records", "former_ids", "deliveries", "entry_copies", "copy_state", "anki_logs")
    contents = {table: rows(state, f"SELECT * FROM {table}") for table in (*tables, "checks", "answers", "sessions")}
    contents["changes"] = rows(state, "SELECT kind, key, name, details FROM changes ORDER BY number")
    contents["files"] = sorted(str(path.relative_to(state)) for path in state.glob("learners/**/*"))
    return contents


def kill_the_upgrade_at_each_step(state, tmp_path, most_steps):
    """Assert that a second upgrade gives what one without a kill does. Return the number of kills."""
    folders = [shutil.copytree(state, tmp_path / f"killed-{number}") for number in range(most_steps)]
    command = [sys.executable, "-c", _KILLED, *folders]
    endings = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True).stdout.split()
    assert endings[-1] == "0"
    whole = _contents_of(folders[-1])
    for folder in folders:
        assert upgrade_state_folder(Settings(DEEPTUTOR_MCP_STATE_DIR=folder)) == []
        assert _contents_of(folder) == whole
    return endings.count("-9")
