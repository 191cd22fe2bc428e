"""A card's text refers to a picture or a sound by a mark: a Markdown image such as ![picture](media:<hash>.png)."""

import re
from pathlib import PurePath
from typing import Literal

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


def mark_for(role: Role, name: str) -> str:
    return f"![{role}](media:{name})"


def media_type_of(name: str) -> str | None:
    return MEDIA_TYPES.get(PurePath(name).suffix[1:].lower())


def media_in(*texts: str) -> list[str]:
    """List the stored names of the pictures and sounds in the texts, each once."""
    return list(dict.fromkeys(match["name"] for text in texts for match in MARK.finditer(text)))


def without_media(text: str) -> str:
    return MARK.sub("", text).strip() if "](media:" in text else text


def in_words(text: str) -> str:
    """Replace the marks with words, for a model. A sound that only accompanies the text is left out."""
    if "](media:" not in text:
        return text
    word_by_role = {"picture": "[picture]", "listen": "[sound]", "sound": ""}
    return MARK.sub(lambda match: word_by_role[match["role"]], text).strip() or "[sound]"


def needs_media(front: str, back: str) -> bool:
    """Whether the card cannot be asked, or its answer judged, in words alone."""
    is_in_the_question = any(match["role"] != "sound" for match in MARK.finditer(front))
    has_a_side_without_words = any(side and not without_media(side) for side in (front, back))
    return is_in_the_question or has_a_side_without_words


def keeping_media(old: str, new: str) -> str:
    """Return `new`, a model's rewording of a card's side, with the marks of `old` added unless it has marks."""
    marks = [match[0] for match in MARK.finditer(old)]
    if not marks or MARK.search(new):
        return new
    words = re.sub(r"\[(picture|sound)\]", "", new).strip()
    return "\n".join([words, *marks] if words else marks)
