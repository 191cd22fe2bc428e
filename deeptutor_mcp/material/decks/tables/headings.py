"""Tells what a table's column holds by its heading, in many languages."""

import re
from functools import cache
from typing import Literal

from babel import Locale

from deeptutor_mcp.material.decks.media import SOUND
from deeptutor_mcp.material.decks.tables.multiple_choice import OPTION_WORDS
from deeptutor_mcp.text.likeness import normal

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
_HOLDS_BY_PATTERN: dict[str, Holds] = {
    rf"(?:{OPTION_WORDS})(?:[a-j]|\d)|[a-j]选项": "option",
    r"(?:wrong|incorrect|distractor)(?:answer|option)?s?[a-j\d]?": "wrong",
    r"(?:question|card|word)(?:id|no|number)": "id",
}


def holds_of(heading: str) -> Holds | None:
    """Tell what a column with this heading holds. "Words:" and "Meaning (English)" are understood too."""
    if len(heading) > _MAX_HEADING_CHARS:
        return None
    word = re.sub(r"\(.*\)$|[ _.:]", "", normal(heading))
    if not word:
        return None
    holds = _HOLDS_BY_WORD.get(word) or _HOLDS_BY_WORD.get(word.removesuffix("s"))
    if holds:
        return holds
    if word in _language_names():
        return "language"
    return next((holds for pattern, holds in _HOLDS_BY_PATTERN.items() if re.fullmatch(pattern, word)), None)


def are_headings(first_row: list[str], second_row: list[str]) -> bool:
    """Whether a table's first row is surely headings, and not a card that happens to have words that headings use."""
    known = {column: holds_of(cell) for column, cell in enumerate(first_row) if SOUND.sub("", cell).strip()}
    kinds = list(known.values())
    if "front" in kinds and ("back" in kinds or "key" in kinds):
        return True
    if len([holds for holds in kinds if holds]) < 2:
        return False
    # In a deck that teaches the names of languages, the second row has such names too.
    language_columns = {column for column, holds in known.items() if holds == "language"}
    if language_columns:
        languages_below = {column for column, cell in enumerate(second_row) if holds_of(cell) == "language"}
        return not language_columns <= languages_below
    # Two words for one thing, such as "word" and "Wort", are a card.
    return len(kinds) > 2 or kinds[0] != kinds[1]


@cache
def _language_names() -> set[str]:
    names = {"mandarin", "英文", "日文", "汉语"}
    for locale in map(Locale.parse, _LOCALES):
        names |= {name for code, name in locale.languages.items() if len(code) == 2}
    return {normal(name).replace(" ", "") for name in names}
