"""Which strings a Python file plainly uses only to read a file, as in `load(open("a.json"))`, or to append to one."""

import ast
from collections import defaultdict
from collections.abc import Callable

MAX_DEPTH = 8
_BUILDS_A_PATH = ("Path", "join", "joinpath", "str", "abspath", "expanduser", "resolve", "glob", "sorted")
_READS = ("read", "load", "from_", "exists", "isfile", "is_file")
Use = Callable[[str, ast.Call, ast.AST], bool]
"""Of a function's name, its call, and the part of that which has the path."""


def _modes(call: ast.Call, path: ast.AST) -> list[str]:
    modes = [*call.args, *(one.value for one in call.keywords if one.arg == "mode")]
    return [ast.unparse(one) for one in modes if one is not path]


def reads(name: str, call: ast.Call, path: ast.AST) -> bool:
    if name == "open":
        return all(mode in ("'r'", "'rb'", "'rt'") for mode in _modes(call, path))
    return name.startswith(_READS)


def appends(name: str, call: ast.Call, path: ast.AST) -> bool:
    return name.startswith(("open", "to_")) and any(mode in ("'a'", "'ab'", "'at'") for mode in _modes(call, path))


class PlainUses:
    def __init__(self, tree: ast.AST) -> None:
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._uses = defaultdict[str, list[ast.AST]](list)
        for node in self._parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._uses[node.id].append(node)
        self._known: dict[tuple[str, Use], bool] = {}

    def is_only(self, use: Use, node: ast.AST, depth: int = MAX_DEPTH) -> bool:
        if not depth:
            return False
        match parent := self._parents.get(node):
            case ast.BinOp() | ast.JoinedStr() | ast.FormattedValue() | ast.Attribute() | ast.keyword():
                return self.is_only(use, parent, depth - 1)
            case ast.Assign(targets=[ast.Name(id=name)]):
                if (name, use) not in self._known:
                    self._known[name, use] = False  # for one that is built from itself
                    places = self._uses[name]
                    self._known[name, use] = bool(places) and all(self.is_only(use, one, depth - 1) for one in places)
                return self._known[name, use]
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                return self.is_only(use, parent, depth - 1) if name in _BUILDS_A_PATH else use(name, parent, node)
        return False
