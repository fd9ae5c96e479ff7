"""What a shell line might do to a job's source. A program that is not known here might do anything."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

MAX_DEPTH = 8
_PYTHON = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|.*\.py")
_SHELLS = ("sh", "bash", "dash", "zsh", "source", ".")
_LAUNCHERS = re.compile(r"time|exec|env|nohup|nice|timeout|srun|mpirun|mpiexec|(uv|poetry|conda) run")
_KEYWORD_OR_VARIABLE = re.compile(r"if|then|elif|else|do|while|until|!|\{|\w+=.*", re.DOTALL)
_READS_NOTHING = re.compile(
    r"true|false|:|\[\[?|test|echo|printf|cd|pwd|export|unset|set|ulimit|exit|wait|sleep|date|hostname|uname|id|which|"
    r"mkdir|nproc|free|df|lscpu|nvidia-smi|module|conda|for|done|fi|\}|seq|dirname|basename|tee|touch|"
    r"break|continue|shift|local|mktemp|realpath"
)
_ONLY_READS = re.compile(
    r"cat|head|tail|grep|ls|wc|file|du|ps|ldconfig|gcc|g\+\+|cc|c\+\+|nvcc|ptxas|ffmpeg|ffprobe|wandb-core|"
    r"git (-C \S+ )?(rev-parse|status|diff|log|show|describe|branch|config|remote|version|ls-files|cat-file).*"
)
_MAY_LOSE_THE_GUARD = re.compile(
    r"PYTHONPATH=(?!.*\$\{?PYTHONPATH|\S*/payload/site)|unset .*PYTHONPATH(?! && export|=)|env -i"
)
_WRITES_ITS_ARGUMENTS = ("mv", "rm", "tee")
_COPIES = ("cp", "mv", "ln", "rsync", "install")
_OPTION_WITH_VALUE = re.compile(r"--(exclude|include|filter|mode|target-directory)(-from)?|-[em]")
_HOLDS_NO_SOURCE = re.compile(r"\$\{?(DEQUE_OUTPUT|TMPDIR|SLURM_TMPDIR)\b(?!.*\.\.)")
_WITH_ALL_IN_IT = ("", "/*")
_SETS_A_VARIABLE = r"((?<![\w-])\w+=|\bin |\.sh |:-)[^;&|\n]*"
_EDITS_IN_PLACE = ("sed", "perl", "yq")
_HAS_SUFFIX = re.compile(r"\.\w+$")
_READS_ITS_ARGUMENTS = ("cat", "head", "tail", "grep", "wc", "sort", "cut", "awk", "jq", "diff", "gzip", "scp")


def _may_lead_to(word: str, path: str) -> bool:
    """A relative `word` may start from any folder, and a variable in it stands for any text."""
    pattern = os.path.normpath(re.sub(r"\$(\{.*?\}|\w*)|^~", "*", word))
    patterns = [pattern if os.path.isabs(pattern) else re.sub(r"^(\.\.?(/|$))*", "*/", pattern).rstrip("/")]
    if "*" not in pattern and os.path.exists(pattern):
        patterns.append(os.path.realpath(pattern))
    return any(fnmatchcase(path, one) for one in patterns)


def _is_part_of(original: str, path: str) -> bool:
    if os.path.exists(original):  # so that a namesake in another folder doesn't pass for it
        original = os.path.realpath(original)
    return any(_may_lead_to(original + end, path) for end in _WITH_ALL_IN_IT)


class Effects:
    def __init__(self, line: str, read_script: Callable[[str], str | None]) -> None:
        """`read_script` gives the text of one of the job's own scripts."""
        self.is_known = True
        self.only_python_reads = True
        """And that Python is guarded."""
        self.replaced: list[str] = []
        self.read: list[str] = []
        """Both have the paths that it plainly names for programs other than Python."""
        self.outputs: list[str] = []
        """Patterns of the paths that it surely writes or removes."""
        self._moved: list[str] = []
        self._read_script = read_script
        self._targets: list[tuple[str, str]] = []
        """Where it may write, each with the original that a copy leaves alone, if that might lie there too."""
        self._text, self._has_moved = "", False
        self._add_line(line, 0)

    @property
    def may_write(self) -> bool:
        return not self.is_known or bool(self._targets)

    @property
    def may_stay(self) -> bool:
        """Whether a program of its may go on in the background."""
        return bool(re.search(r"(?<![&>|])&(?![&>])|\b(setsid|tmux|screen)\b", self._text))

    def may_change(self, path: str) -> bool:
        return not self.is_known or self.writes_to(path)

    def may_move(self, path: str) -> bool:
        return not self.is_known or any(_may_lead_to(source, path) for source in self._moved)

    def writes_to(self, path: str) -> bool:
        is_named = re.search(_SETS_A_VARIABLE + re.escape(os.path.basename(path)), self._text)
        for target, original in self._targets:
            may_match = is_named if "$" in os.path.basename(target) else _may_lead_to(target, path)
            if may_match and not (original and _is_part_of(original, path)):
                return True
        return False

    def plainly_writes(self, path: str) -> bool:
        return any(
            fnmatchcase(path, os.path.join("*", output) + end) for output in self.outputs for end in _WITH_ALL_IN_IT
        )

    def _add_target(self, word: str, original: str = "", *, may_be_folder: bool = True) -> None:
        if not _HOLDS_NO_SOURCE.match(word):
            is_whole = may_be_folder and "$" not in os.path.basename(word := word.rstrip("/"))
            self._targets += [(word + end, original) for end in (_WITH_ALL_IN_IT if is_whole else [""])]

    def _add_copy(self, program: str, arguments: list[str]) -> None:
        pairs = [(arguments[at - 1] if at else "", word) for at, word in enumerate(arguments)]
        names = [word for before, word in pairs if word[:1] != "-" and not _OPTION_WITH_VALUE.fullmatch(before)]
        folders = [word for before, word in pairs if before == "-t" and program != "rsync"]
        *sources, to = [*(name for name in names if name not in folders), *folders, *(["."] if not names[1:] else [])]
        self.only_python_reads = False
        if any(word.startswith(("--target", "--remove-source", "--parents", "--relative")) for word in arguments):
            self._give_up()
        if program == "mv":
            self._moved += sources
        if program != "ln":
            self.read += self._plain(sources)
            self.replaced += self._plain([to])
            for name in map(os.path.basename, sources):
                self._add_outputs([*([f"{to}/{name}"] if name else []), *filter(_HAS_SUFFIX.search, [to])])
        merges = any(re.fullmatch(r"-\w*[TR]\w*" if program == "rsync" else r"-\w*T\w*", word) for word in arguments)
        for source in sources:
            name = "" if merges else os.path.basename(source if program == "rsync" else source.rstrip("/"))
            original = source if "$" in to and "$" not in source else ""
            self._add_target(f"{to}/{name or '*'}", original)
            if os.path.basename(to) not in ("", ".", ".."):
                self._add_target(to, original, may_be_folder=False)

    def _add_tar(self, arguments: list[str]) -> None:
        """Packing changes no source, and nor does unpacking elsewhere."""
        self.only_python_reads, line = False, " ".join(arguments)
        if re.match(r"-?[a-zA-Z]*c|--create", line) and "--remove-files" not in arguments:
            self.replaced += self._plain(re.findall(r"(?:^-?| -)[a-zA-Z]*f (\S+)", line)[:1])
        elif (to := re.search(r" (?:-C |--directory[ =])(\S+)", f" {line}")) and re.match(r"/|\$.*(TMP|DEQUE)", to[1]):
            self._add_target(to[1])
        else:
            self._give_up()

    def _add_outputs(self, words: list[str]) -> None:
        """A variable in a path stands for any text, but one at its start may lead anywhere."""
        paths = (re.sub(r"\$\{?\w+\}?", "*", word) for word in words if word and word[0] not in "$-")
        self.outputs += [re.sub(r"^(\.\./)+", "", os.path.normpath(path)) for path in paths]

    def _plain(self, words: list[str]) -> list[str]:
        return [word for word in words if re.fullmatch(r"[\w./][\w./=+-]*", word) and not self._has_moved]

    def _give_up(self) -> None:
        self.is_known = self.only_python_reads = False

    def _add_line(self, line: str, depth: int) -> None:
        self._text += line
        if depth > MAX_DEPTH or _MAY_LOSE_THE_GUARD.search(line):
            return self._give_up()
        try:
            for words in self._simple_commands(line):
                self._add_command(words, depth)
        except ValueError:  # such as a quote that is not closed
            self._give_up()

    def _simple_commands(self, line: str) -> Iterator[list[str]]:
        plain = re.sub(r"(?m)^\s*#.*", "", line).replace("\\\n", " ")
        plain = re.sub(r"\(\([^()]*\)\)", "true", plain)  # arithmetic
        lexer = shlex.shlex(plain, posix=True, punctuation_chars=";&|()<>`\n")
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
        words: list[str] = []
        for word in lexer:
            if word.strip(";&|()<>`\n") or not word:
                words.append(word)
            elif ">" in word:
                if not re.fullmatch(r"\d|/dev/null", target := next(lexer, "")):
                    self._add_target(target)
                    self._add_outputs([target])
                    self.replaced += [] if ">>" in word else self._plain([target])
            elif "<" in word:
                self.only_python_reads = False
                self.read += self._plain([next(lexer, "")]) if word == "<" else []
            else:
                yield words
                words = []
        yield words

    def _add_command(self, words: list[str], depth: int) -> None:
        while words and _KEYWORD_OR_VARIABLE.fullmatch(words[0]):
            words = words[1:]
        if not words or words[0].startswith("#"):
            return
        program, arguments = os.path.basename(words[0]), words[1:]
        self._has_moved |= program in ("cd", "pushd")
        if program in _COPIES:
            self._add_copy(program, arguments)
        elif program == "tee" and not {"-a", "--append"}.intersection(arguments):
            self.replaced += self._plain(arguments)
        elif program in _READS_ITS_ARGUMENTS:
            self.read += self._plain(arguments)
        is_editor = program in _EDITS_IN_PLACE and any(re.match(r"-[a-z]*i|--in-?place", word) for word in arguments)
        if is_editor or program in ("tee", "rm"):
            self._add_outputs(arguments)
        if program in _WRITES_ITS_ARGUMENTS:
            for word in arguments:
                self._add_target(word)
            self.only_python_reads &= bool(_READS_NOTHING.fullmatch(program))
        elif program == "tar":
            self._add_tar(arguments)
        elif _PYTHON.fullmatch(program):
            if any(re.fullmatch(r"-[a-zA-Z]*[IES][a-zA-Z]*", word) for word in arguments[:3]):  # it has no guard
                self._give_up()
        elif program in _SHELLS or program.endswith(".sh"):
            self._add_shell(program, arguments if program in _SHELLS else words, depth)
        elif _LAUNCHERS.fullmatch(program) or _LAUNCHERS.fullmatch(" ".join([program, *arguments[:1]])):
            names = [os.path.basename(word) for word in arguments]
            starts = (at for at, name in enumerate(names) if _PYTHON.fullmatch(name) or name in _SHELLS[:4])
            self._add_command(arguments[next(starts, 0) :] or ["true"], depth)
        elif _ONLY_READS.fullmatch(program) or _ONLY_READS.fullmatch(" ".join([program, *arguments])):
            self.only_python_reads = False
        elif program not in _COPIES and not _READS_NOTHING.fullmatch(program):
            self._give_up()

    def _add_shell(self, program: str, arguments: list[str], depth: int) -> None:
        first = next((word for word in arguments if not word.startswith("-")), "")
        is_line = any(re.fullmatch(r"-\w*c", word) for word in arguments[:2])
        if (text := first if is_line else self._read_script(first)) is not None:
            self._add_line(text, depth + 1)
        elif program not in ("source", "."):  # those activate environments
            self._give_up()
