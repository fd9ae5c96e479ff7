# PYTHON_ARGCOMPLETE_OK
"""Finds the subcommand and runs it. Only that one's module is imported, and only its parser built.

Its functions import what they use, so that `script` can turn the garbage collector off first.
"""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_deque.cli.parser import Parser

# Each command is a function in the module named here. It adds its arguments to a parser and returns
# the function that runs it.
COMMANDS = {
    "submit": ("submitting", "queue a file or a command, and print the job's id"),
    "run": ("submitting", "submit, show the log, and exit with the job's code"),
    "rerun": ("submitting", "submit a new job like an earlier one"),
    "list": ("jobs", "list jobs"),
    "show": ("jobs", "show a job, and why it waits or ended"),
    "logs": ("jobs", "print a job's log"),
    "wait": ("jobs", "wait for jobs to end"),
    "cancel": ("control", "cancel jobs"),
    "requeue": ("control", "stop running jobs, and queue them again under their ids"),
    "hold": ("control", "keep waiting jobs from starting"),
    "release": ("control", "let held jobs return to their places"),
    "suspend": ("control", "freeze a kernel, shell or JupyterLab, and give its GPUs back"),
    "resume": ("control", "have suspended jobs go on"),
    "move": ("control", "move waiting jobs to another queue"),
    "extend": ("control", "add to a job's time limit"),
    "fetch": ("jobs", "copy a job's output into a folder"),
    "share": ("sharing", "let users or groups read a job or a sweep, or take that back"),
    "diff": ("provenance", "show what differs between two jobs: code, parameters, packages, inputs and GPUs"),
    "checkout": ("provenance", "write a job's code, as it was submitted, into a folder"),
    "delete": ("control", "delete ended jobs, with their logs and output"),
    "storage": ("storage", "show what takes the controller's disk, largest first"),
    "shell": ("interactive", "get a terminal in an allocation of its own"),
    "exec": ("interactive", "run a command inside a running job"),
    "port-forward": ("interactive", "reach a port of a running job"),
    "tensorboard": ("viewers", "print the URL of a TensorBoard for jobs or sweeps, running or ended"),
    "mlflow": ("viewers", "print the URL of MLflow's UI for jobs or sweeps"),
    "kernels": ("interactive", "install a Jupyter kernel for each template"),
    "sweep": ("sweeps", "list sweeps, and rank a sweep's jobs"),
    "report": ("history", "from inside a job, report metrics"),
    "history": ("history", "print every metric that a job has reported"),
    "usage": ("usage", "GPU-hours, held and really used, with waits"),
    "simulate": ("simulation", "replay jobs through the scheduler, on other hardware or rules"),
    "gpus": ("nodes", "show every GPU: who has it, how busy it is, until when"),
    "template": ("templates", "manage compute templates"),
    "notebook": ("templates", "start a JupyterLab as a job, or create a notebook from a template"),
    "code": ("interactive", "start VS Code as a job, and print an address that signs you in to it"),
    "sample": ("samples", "copy a sample into this folder"),
    "environment": ("environments", "manage named environments"),
    "schedule": ("schedules", "run jobs and flows by the clock"),
    "service": ("services", "serve a model or an app at a URL, asleep when nobody uses it"),
    "secret": ("secrets", "store tokens and passwords for jobs"),
    "dataset": ("datasets", "manage data sets, which jobs read with --input"),
    "spark": ("spark", "manage the Spark clusters that Deque doesn't run"),
    "pool": ("pools", "manage pools, and what they add to every job"),
    "queue": ("queues", "manage queues"),
    "node": ("nodes", "list, add, change, drain and remove nodes"),
    "token": ("tokens", "create, list and revoke tokens"),
    "login": ("tokens", "store a token, and use that controller from now on"),
    "logout": ("tokens", "forget the stored token"),
    "setup": ("setup", "install a team's controller, or an agent, as a service"),
    "deploy": ("deploy", "make a team's whole Deque in AWS or GCP, with JupyterHub"),
    "agent": ("daemons", "make this machine a node of a controller, in the foreground"),
    "backup": ("backup", "save the controller's state in a file, while jobs run"),
    "restore": ("backup", "fill an empty home from a backup"),
    "serve": ("daemons", "run the controller in the foreground"),
    "status": ("daemons", "say whether a controller answers; never starts one"),
    "stop": ("daemons", "stop the controller; jobs keep running"),
    "doctor": ("doctor", "check the installation, and say how to mend it"),
    "slurm-env": ("slurm_env", "print the line that puts sbatch, squeue and the rest on this shell's PATH"),
    "completion": ("completion", "print the code that makes Tab complete in your shell"),
}
ALIASES = {"tpl": "template"}
EXAMPLES = """examples:
  deque submit --gpus 1 train.ipynb     queue a notebook for a GPU of its own
  deque list                            see it wait and run
  deque logs 1 -f                       follow its log
  deque fetch 1 results                 get the executed notebook

`deque COMMAND --help` has each command's options."""


def add_command(parser: Parser, name: str) -> None:
    module = __import__(f"jupyter_deque.cli.{COMMANDS[name][0]}", fromlist=["_"])
    parser.set_defaults(run=getattr(module, f"{name.replace('-', '_')}_command")(parser))


def whole_parser() -> Parser:
    from jupyter_deque.cli.parser import Parser
    from jupyter_deque.model.version import __version__

    parser = Parser(prog="deque", description="Queue notebooks and scripts for GPUs.", epilog=EXAMPLES)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        aliases = [alias for alias in ALIASES if ALIASES[alias] == name]
        add_command(commands.add_parser(name, aliases=aliases, help=summary, description=summary), name)
    return parser


def run_command(words: list[str]) -> int:
    from jupyter_deque.cli.parser import Parser
    from jupyter_deque.model.text import suggest

    name = ALIASES.get(words[0], words[0]) if words else "--help"
    if name in COMMANDS:
        parser = Parser(prog=f"deque {name}", description=COMMANDS[name][1])
        add_command(parser, name)
        arguments = parser.parse_args(words[1:])
        return int(arguments.run(arguments) or 0)
    parser = whole_parser()
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser, always_complete_options=False)
    if name in ("help", "-h", "--help", "--version"):
        parser.parse_args([*words[1:], "--help"] if name == "help" else [name])
    return parser.error(f'there is no command "{name}".{suggest(name, COMMANDS)}')


def main(words: list[str] | None = None) -> int:
    from jupyter_deque.model.errors import DequeError
    from jupyter_deque.model.text import printable

    if hasattr(sys.stdout, "reconfigure"):  # a name with an accent must not fail in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = run_command(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
    except DequeError as error:
        print(f"error: {printable(error.message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `deque logs 7 | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code


def _import_argparse_untranslated() -> None:
    """Python ships no translations of argparse, and gettext's search for them is a tenth of a submission's time."""
    from types import ModuleType

    english = ModuleType("gettext")
    vars(english).update(gettext=str, ngettext=lambda one, many, number: one if number == 1 else many)
    sys.modules["gettext"] = english
    __import__("argparse")
    del sys.modules["gettext"]  # whatever else wants it gets the real one


def script() -> None:
    """The installed command. A submission has nothing to tidy, and Python's own exit would be a sixth of its time."""
    encoding = sys.getfilesystemencoding()
    if encoding == "ascii" or (encoding != "utf-8" and sys.argv[1:2] in (["serve"], ["agent"])):
        # Jobs' paths and arguments are UTF-8. A variable would say so too, but jobs would inherit it.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if sys.argv[1:2] != ["submit"]:
        sys.exit(main())
    gc.disable()
    _import_argparse_untranslated()
    code = main()
    sys.stderr.flush()
    os._exit(code)
