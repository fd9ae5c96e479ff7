"""What `%load_ext jupyter_deque` adds."""

import argparse
import os
import re
import shlex
from typing import Any

from IPython.core.magic import no_var_expand

from jupyter_deque.cli import output, submitting
from jupyter_deque.cli.main import run_command
from jupyter_deque.cli.parser import Parser
from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection
from jupyter_deque.jupyter.magics.cells import CellJob, ForegroundCell, start_in_background
from jupyter_deque.jupyter.magics.tables import show_table
from jupyter_deque.jupyter.magics.workers import Workers
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.payload.module_changes import modules

NEED_A_TERMINAL = ("shell", "exec", "serve", "port-forward")
_DICT = re.compile(r"""\{\s*(\}|(\\?["'][^"']*["']|-?[\d.]+)\s*:)""")


class DequeFailure(Exception):
    """Stops "Run All" like any error, but shows no traceback of Deque's own."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


class Magics:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._workers = Workers()

    @no_var_expand
    def deque(self, line: str, cell: str | None = None) -> CellJob | None:
        """`%deque COMMAND` runs any deque command, `collect ID` or `park`. `%%deque OPTIONS` runs the cell as a job."""
        try:
            if "--sweep" not in line:  # there {NAME} is the sweep's own, so it is not filled in from the notebook
                escaped = _with_dicts_escaped(line)
                filled = self._shell.var_expand(escaped, depth=1)
                line = line if filled == escaped else filled  # what it can't fill in, it gives back as it was
            words = shlex.split(line)
            if cell is not None:
                return self._run_cell(words, cell)
            self._run_line(words)
        except (DequeError, ValueError) as error:
            raise DequeFailure(str(error)) from None
        except SystemExit as exit:  # argparse has said why
            if exit.code:
                raise DequeFailure("The command was not understood.") from None
        return None

    def _run_line(self, words: list[str]) -> None:
        if words in (["park"], ["suspend"]):
            if action := getattr(self._shell, f"deque_{words[0]}", None):
                action()
            elif "DEQUE_JOB_ID" not in os.environ:  # in a batch job, the line is passed over
                raise Invalid(
                    f"This kernel is not a Deque job, so it has nothing to {words[0]}. Pick a template as the kernel."
                )
        elif words[:1] == ["collect"]:
            self._collect(words[1:])
        elif words and words[0] in NEED_A_TERMINAL:
            raise Invalid(f"`deque {words[0]}` needs a terminal of its own. Open one from the launcher.")
        else:
            token = output.table_printer.set(show_table)
            try:
                if code := run_command(words):
                    raise DequeError(f"The command ended with code {code}.")
            finally:
                output.table_printer.reset(token)

    def _run_cell(self, words: list[str], cell: str) -> CellJob | None:
        parser = Parser(prog="%%deque", description="run this cell as a job")
        parser.add_argument("--background", action="store_true", help="return a handle at once")
        submitting.add_options(parser)
        args: argparse.Namespace = parser.parse_args(words)
        connection = Connection()
        spec = submitting.spec_of(args)
        try:
            if args.background:
                return start_in_background(self._shell, connection, spec, cell)
            ForegroundCell(self._shell, connection, spec, cell).run(self._workers)
        except SyntaxError as error:
            raise Invalid(f"Line {error.lineno} of the cell is not Python: {error.msg}. Nothing was queued.") from None
        return None

    def _collect(self, words: list[str]) -> None:
        if not words:
            raise Invalid("Say which job, like this: %deque collect 7")
        parser = Parser(prog="%deque collect", description="take a cell's or a parked kernel's variables")
        parser.add_argument("id", metavar="ID")
        parser.add_argument("--overwrite", action="store_true", help="also over those that you have changed meanwhile")
        parser.add_argument("--into", metavar="NAME", help="put them all in a new dict instead")
        args = parser.parse_args(words)
        connection = Connection()
        job = CellJob(connection, following.get_job(connection, args.id), self._shell)
        job.collect(overwrite=args.overwrite, into=args.into)


def _with_dicts_escaped(line: str) -> str:
    """IPython would take a dict for a field, and on failing to fill that in, leave the whole line as it is."""
    pieces, depth = [], 0
    for index, char in enumerate(line):
        opens = char == "{" and bool(depth or _DICT.match(line, index))
        closes = char == "}" and depth > 0
        depth += opens - closes
        pieces.append(char * 2 if opens or closes else char)
    return "".join(pieces)


def load(shell: Any) -> None:
    modules.start()
    shell.register_magic_function(Magics(shell).deque, "line_cell", "deque")
