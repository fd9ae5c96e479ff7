"""`diff` and `checkout`, and a job's record in `show`."""

import argparse
import json
from collections.abc import Iterator

from jupyter_deque.cli import output
from jupyter_deque.cli.output import Json, note
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import count, printable

SHORT = 12


def record_fields(record: Json) -> Iterator[tuple[str, object]]:
    yield "Commit", record["commit"] and record["commit"] + (", with uncommitted changes" if record["dirty"] else "")
    yield "Code", record["code"] and f"{record['code'][:SHORT]}, as submitted"
    yield (
        "Edited",
        ", ".join(record["changed_while_running"]) + (" (while it ran)" * bool(record["changed_while_running"])),
    )
    yield "New", ", ".join(record["new_source"]) + (" (since its schedule was set)" * bool(record["new_source"]))
    yield "Repeats", record["repeats"] and f"job {record['repeats']}, exactly"
    if record["python"]:
        yield (
            "Python",
            f"{record['python']} at {record['executable']}, with {count(len(record['packages']), 'package')}",
        )
    yield "Image digest", record["image_digest"]
    for name, one in record["inputs"].items():
        known = one["fingerprint"] and f"{one['fingerprint'][:SHORT]}, {output.size(one['size_bytes'])}"
        what = f"version {one['version']} of {one['dataset']}" if one["dataset"] else one["path"]
        yield "Input", f"{name}: {what}{', which had changed' if one['changed'] else ''} ({known or 'no fingerprint'})"
    for model, driver in dict.fromkeys((gpu["model"], gpu["driver"]) for gpu in record["gpus"] if gpu["model"]):
        yield "GPU", model + (f", driver {driver}" if driver else "")


def _value(row: Json, side: str) -> str | None:
    value = row[side]
    if value is None or not isinstance(value, str):
        return None if value is None else json.dumps(value)
    if row["section"] == "inputs":  # a data set's version comes before its fingerprint
        version, space, fingerprint = value.rpartition(" ")
        return version + space + fingerprint[:SHORT]
    if row["name"] == "digest" or (row["section"], row["name"]) == ("code", "commit"):
        return value.rpartition(":")[2][:SHORT]
    return (
        value if isinstance(row["first"], str | None) and isinstance(row["second"], str | None) else json.dumps(value)
    )


def _describe(diff: Json) -> None:
    for row in diff["differences"]:
        first, second = (_value(row, side) or "none" for side in ("first", "second"))
        print(printable(f"{row['section']}: {row['name']}: {first} -> {second}"))
    if diff["patch"]:
        print()
        for line in diff["patch"].removesuffix("\n").split("\n"):
            print("\t".join(map(printable, line.split("\t"))))
    for sentence in diff["notes"]:
        note(sentence)
    if not diff["differences"] and not diff["files"]:
        note(f"Nothing that is recorded differs between jobs {diff['first']} and {diff['second']}.")


def diff_command(parser: Parser) -> Run:
    parser.add_job_ids()
    parser.complete(parser.add_argument("other", metavar="ID", help="the job to compare it with"), "jobs")
    parser.examples("deque diff 7 8", "deque diff 7 8 --json")

    def ask(args: argparse.Namespace) -> Json:
        from jupyter_deque.client.provenance import diff

        return diff(Connection(), args.id, args.other)

    return output.answering(parser, ask, _describe)


def checkout_command(parser: Parser) -> Run:
    parser.add_job_ids()
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder")
    parser.add_json()
    parser.examples("deque checkout 7 job-7")

    def run(args: argparse.Namespace) -> None:
        from jupyter_deque.client.provenance import check_out

        paths = check_out(Connection(), args.id, args.folder)
        if args.json:
            output.print_json(paths)
        else:
            print(printable(f"Wrote {count(len(paths), 'file')} to {args.folder}."))

    return run
