"""Reads off the source which of DeepTutor's routes a tool can reach. That works because routes are literal templates.

It follows every function and class that a tool's code names, and of a class every method whose name that code uses. So
it may list a route too many; the fuzz test checks every request that a tool makes against the list.
"""

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

from deeptutor_mcp.catalog.tool import Tool
from deeptutor_mcp.publish.publisher import Publisher
from deeptutor_mcp.runtime import Runtime

READS = {"get": "GET", "get_text": "GET", "get_bytes": "GET", "get_condensed": "GET", "ask": "POST"}
WRITES = {"put": "PUT", "put_unread": "PUT", "patch": "PATCH", "delete": "DELETE"}
WRITES |= dict.fromkeys(("post", "upload", "send_file"), "POST")
# Reached through `call.runtime`, which no tool names.
RUNTIME_CLASSES = {
    "consolidations": ("deeptutor_mcp.memory.consolidation", "Consolidations"),
    "turns": ("deeptutor_mcp.upstream.turns", "Turns"),
}
# These act on the ledger when they are given a card, but work without the publisher's routes.
QUESTION_BANK_TOOLSETS = ("questions", "practice")


def routes_of(tool: Tool) -> list[str]:
    verbs = READS | WRITES if tool.writes else READS
    reached: set[Any] = {tool.handler, *filter(None, [tool.still_there])}
    attributes: set[str] = {"__init__", "__call__"}
    routes, read = set(), set()
    while unread := set(_functions_in(reached, attributes)) - read:
        read |= unread
        for function in unread:
            for node in _nodes_of(function):
                reached.update(_ours(_named_by(node, function.__globals__)))
                if tool.toolset in QUESTION_BANK_TOOLSETS:
                    reached.discard(Publisher)
                if isinstance(node, ast.Attribute):
                    attributes.add(node.attr)
                match node:
                    case ast.Call(ast.Attribute(attr=verb), [ast.Constant(str(route)), *_]) if verb in verbs:
                        routes |= {f"{verbs[verb]} {route}"} if route.startswith("/") else set()
    return sorted(routes)


def _functions_in(reached: set[Any], attributes: set[str]) -> Iterator[Any]:
    for each in reached:
        members = [each]
        if inspect.isclass(each):
            members = [member for base in each.__mro__ for name, member in vars(base).items() if name in attributes]
        for member in members:
            function = getattr(member, "fget", None) or getattr(member, "func", None) or inspect.unwrap(member)
            # A dataclass's own methods have no source.
            if inspect.isfunction(function) and "deeptutor_mcp" in function.__code__.co_filename:
                yield function


@cache
def _nodes_of(function: Any) -> list[ast.AST]:
    return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))


def _named_by(node: ast.AST, namespace: dict[str, Any]) -> Any:
    match node:
        case ast.Name(name):
            return namespace.get(name)
        case ast.Attribute(ast.Attribute(attr="runtime"), name) if name in RUNTIME_CLASSES:
            module, attribute = RUNTIME_CLASSES[name]
            return getattr(sys.modules[module], attribute)
        case ast.Attribute(ast.Name(owner), name) if isinstance(namespace.get(owner), ModuleType):
            return getattr(namespace[owner], name, None)
    return None


def _ours(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _ours(item)
    elif value is not Runtime and str(getattr(value, "__module__", "")).startswith("deeptutor_mcp"):
        yield value if inspect.isclass(value) or inspect.isfunction(value) else type(value)
