"""A card's text refers to a picture or a sound by a mark: a Markdown image such as ![picture](media:<hash>.png).

A text that the browser is to speak is a sound too: ![listen](speech:es-ES "el gato").
"""

import re
from pathlib import PurePath
from typing import Literal

from deeptutor_mcp.text.styling import unstyled, with_readings_in_brackets

# `listen` is a sound without which the question cannot be answered.
Role = Literal["picture", "sound", "listen"]

MEDIA_TYPES = {
    **{kind: f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    **{kind: f"audio/{kind}" for kind in ("ogg", "wav", "aac", "flac")},
    **{"jpg": "image/jpeg", "svg": "image/svg+xml"},
    **{"mp3": "audio/mpeg", "m4a": "audio/mp4", "oga": "audio/ogg", "opus": "audio/ogg"},
}
HASH_CHARS = 24
MEDIA_NAME = re.compile(rf"[0-9a-f]{{{HASH_CHARS}}}\.(?:{'|'.join(MEDIA_TYPES)})")
MARK = re.compile(rf"!\[(?P<role>picture|sound|listen)\]\(media:(?P<name>{MEDIA_NAME.pattern})\)")
SPEECH = re.compile(r'!\[(?P<role>sound|listen)\]\(speech:(?P<language>[A-Za-z0-9-]{1,35}) "(?P<words>[^"\n]+)"\)')
_MARK_OR_SPEECH = re.compile(f"{MARK.pattern}|{SPEECH.pattern.replace('?P<role>', '?P<speech_role>')}")
# Signs that a voice does not say, and that would end a mark or be taken for markup.
_UNSPOKEN = re.compile(r'["\\`*|<>\[\]{}⟦⟧\s]+')


def mark_for(role: Role, name: str) -> str:
    return f"![{role}](media:{name})"


def speech_for(words: str, language: str) -> str:
    """Make the mark for a text that is spoken, or "" if it has nothing to say. `language` is such as es_ES."""
    words = _UNSPOKEN.sub(" ", words).strip()
    tag = "-".join(re.findall("[A-Za-z0-9]+", language))[:35] or "und"
    return f'![sound](speech:{tag} "{words}")' if words else ""


def without_speech(text: str) -> str:
    return re.sub(f" ?{SPEECH.pattern}", "", text).strip() if "](speech:" in text else text


def media_type_of(name: str) -> str | None:
    return MEDIA_TYPES.get(PurePath(name).suffix[1:].lower())


def media_in(*texts: str) -> list[str]:
    """List the stored names of the pictures and sounds in the texts, each once."""
    return list(dict.fromkeys(match["name"] for text in texts if "](media:" in text for match in MARK.finditer(text)))


def without_media(text: str) -> str:
    return _MARK_OR_SPEECH.sub("", text).strip() if "![" in text else text


def bare(text: str) -> str:
    """Leave only a text's words, with no media and no styles."""
    return unstyled(without_media(text))


def in_words(text: str) -> str:
    """Replace the marks with words, for a model. A sound that only accompanies the text is left out."""
    text = with_readings_in_brackets(text)
    if "![" not in text:
        return text
    word_by_role = {"picture": "[picture]", "listen": "[sound]", "sound": ""}
    return _MARK_OR_SPEECH.sub(lambda match: word_by_role[_role_of(match)], text).strip() or "[sound]"


def needs_media(front: str, back: str) -> bool:
    """Whether the card cannot be asked, or its answer judged, in words alone."""
    is_in_the_question = any(_role_of(match) != "sound" for match in _MARK_OR_SPEECH.finditer(front))
    has_a_side_without_words = any(side and not without_media(side) for side in (front, back))
    return is_in_the_question or has_a_side_without_words


def keeping_media(old: str, new: str) -> str:
    """Return `new`, a model's rewording of a card's side, with the marks of `old` added unless it has marks.

    Speech that read out words which are now gone is dropped.
    """
    if new == in_words(old):
        return old
    marks = [
        match[0]
        for match in _MARK_OR_SPEECH.finditer(old)
        if not match["words"] or match["words"] in bare(new) or match["words"] not in bare(old)
    ]
    if not marks or _MARK_OR_SPEECH.search(new):
        return new
    words = re.sub(r"\[(picture|sound)\]", "", new).strip()
    return "\n".join([words, *marks] if words else marks)


def _role_of(match: re.Match[str]) -> str:
    return match["role"] or match["speech_role"]
