"""Text as people save it, and as people like to read it."""

import json
from collections.abc import Iterable, Mapping

from jupyter_deque.model.errors import Invalid

KERNEL_PREFIX = "deque-"
"""A template's kernel has this before the template's name."""
PROGRAM_SUFFIXES = (".py", ".r", ".jar")
"""Of the files, other than notebooks, that Deque runs and that are no shell scripts."""


def kernel_of(template: str) -> str:
    """The name of a template's kernel. Jupyter allows no "/" in it, and knows no letter case."""
    owner, is_exact, name = template.lower().rpartition("/")
    if not is_exact:
        return f"{KERNEL_PREFIX}{name}"
    spelled = "".join(
        char if char == "-" or (char.isascii() and char.isalnum()) else f"_{ord(char):x}_" for char in owner
    )
    return f"{KERNEL_PREFIX}-{spelled}.{name}"  # no NAME starts with "-"


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file, by default in any Unicode encoding, without its mark and with plain line ends."""
    try:
        text = data.decode(encoding or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{name}, line {line}: this is not Unicode text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise Invalid(f"{name} is not a text file: it holds a NUL character. Save it as UTF-8.")
    text = text.lstrip("\ufeff").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def count(number: float, noun: str) -> str:
    return f"{number:.12g} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"


def states_in_words(states: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {state.replace('_', ' ')}" for state, number in states.items())


def suggest(word: str, known: Iterable[str]) -> str:
    """' Did you mean "x"?', or nothing when no known word is close."""
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""


def names_r(kernel: object) -> bool:
    """IRkernel calls itself `ir`."""
    return str(kernel).lower() in ("ir", "r")
