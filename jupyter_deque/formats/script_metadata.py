"""The `# /// script` block in which a Python file lists what it needs (PEP 723)."""

from __future__ import annotations

from itertools import takewhile

from jupyter_deque.model.errors import Invalid

OPENING, CLOSING = "# /// script", "# ///"


def script_block(text: str, name: str) -> list[str] | None:
    """Its lines, with the first and the last. As the standard says, one that is never closed doesn't count."""
    if OPENING not in text:
        return None
    lines, blocks, start = [line.rstrip() for line in text.lstrip("\ufeff").split("\n")], [], 0
    while start < len(lines):
        if lines[start] != OPENING:
            start += 1
            continue
        comments = list(takewhile(lambda line: line == "#" or line.startswith("# "), lines[start:]))
        if CLOSING in comments:
            blocks.append(comments[: len(comments) - comments[::-1].index(CLOSING)])
        start += len(comments)
    if blocks[1:] or (blocks and OPENING in blocks[0][1:]):
        raise Invalid(f'{name} has more than one "{OPENING}" block. Keep one.')
    return blocks[0] if blocks else None


def toml_of(block: list[str]) -> str:
    return "".join(f"{line[2:]}\n" for line in block[1:-1])
