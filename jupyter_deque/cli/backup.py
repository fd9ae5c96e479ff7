"""`deque backup` and `restore`."""

import argparse

from jupyter_deque.cli.output import note, note_warnings, size
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import count
from jupyter_deque.transport.home import default_home


def backup_command(parser: Parser) -> Run:
    parser.add_argument("file", metavar="FILE", help="a tar archive of everyone's jobs")
    parser.add_argument("--no-key", action="store_true", help="leave out the key to variables and secrets")
    parser.add_argument("--no-outputs", action="store_true", help="leave out jobs' output folders")
    parser.examples("deque backup /backups/deque.tar")

    def run(args: argparse.Namespace) -> None:
        from jupyter_deque.client.admin import backup

        size_bytes, key_file, warnings = backup(
            Connection(), args.file, outputs=not args.no_outputs, key=not args.no_key
        )
        note(f"Saved {size(size_bytes)} in {args.file}.")
        if args.no_key:
            note(f"It does not hold the key. A restore needs {key_file} from the controller's home, so keep a copy.")
        else:
            note("It holds the key, so its reader gets everyone's variables and secrets. --no-key leaves that out.")
        note_warnings(warnings)

    return run


def restore_command(parser: Parser) -> Run:
    parser.add_argument("file", metavar="FILE")
    access = parser.add_mutually_exclusive_group()
    access.add_argument(
        "--former-home",
        metavar="DIR",
        help="keep the tokens, shares and lists of users that this home still has; default: withdraw all",
    )
    access.add_argument("--keep-access", action="store_true", help="keep all of those, even any withdrawn since")
    parser.examples("DEQUE_HOME=/var/lib/deque deque restore /backups/deque.tar --former-home /var/lib/deque.old")

    def run(args: argparse.Namespace) -> None:
        from jupyter_deque.controller import app

        restored = app.restore_home(args.file, args.former_home, keep_access=args.keep_access)
        stopped, waiting, local, elsewhere, schedules, withdrawn, lacks_outputs = restored
        if stopped:
            note(f"Stopped {count(stopped, 'job')} that still ran on this host from the former home.")
        note(f"Restored into {default_home()}. Start the controller there.")
        if lacks_outputs:
            note("The backup holds no job's output. To have those, copy the former home's jobs/*/*/output folders.")
        kinds = ", ".join(count(number, kind) for kind, number in withdrawn.items())
        if withdrawn and args.former_home:
            note(f"Access stays as it was changed since the backup, for {kinds}.")
        elif withdrawn:
            note(
                f"Withdrew the access of {kinds}, in case it was withdrawn after the backup. To have it back, move "
                "this home away before you start it, and restore with --former-home DIR or --keep-access."
            )
        if withdrawn["agent token"]:
            note("An agent whose token is gone is refused, and its jobs go on. Let it in with: deque node add HOST")
        if waiting:
            were = "were" if waiting > 1 else "was"
            note(f"{count(waiting, 'job')} {were} waiting at the backup, and may have run: held until `deque release`.")
        if local:
            note(f"{count(local, 'job')} ran on the controller's host at the backup: lost, and any retry is held.")
        if elsewhere:
            note(f"{count(elsewhere, 'job')} ran on other nodes at the backup: picked up if still there.")
        if schedules:
            note(
                f"{count(schedules, 'schedule')} will go on. One that has missed runs since the backup runs once, at "
                "the start, even if its last run is held. See: deque schedule list"
            )

    return run
