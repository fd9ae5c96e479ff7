"""`deque dataset`."""

import argparse

from jupyter_deque.cli import output
from jupyter_deque.cli.named import add_name, audience, deleting, saved, showing
from jupyter_deque.cli.output import Columns, Json, note, tabulating
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.cli.provenance import SHORT
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import count, printable


def _source(version: Json) -> str:
    return f"{version['source']}{' (in place)' if version['in_place'] else ''}"


def _files(version: Json) -> str:
    return f"over {version['files'] - 1}" if version["method"] == "partial" else str(version["files"])


def _list(parser: Parser) -> Run:
    columns: Columns = {
        "NAME": lambda dataset: dataset["name"],
        "VERSION": lambda dataset: dataset["version"]["number"],
        "FILES": lambda dataset: _files(dataset["version"]),
        "SIZE": lambda dataset: output.size(dataset["version"]["size_bytes"]),
        "OWNER": lambda dataset: dataset["owner"],
        "FOR": audience,
        "FROM": lambda dataset: _source(dataset["version"]),
    }
    return tabulating(parser, "datasets", columns, "None yet. Define one with: deque dataset set NAME PATH|URL")


def _describe(dataset: Json) -> None:
    version = dataset["version"]
    print(printable(f"Data set {dataset['name']}, version {version['number']}"))
    fields = {"Description": dataset["description"], "Owner": dataset["owner"], "For": audience(dataset)}
    output.print_fields((fields | {"From": _source(version), "Fingerprint": version["fingerprint"]}).items())
    print()
    columns: Columns = {
        "VERSION": lambda one: one["number"],
        "FILES": _files,
        "SIZE": lambda one: output.size(one["size_bytes"]),
        "FINGERPRINT": lambda one: one["fingerprint"][:SHORT],
        "SET": lambda one: output.moment(one["created_at"]),
        "FROM": _source,
    }
    output.print_table(dataset["versions"], columns)


def _set(parser: Parser) -> Run:
    add_name(parser, "datasets")
    parser.add_argument(
        "source", metavar="PATH|URL", nargs="?", help="a folder, a file, or a URL such as s3://bucket/a"
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--in-place", action="store_const", const=True, help="copy nothing; jobs read it where it is")
    how.add_argument("--copy", dest="in_place", action="store_const", const=False, help="copy it, even if over 20 GiB")
    parser.add_argument("--description", metavar="TEXT", help="what it is, for those who may use it")
    parser.add_people()
    parser.add_json()

    def run(args: argparse.Namespace) -> None:
        from jupyter_deque.client.datasets import set_dataset

        fields = {name: getattr(args, name) for name in ("in_place", "description", "users", "groups")}
        dataset = set_dataset(Connection(), args.name, args.source, progress=note, **fields)
        version = dataset["version"]
        if args.source and not args.json:
            print(f"{dataset['name']}@{version['number']}")
            size = f"{count(version['files'], 'file')}, {output.size(version['size_bytes'])}"
            note(
                f"This version has {size}." if dataset["is_new_version"] else "Nothing has changed since this version."
            )
        saved("Data set", dataset, args.json)

    return run


def dataset_command(parser: Parser) -> Run:
    parser.examples(
        "deque dataset set images ./images",
        "deque dataset set scans s3://lab/scans --groups vision",
        "deque submit --input images@2 train.py",
    )
    return parser.add_actions(
        list=("list the data sets that you may use", _list),
        show=("show a data set and its versions", lambda p: showing(p, "datasets", _describe)),
        set=("define or share a data set, or make a new version and print NAME@VERSION", _set),
        delete=("delete a data set, or NAME@VERSION", lambda p: deleting(p, "Data set", "datasets")),
    )
