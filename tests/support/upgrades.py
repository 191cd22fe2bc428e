"""Compares what a learner has before an upgrade or a rebuild with what they have afterwards."""

import re

from tests.support.decks import PICTURE
from tests.support.deeptutor import ENTRIES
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
_NOT_COMPARED = ("rules", "evidence", "id", "entry_id")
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
