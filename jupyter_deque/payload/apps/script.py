"""Running the user's file in the process that serves it, and saying why that can't be done."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
import types
from typing import NoReturn

from ..masking import masked

FAILURE_FILE = "app-failure"
"""In the private folder. The host reads it once the app has exited."""


def fail(sentence: str) -> NoReturn:
    with open(os.path.join(os.environ["DEQUE_SOCKETS"], FAILURE_FILE), "w", encoding="utf-8", errors="replace") as file:
        file.write(masked(sentence))
    sys.stdout.flush()
    os._exit(1)  # the script's threads would keep it alive


def require(package: str) -> None:
    if not importlib.util.find_spec(package):
        fail(
            f"The job's Python, {sys.executable}, has no {package}. Install it there, or add it to the service's "
            "--requirements, environment or image."
        )


class Script:
    def __init__(self, text_path: str, path: str, *args: str) -> None:
        """The first is a copy where the job doesn't see the file itself."""
        self.text_path, self.path, self.args = text_path, path, list(args)
        self.name = os.path.basename(path)
        sys.argv = [path, *args]
        sys.path.insert(0, os.path.dirname(path))

    def compiled(self) -> types.CodeType:
        try:
            with open(self.text_path, "rb") as file:
                return compile(file.read(), self.path, "exec", dont_inherit=True)
        except (OSError, SyntaxError, ValueError) as error:
            self._fail_for(error)

    def missing_imports(self) -> list[str]:
        """Of those that come before any other code, which might change where they are found."""
        with open(self.text_path, "rb") as file:
            statements = ast.parse(file.read()).body
        names = []
        for statement in statements:
            if isinstance(statement, ast.Import):
                names += [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom):
                names += [statement.module] if statement.module and not statement.level else []
            elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
                break
        packages = dict.fromkeys(name.partition(".")[0] for name in names)
        return [name for name in packages if name not in sys.modules and not importlib.util.find_spec(name)]

    def run(self, name: str = "__main__") -> types.ModuleType:
        code, module = self.compiled(), types.ModuleType(name)
        module.__file__ = self.path
        sys.modules[name] = module
        try:
            exec(code, vars(module))
        except Exception as error:
            self._fail_for(error)
        return module

    def _fail_for(self, error: BaseException) -> NoReturn:
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        fail(f"{self.name} failed with {type(error).__name__}: {str(error).strip().rstrip('.')[:350]}.")


def the_one(module: types.ModuleType, kind: type, usual_name: str, what: str) -> object:
    """The app of a script that starts none itself."""
    found = {name: value for name, value in vars(module).items() if isinstance(value, kind)}
    if usual_name in found or len(set(map(id, found.values()))) == 1:
        return found.get(usual_name, next(iter(found.values())))
    name = os.path.basename(str(module.__file__))
    has = f"has more than one {what} app ({', '.join(found)})" if found else f"has no {what} app at its top level"
    fail(f"{name} {has}, and started none. Name the one to serve `{usual_name}`.")
