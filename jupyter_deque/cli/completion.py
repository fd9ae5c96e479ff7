"""Tab completion, through argcomplete."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import printable

if TYPE_CHECKING:
    from jupyter_deque.cli.parser import Parser, Run


def offer(route: str) -> dict[str, str]:
    """Words and their descriptions. Pressing Tab never starts a controller."""
    try:
        items = Connection().open("GET", route, start=False, timeout_s=2).json()
    except DequeError:
        return {}
    if route == "jobs":
        return {str(job["id"]): printable(f"{job['name']} ({job['state']})") for job in items}
    return {item["name"]: "" for item in items}


def completion_command(parser: Parser) -> Run:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    parser.examples(
        'eval "$(deque completion bash)"     in ~/.bashrc',
        'eval "$(deque completion zsh)"      in ~/.zshrc, after compinit',
        "deque completion fish | source      in ~/.config/fish/config.fish",
    )

    def run(args: argparse.Namespace) -> None:
        from argcomplete.shell_integration import shellcode

        print(shellcode(["deque"], shell=args.shell))

    return run
