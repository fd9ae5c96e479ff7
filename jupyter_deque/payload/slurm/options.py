"""The command lines of sbatch and srun, read as getopt reads them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping

# A letter before | is the short form. With = an option needs a value, and with ? it may have one attached.
_OF_BOTH = """
    A|account= acctg-freq= bb= bbf= b|begin= D|chdir= cluster= cluster-constraint= M|clusters= comment=
    consolidate-segments C|constraint= container= container-id= contiguous S|core-spec= cores-per-socket= cpu-freq=
    cpus-per-gpu= c|cpus-per-task= deadline= delay-boot= d|dependency= m|distribution= e|error= x|exclude= exclusive?
    export= extra= B|extra-node-info= gpu-bind= gpu-freq= G|gpus= gpus-per-node= gpus-per-socket= gpus-per-task= gres=
    gres-flags= h|help hint= H|hold i|input= J|job-name= L|licenses= mail-type= mail-user= mcs-label= mem= mem-bind=
    mem-per-cpu= mem-per-gpu= mincpus= network= nice? k|no-kill? F|nodefile= w|nodelist= N|nodes= n|ntasks=
    ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= oom-kill-step? open-mode= o|output=
    O|overcommit s|oversubscribe parsable p|partition= prefer= priority= profile= propagate? q|qos= Q|quiet reboot
    reservation= resv-ports? segment= signal= sockets-per-node= spread-job spread-segments stepmgr switches=
    tasks-per-node= test-only thread-spec= threads-per-core= t|time= time-min= tmp= tres-bind= tres-per-task= usage
    use-min-nodes v|verbose V|version wckey=
"""
_OF_SBATCH = """
    a|array= batch= export-file= get-user-env? gid= ignore-pbs kill-on-invalid-dep= no-requeue requeue? uid= W|wait
    wait-all-nodes= wrap=
"""
_OF_SRUN = """
    accel-bind= bcast? cpu-bind= cpu_bind= X|disable-status epilog= exact het-group= I|immediate? jobid=
    K|kill-on-bad-exit? l|label mpi= msg-timeout= multi-prog overlap? E|preserve-env prolog= pty? quit-on-interrupt
    r|relative= slurmd-debug= task-epilog= task-prolog= T|threads= u|unbuffered W|wait= whole x11?
"""
_SYNONYMS = {"tasks-per-node": "ntasks-per-node", "cpu_bind": "cpu-bind", "cluster": "clusters"}
_SBATCH_VARIABLES = """
    account ARRAY_INX=array constraint container cpus-per-gpu distribution error exclusive export gpu-bind gpus
    gpus-per-node gpus-per-task gres input job-name mem-per-cpu mem-per-gpu MEM_PER_NODE=mem no-requeue open-mode output
    overcommit partition qos requeue reservation signal TIMELIMIT=time tres-per-task wait
"""
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s\\"'#])+|#.*|["']""")
_QUOTING = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")
DIRECTIVE = re.compile(r"^([^\S\n]*)#SBATCH\b(.*)", re.IGNORECASE | re.MULTILINE)
_COMMAND = re.compile(r"^[^\S\n]*[^\s#]", re.MULTILINE)


class Options:
    """Bad input raises ValueError, with a sentence."""

    def __init__(self, table: str) -> None:
        rows = re.findall(r"(?:(\w)\|)?([\w-]+)([=?]?)", table)
        self.takes = {name: takes for _, name, takes in rows}
        self._long = {letter: name for letter, name, _ in rows if letter}

    def parse(self, words: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
        """Each option by its long name, and the words from the first that is no option. A switch has the value ""."""
        found, rest = [], words[::-1]
        while rest and rest[-1].startswith("-") and rest[-1] != "-":
            if (word := rest.pop()) == "--":
                break
            if word.startswith("--"):
                start, has_value, value = word[2:].partition("=")
                name = self._in_full(start.lower())
                if has_value and not self.takes[name]:
                    raise ValueError(f"--{name} takes no value.")
            elif name := self._long.get(word[1], ""):
                has_value, value = word[2:], word[2:].removeprefix("=")
                if has_value and not self.takes[name]:  # such as -lu
                    rest.append(f"-{has_value}")
                    value = ""
            else:
                raise ValueError(f"There is no option {word[:2]}.")
            if self.takes[name] == "=" and not has_value:
                if not rest:
                    raise ValueError(f"--{name} needs a value.")
                value = rest.pop()
            found.append((_SYNONYMS.get(name, name), value))
        return found, rest[::-1]

    def _in_full(self, start: str) -> str:
        """The start of an option will do if no other starts so."""
        names = [start] if start in self.takes else sorted(name for name in self.takes if name.startswith(start))
        if not names or not start:
            hint = "".join(f" Did you mean --{name}?" for name in difflib.get_close_matches(start[:80], self.takes, 1))
            raise ValueError(f"There is no option --{start[:80]}.{hint}")
        if names[1:]:
            raise ValueError(f"--{start} is ambiguous. Write --{' or --'.join(names)}.")
        return names[0]


SBATCH, SRUN = Options(_OF_BOTH + _OF_SBATCH), Options(_OF_BOTH + _OF_SRUN)


def from_variables(table: str, prefix: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The table names options, each after its variable and = where that is not the option's name in capitals."""
    found = {}
    for variable, _, name in (row.rpartition("=") for row in table.split()):
        if (value := variables.get(prefix + (variable or name.upper().replace("-", "_")))) is not None:
            found[name] = value
    return found


def sbatch_line(words: list[str], variables: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """What a spec's `slurm.options` holds, and then the script with its arguments."""
    given, rest = SBATCH.parse(words)
    return over(from_variables(_SBATCH_VARIABLES, "SBATCH_", variables), dict(given)), rest


def over(weak: dict[str, str], strong: dict[str, str]) -> dict[str, str]:
    """An option also displaces those that it excludes."""
    rivals = [{"mem", "mem-per-cpu", "mem-per-gpu"}, {"requeue", "no-requeue"}, {"cpus-per-task", "cpus-per-gpu"}]
    displaced = {name for names in rivals if names & strong.keys() for name in names}
    return {name: value for name, value in weak.items() if name not in displaced} | strong


def directive(text: str) -> list[tuple[str, str]]:
    """The options in what follows `#SBATCH`."""
    words = [word for word in _WORD.findall(text) if not word.startswith("#")]
    if {"'", '"'} & set(words):
        raise ValueError("A quote is not closed. Close it.")
    words = [_QUOTING.sub(lambda part: part[1] or re.sub(r"\\(.)", r"\1", part[0][1:-1]), word) for word in words]
    found, rest = SBATCH.parse(words)
    if rest and rest[0].lower() in ("hetjob", "packjob"):
        raise ValueError("A job's nodes are all alike here. Submit each part as a job of its own.")
    if rest:
        raise ValueError(f'"{rest[0][:80]}" is not an option. Write --NAME=VALUE.')
    return found


def header_end(script: str) -> int:
    """Directives count only above the first command."""
    return command.start() if (command := _COMMAND.search(script)) else len(script)


def script_options(script: str) -> dict[str, str]:
    lines = DIRECTIVE.findall(script, 0, header_end(script))
    return dict(option for indent, text in lines if not indent for option in directive(text))
