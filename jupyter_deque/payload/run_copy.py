"""usage: run_copy.py COPY ORIGINAL [ARGS...]. Runs COPY as if it were the Python script ORIGINAL."""

import os
import sys
import types


def main() -> None:
    copy, original = sys.argv[1:3]
    sys.argv = sys.argv[2:]
    sys.path[0] = os.path.dirname(original)
    with open(copy, encoding="utf-8") as file:
        code = compile(file.read(), original, "exec")
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__ = original
    exec(code, vars(script))


if __name__ == "__main__":
    main()
