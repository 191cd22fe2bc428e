"""Rows of cells, and which of their columns make a card, judged by the headings or else by the content."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from babel import Locale

from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.decks.media import SOUND
from deeptutor_mcp.material.decks.tables.delimited import EXPORT_HEADINGS
from deeptutor_mcp.material.decks.tables.multiple_choice import OPTION_WORDS, KeyStyle, question_of, styles_that_fit
from deeptutor_mcp.text.cloze import has_cloze
from deeptutor_mcp.text.likeness import normal

# Matches a comment line that its commas have split into cells. "# of roots", in lower case, is a card's front instead.
_COMMENT_WITH_COMMAS = re.compile(r"#+ +[^\Wa-z]|#[a-z ]+:")

# In a bank of multiple-choice questions, the "key" names the right "option". A "wrong" option is never the right one.
Holds = Literal[
    "front", "back", "example", "tags", "id", "suspended", "kind", "reverse", "language", "key", "option", "wrong"
]

# The headings, in many languages, that say what a column holds.
_HEADING_WORDS: dict[Holds, str] = {
    "front": "front question term word prompt expression vocabulary vocab phrase kanji hanzi concept country "
    "vorderseite frage begriff wort vokabel recto terme mot anverso pregunta término palabra frente pergunta termo "
    "palavra fronte domanda termine parola vraag woord pytanie słowo słówko soru kelime вопрос слово термин "
    "questiontext stem 题干 題幹 "
    "正面 问题 問題 题目 題目 单词 單詞 單字 词语 词汇 生词 术语 汉字 漢字 表 表面 単語 語彙 앞면 질문 단어 سؤال كلمة",
    "back": "back answer definition meaning translation capital rückseite antwort bedeutung übersetzung verso réponse "
    "définition traduction signification reverso respuesta definición significado traducción resposta definição "
    "tradução retro risposta definizione significato traduzione antwoord betekenis vertaling odpowiedź znaczenie "
    "tłumaczenie cevap anlam ответ значение перевод определение "
    "def ans 背面 答案 释义 釋義 定义 定義 翻译 翻譯 意思 裏 裏面 答え 意味 訳 "
    "뒷면 답 뜻 의미 جواب معنى ترجمة",
    "key": "correct correctanswer correctans correctoption correctchoice correctindex answerindex answerkey "
    "rightanswer solution lösung richtigeantwort bonneréponse respuestacorrecta respostacorreta rispostacorretta "
    "правильныйответ 正确答案 正確答案 参考答案 正解 정답",
    "example": "explanation rationale 解析 解説 "
    "example sentence examplesentence extra note comment reading pronunciation pinyin furigana romaji ipa "
    "beispiel beispielsatz notizen exemple ejemplo exemplo esempio voorbeeld przykład örnek пример "
    "例句 例子 备注 備註 拼音 读音 音标 例文 読み 예문 발음 مثال",
    "tags": "tag category topic lesson chapter unit deck level kategorie thema lektion catégorie categoría tema "
    "difficulty subject class категория тема 标签 標籤 分类 タグ 태그",
    "id": "id guid uuid noteid no nr n° nº № # number index rank nummer numéro número номер "
    "序号 序號 编号 編號 番号 번호",
    "suspended": "suspended",
    "option": "options choices 选项 選項 選択肢",
}
_HOLDS_BY_WORD = {normal(word): holds for holds, words in _HEADING_WORDS.items() for word in words.split()}
# The names of all languages are known in each of these languages.
_LOCALES = "en zh zh_Hant es fr de pt it nl pl tr ru uk ja ko ar he hi vi th id sv da nb fi cs el hu ro".split()  # noqa: SIM905
_MAX_HEADING_CHARS = 30
_NO_SIDES = ("tags", "suspended")
_HOLDS_BY_PATTERN: dict[str, Holds] = {
    rf"(?:{OPTION_WORDS})(?:[a-j]|\d)|[a-j]选项": "option",
    r"(?:wrong|incorrect|distractor)(?:answer|option)?s?[a-j\d]?": "wrong",
    r"(?:question|card|word)(?:id|no|number)": "id",
}

# A table's layout is judged from this many rows.
SAMPLE_ROWS = 200
MAX_CHOOSABLE_COLUMNS = 40
MAX_COLUMNS_OF_A_DECK = 12
# A table fits its format if at least this share of its rows do.
NEARLY_ALL = 0.9

_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*")
_QUESTION = re.compile(r"[?？_…]|(?:\S+ +){3}|[\u3040-\u9fff]{6}")
_SENTENCE = re.compile(r"\S+ \S+.*[.!?]$|[。！？]$")


class Row(NamedTuple):
    # The row's number in its file, from 1.
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass
class Table:
    rows: list[Row]
    # The name of the sheet, or of the note type in Anki's text export.
    name: str = ""
    # What stands between the cells, in a CSV or a TSV.
    delimiter: str = ""
    # The layout, if the text's format gives it.
    layout: "Layout | None" = None
    # The text is in no format that we know, and was split as seemed best.
    is_guess: bool = False
    # The text is a note, so lines that are no cards are listed, and cast no doubt on its format.
    allows_prose: bool = False
    # The format marks the first row as headings, as Markdown does.
    has_headings: bool = False
    # The titles and comments, which are taken out of `rows`.
    remarks: list[Row] = field(init=False)
    # A row with more cells than this has a delimiter in its text, so its sides are unknown.
    most_cells: int | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        filled = [row for row in self.rows if row.filled]
        first_card = next((row.number for row in filled if not _may_be_title(row)), 0)
        self.rows = []
        self.remarks = []
        for row in filled:
            is_remark = (row.number < first_card or _is_comment(row)) and not has_cloze(row.filled[0])
            (self.remarks if is_remark else self.rows).append(row)
        # Nobody types a tab by accident.
        if self.rows and self.delimiter not in ("", "\t"):
            first = self.rows[0]
            widths = Counter(sorted(len(row.cells) for row in self.rows if len(row.cells) > 1))
            has_headings = _has_headings(dict(enumerate(map(holds_of, first.cells))), self.rows)
            self.most_cells = len(first.cells) if has_headings or not widths else widths.most_common(1)[0][0]

    def is_too_wide(self, row: Row) -> bool:
        return self.most_cells is not None and any(map(str.strip, row.cells[self.most_cells :]))

    @property
    def misfits(self) -> list[Row]:
        """The rows that have no separator, or too many. A fill-in-the-blank card needs only one cell."""
        return [
            row for row in self.rows if self.is_too_wide(row) or (len(row.cells) == 1 and not has_cloze(row.cells[0]))
        ]

    @property
    def share_that_fits(self) -> float:
        """The share of rows that fit. Only three lines may be titles, or else any text would fit after its prose."""
        titles = [row for row in self.remarks if not _is_comment(row)]
        return (len(self.rows) - len(self.misfits)) / max(1, len(self.rows) + len(titles[3:]))

    @property
    def fits(self) -> bool:
        return self.allows_prose or (not self.is_guess and self.share_that_fits >= NEARLY_ALL)

    @property
    def continues(self) -> bool:
        """Whether a line with no tab follows a card. Such a line continues a back from Quizlet, or is a title."""
        if self.delimiter != "\t" or any(len(row.cells) > 2 for row in self.rows):
            return False
        misfits = {row.number for row in self.misfits}
        return any(row.number + 1 in misfits for row in self.rows if len(row.cells) == 2)


def _may_be_title(row: Row) -> bool:
    return len(row.filled) < 2 or _COMMENT_WITH_COMMAS.match(row.cells[0]) is not None


def _is_comment(row: Row) -> bool:
    return len(row.filled) == 1 and row.cells[0].startswith(("#", "//"))


def holds_of(heading: str) -> Holds | None:
    """Tell what a column with this heading holds. "Words:" and "Meaning (English)" are understood too."""
    if len(heading) > _MAX_HEADING_CHARS:
        return None
    word = re.sub(r"\(.*\)$|[ _.:]", "", normal(heading))
    if not word:
        return None
    holds = _HOLDS_BY_WORD.get(word) or _HOLDS_BY_WORD.get(word.removesuffix("s"))
    if holds is None and word in _language_names():
        return "language"
    return holds or next((holds for pattern, holds in _HOLDS_BY_PATTERN.items() if re.fullmatch(pattern, word)), None)


@cache
def _language_names() -> set[str]:
    names = {"mandarin", "英文", "日文", "汉语"}
    for locale in map(Locale.parse, _LOCALES):
        names |= {name for code, name in locale.languages.items() if len(code) == 2}
    return {normal(name).replace(" ", "") for name in names}


@dataclass
class Layout:
    """What each of a table's columns holds. Columns are counted from 0 here."""

    front: int
    back: int
    examples: list[int] = field(default_factory=list)
    # The columns that hold tags, suspension or the kind of card.
    others: dict[int, Holds] = field(default_factory=dict)
    has_headings: bool = False
    is_certain: bool = False
    # In a bank of multiple-choice questions, the columns of the options. The back is then the key.
    options: list[int] = field(default_factory=list)
    key_style: KeyStyle = "letter"


def width_of(table: Table) -> int:
    """Count the columns that have text, without those that only rows with too many cells have."""
    filled = (column for row in table.rows[:SAMPLE_ROWS] for column, cell in enumerate(row.cells) if cell.strip())
    return min(max(filled, default=0) + 1, table.most_cells or MAX_CHOOSABLE_COLUMNS, MAX_CHOOSABLE_COLUMNS)


def layout_of(table: Table, chosen: Sides | None = None) -> Layout:
    """Work out a table's layout. The sides that the learner has chosen take the place of the likeliest ones."""
    layout = table.layout or _layout_of_our_export(table) or _layout_of_a_bank(table) or _likeliest_layout(table)
    if chosen is None:
        return layout
    front, back, *examples = [number - 1 for number in (chosen.front, chosen.back, chosen.example) if number]
    has_headings = layout.has_headings if chosen.has_headings is None else chosen.has_headings
    others = {column: holds for column, holds in layout.others.items() if column not in (front, back, *examples)}
    result = Layout(front, back, examples, others, has_headings, is_certain=True)
    if layout.options and back == layout.back and not set(layout.options) & {front, *examples}:
        return replace(result, options=layout.options, key_style=layout.key_style)
    # The chosen back may be a key to the columns between the two sides.
    between = [column for column in range(front + 1, back) if column not in (*examples, *others)]
    rows = table.rows[:SAMPLE_ROWS]
    if _key_styles(rows, between, back)[:1] == ["letter"]:
        return replace(result, options=between)
    return result


def looks_like_a_deck(table: Table) -> bool:
    """Whether most rows have two sides, and enough cells have words. Measurements or accounts are a document."""
    layout = layout_of(table)
    rows = table.rows[1 if layout.has_headings else 0 : SAMPLE_ROWS]
    sides = [(row.cell(layout.front), row.cell(layout.back)) for row in rows]
    if sum(bool(front.strip() and back.strip()) or has_cloze(front) for front, back in sides) <= len(rows) / 2:
        return False
    cells = [cell for row in rows for cell in row.filled]
    cells_with_words = sum(any(map(str.isalpha, cell)) for cell in cells)
    if layout.is_certain and (layout.has_headings or cells_with_words):
        return True
    return width_of(table) <= MAX_COLUMNS_OF_A_DECK and cells_with_words >= len(cells) / 2


def _layout_of_our_export(table: Table) -> Layout | None:
    if tuple(table.rows[0].cells[: len(EXPORT_HEADINGS)]) != EXPORT_HEADINGS:
        return None
    return Layout(0, 1, [2], {3: "tags", 4: "suspended", 5: "kind"}, has_headings=True, is_certain=True)


def _layout_of_a_bank(table: Table) -> Layout | None:
    """Find a bank's question, options and key: by the headings, or else in that order. None for any other table."""
    first, *body = table.rows[:SAMPLE_ROWS]
    columns = [column for column in range(width_of(table)) if _has_text([first, *body], column)]
    known = {column: holds_of(first.cell(column)) for column in columns}
    # Single letters and digits are headings only in their order, and beside another heading.
    for labels in ("abcdefghij", "123456789"):
        lettered = [column for column in columns if first.cell(column).strip(" .)").lower() in [*labels]]
        named = "".join(sorted(first.cell(column).strip(" .)").lower() for column in lettered))
        if len(named) > 1 and labels.startswith(named) and {"front", "back", "key"} & {*known.values()}:
            known |= dict.fromkeys(lettered, "option")

    def holding(*kinds: Holds | None) -> list[int]:
        return [column for kind in kinds for column in columns if known[column] == kind]

    # The key goes by the letters or numbers in the headings, in whichever order the columns stand.
    options = sorted(holding("option", "wrong"), key=lambda column: re.sub(r"\W", "", first.cell(column).lower()))
    # Beside the key, a column of "answers" has the options.
    if not options and holding("key") and _key_styles(body, holding("back"), holding("key")[0]):
        options = holding("back")
    if options and holding("key", "back") and holding("front", None):
        layout = Layout(holding("front", None)[0], holding("key", "back")[0], holding("example"), options=options)
        layout.others = dict.fromkeys(holding("tags"), "tags")
        layout.has_headings = True
    else:
        columns = _without_id_columns(columns, {}, body)
        if len(columns) < 5 or sum(_is_question(row.cell(columns[0])) for row in body) <= len(body) / 2:
            return None
        layout = Layout(columns[0], columns[-1], options=columns[1:-1])

    styles = [] if holding("wrong") else _key_styles(body, layout.options, layout.back)
    if not (styles or layout.has_headings):
        return None
    if not (_key_styles([first], layout.options, layout.back) or _is_question(first.cell(layout.front))):
        layout.has_headings = True
    layout.key_style = styles[0] if styles else "extra"
    # People count options from 1. Only a key that is called an index may as well count from 0.
    is_counted = styles == ["from 1", "from 0"] and "index" not in first.cell(layout.back).lower()
    # Without headings for the options, a last column of numbers may as well be a score or a level.
    may_be_a_score = layout.options != options and all(_is_number(row.cell(layout.back)) for row in body)
    layout.is_certain = (len(styles) == 1 or is_counted or bool(holding("wrong"))) and not may_be_a_score
    return layout


def _key_styles(rows: list[Row], options: list[int], key: int) -> list[KeyStyle]:
    return styles_that_fit([question_of([row.cell(column) for column in options], row.cell(key)) for row in rows])


def _likeliest_layout(table: Table) -> Layout:
    rows = table.rows[:SAMPLE_ROWS]
    columns = [column for column in range(width_of(table)) if _has_text(rows, column)]
    if len(columns) < 2:
        first = min(columns, default=0)
        return Layout(first, first + 1, is_certain=True)
    # What each column holds, if the first row is headings.
    headings = {column: holds_of(rows[0].cell(column)) for column in columns}
    if table.has_headings or _has_headings(headings, rows):
        known = {column: holds for column, holds in headings.items() if holds}
        return _layout_by_headings(_without_id_columns(columns, known, rows[1:]), known)
    layout = _layout_by_content(_without_id_columns(columns, {}, rows), rows)
    if _may_have_headings(headings, rows):
        return replace(layout, has_headings=True, is_certain=False)
    return layout


def _has_text(rows: list[Row], column: int) -> bool:
    return any(SOUND.sub("", row.cell(column)).strip() for row in rows)


def _has_headings(headings: dict[int, Holds | None], rows: list[Row]) -> bool:
    """Whether the first row is surely headings, and not a card that happens to have words that headings use."""
    kinds = [holds for column, holds in headings.items() if rows[0].cell(column).strip()]
    if "front" in kinds and ("back" in kinds or "key" in kinds):
        return True
    if len([holds for holds in kinds if holds]) < 2:
        return False
    # Two words for one thing, such as "word" and "Wort", are a card.
    if len(kinds) == 2 and kinds[0] == kinds[1] and kinds[0] != "language":
        return False
    # In a deck that teaches the names of languages, the second row has such names too.
    language_columns = [column for column, holds in headings.items() if holds == "language"]
    if language_columns and len(rows) > 1:
        return not all(holds_of(rows[1].cell(column)) == "language" for column in language_columns)
    return True


def _may_have_headings(headings: dict[int, Holds | None], rows: list[Row]) -> bool:
    """Whether the first row has a word that headings use, or is unlike the rows below it."""
    first, *body = rows
    if len(body) < 2 or any(len(cell) > 30 or _is_number(cell) for cell in first.cells):
        return False
    if all(cell.strip()[:1].isupper() for cell in first.filled):
        if any(holds and not holds_of(body[0].cell(column)) for column, holds in headings.items()):
            return True
        if len(body) > 4 and all(row.cell(column).strip()[:1].islower() for row in body for column in headings):
            return True
    has_column_of_numbers = any(all(_is_number(row.cell(column)) for row in body) for column in headings)
    return len(body) > 2 and has_column_of_numbers


def _is_question(cell: str) -> bool:
    """Whether a cell asks something, has a blank, or is longer than a term."""
    return _QUESTION.search(cell[:300]) is not None


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _without_id_columns(columns: list[int], known: dict[int, Holds], rows: list[Row]) -> list[int]:
    """Leave out the columns of ids or row numbers, unless a card would then lack a side."""

    def holds_ids(column: int) -> bool:
        return known[column] == "id" if column in known else _looks_like_ids(rows, column)

    kept = [column for column in columns if not holds_ids(column)]
    return kept if len(kept) >= 2 else columns


def _looks_like_ids(rows: list[Row], column: int) -> bool:
    """Whether a column has only long numbers, or numbers that mostly count up by one."""
    cells = [row.cell(column).strip().rstrip(".)") for row in rows]
    if not (cells and all(cell.isdecimal() and len(cell) < 20 for cell in cells)):
        return False
    if all(len(cell) > 9 for cell in cells):
        return True
    if len(cells) == 1:
        return cells == ["1"]
    steps = [int(later) - int(earlier) for earlier, later in pairwise(cells)]
    return steps.count(1) >= 0.8 * len(steps)


def _layout_by_headings(columns: list[int], known: dict[int, Holds]) -> Layout:
    front = next((column for column in columns if known.get(column) == "front"), None)
    back = next((column for column in columns if known.get(column) in ("back", "key")), None)
    possible_sides = [column for column in columns if known.get(column) not in (*_NO_SIDES, "example")]
    is_certain = (front is not None and back is not None) or len(possible_sides) == 2
    # A side that no heading names takes the first unused column, preferably one of `possible_sides`.
    unused = [column for column in dict.fromkeys([*possible_sides, *columns]) if column not in (front, back)]
    if front is None:
        front = unused.pop(0)
    if back is None:
        back = unused.pop(0)
    rest = [column for column in columns if column not in (front, back)]
    others = {column: known[column] for column in rest if known.get(column) in _NO_SIDES}
    examples = [column for column in rest if column not in others]
    return Layout(front, back, examples, others, has_headings=True, is_certain=is_certain)


def _layout_by_content(columns: list[int], rows: list[Row]) -> Layout:
    """Guess the layout of a table without headings. The first two columns are usually the front and the back."""

    def has_sentences(column: int) -> bool:
        return sum(bool(_SENTENCE.search(row.cell(column).strip())) for row in rows) > len(rows) / 2

    front, back, *rest = columns
    if rest and has_sentences(back) and not has_sentences(front):
        # The second column is probably the example, and the back comes after it.
        back = next((column for column in rest if not has_sentences(column)), back)
        examples = [column for column in columns[1:] if column != back]
        return Layout(front, back, examples[:1])
    is_rest_sparse = sum(any(row.cell(column).strip() for column in rest) for row in rows) <= len(rows) / 3
    is_all_clozes = all(has_cloze(row.cell(front)) for row in rows)
    # A second column that repeats a few words may be the topic, with the answer after it.
    has_example = len(rest) == 1 and has_sentences(rest[0]) and not (len(rows) > 4 and _looks_like_tags(rows, back))
    if is_rest_sparse or is_all_clozes or has_example:
        return Layout(front, back, rest, is_certain=True)
    if len(rest) == 1 and _looks_like_tags(rows, rest[0]):
        return Layout(front, back, others={rest[0]: "tags"}, is_certain=True)
    return Layout(front, back, rest[:1])


def _looks_like_tags(rows: list[Row], column: int) -> bool:
    """Whether a column has short texts that repeat."""
    cells = [row.cell(column).strip() for row in rows]
    return len(set(cells)) <= 0.7 * len(cells) and max(map(len, cells)) <= 40
