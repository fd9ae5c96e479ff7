"""A flow, as the commands print it."""

from jupyter_deque.cli.output import Columns, Json, note, note_warnings, print_table
from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import printable, states_in_words


def steps_in_words(flow: Json) -> str:
    """Such as "1 of 3 steps done; train failed"."""
    done = f"{flow['states'].get('succeeded', 0)} of {len(flow['steps'])} steps done"
    telling = [step for step in flow["steps"] if step["state"] not in ("succeeded", "pending", "held", "cancelled")]
    return "; ".join([done, *(f"{step['name']} {step['state'].replace('_', ' ')}" for step in telling[:3])])


def trouble_of(flow: Json) -> str:
    state = flow["state"].replace("_", " ") if flow["ended"] else f"is still {flow['state']}"
    return f"Flow f{flow['id']} {state}: {steps_in_words(flow)}. See: deque show f{flow['id']}"


def describe(flow: Json) -> None:
    connection = Connection()

    def remark(step: Json) -> str:
        if step["state"] == "deleted":
            return ""
        about = (
            states_in_words(step["states"]) if step["sweep"] else following.get_job(connection, step["job"])["reason"]
        )
        return f"Reused. {about}".strip() if step["reused"] else about

    columns: Columns = {
        "STEP": lambda step: step["name"],
        "ID": following.id_of_step,
        "STATE": lambda step: step["state"],
        "AFTER": lambda step: ", ".join([*step["after"], *step["after_any"]]),
        "NOTE": remark,
    }
    print(printable(f"Flow f{flow['id']}, {flow['name']}: {flow['state']}. {steps_in_words(flow)}."))
    print_table(flow["steps"], columns)
    note_warnings(flow["warnings"])
    if flow["file"] and flow["state"] in ("failed", "timed_out", "cancelled"):
        note(
            f"Read a step's log with `deque logs ID`. Once it is mended, go on with: deque rerun f{flow['id']} --resume"
        )
