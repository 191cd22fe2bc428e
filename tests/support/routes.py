"""The DeepTutor routes that the source uses, which can be read off because they are literal templates."""

import re

from tests.support.service import ROOT

_METHODS = {"get_text": "GET", "get_bytes": "GET", "ask": "POST", "upload": "POST"}
_CALL = re.compile(r'api\.(get|get_text|get_bytes|ask|upload|post|put|patch|delete)\(\s*"(/[^"]*)"')


def routes_in_source():
    return {
        (_METHODS.get(verb, verb.upper()), route)
        for file in (ROOT / "deeptutor_mcp").rglob("*.py")
        for verb, route in _CALL.findall(file.read_text())
    }
