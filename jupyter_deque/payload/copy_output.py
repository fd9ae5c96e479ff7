"""usage: copy_output.py OLD NEW. Gives a resumed job a copy of an earlier job's output."""

import os
import shutil
import sys


def main() -> None:
    old, new = map(os.path.realpath, sys.argv[1:])
    if old == new or not os.path.isdir(old):  # a job that never started has no output
        return

    def skip(folder: str, names: list[str]) -> list[str]:
        paths = {name: os.path.join(folder, name) for name in names}
        copyable = (os.path.islink, os.path.isfile, os.path.isdir)
        return [name for name, path in paths.items() if path == new or not any(test(path) for test in copyable)]

    try:
        shutil.copytree(old, new, symlinks=True, ignore=skip, dirs_exist_ok=True)
    except OSError as error:
        sys.exit(f"Could not copy the earlier output from {old}: {str(error)[:500]}")


if __name__ == "__main__":
    main()
