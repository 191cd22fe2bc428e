"""Tells whether a question's options refer to one another, and so must keep their order."""

import re
from collections.abc import Sequence

# "Above", "previous", "below" and the like, in the languages that exams are most often set in.
_BY_POSITION = re.compile(
    r"\b(above|below|previous|preceding|former|latter|aforementioned|(all|none|both|neither|either) of (these|them)"
    r"|(first|second|third|last|other) (two|three|options?|answers?)"
    r"|anterior(es)?|precedent[ei]s?|précédente?s?|ci-dessus|oben|obigen?|genannten?|acima|sopra|bovenstaande"
    r"|powyższ\w+|yukarıdaki\w*|hepsi|hiçbiri|di atas)\b"
    r"|^\W*(both|neither|all|none|tod[ao]s|amb[ao]s|ningun[ao]|nenhuma?|beide|les deux|entramb[ei])\W*$"
    r"|以上|上述|上列|前者|后者|後者|两者|兩者|上記|いずれも|모두|위의|выше|перечисленн|उपरोक्त|ما سبق",
    re.IGNORECASE,
)
_LABEL = r"(?<![A-Za-z0-9])[A-H](?![A-Za-z0-9])"
# Two labels with little between them, as in "A and C", "A y B" or "A、B都对".
_BY_LABELS = re.compile(
    rf"{_LABEL}.{{1,12}}?{_LABEL}|\([a-h]\).{{1,12}}?\([a-h]\)|\b[a-h] (and|or|y|o|et|und|&) [a-h]\b"
)
_ONE_LABEL = re.compile(rf"(?i:option|choice|answer|opción|选项|選項|only|solo|same as) ?\(?{_LABEL}|\({_LABEL}\)")
_NONE_OF_THE_ABOVE = re.compile(r"none of (the above|these)\W*", re.IGNORECASE)


def refer_to_each_other(options: Sequence[str], explanation: str) -> bool:
    """Whether options refer to one another. In doubt, yes: keeping their order harms nothing."""
    patterns = (_BY_POSITION, _BY_LABELS, _ONE_LABEL)
    return bool(_ONE_LABEL.search(explanation)) or any(pattern.search(text) for text in options for pattern in patterns)


def ends_in_none_of_the_above(options: Sequence[str]) -> bool:
    """Such a last option keeps its meaning whatever the order of the others."""
    return _NONE_OF_THE_ABOVE.fullmatch(options[-1]) is not None
