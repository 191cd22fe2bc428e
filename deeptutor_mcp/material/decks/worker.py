"""The worker that reads or writes one deck."""

import re
from pathlib import Path

from deeptutor_mcp.material.decks.jobs import Job, Outcome, ReadJob
from deeptutor_mcp.material.decks.tables.making import cards_or_preview
from deeptutor_mcp.material.decks.tables.texts import table_in
from deeptutor_mcp.material.decks.tables.workbooks import tables_in
from deeptutor_mcp.material.formats import TABLE_SUFFIXES, deck_format_of, decoded, has_anki
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import serve_one_job


def outcome_of(job: Job, path: Path) -> Outcome:
    if job.read:
        return read_file(path, job.read)
    assert job.write
    require_anki()
    from deeptutor_mcp.material.decks.anki_engine.writing import write_package

    write_package(path, job.write)
    return Outcome()


_ANKI_HEADER = re.compile(
    r"(?:#.*\n)*?#(?:separator|html|tags|columns|notetype|deck|if matches|(?:guid|notetype|deck|tags) column):",
    re.IGNORECASE,
)


def read_file(path: Path, job: ReadJob) -> Outcome:
    """Its folder is used for unpacking."""
    deck_format = deck_format_of(path, job.suffix, job.kind)
    is_surely_a_deck = job.kind == "cards" or job.suffix in TABLE_SUFFIXES or job.sides is not None
    if deck_format == "package":
        require_anki()
        from deeptutor_mcp.material.decks.anki_engine.reading import read_package

        return Outcome(read_package(path, job))
    if deck_format == "workbook":
        outcome = cards_or_preview(tables_in(path, is_surely_a_deck=is_surely_a_deck), job.sides)
    else:
        outcome = _read_text(path, job, is_surely_a_deck=is_surely_a_deck) if deck_format else Outcome()
    if is_surely_a_deck and not (outcome.preview or (outcome.deck and outcome.deck.cards)):
        raise UnusableFileError(Reason.NO_CARDS)
    return outcome


def require_anki() -> None:
    if not has_anki():
        raise UnusableFileError(Reason.NO_ANKI)


def _read_text(path: Path, job: ReadJob, *, is_surely_a_deck: bool) -> Outcome:
    if (content := decoded(path.read_bytes())) is None:
        return Outcome()
    text = re.sub("\r\n?", "\n", content.text).removeprefix("\ufeff").removesuffix("\x1a")
    if _ANKI_HEADER.match(text):
        require_anki()
        from deeptutor_mcp.material.decks.anki_engine.text_files import read_ankis_text

        return read_ankis_text(text, path.parent, job, are_letters_guessed=content.is_guess)
    table = table_in(text, is_delimited=job.suffix in TABLE_SUFFIXES, is_surely_a_deck=is_surely_a_deck)
    return cards_or_preview([table] if table else [], job.sides, are_letters_guessed=content.is_guess)


if __name__ == "__main__":
    serve_one_job(Job, outcome_of)
