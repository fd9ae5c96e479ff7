"""What `deque submit --dry-run` prints."""

from jupyter_deque.cli.output import Json, moment, print_fields
from jupyter_deque.model.text import count, listing, printable


def print_preview(preview: Json) -> None:
    if "steps" in preview:
        for name, step in preview["steps"].items():
            print(f"Step {name}, if it came first:", end=" ")
            print_preview(step)
        return
    print(printable(preview["reason"] if preview["starts_now"] else f"It would not start now. {preview['reason']}"))
    offers = (
        f"room for {count(o['free'], 'such job')}{f' on {name}' if (name := o['template']) else ''}"
        for o in preview["offers"]
    )
    print_fields(
        [
            ("Jobs", preview["jobs"] if preview["jobs"] > 1 else None),
            ("Queue", preview["queue"]),
            ("Template", preview["template"]),
            ("Time limit", preview["spec"]["time_limit"]),
            ("Place", preview["place"]),
            ("Starts by", None if preview["starts_now"] else moment(preview["estimated_start"]) or "unknown"),
            ("Would stop", listing(f"job {job}" for job in preview["preempts"]) if preview["preempts"] else None),
            ("Unused now", ", ".join(offers)),
        ]
    )
