"""Tells from a column's heading what the column holds."""

import re
from functools import cache
from typing import Literal

from babel import Locale

from deeptutor_mcp.text.likeness import normal

Holds = Literal["front", "back", "example", "tags", "id", "suspended", "kind", "language"]

_WORDS: dict[Holds, str] = {
    "front": "front question term word prompt expression vocabulary vocab phrase kanji hanzi concept country "
    "vorderseite frage begriff wort vokabel recto terme mot anverso pregunta término palabra frente pergunta termo "
    "palavra fronte domanda termine parola vraag woord pytanie słowo słówko soru kelime вопрос слово термин "
    "正面 问题 問題 题目 題目 单词 單詞 單字 词语 词汇 生词 术语 汉字 漢字 表 表面 単語 語彙 앞면 질문 단어 سؤال كلمة",
    "back": "back answer definition meaning translation capital rückseite antwort bedeutung übersetzung verso réponse "
    "définition traduction signification reverso respuesta definición significado traducción resposta definição "
    "tradução retro risposta definizione significato traduzione antwoord betekenis vertaling odpowiedź znaczenie "
    "tłumaczenie cevap anlam ответ значение перевод определение "
    "背面 答案 释义 釋義 定义 定義 翻译 翻譯 意思 裏 裏面 答え 意味 訳 "
    "뒷면 답 뜻 의미 جواب معنى ترجمة",
    "example": "example sentence examplesentence extra note comment reading pronunciation pinyin furigana romaji ipa "
    "beispiel beispielsatz notizen exemple ejemplo exemplo esempio voorbeeld przykład örnek пример "
    "例句 例子 备注 備註 拼音 读音 音标 例文 読み 예문 발음 مثال",
    "tags": "tag category topic lesson chapter unit deck level kategorie thema lektion catégorie categoría tema "
    "категория тема 标签 標籤 分类 タグ 태그",
    "id": "id guid uuid noteid no nr n° nº № # number index rank nummer numéro número номер "
    "序号 序號 编号 編號 番号 번호",
    "suspended": "suspended",
    "kind": "kind",
}
_HOLDS = {normal(word): holds for holds, words in _WORDS.items() for word in words.split()}
# The names of all languages are known in each of these languages.
_LOCALES = "en zh zh_Hant es fr de pt it nl pl tr ru uk ja ko ar he hi vi th id sv da nb fi cs el hu ro".split()  # noqa: SIM905
_MAX_HEADING_CHARS = 30


def holds_of(heading: str) -> Holds | None:
    """Tell what a column with this heading holds. "Words:" and "Meaning (English)" are understood too."""
    if len(heading) > _MAX_HEADING_CHARS:
        return None
    word = re.sub(r"\(.*\)$|[ _.:]", "", normal(heading))
    if not word:
        return None
    holds = _HOLDS.get(word) or _HOLDS.get(word.removesuffix("s"))
    if holds is None and word in _language_names():
        return "language"
    return holds


@cache
def _language_names() -> set[str]:
    names = {"mandarin", "英文", "日文", "汉语"}
    for locale in map(Locale.parse, _LOCALES):
        names |= {name for code, name in locale.languages.items() if len(code) == 2}
    return {normal(name).replace(" ", "") for name in names}
