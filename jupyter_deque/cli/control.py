"""Commands that change jobs."""

import argparse
from collections.abc import Callable

from jupyter_deque.cli import output
from jupyter_deque.cli.output import Json, note
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.cli.storage import delete_older
from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.model.errors import Conflict, DequeError, Invalid
from jupyter_deque.model.text import states_in_words


def _for_each_job(parser: Parser, action: str, say: Callable[[Json], str], *, ids_are_optional: bool = False) -> Run:
    """A command that tries all its jobs, and fails if any was refused."""
    parser.add_job_ids(many=True, optional=ids_are_optional)
    parser.add_json()

    def act(connection: Connection, word: str, words: list[str], body: Json | None) -> Json:
        is_sweep, is_flow, path = following.is_sweep_id(word), following.is_flow_id(word), following.route_of(word)
        if (is_sweep or is_flow) and action in ("requeue", "suspend", "resume"):
            hint = f" To go on with a flow: deque rerun {word} --resume" if is_flow and action == "resume" else ""
            raise Invalid(f"`deque {action}` is for one job, and {word} is a {'flow' if is_flow else 'sweep'}.{hint}")
        if action == "delete":
            done: Json = {"id": int(word[1:])} if is_sweep else connection.request("GET", path)
            connection.request("DELETE", path)
        else:
            done = connection.request("POST", f"{path}/{action}", body)
        if is_flow:
            note(f"Flow f{done['id']}: {'deleted' if action == 'delete' else states_in_words(done['states'])}.")
        elif is_sweep and done.get("kind") == "service":
            down = "it is down, and its URL and its tokens have ended"
            note(f"Service {done['name']}: {down if action == 'cancel' else states_in_words(done['states'])}.")
        elif is_sweep:
            note(f"Sweep s{done['id']}: {states_in_words(done['states']) if 'states' in done else 'deleted'}.")
        else:
            note(f"Job {done['id']} {say(done)}.")
            output.note_if_first_of_array(words, done)
        return dict(done)

    def run(args: argparse.Namespace) -> int:
        connection = Connection()
        done: list[Json] = []
        refused = False
        for word in args.ids:
            try:
                done.append(act(connection, word, args.ids, {"queue": args.queue} if action == "move" else None))
            except DequeError as error:
                note(f"error: {error}")
                refused = True
        if args.json:
            output.print_json(done)
        return int(refused)

    return run


def cancel_command(parser: Parser) -> Run:
    parser.examples("deque cancel 7 8", "deque cancel s7     a whole sweep", "deque cancel f7     a whole flow")
    words = {"stopping": "is stopping", "cancelled": "is cancelled"}
    return _for_each_job(parser, "cancel", lambda job: words.get(job["state"], f"had ended: {job['state']}"))


def requeue_command(parser: Parser) -> Run:
    parser.explain("It gets SIGTERM and its grace, and starts from the top when its turn comes, with its output.")
    parser.examples("deque requeue 7")
    return _for_each_job(parser, "requeue", lambda job: "is requeued")


def delete_command(parser: Parser) -> Run:
    parser.add_argument("--older-than", metavar="DURATION", help="in place of ids: your jobs that ended longer ago")
    parser.add_argument("--dry-run", action="store_true", help="with --older-than: say what would go")
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--user", help="with --older-than, for admins: this user's")
    whose.add_argument("--all-users", action="store_true", help="with --older-than, for admins: everyone's")
    parser.examples("deque delete 7 8", "deque delete --older-than 90d --dry-run")
    by_id = _for_each_job(parser, "delete", lambda job: "is deleted", ids_are_optional=True)

    def run(args: argparse.Namespace) -> int | None:
        if bool(args.ids) == (args.older_than is not None):
            raise Invalid("Say which jobs, by id or by age but not both: deque delete 7 8, or --older-than 90d.")
        if not args.ids:
            delete_older(args)
            return 0
        if args.dry_run or args.user or args.all_users:
            raise Invalid("--dry-run, --user and --all-users go with --older-than. Nothing was deleted.")
        return by_id(args)

    return run


def hold_command(parser: Parser) -> Run:
    parser.examples("deque hold 7 8")
    return _for_each_job(parser, "hold", lambda job: "is held")


def release_command(parser: Parser) -> Run:
    parser.examples("deque release 7 8")
    return _for_each_job(parser, "release", lambda job: f"is {job['state'].replace('_', ' ')}")


def suspend_command(parser: Parser) -> Run:
    parser.examples("deque suspend 7")
    return _for_each_job(
        parser, "suspend", lambda job: "gives its GPUs back. If it has a cell to run, it queues again at once"
    )


def resume_command(parser: Parser) -> Run:
    parser.examples("deque resume 7")

    def say(job: Json) -> str:
        if job["spec"]["kind"] == "batch" or job["state"] not in ("running", "suspended"):
            mend = f" Try: deque release {job['id']}" if job["held"] else ""
            raise Conflict(f"Job {job['id']} is {job['state'].replace('_', ' ')}, not suspended.{mend}")
        is_back = job["state"] != "suspended"
        return (
            f"is {job['state'].replace('_', ' ')}" if is_back else f"goes on when it can. {job['reason'].rstrip('.')}"
        )

    return _for_each_job(parser, "resume", say)


def move_command(parser: Parser) -> Run:
    parser.complete(parser.add_argument("--queue", required=True, help="where to"), "queues")
    parser.examples("deque move 7 8 --queue spare")
    return _for_each_job(parser, "move", lambda job: f"is in queue {job['queue']}")


def extend_command(parser: Parser) -> Run:
    parser.add_job_ids()
    parser.add_argument("duration", metavar="DURATION", help="how much to add, like 30m")
    parser.examples("deque extend 7 2h")
    return output.answering(
        parser,
        lambda args: Connection().request("POST", f"jobs/{segment(args.id)}/extend", {"duration": args.duration}),
        lambda job: print(f"Job {job['id']} now has a time limit of {job['spec']['time_limit']}."),
    )
