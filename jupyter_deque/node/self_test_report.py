"""The self-test's outcomes, in words."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from jupyter_deque.model.health import Finding
from jupyter_deque.model.text import count
from jupyter_deque.model.version import __version__
from jupyter_deque.node.machine import Machine
from jupyter_deque.node.self_test import Outcome

CHECK = "GPU self-test"


def _in_words(outcome: Outcome) -> str:
    if outcome.gone_bad:
        return f"It passed before, but now {outcome.gone_bad}. It gets no jobs until it passes again."
    ways = {"With the fence": outcome.fenced, "With no fence": outcome.unfenced, "In a container": outcome.container}
    said = [f"{way}: {problem or 'passed'}." for way, problem in ways.items() if problem is not None]
    if outcome.suspension is not None:
        said.append(f"Suspended and resumed: {outcome.suspension or 'passed'}.")
    if outcome.suspension:
        said.append("So a kernel that has started CUDA keeps it until it is culled.")
    if not outcome.has_passed:
        said.append("It still gets jobs, since the test may be wrong. Try one, and report this if it works.")
    elif outcome.container:
        said.append("Jobs with an image need the NVIDIA Container Toolkit.")
    return " ".join(said)


def _finding(name: str, outcome: Outcome, after: str = "") -> Finding:
    finding = Finding(check=CHECK, level="ok", message=f"{name}: {_in_words(outcome)}{after}")
    if outcome.gone_bad:
        return finding.but(level="error")
    return finding.but(level="warning") if outcome.fenced or outcome.unfenced or outcome.container else finding


def in_brief(machine: Machine) -> list[Finding]:
    outcomes = machine.self_test.outcomes
    findings = [_finding(f"GPU {gpu.index}", outcomes[gpu.id]) for gpu in machine.gpus.gpus() if gpu.id in outcomes]
    if troubles := [finding for finding in findings if finding.level != "ok"]:
        return troubles
    message = f"{count(len(findings), 'GPU')} passed."
    if stuck := sum(outcome.suspension != "" for outcome in outcomes.values()):
        message += f" On {stuck}, a kernel that has started CUDA can't be suspended. See why with: deque doctor --gpu"
    return [Finding(check=CHECK, level="ok", message=message)] if findings else []


def in_full(machine: Machine) -> Iterator[Finding]:
    """With all that a bug report needs."""
    system = platform.system()
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    version = machine.gpus.driver_version
    driver = f"driver {version} for CUDA {machine.gpus.cuda_version}" if version else "no NVIDIA driver"
    facts = f"Deque {__version__}, {driver}, {system}, Linux {platform.release()} on {platform.machine()}"
    yield Finding(check="host", level="ok", message=f"{facts}, Python {platform.python_version()}.")
    if not (gpus := [gpu for gpu in machine.gpus.gpus() if not gpu.pretend]):
        yield Finding(check=CHECK, level="warning", message="There is no real GPU here to test.")
    for gpu in gpus:
        name = f"{gpu.id} ({gpu.model or 'unknown model'})"
        if (outcome := machine.self_test.outcomes.get(gpu.id)) and gpu.trouble != "lost":
            yield _finding(name, outcome, f" Tested {datetime.fromtimestamp(outcome.time, UTC):%F %T} UTC.")
        else:
            why = "It does not answer." if gpu.trouble == "lost" else "It will be, once it is free."
            yield Finding(check=CHECK, level="warning", message=f"{name}: Not tested. {why}")
