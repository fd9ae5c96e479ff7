"""Deque's own log: as text on stderr, and as JSON lines where an admin asks for them."""

import json
import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path

from jupyter_deque.model.base import format_time

ROTATE_AT_BYTES = 2**28


class _JsonLines(logging.Formatter):
    """With the names of Elastic's common schema."""

    def __init__(self, node: str) -> None:
        super().__init__()
        self._node = node

    def format(self, record: logging.LogRecord) -> str:
        entry = {"@timestamp": format_time(record.created), "log.level": record.levelname.lower()}
        entry |= {"message": record.getMessage(), "host.name": self._node}
        if pool := getattr(record, "pool", None):
            entry["pool.name"] = pool
        if record.exc_info:
            entry["error.stack_trace"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def rotating(folder: str, name: str) -> RotatingFileHandler:
    Path(folder).mkdir(0o700, parents=True, exist_ok=True)
    return RotatingFileHandler(Path(folder, name), maxBytes=ROTATE_AT_BYTES, backupCount=3, encoding="utf-8")


def start_logging(json_folder: str, node: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    logging.getLogger("botocore").setLevel(logging.WARNING)  # it tells of each client that is made
    if json_folder:
        handler = rotating(json_folder, "deque.jsonl")
        handler.setFormatter(_JsonLines(node))
        logging.getLogger().addHandler(handler)
