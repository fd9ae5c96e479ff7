"""The environment modules that a script loads."""

import re
from itertools import islice

MAX_MODULES = 64
_LINE = re.compile(r"^[^#\n]{0,2000}?\b(?:module|ml)[ \t][^\n]{0,2000}", re.MULTILINE)
_CALL = re.compile(r"[ \t]*(?:(?:if|then|else|do|!|\{)[ \t]+)*(module|ml)[ \t]+(.*?)(?:\d?[<>].*|[ \t]#.*)?")
_LOADS = ("load", "add", "try-load", "try-add")
_SWAPS = ("swap", "sw", "switch")
_OTHER_VERBS = re.compile(
    r"purge|reset|restore|refresh|reload|save|list|av|avail|spider|show|display|whatis|help|keyword|overview|"
    r"use|unuse|unload|rm|del|is-loaded|is-avail"
)


def _loaded_by(program: str, words: list[str]) -> list[str]:
    verb, *names = [word.strip("\"'") for word in words if not word.startswith("-")] or [""]
    if verb in _LOADS:
        return names
    if verb in _SWAPS:
        return names[-1:]
    return [verb, *names] if program == "ml" and verb and not _OTHER_VERBS.fullmatch(verb) else []


def loaded_modules(script: str) -> list[str]:
    """As they are written, so one may be a variable."""
    lines = islice(_LINE.finditer(script.replace("\\\n", " ")), 10 * MAX_MODULES)
    calls = filter(None, (_CALL.fullmatch(part) for line in lines for part in re.split(r"[;&|()]", line[0])))
    return list(dict.fromkeys(name for call in calls for name in _loaded_by(call[1], call[2].split())))[:MAX_MODULES]


def may_load_modules(script: str) -> bool:
    """Itself, or in a file that it reads."""
    return re.search(r"\b(?:module|ml|source)[ \t]|(?:^|[ \t;])\.[ \t]+\S", script, re.MULTILINE) is not None
