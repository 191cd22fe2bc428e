"""The worker that reads one deck. It loads only the libraries for the format at hand, to start sooner."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from deeptutor_mcp.material.decks.jobs import DeckOutcome, ReadJob, split_outcome
from deeptutor_mcp.material.formats import TABLE_SUFFIXES, DeckFormat, deck_format_of, decoded, has_anki
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import STARTED_AHEAD, serve_one_job

_ANKI_HEADER = re.compile(
    r"(?:#.*\n)*?#(?:separator|html|tags|columns|notetype|deck|if matches|(?:guid|notetype|deck|tags) column):",
    re.IGNORECASE,
)
# Programs for DOS end a text file with this character.
_END_OF_FILE = "\x1a"


def read_file(path: Path, job: ReadJob) -> Iterator[DeckOutcome]:
    """Hand a file to the reader of its format, which may unpack it in the file's folder. Gives the outcome in parts."""
    deck_format = deck_format_of(path, job.suffix, job.kind)
    if deck_format == "package":
        _require_anki()
        from deeptutor_mcp.material.decks.anki_engine.reading import read_package

        return read_package(path, job)
    is_surely_a_deck = job.kind == "cards" or job.suffix in TABLE_SUFFIXES or bool(job.choices)
    outcome = _read_rows(path, job, deck_format, is_surely_a_deck=is_surely_a_deck) if deck_format else DeckOutcome()
    has_cards = outcome.deck is not None and bool(outcome.deck.cards)
    if is_surely_a_deck and not (has_cards or outcome.preview):
        raise UnusableFileError(Reason.NO_CARDS)
    return split_outcome(outcome)


def _read_rows(path: Path, job: ReadJob, deck_format: DeckFormat, *, is_surely_a_deck: bool) -> DeckOutcome:
    from deeptutor_mcp.material.decks.tables.making import cards_or_preview
    from deeptutor_mcp.material.decks.tables.texts import table_in

    if deck_format == "workbook":
        from deeptutor_mcp.material.decks.tables.workbooks import tables_in

        return cards_or_preview(tables_in(path, is_surely_a_deck=is_surely_a_deck), job.choices)
    content = decoded(path.read_bytes())
    if content is None:
        return DeckOutcome()
    text = re.sub("\r\n?", "\n", content.text).removeprefix("\ufeff").removesuffix(_END_OF_FILE)
    if _ANKI_HEADER.match(text):
        _require_anki()
        from deeptutor_mcp.material.decks.anki_engine.text_files import read_anki_text

        return read_anki_text(text, path.parent, job, are_letters_guessed=content.is_guess)
    table = table_in(text, job.suffix, is_surely_a_deck=is_surely_a_deck)
    return cards_or_preview([table] if table else [], job.choices, are_letters_guessed=content.is_guess)


def _require_anki() -> None:
    if not has_anki():
        raise UnusableFileError(Reason.NO_ANKI)


if __name__ == "__main__":
    if STARTED_AHEAD in sys.argv and has_anki():
        # There is time until the file arrives, and no format takes longer to load than Anki's.
        import deeptutor_mcp.material.decks.anki_engine.reading  # noqa: F401
    serve_one_job(lambda job, path: read_file(path, job))
