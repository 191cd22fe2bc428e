"""Makes a seeded deck of studied cards with Anki's engine: `python studied_deck.py PACKAGE CARDS`."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from anki.collection import AddNoteRequest, Collection, ExportAnkiPackageOptions
from anki.notes import Note

DAY_SECONDS = 86400
CARDS_IN_A_UNIT = 100
SHARE_DUE = 0.15
AGAIN, HARD, GOOD, EASY = 1, 2, 3, 4
BUTTON_WEIGHTS = {AGAIN: 12, HARD: 8, GOOD: 72, EASY: 8}
INTERVAL_GROWTH = {HARD: 1.2, GOOD: 1.9, EASY: 2.6}
LEARNING, REVIEW = 0, 1
SYLLABLES = ["ka", "mi", "ren", "to", "lu", "ción", "ber", "sa", "ño", "vel", "dor", "pi", "es", "qua", "ür", "no"]

seeded = random.Random(0)


def words(count: int) -> str:
    return " ".join("".join(seeded.choices(SYLLABLES, k=seeded.randint(1, 4))) for _ in range(count))


def add_vocabulary_type(collection: Collection) -> None:
    models = collection.models
    note_type = models.new("Vocabulary")
    for name in ("Word", "Meaning", "Example", "Notes"):
        models.add_field(note_type, models.new_field(name))
    template = models.new_template("Recognise")
    template["qfmt"] = '<div class="word">{{Word}}</div>'
    template["afmt"] = "{{FrontSide}}<hr id=answer>{{Meaning}}<div>{{Example}}</div>{{#Notes}}<br>{{Notes}}{{/Notes}}"
    models.add_template(note_type, template)
    models.add_dict(note_type)


def new_note(collection: Collection, number: int) -> Note:
    """A note with one card. Of five notes, three are vocabulary, one is a cloze and one is a question."""
    term = f"{words(1)} {number}"
    if number % 5 == 0:
        kind = "Cloze"
        fields = [f"{words(6)} {{{{c1::{term}}}}} {words(5)}.", words(4)]
    elif number % 5 == 1:
        kind = "Basic"
        fields = [f"{words(7)} <b>{term}</b>?", f"<ul><li>{words(5)}</li><li>\\(x^{{{number}}}\\) {words(3)}</li></ul>"]
    else:
        kind = "Vocabulary"
        example = f"<i>{words(4)} <b>{term}</b>&nbsp;{words(4)}.</i>"
        fields = [term, f"{words(2)}; {words(2)}", example, words(seeded.choice([0, 0, 8]))]
    note = collection.new_note(collection.models.by_name(kind))
    note.guid = f"note-{number}"
    note.fields = fields
    note.tags = [seeded.choice(["noun", "verb", "phrase"]), f"level::{seeded.randint(1, 6)}"]
    return note


def new_history() -> list[tuple[int, int]]:
    """The button of each of a card's reviews, and the interval in days that it led to. There are 12 on average."""
    history = [(GOOD, 1)]
    for button in seeded.choices(list(BUTTON_WEIGHTS), list(BUTTON_WEIGHTS.values()), k=seeded.randint(4, 18)):
        _, last_interval = history[-1]
        interval = 1 if button == AGAIN else min(120, round(last_interval * INTERVAL_GROWTH[button]))
        history.append((button, interval))
    return history


def study_every_card(collection: Collection) -> None:
    """Gives each card a review log that ends before today, and the schedule and FSRS state to go with it."""
    now = int(time.time())
    today = collection.sched.today
    schedules = []
    log = []
    for place, card_id in enumerate(collection.db.list("SELECT id FROM cards ORDER BY id")):
        history = new_history()
        intervals = [interval for _, interval in history]
        is_due = seeded.random() < SHARE_DUE
        days_since_review = intervals[-1] + seeded.randint(0, 3) if is_due else seeded.randint(1, intervals[-1])
        due_in = intervals[-1] - days_since_review + (0 if is_due else 1)
        days_ago = days_since_review + sum(intervals[:-1])
        last_interval = 0
        for button, interval in history:
            # A review's id is its time in ms, and must be unique.
            review_id = (now - days_ago * DAY_SECONDS) * 1000 - place * 100
            kind = REVIEW if last_interval else LEARNING
            log.append((review_id, card_id, button, interval, last_interval, seeded.randint(1500, 20_000), kind))
            days_ago -= interval
            last_interval = interval
        memory = json.dumps({"s": intervals[-1] * 1.0, "d": round(seeded.uniform(2, 9), 2)})
        lapses = sum(button == AGAIN for button, _ in history)
        schedules.append((intervals[-1], today + due_in, len(history), lapses, memory, card_id))
    schedule = "type = 2, queue = 2, factor = 2500, ivl = ?, due = ?, reps = ?, lapses = ?, data = ?"

    def save() -> None:
        collection.db.executemany(f"UPDATE cards SET {schedule} WHERE id = ?", schedules)
        collection.db.executemany("INSERT INTO revlog VALUES (?, ?, -1, ?, ?, ?, 2500, ?, ?)", log)

    collection.db.transact(save)
    print(f"{len(schedules):,} cards with {len(log):,} reviews")


def main(package: str, cards: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        collection = Collection(str(Path(folder, "collection.anki2")))
        add_vocabulary_type(collection)
        for first in range(0, cards, CARDS_IN_A_UNIT):
            deck_id = collection.decks.id(f"Words::Unit {first // CARDS_IN_A_UNIT}")
            numbers = range(first, min(cards, first + CARDS_IN_A_UNIT))
            collection.add_notes([AddNoteRequest(new_note(collection, number), deck_id) for number in numbers])
        study_every_card(collection)
        options = ExportAnkiPackageOptions(with_scheduling=True, with_media=True)
        collection.export_anki_package(out_path=package, options=options, limit=None)
        collection.close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
