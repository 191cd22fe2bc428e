"""Puts pages back together using only what a client is told in `page.parts`."""


def reassemble(pages):
    whole = None
    for page in pages:
        parts = {part["path"]: part for part in page.get("page", {}).get("parts", [])}
        whole = _merge(whole, page["result"], "", parts)
    return whole


def _merge(known, value, path, parts):
    part = parts.get(path)
    if part and part["to"] == 0:
        return known
    if isinstance(value, dict):
        known = dict(known or {})
        for name, child in value.items():
            step = name.replace("~", "~0").replace("/", "~1")
            known[name] = _merge(known.get(name), child, f"{path}/{step}", parts)
        return known
    if part is None:
        return value
    assert len(value) == part["to"] - part["from"]
    if isinstance(value, str):
        assert len(known or "") == part["from"]
        return (known or "") + value
    known = known or [None] * part["total"]
    for index, item in enumerate(value, part["from"]):
        known[index] = _merge(known[index], item, f"{path}/{index}", parts)
    return known
