"""`deque spark`."""

import argparse
from functools import partial

from jupyter_deque.cli.health import print_health, show_with_health
from jupyter_deque.cli.named import add_name, deleting, saved
from jupyter_deque.cli.output import Columns, Json, print_fields, tabulating
from jupyter_deque.cli.parser import Parser, Run, given
from jupyter_deque.client.connection import Connection, query, segment

ROUTE = "spark-clusters"


def _list(parser: Parser) -> Run:
    columns: Columns = {
        "NAME": lambda cluster: cluster["name"],
        "MASTER": lambda cluster: cluster["master"],
        "MODES": lambda cluster: "client, cluster" if cluster["rest_url"] else "client",
        "HEALTH": lambda cluster: cluster["status"],
    }
    return tabulating(
        parser, ROUTE, columns, "None yet. An admin adds one with: deque spark add NAME spark://HOST:7077"
    )


def _describe(cluster: Json) -> None:
    print(f"Spark cluster {cluster['name']}")
    print_fields([("Master", cluster["master"]), ("REST server", cluster["rest_url"]), ("Web page", cluster["ui_url"])])
    print_health(cluster)


def _setting(parser: Parser, *, is_new: bool) -> Run:
    add_name(parser, ROUTE)
    flags = [
        parser.add_argument("master", nargs=None if is_new else "?", metavar="MASTER", help="like spark://host:7077"),
        parser.add_argument("--rest-url", metavar="URL", help="its REST server, which cluster mode needs"),
        parser.add_argument("--ui-url", metavar="URL", help="its web page, for its workers and its drivers' logs"),
    ]
    parser.add_json()

    def run(args: argparse.Namespace) -> None:
        connection, path = Connection(), f"{ROUTE}/{segment(args.name)}"
        revision = "new" if is_new else connection.request("GET", path)["revision"]
        changes = {name: value or None for name, value in given(flags, args).items()}
        answer = connection.open("PUT", path + query(revision=revision), changes, timeout_s=None).json()
        saved("Spark cluster", answer, args.json)

    return run


def spark_command(parser: Parser) -> Run:
    parser.examples(
        "deque spark add big spark://master:7077 --rest-url http://master:6066 --ui-url http://master:8080",
        "deque submit --spark-cluster big --deploy-mode cluster app.jar",
    )
    return parser.add_actions(
        list=("list the Spark clusters that jobs can name", _list),
        show=("show one, and its health", lambda p: show_with_health(p, ROUTE, _describe)),
        add=("add a standalone cluster by its address", partial(_setting, is_new=True)),
        set=("change its addresses; '' clears one", partial(_setting, is_new=False)),
        delete=("forget one", lambda p: deleting(p, "Spark cluster", ROUTE)),
    )
