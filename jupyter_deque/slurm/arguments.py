"""The command lines of the commands that ask about jobs, or change them."""

from __future__ import annotations

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.version import __version__
from jupyter_deque.payload.slurm.options import Options

VERSION = f"slurm 22.05.0 (Deque {__version__})"
"""Programs read the number to choose their options, and that is the release whose formats these follow."""


def listed(options: Options) -> str:
    return " ".join(f"--{name}" for name in sorted(options.takes))


def leave_if_asked(command: str, options: Options, given: dict[str, str]) -> None:
    if given.keys() & {"help", "usage", "version"}:
        print(VERSION if "version" in given else f"Deque's {command}. Its options are Slurm's: {listed(options)}")
        raise SystemExit(0)


class Arguments(dict[str, str]):
    """Each option's last value, by its long name. Options may follow other words."""

    def __init__(self, command: str, table: str, words: list[str], *, takes_words: bool = False) -> None:
        options = Options(f"{table} help usage V|version")
        self._all: list[tuple[str, str]] = []
        self.words: list[str] = []
        # Only its capital tells --Format from --format.
        rest = [f"--columns{word[8:]}" if word.partition("=")[0] == "--Format" else word for word in words]
        while rest:
            try:
                found, rest = options.parse(rest)
            except ValueError as error:
                known = listed(options).replace("--columns", "--Format")
                raise Invalid(f"{error} Deque's {command} has: {known}") from None
            self._all += found
            self.words += rest[:1]
            rest = rest[1:]
        super().__init__(self._all)
        leave_if_asked(command, options, self)
        if self.words and not takes_words:
            raise Invalid(f'"{self.words[0][:80]}" is not an option. See: {command} --help')

    def each(self, *names: str) -> list[str]:
        """The items of an option that takes a list, and may be repeated."""
        return [item for name, value in self._all if name in names for item in value.split(",") if item]

    def joined(self, name: str) -> str:
        return ",".join(self.each(name))
