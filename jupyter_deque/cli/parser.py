"""argparse, with short errors that name the mend."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import printable, suggest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

Run = Callable[[argparse.Namespace], int | None]

# Slurm's options that are spelled unlike ours.
_OF_SLURM = {
    "--gres": "--gpus", "-G": "--gpus", "--gpus-per-node": "--gpus", "--partition": "--queue", "--qos": "--queue",
    "--job-name": "--name", "-J": "--name", "--cpus-per-task": "--cpus", "-c": "--cpus", "-N": "--nodes",
    "--array": "--sweep", "--dependency": "--after", "--chdir": "--work-dir", "--export": "--env",
    "--constraint": "--label", "--test-only": "--dry-run", "--mail-type": "--notify", "--mail-user": "--notify-to",
}  # fmt: skip


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width, since finding the terminal's imports shutil on every run.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=34, width=100)


def _completions(route: str) -> dict[str, str]:
    """Words and their descriptions. Pressing Tab never starts a controller."""
    try:
        items = Connection().open("GET", route, start=False, timeout_s=2).json()
    except DequeError:
        return {}
    if route == "jobs":
        return {str(job["id"]): printable(f"{job['name']} ({job['state']})") for job in items}
    return {item["name"]: "" for item in items}


def given(flags: list[argparse.Action], args: argparse.Namespace) -> dict[str, Any]:
    """The values of those flags that were typed."""
    return {flag.dest: value for flag in flags if (value := getattr(args, flag.dest)) is not None}


class _Names(argparse.Action):
    """Names with commas or spaces between them."""

    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        names = ",".join(values).replace(",", " ").split()
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), *names])


class Parser(argparse.ArgumentParser):
    rest = ""
    """In an action, the argument that takes all that follows `--`."""
    remainder = ""
    """In an action, the argument that takes all after its other words, with any `--`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=_formatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        word = message.removeprefix("unrecognized arguments: ").partition(" ")[0].partition("=")[0]
        if word.startswith("-"):
            known = self._option_string_actions
            meant = _OF_SLURM[word] if _OF_SLURM.get(word) in known else word
            message = f"there is no option {word}.{suggest(meant, known)}"
            if self.rest and word in (*_OF_SLURM, "--account"):
                message = f"there is no option {word}. If it is for sbatch, put it last, after --."
        if choice := re.search(r"invalid choice: '(.*?)' \(choose from (.*)\)", message):
            message += f".{suggest(choice[1], re.findall(r'[a-z-]+', choice[2]))}"
        self.exit(2, f"error: {printable(message)}\nSee: {self.prog} --help\n")

    def examples(self, *lines: str) -> None:
        self.epilog = "examples:\n" + "\n".join(f"  {line}" for line in lines)

    def explain(self, paragraph: str) -> None:
        self.description = f"{self.description}\n\n{paragraph}"

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print JSON")

    def add_job_ids(self, *, many: bool = False, optional: bool = False) -> None:
        several = "*" if optional else "+"
        action = self.add_argument("ids" if many else "id", metavar="ID", nargs=several if many else None)
        self.complete(action, "jobs")

    def add_people(self) -> list[argparse.Action]:
        names: dict[str, Any] = {"nargs": "*", "action": _Names, "metavar": "NAME"}
        return [
            self.add_argument("--users", help="only for these users; '' for all", **names),
            self.add_argument("--groups", help="only for these groups; '' for all", **names),
        ]

    def complete(self, action: argparse.Action, route: str) -> None:
        """Have Tab offer the names, or ids, that this route lists."""
        action.completer = lambda **_: _completions(route)  # type: ignore[attr-defined]

    def add_actions(self, **actions: tuple[str, Callable[[Parser], Run]]) -> Run:
        """Subcommands such as `template list`. With none named, it is `list`."""
        key = f"action of {self.prog}"  # an action may have actions of its own
        choices = self.add_subparsers(title="actions", metavar="ACTION", dest=key, parser_class=_Action)
        runs = {}
        for name, (summary, build) in actions.items():
            runs[name] = build(choices.add_parser(name, help=summary, description=summary))

        def run(arguments: argparse.Namespace) -> int | None:
            if not getattr(arguments, key):
                arguments = self.parse_args(["list" if "list" in runs else "--help"])
            return runs[getattr(arguments, key)](arguments)

        return run


class _Action(Parser):
    """It names a wrong option itself, since its parent doesn't know which are right."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        rest = None
        if self.rest and "--" in args:  # argparse can't give a list to a word that follows options
            args, rest = args[: args.index("--")], args[args.index("--") + 1 :]
        if self.remainder:  # argparse would drop a -- that follows a word
            args = ["\0" if word == "--" else word for word in args]
        known, unknown = super().parse_known_args(args, namespace)
        if self.remainder:
            setattr(known, self.remainder, ["--" if word == "\0" else word for word in getattr(known, self.remainder)])
        if rest is not None:
            setattr(known, self.rest, rest)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return known, unknown
