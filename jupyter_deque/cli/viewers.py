"""`deque tensorboard` and `mlflow`."""

import argparse
from functools import partial

from jupyter_deque.cli.jobs import duration_of
from jupyter_deque.cli.output import note, print_json
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection


def _viewing(parser: Parser, tool: str) -> Run:
    parser.add_job_ids(many=True)
    parser.add_argument("--idle-timeout", default="10m", metavar="DURATION", help="it stops when unused for this long")
    parser.add_json()
    parser.examples(f"deque {tool} 7", f"deque {tool} 7 9 s12")

    def run(args: argparse.Namespace) -> None:
        from jupyter_deque.client.viewers import start_viewer

        viewer = start_viewer(Connection(), tool, args.ids, idle_s=duration_of(args.idle_timeout, "--idle-timeout"))
        if args.json:
            print_json({"url": viewer.url})
        else:
            print(viewer.url)
        if viewer.process:
            note(f"It runs on this computer, and stops when it has not been used for {args.idle_timeout}.")

    return run


tensorboard_command = partial(_viewing, tool="tensorboard")
mlflow_command = partial(_viewing, tool="mlflow")
