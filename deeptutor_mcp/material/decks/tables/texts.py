"""Finds the table in a text. The text is read in each format that we know, until nearly every line fits one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from deeptutor_mcp.material.decks.cards import MAX_CARDS
from deeptutor_mcp.material.decks.tables.columns import looks_like_a_deck
from deeptutor_mcp.material.decks.tables.delimited import EXPORT_HEADINGS, rows_of
from deeptutor_mcp.material.decks.tables.obsidian import is_tagged, table_of_note
from deeptutor_mcp.material.decks.tables.questions import has_questions, table_of_questions
from deeptutor_mcp.material.decks.tables.rows import SAMPLE_ROWS, CardTable, TableRow
from deeptutor_mcp.material.formats import NOTE_SUFFIXES, TABLE_SUFFIXES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

Entry = TypeVar("Entry")

SAMPLE_CHARS = 50_000
# A deck has more rows than cards: rows with the same sides make one card, and a side may have many lines.
MAX_ROWS = 10 * MAX_CARDS

# Patterns for what stands between the sides in a word list.
_BETWEEN_SIDES = (r"\s[-–—]\s", "(?<!-)---(?!-)", r"\s=\s", r"\s(?:=>|->|→)\s")
# Prose and notes have these too, so they count only in a text that is sent as cards.
_IN_PROSE_TOO = (": |：", "，")
_SIGNS = re.compile(r"[^\w\s.,?!'\"()\[\]{}<>‘’“”。，？！]+")
_LIST_MARK = re.compile(r"(?m)^ *(?:[-*•]|\d+[.)]) +")
# A chat puts what it writes in a code block.
_CODE_BLOCK = re.compile(r"\s*```\w* *(\n(?:(?!```).*\n)+)```\s*")
_RULE_UNDER_HEADINGS = re.compile(r"(?m)^\|?(?: *:?-{3,}:? *\|)+(?: *:?-{3,}:? *)?$")


def table_in(text: str, suffix: str, *, is_surely_a_deck: bool) -> CardTable | None:
    """Find a text's table. A text that fits no format gives None, or with `is_surely_a_deck` the best guess."""
    fenced = _CODE_BLOCK.fullmatch(text)
    if fenced:
        text = fenced[1]
    # Excel reads the delimiter from such a first line.
    declared = re.match(r'"?sep=(.)"?\n', text)
    if declared:
        return _delimited(f"\n{text[declared.end() :]}", declared[1])
    if text.startswith(",".join(EXPORT_HEADINGS)):
        return _delimited(text, ",")
    sample = text[:SAMPLE_CHARS]
    if suffix in TABLE_SUFFIXES:
        return _delimited(text, max("\t,;|", key=lambda delimiter: _score_of(sample, delimiter)))
    if is_tagged(text):
        note = table_of_note(text, lists_prose=False)
        if note.rows and looks_like_a_deck(note):
            return note
    if is_surely_a_deck:
        return _likeliest_table(text, sample, is_a_note=suffix in NOTE_SUFFIXES)
    # The start of a long document shows that it is one.
    if suffix in NOTE_SUFFIXES or (len(text) > len(sample) and not table_in(sample, suffix, is_surely_a_deck=False)):
        return None
    tables = _in_known_formats(text, sample, is_surely_a_deck=False)
    return next((table for table in tables if table.fits and len(table.rows) > 1 and looks_like_a_deck(table)), None)


def _likeliest_table(text: str, sample: str, *, is_a_note: bool) -> CardTable | None:
    """Find the table of a text that was sent as cards."""
    tried = []
    for table in _in_known_formats(text, sample, is_surely_a_deck=True):
        # One line with a separator in it shows no format, and may be a whole deck with signs of its own.
        if table.fits and (len(table.rows) > 1 or table.layout):
            return table
        tried.append(table)
    # Labels and Obsidian's signs mark their cards among any amount of prose, unless most lines fit another format.
    marked = max(
        (table for table in tried if table.layout), key=lambda table: table.share_that_fits, default=CardTable([])
    )
    if marked.share_that_fits and all(table.share_that_fits <= max(marked.share_that_fits, 0.5) for table in tried):
        # In a note, lines that are no cards are listed, and cast no doubt on its format.
        marked.fits = is_a_note
        return marked
    return _best_guess(text, tried)


def _in_known_formats(text: str, sample: str, *, is_surely_a_deck: bool) -> Iterator[CardTable]:
    if has_questions(sample):
        yield table_of_questions(text, is_surely_a_deck=is_surely_a_deck)
    # Quizlet puts a tab or a comma between the sides, and a new line or a semicolon between the cards.
    is_one_line = "\n" not in text.strip()
    # In prose, a tab only indents, and a space follows each comma and semicolon.
    if re.search(r"\S *\t", sample):
        yield _split(text.split(";"), "\t") if is_one_line and text.count("\t") > 1 else _delimited(text, "\t")
    elif is_one_line and re.search(r";\S", sample):
        yield _split(text.split(";"), ",(?! )")
    if "::" in sample or (is_surely_a_deck and re.search(r"(?m)^\?\??$|==\S", sample)):
        yield table_of_note(text, lists_prose=True)
    # An outline has dashes and commas too, but its lines are bulleted, numbered or indented.
    lines = [line.rstrip() for line in sample.split("\n") if line.strip()][:SAMPLE_ROWS]
    if sum(bool(line[0].isspace() or _LIST_MARK.match(line)) for line in lines) > len(lines) / 2:
        if not is_surely_a_deck:
            return
        text = _LIST_MARK.sub("", text)
    for separator in _BETWEEN_SIDES:
        if re.search(separator, sample):
            yield _split(text.split("\n"), separator)
    for delimiter in sorted("|;,", key=lambda delimiter: -_score_of(sample, delimiter)):
        # A sentence has a space after its commas, and a CSV has none.
        sentences = [line for line in lines if line[-1] in ".!?" and line.partition(delimiter)[2].startswith(" ")]
        is_prose = len(sentences) > len(lines) / 3 and delimiter != "|" and not is_surely_a_deck
        if _score_of(sample, delimiter) > len(lines) / 2 and not is_prose:
            yield _delimited(text, delimiter)
    if is_surely_a_deck:
        yield from (_split(text.split("\n"), separator) for separator in _IN_PROSE_TOO)


def _best_guess(text: str, tried: list[CardTable]) -> CardTable | None:
    """Offer the learner the split that gives the most rows two sides."""
    lines = text[:SAMPLE_CHARS].split("\n")
    # A user of Quizlet can type any signs as the separators between sides and between cards.
    in_lines = Counter(sign for line in lines for sign in dict.fromkeys(_SIGNS.findall(line)))
    signs = [sign for sign, _ in in_lines.most_common(2)]
    guesses = [*tried, *(_split(text.split("\n"), re.escape(sign)) for sign in signs)]
    if len(signs) == 2 and min(map(len, signs)) > 1:
        guesses.insert(0, _split(text.split(signs[1]), re.escape(signs[0])))
    # Blank lines may stand between the cards, and fewer of them between the sides.
    gaps = set(re.findall(r"\n+", text.strip()))
    if len(gaps) > 1:
        paragraphs = re.split(r"\n{3,}" if max(map(len, gaps)) > 2 else "\n\n", text)
        guesses += [_split(paragraphs, separator) for separator in ("\t", r"\n\n|\n(?!.*\n\n)")]
    best = max(guesses, key=lambda table: table.share_that_fits, default=CardTable([]))
    filled = [line for line in text.split("\n") if line.strip()]
    if best.share_that_fits <= 0.5:
        best = next((table for table in tried if table.continues), best)
    if best.share_that_fits <= 0.5 and not best.continues:
        if len(filled) % 2:
            return None
        best = _split([f"{front}\n{back}" for front, back in zip(filled[::2], filled[1::2], strict=True)], "\n")
    best.fits = False
    return best


def _split(entries: Iterable[str], separator: str) -> CardTable:
    """Split each entry once, where the pattern first matches."""
    pattern = re.compile(separator, re.DOTALL)
    numbered = enumerate(_within_limits(entries), 1)
    return CardTable([TableRow(number, pattern.split(entry.strip("\n"), 1)) for number, entry in numbered])


def _delimited(text: str, delimiter: str) -> CardTable:
    rule_count = 0
    if delimiter == "|":
        text, rule_count = _RULE_UNDER_HEADINGS.subn("", text)
    rows = [TableRow(number, cells) for number, cells in enumerate(_within_limits(rows_of(text, delimiter)), 1)]
    return CardTable(rows, delimiter=delimiter, marks_headings=rule_count > 0)


def _within_limits(entries: Iterable[Entry]) -> list[Entry]:
    listed = list(islice(entries, MAX_ROWS + 1))
    if len(listed) > MAX_ROWS:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    return listed


def _score_of(sample: str, delimiter: str) -> int:
    """Count the rows that the delimiter splits. Those with the commonest number of cells count twice."""
    widths = [len(row) for row in islice(filter(None, rows_of(sample, delimiter)), SAMPLE_ROWS) if len(row) > 1]
    return len(widths) + max(map(widths.count, set(widths)), default=0)
