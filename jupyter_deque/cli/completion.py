"""Tab completion, through argcomplete."""

import argparse

from jupyter_deque.cli.parser import Parser, Run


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
