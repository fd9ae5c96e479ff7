"""Commands that show the hardware."""

from jupyter_deque.cli.output import Columns, Json, moment, size, tabulating
from jupyter_deque.cli.parser import Parser, Run

_STATES = {"outside": "used from outside", "lost": "not answering"}


def _figure(gpu: Json, text: str) -> str | None:
    return None if gpu["pretend"] else text


def _intruders(gpu: Json) -> str:
    users = sorted({process["user"] for process in gpu["outside_processes"] if process["user"]})
    return f", and used by {', '.join(users)}" if users and gpu["state"] == "busy" else ""


def gpus_command(parser: Parser) -> Run:
    parser.examples("deque gpus", "watch deque gpus")
    columns: Columns = {
        "NODE": lambda gpu: gpu["node"],
        "GPU": lambda gpu: gpu["index"],
        "MODEL": lambda gpu: "pretend" if gpu["pretend"] else gpu["model"] or "unknown",
        "MEMORY": lambda gpu: _figure(gpu, f"{size(gpu['memory_used_bytes'])} / {size(gpu['memory_bytes'])}"),
        "BUSY": lambda gpu: _figure(gpu, "unknown" if (busy := gpu["utilization_percent"]) is None else f"{busy}%"),
        "STATE": lambda gpu: _STATES.get(gpu["state"], str(gpu["state"])) + _intruders(gpu),
        "JOB": lambda gpu: gpu["job"],
        "USER": lambda gpu: gpu["user"],
        "UNTIL": lambda gpu: moment(gpu["until"]),
    }
    return tabulating(parser, "gpus", columns, "No node has a GPU. `deque doctor` may say why.")
