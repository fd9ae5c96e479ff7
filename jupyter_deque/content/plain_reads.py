"""Which strings a Python file plainly uses only to read a file, as in `json.load(open("params.json"))`."""

import ast
from collections import defaultdict

MAX_DEPTH = 8
_BUILDS_A_PATH = ("Path", "join", "joinpath", "str", "abspath", "expanduser", "resolve", "glob", "sorted")
_READS = ("read", "load", "from_", "exists", "isfile", "is_file")


class PlainReads:
    def __init__(self, tree: ast.AST) -> None:
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._uses = defaultdict[str, list[ast.AST]](list)
        for node in self._parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._uses[node.id].append(node)
        self._known: dict[str, bool] = {}

    def is_only_read(self, node: ast.AST, depth: int = MAX_DEPTH) -> bool:
        if not depth:
            return False
        match parent := self._parents.get(node):
            case ast.BinOp() | ast.JoinedStr() | ast.FormattedValue() | ast.Attribute() | ast.keyword():
                return self.is_only_read(parent, depth - 1)
            case ast.Assign(targets=[ast.Name(id=name)]):
                if name not in self._known:
                    self._known[name] = False  # for one that is built from itself
                    uses = self._uses[name]
                    self._known[name] = bool(uses) and all(self.is_only_read(use, depth - 1) for use in uses)
                return self._known[name]
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                if name in _BUILDS_A_PATH:
                    return self.is_only_read(parent, depth - 1)
                if name == "open":
                    modes = [*parent.args, *(one.value for one in parent.keywords if one.arg == "mode")]
                    return all(ast.unparse(one) in ("'r'", "'rb'", "'rt'") for one in modes if one is not node)
                return name.startswith(_READS)
        return False
